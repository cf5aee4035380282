"""Runs pairs of traces that differ in the secret alone, and gathers where they part."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.models import Model
from leakbench.capture.emulator.acquisition import JOB_ELEMENTS, JOB_INSTRUCTIONS, Costs
from leakbench.capture.emulator.target import Emulator
from leakbench.capture.inputs.batches import ELSEWHERE, Batch
from leakbench.capture.inputs.buffers import Buffers
from leakbench.capture.inputs.stimuli import Stimuli, Stimulus
from leakbench.common.progress import Progress
from leakbench.common.workers import Workers

PAIRS_AT_ONCE = _engine.LANES // 2
VALUES = Model(weights={"value": 1, "operand": 1})
"""Under this model, twins differ wherever the code handles the secret."""

Site = tuple[int, int]
"""An address and a term."""


@dataclass
class Differences:
    costs: Costs = field(default_factory=Costs)
    pairs: Counter[Site] = field(default_factory=Counter)
    """How many differed."""
    callers: dict[Site, list[int]] = field(default_factory=dict)
    compared: dict[int, int] = field(default_factory=dict)
    """For each traced instruction, the pairs that executed it together."""


class Twins(Emulator):
    """A pair is one trace taken twice: in the fixed class, and in the random one. All that is
    drawn for a trace is therefore the same in both, its masks and the target's generators too."""

    def __init__(self, bench: Bench, is_control: bool = False) -> None:
        bench = _with_known_inputs_drawn(bench)
        super().__init__(replace(bench, model=VALUES) if is_control else bench, False, False)
        if is_control:
            self.disclosures = None

    def close(self) -> None:
        self.cancel()

    def compare(
        self, pairs: int, workers: Workers, progress: Progress | None = None
    ) -> Differences:
        """So many for each fixed value."""
        found, total = Differences(), 2 * pairs * self.bench.stimuli.fixed_values
        for traces, totals, differing, compared in workers.map(
            self._compare, self._batches(pairs, workers)
        ):
            found.costs.add(traces, totals)
            for site, (count, callers) in differing.items():
                found.pairs[site] += count
                found.callers.setdefault(site, callers)
            for address, count in compared.items():
                found.compared[address] = found.compared.get(address, 0) + count
            if progress:
                progress(found.costs.traces, total)
        return found

    def _compare(
        self, batch: Batch
    ) -> tuple[int, _engine.Totals, dict[Site, tuple[int, list[int]]], dict[int, int]]:
        return len(batch), *self._execute(self.as_tested(batch), self.program.compare_twins)[0]

    def _stand_ins_for(self, fixed: Batch) -> Stimulus:
        """The fixed twin under other masks, so that its public values are the same as a rule."""
        others = replace(fixed, positions=fixed.positions + ELSEWHERE)
        return self.bench.stimuli.prepare(others, *self.mode, secrets_of=fixed)

    def _batches(self, pairs: int, workers: Workers) -> Iterator[Batch]:
        instructions = workers.call(lambda: self.run(_doubled(0, 0, 1))).instructions
        elements = sum(2 * d.count * d.shares for d in self.bench.campaign.tables.data.values())
        most = min(JOB_INSTRUCTIONS // (instructions + 1), JOB_ELEMENTS // elements)
        size = max(1, most // PAIRS_AT_ONCE) * PAIRS_AT_ONCE
        return (
            _doubled(fixed_value, start, min(start + size, pairs))
            for fixed_value in range(self.bench.stimuli.fixed_values)
            for start in range(0, pairs, size)
        )


def _doubled(fixed_value: int, start: int, stop: int) -> Batch:
    positions = np.arange(start, stop, dtype=np.uint64)
    return Batch(fixed_value, positions.repeat(2), np.tile([True, False], stop - start))


def _with_known_inputs_drawn(bench: Bench) -> Bench:
    """Twins share every draw, so here a known input can be fresh without acting as a mask."""
    tables = bench.campaign.tables
    drawn = {
        name: data.changed(role="random")
        for name, data in tables.data.items()
        if data.role == "known"
    }
    if not drawn:
        return bench
    tables = tables.changed(data=tables.data | drawn)
    campaign = replace(bench.campaign, tables=tables)
    return replace(bench, stimuli=Stimuli(campaign, Buffers(campaign), known=drawn))
