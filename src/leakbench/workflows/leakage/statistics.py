"""The emulator as a source for the statistics.

Its tally has each term of each step, up to the third order. For any other test the traces run
again, and their summed samples go the way of stored ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.analysis.statistics.pilot import Pilot, pilot_size
from leakbench.analysis.statistics.pipeline import Assessment
from leakbench.analysis.statistics.samples import SampleTests
from leakbench.analysis.statistics.snr import snr_of, snr_values
from leakbench.analysis.statistics.sums import Doubles, with_gaps
from leakbench.analysis.statistics.terms import TermTests
from leakbench.analysis.statistics.totals import Batch, Layout
from leakbench.analysis.statistics.univariate import Columns, Comparison
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.capture.emulator.target import Recording
from leakbench.common.errors import InputError, suggest
from leakbench.common.progress import Progress
from leakbench.results.provenance import Snr
from leakbench.workflows.leakage.options import battery_of


def assess(acquisition: Acquisition, traces: int, summed: Sequence[SampleTests] = ()) -> Assessment:
    """The tally has `traces` of each fixed value so far."""
    battery = battery_of(acquisition.bench.campaign.tables.test)
    sizes = [(traces // 2, traces - traces // 2)] * len(acquisition.schedules)
    public, parallel_map = acquisition.disclosures(), acquisition.workers.map
    terms = TermTests(acquisition.tally, battery, sizes, public, parallel_map)
    return Assessment([terms, *summed], sizes, battery.alpha)


class Recorded:
    """The tests on the summed sample. One fixed value's sums exist at a time."""

    def __init__(self, acquisition: Acquisition) -> None:
        """Refuses before the run what would be refused after it."""
        self._acquisition, test = acquisition, acquisition.bench.campaign.tables.test
        battery = battery_of(test)
        orders = [k for k in battery.orders if k > test.term_order or battery.halves]
        self._battery = replace(battery, orders=orders)
        self.is_needed = not self._battery.is_empty
        self.snr: Snr | None = None
        self.curves: dict[str, Doubles] = {}
        if self.is_needed or test.max_distance:
            self.layout(round(acquisition.pilot().mean("samples")))
        buffers = acquisition.bench.buffers.by_name.items()
        self._snr_values({name: np.zeros((1, b.packing.size), np.uint8) for name, b in buffers}, 1)

    def layout(self, samples: int) -> Layout:
        return Layout(self._battery, samples, classes=2)

    def tests(self, progress: Progress | None, scheduler: str | None = None) -> list[SampleTests]:
        if not self.is_needed:
            return []
        from leakbench.analysis.statistics.tiles import tiled_pairs
        from leakbench.capture.emulator.cluster import Finished
        from leakbench.common.cluster import Crew
        from leakbench.workflows.leakage.rerun import Rerun

        acquisition, workers, battery = self._acquisition, self._acquisition.workers, self._battery
        samples = len(acquisition.tally.addresses())
        layout, tests, snr, done = self.layout(samples), list[SampleTests](), None, 0
        public = [column for column, _ in acquisition.disclosures()]
        by_value = groupby(acquisition.recordings(samples), lambda each: each.batch.fixed_value)
        for number, recordings in by_value:
            first = next(recordings)
            if not tests:
                pilot = Pilot(next(self._batches([first], public, pilot_size(samples))).samples)
                layout.fit(pilot, emulated=True)
            totals = layout.empty()
            totals.snr = snr = snr or totals.snr
            size = layout.batch_traces(len(first.samples))
            for batch in self._batches(chain([first], recordings), public, size):
                totals.add(batch, workers.map)
                done += len(batch.classes)
                if progress:
                    progress(done, acquisition.costs.traces)
            columns = Columns(Comparison(totals.moments, (0, 1), number, True, battery.scalib))
            tests.append(workers.call(partial(SampleTests, layout, totals, columns)))
            del totals
        crew = Crew(workers.count, scheduler, progress)
        for number, each in enumerate(tests):
            rerun = Rerun(Finished(acquisition), number)
            each.others += tiled_pairs(layout, each.columns, rerun, crew)
        if battery.snr and snr:
            self.snr, self.curves["snr"] = snr_of(battery.snr, snr)
        return tests

    def _batches(
        self, recordings: Iterable[Recording], public: list[int], size: int
    ) -> Iterator[Batch]:
        """Of one fixed value, from its first trace on."""
        schedule = self._acquisition.schedules[0]
        to_second_half = [schedule.class_size(first) // 2 for first in (True, False)]
        for recording in recordings:
            recording.samples[:, public] = 0
            classes = (~recording.batch.in_first_class).astype(np.int8)
            later = np.zeros(len(classes), np.bool_)
            for group in (0, 1):
                members = np.flatnonzero(classes == group)
                later[members[max(to_second_half[group], 0) :]] = True
                to_second_half[group] -= len(members)
            values = self._snr_values(recording.after | recording.before, len(classes))
            for start in range(0, len(classes), size):
                rows = slice(start, start + size)
                traces, reached = recording.samples[rows], recording.reached[rows]
                yield Batch(
                    traces if reached.all() else with_gaps(traces, reached),
                    classes[rows],
                    in_second_half=later[rows],
                    snr_values=None if values is None else values[rows],
                )

    def _snr_values(self, buffers: dict[str, NDArray[Any]], traces: int) -> NDArray[Any] | None:
        def field(name: str) -> NDArray[Any]:
            if name not in buffers:
                raise InputError(f"snr: there is no [data.{name}]{suggest(name, buffers)}")
            return np.broadcast_to(buffers[name], (traces, buffers[name].shape[1]))

        return snr_values(self._battery.snr, field) if self._battery.snr else None
