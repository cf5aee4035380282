"""Runs all traces of a campaign on the emulator, into one tally."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.emulator.footprint import room_for_sums
from leakbench.capture.emulator.target import (
    Check,
    Emulator,
    Explanations,
    Recording,
    StepLimitError,
)
from leakbench.capture.inputs.batches import WHOLE, Batch, Schedule
from leakbench.common.progress import Progress
from leakbench.common.workers import Workers

ClassBatch = tuple[int, Batch]
"""Traces, and the class of the tally that they go to."""

# A job should outlast the Python around it, and its inputs should stay small.
JOB_INSTRUCTIONS = 50_000_000
JOB_ELEMENTS = 1 << 20
RECORDING_BYTES = 64 << 20
EXPLAINING_BATCHES = 4
MAX_STAGES, LONG_TRACE_SAMPLES, LONG_STAGE_BATCHES = 8, 200_000, 16


@dataclass
class Costs:
    """What the traces took, and what they did that deserves a warning."""

    traces: int = 0
    sums: Counter[str] = field(default_factory=Counter)
    stack_bytes: int = 0
    sources_called: set[int] = field(default_factory=set)
    clobbered: set[tuple[int, int]] = field(default_factory=set)
    conditions: dict[int, list[int]] = field(default_factory=dict)
    """How often each instruction's condition held, and how often it failed."""

    def add(self, traces: int, totals: _engine.Totals) -> None:
        self.traces += traces
        for key in ("instructions", "samples", "cycles", "random_bytes", "stale_rng_reads"):
            self.sums[key] += getattr(totals, key)
        self._include(totals)

    def merge(self, other: "Costs") -> None:
        self.traces += other.traces
        self.sums += other.sums
        self._include(other)

    def _include(self, other: "Costs | _engine.Totals") -> None:
        self.stack_bytes = max(self.stack_bytes, other.stack_bytes)
        self.sources_called |= other.sources_called
        self.clobbered |= other.clobbered
        for address, (held, failed) in other.conditions.items():
            before = self.conditions.get(address, (0, 0))
            self.conditions[address] = [before[0] + held, before[1] + failed]

    def mean(self, key: str) -> float:
        whole, rest = divmod(self.sums[key], max(self.traces, 1))
        return round(self.sums[key] / self.traces, 2) if rest else whole


class Acquisition:
    """Fixed value k has the classes 2k (fixed) and 2k + 1 (random) of the tally."""

    def __init__(
        self,
        bench: Bench,
        workers: Workers,
        traces: int,
        max_order: int,
        masks_off: bool = False,
        random_vs_random: bool = False,
    ) -> None:
        self.bench, self.workers, self._max_order = bench, workers, max_order
        self.emulator = self._folding = Emulator(bench, masks_off, random_vs_random)
        count = 1 if random_vs_random else bench.stimuli.fixed_values
        self.schedules = [Schedule(bench.stimuli.seed, number, traces) for number in range(count)]
        self._memory_limit = room_for_sums(bench, workers.count)
        self.tally, self.costs = self._new_tally(), Costs()
        self.check: Check | None = None

    def close(self) -> None:
        """Stop whatever still runs."""
        self.emulator.cancel()
        self._folding.cancel()

    def run(
        self,
        progress: Progress | None = None,
        only: Sequence[ClassBatch] = (),
        at_stage: Callable[[int], None] | None = None,
    ) -> None:
        """All `batches`, or `only` some of them. `at_stage` is called on the way, whenever the
        tally holds just the first so many traces of every fixed value."""
        pilot = self.pilot()
        stages = self._stages(pilot) if at_stage else []

        def fold_all() -> bool:
            for start, stop in pairwise([0, *stages, None]):
                if not self._fold(only or self.batches(pilot, slice(start, stop)), progress):
                    return False
                if at_stage and stop:
                    at_stage(2 * stop)
            return True

        # Every step of an endless loop would take new memory, so trace under a limit near the
        # pilot's length, and let an untraced run tell a hang from a trace that is just long.
        near_limit = 4 * int(pilot.mean("cycles")) + 200_000
        if near_limit < self.emulator.specification.max_steps:
            self._folding = Emulator(self.bench, *self.emulator.mode, max_steps=near_limit)
            self._folding.disclosures = self.workers.call(lambda: self.emulator.disclosures)
        if not fold_all():
            self._folding.cancel()
            self._folding, self.tally, self.costs = self.emulator, self._new_tally(), Costs()
            fold_all()

    def pilot(self) -> Costs:
        """One untraced trace of each class, which finds crashes and sizes at once."""
        costs = Costs()
        for totals in self.workers.map(self.emulator.run, (next(b) for _, b in self._classes(1))):
            costs.add(1, totals)
        # A step has at least two sums for its sample and one for a term, in every class.
        least = costs.sums["samples"] * (24 + 32 * (self._max_order - 1))
        if least > self._memory_limit:
            raise self.bench.campaign.error(
                "test",
                f"{costs.mean('samples'):,.0f} samples need over {least >> 20} MiB, more than is "
                "free; test a window, fewer orders or one fixed value",
            )
        return costs

    def batch_size(self, pilot: Costs) -> int:
        elements = sum(
            data.count * data.shares for data in self.bench.campaign.tables.data.values()
        )
        size = int(
            min(JOB_INSTRUCTIONS / (pilot.mean("instructions") + 1), JOB_ELEMENTS / elements)
        )
        return max(1, min(size, 1 << 14) // _engine.LANES) * _engine.LANES

    def batches(self, pilot: Costs, part: slice = WHOLE) -> Iterator[ClassBatch]:
        classes = self._classes(self.batch_size(pilot), part)
        return ((group, batch) for group, batches in classes for batch in batches)

    def disclosures(self) -> list[tuple[int, int]]:
        """The (column, term) that the public outputs determine by themselves."""
        found = self.workers.call(lambda: self.emulator.disclosures)
        return found.terms(self.tally) if found else []

    def explain(self, columns: Sequence[int]) -> Explanations:
        """Reruns a few batches, until each column has been reached."""
        found: Explanations = {}
        classes = (
            islice(batches, EXPLAINING_BATCHES) for _, batches in self._classes(_engine.LANES)
        )
        for batch in chain.from_iterable(classes):
            if not (columns := [column for column in columns if (column, None) not in found]):
                break
            found |= self.workers.call(lambda: self.emulator.explain(batch, self.tally, columns))  # noqa: B023
        return found

    def recordings(self, columns: int, skip: int = 0) -> Iterator[Recording]:
        """Runs the same traces again, in order, and keeps their samples; not the first `skip`
        batches."""
        wanted = self.batches_to_record(columns, skip)
        return self.workers.map(lambda batch: self.emulator.record(batch, self.tally), wanted)

    def batches_to_record(self, columns: int, skip: int) -> Iterator[Batch]:
        size = max(1, RECORDING_BYTES // (2 * columns + 2 * self.buffer_bytes()))
        size = min(size // _engine.LANES * _engine.LANES or size, 1 << 16)
        batches = chain.from_iterable(schedule.in_order(size) for schedule in self.schedules)
        return islice(batches, skip, None)

    def buffer_bytes(self) -> int:
        return sum(buffer.packing.size for buffer in self.bench.buffers.by_name.values())

    def _new_tally(self) -> _engine.Tally:
        return _engine.Tally(2 * len(self.schedules), self._max_order, self._memory_limit)

    def _stages(self, pilot: Costs) -> list[int]:
        """Class sizes that double, in whole batches. Long traces get few, as a look takes long."""
        batches = self.schedules[0].class_size(True) // _engine.LANES
        few = min(max((batches // LONG_STAGE_BATCHES).bit_length() - 1, 2), MAX_STAGES)
        count = MAX_STAGES if pilot.mean("samples") < LONG_TRACE_SAMPLES else few
        return [(batches >> n) * _engine.LANES for n in range(count, 0, -1) if batches >> n]

    def _classes(self, size: int, part: slice = WHOLE) -> list[tuple[int, Iterator[Batch]]]:
        return [
            (2 * schedule.fixed_value + (not first), schedule.of_class(first, size, part))
            for schedule in self.schedules
            for first in (True, False)
        ]

    def _fold(self, jobs: Iterable[ClassBatch], progress: Progress | None) -> bool:
        """False if a trace outran the limit near the pilot's length, and was no hang."""
        emulator, tally = self._folding, self.tally

        def fold(job: ClassBatch) -> tuple[int, _engine.Totals | None]:
            group, batch = job
            try:
                return len(batch), emulator.fold(batch, tally, group, self.check)
            except StepLimitError:
                if emulator is self.emulator:
                    raise
            self.emulator.run(batch)
            return len(batch), None

        with closing(self.workers.map(fold, jobs)) as results:
            for traces, totals in results:
                if totals is None:
                    return False
                self.costs.add(traces, totals)
                if progress:
                    progress(self.costs.traces, sum(s.traces for s in self.schedules))
        return True
