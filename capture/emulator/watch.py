"""Runs traces again, to see the two words of chosen terms, and what each function costs."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.emulator.footprint import room_for_sums
from leakbench.capture.emulator.target import Emulator
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.stimuli import Stimulus
from leakbench.common.simd import vector_path
from leakbench.results.causes import FunctionCost

Term = tuple[int, int | None]
"""A column, and a position in `_engine.TERMS` or `None` for all of the step's."""
# These carry data from one instruction to the next, whatever the campaign's model weighs.
_CARRIERS = ("value", "operand", "bus", "address")


class Sighting(NamedTuple):
    """See leakage/watch.rs in the emulator crate."""

    rows: NDArray[np.uint32]
    writers: list[int | None]
    inputs: set[int]

    @property
    def reached(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows[:, 0] == 1)

    @property
    def words(self) -> NDArray[np.uint32]:
        return self.rows[:, 1:3]

    @property
    def accessed(self) -> NDArray[np.uint32]:
        return self.rows[:, 3]


class Watcher:
    def __init__(self, bench: Bench) -> None:
        weights = dict.fromkeys(_CARRIERS, 1) | bench.model.weights
        model = bench.model.changed(weights=weights)
        self._emulator = Emulator(replace(bench, model=model), False, False)

    def close(self) -> None:
        self._emulator.cancel()

    def tally(self, stimulus: Stimulus) -> _engine.Tally:
        """Gives a column to each step that any of these traces takes."""
        emulator = self._emulator
        tally = _engine.Tally(1, 1, room_for_sums(emulator.bench, 1))
        with emulator.faults_described():
            emulator.program.fold(emulator.job(stimulus, []), tally, 0)
        return tally

    def watch(
        self, stimulus: Stimulus, tally: _engine.Tally, terms: Collection[Term]
    ) -> dict[Term, Sighting]:
        emulator, wanted = self._emulator, sorted(terms, key=lambda term: term[0])
        with emulator.faults_described():
            seen = _engine.watch(emulator.program, emulator.job(stimulus, []), tally, wanted)
        return dict(zip(wanted, map(Sighting._make, seen), strict=True))


def function_costs(emulator: Emulator) -> tuple[FunctionCost, ...]:
    """Of the whole call, in the first trace of the random class. The most cycles first."""
    bench = emulator.bench
    whole = replace(
        emulator.specification,
        weights={"value": 1},
        closed_at_first=False,
        window_functions={},
        window_marks={},
    )
    batch = next(
        Schedule(bench.stimuli.seed, 0, bench.campaign.tables.test.traces).of_class(False, 1)
    )
    job = emulator.job(bench.stimuli.prepare(batch, *emulator.mode), [])
    with emulator.faults_described():
        rows = _engine.profile(_engine.Program(whole, vector_path()), job)
    name = bench.source_map.function
    costs = (FunctionCost(name(entry) or f"{entry:#010x}", *row) for entry, row in rows.items())
    return tuple(sorted(costs, key=lambda cost: -cost.cycles))
