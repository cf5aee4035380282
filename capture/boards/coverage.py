"""Which cycles of a call are captured, and the scope's windows that cover them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.bench import Bench
from leakbench.capture.boards.rehearsal import Rehearsal
from leakbench.capture.boards.settings import Settings
from leakbench.capture.boards.timeline import Mask, Timeline
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.common.response import LEAD, TAPS
from leakbench.common.workers import Workers

LEAST_WINDOW_SAMPLES = 256
DISCLOSING_TRACES = 1024
STORES = ("st", "push", "vst", "vpush")
LOWERING_STEPS = 4
"""As in firmware/platform/harness/harness.S.jinja."""


class Window(NamedTuple):
    offset: int
    """In samples from the trigger."""
    samples: int
    columns: slice
    """Of the joined trace."""


@dataclass(frozen=True)
class Coverage:
    length: int
    """Of the trigger, in cycles."""
    spans: list[list[int]]
    """The first cycle of each captured stretch, and the one after its last."""
    partial: bool
    """Whether it leaves out cycles that the campaign asks to test."""
    samples_per_cycle: int
    window_samples: int

    @classmethod
    def of(
        cls,
        bench: Bench,
        rehearsal: Rehearsal,
        settings: Settings,
        lengths: tuple[int, int],
        buffer: int,
    ) -> Self:
        """`lengths` are the shortest and the longest trigger that was seen."""
        timeline, length = rehearsal.timeline, lengths[1]
        shortest, longest = rehearsal.trigger_cycles
        spread = max(length - lengths[0], longest - shortest)
        cycles = np.arange(length + 3 * spread + 16 * bool(spread))
        steps = timeline.steps_at(cycles, length)
        tested, public = _tested_and_public_steps(bench, timeline)
        wanted = tested[steps]
        # Stored data shows a cycle late, so a store that is left out takes the next cycle with it.
        for before in np.flatnonzero(wanted[1:] & ~wanted[:-1]):
            place = bench.source_map.locate(int(timeline.addresses[steps[before]]))
            wanted[before + 1] = not place.instruction.startswith(STORES)
        # Public code handles data in the clear, and its power shows before it and fades after it.
        wanted &= np.convolve(public[steps], np.ones(TAPS + 1))[LEAD:][: len(cycles)] == 0
        if not wanted.any():
            raise bench.campaign.error("test.window", "no cycle of the call lies in it")
        taken = wanted.copy()
        if settings.cycles:
            taken &= (cycles >= settings.cycles[0]) & (cycles < settings.cycles[1])
        if not taken.any():
            message = f"none of them is among those to test; the call has {length:,}"
            raise bench.campaign.error("the board's cycles", message)
        edges = np.flatnonzero(np.diff(taken, prepend=False, append=False))
        return cls(
            length,
            edges.reshape(-1, 2).tolist(),
            bool((wanted & ~taken).any()),
            settings.samples_per_cycle,
            min(settings.window_samples or buffer, buffer),
        )

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        """Each column's sample, counted from the trigger."""
        rate = self.samples_per_cycle
        return np.concatenate([np.arange(start * rate, stop * rate) for start, stop in self.spans])

    @cached_property
    def windows(self) -> list[Window]:
        return list(self._windows())

    def left_out(self, timeline: Timeline) -> set[int]:
        """The instructions of which no cycle is captured."""
        steps = timeline.steps_at(self.positions // self.samples_per_cycle, self.length)
        # A step that takes no cycle of its own goes with the next.
        captured = np.isin(timeline.starts, timeline.starts[steps])
        return set(np.setdiff1d(timeline.addresses, timeline.addresses[captured]).tolist())

    def _windows(self) -> Iterator[Window]:
        positions, first = self.positions, 0
        while first < len(positions):
            offset = int(positions[first])
            stop = int(np.searchsorted(positions, offset + self.window_samples))
            samples = max(int(positions[stop - 1]) + 1 - offset, LEAST_WINDOW_SAMPLES)
            yield Window(offset, samples, slice(first, stop))
            first = stop


def _tested_and_public_steps(bench: Bench, timeline: Timeline) -> tuple[Mask, Mask]:
    rules = bench.specification()
    tested = timeline.traced(rules)
    opening = {address: True for address, opens in rules.window_functions.items() if opens}
    in_window = timeline.traced(replace(rules, window_functions=opening))
    if any(data.public for data in bench.campaign.tables.data.values()):
        tested &= ~_disclosing_steps(bench, timeline, tested)
    # What lowers the trigger meets whatever was left out, in the latches and the buses.
    tested[-LOWERING_STEPS:] &= tested.all()
    return tested, in_window & ~tested


def _disclosing_steps(bench: Bench, timeline: Timeline, tested: Mask) -> Mask:
    """The emulator finds the steps that handle a public output. They come late in a call, so the
    two runs are matched by counting each instruction's executions from the end."""
    with Workers(1) as workers:
        acquisition = Acquisition(bench, workers, DISCLOSING_TRACES, 1)
        acquisition.run()
        addresses = acquisition.tally.addresses()
        columns = {column for column, _ in acquisition.disclosures()}
    disclosing = np.zeros_like(tested)
    for column in columns:
        from_end = np.count_nonzero(addresses[column:] == addresses[column])
        steps = np.flatnonzero(tested & (timeline.addresses == addresses[column]))
        disclosing[steps[-from_end:][:1]] = True
    return disclosing
