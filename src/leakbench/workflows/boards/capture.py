"""Captures a campaign's traces into a dataset as they come, or the rest of them after a stop."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from leakbench.analysis.statistics.sums import Moments, with_gaps
from leakbench.capture.boards import calibration
from leakbench.capture.boards.calls import PILOT_TRACES, pilot_traces
from leakbench.capture.boards.coverage import Coverage
from leakbench.capture.boards.recorder import CYCLES, SWING_SAMPLES, Recorder
from leakbench.capture.boards.rig import Rig
from leakbench.capture.inputs.batches import Batch, Schedule
from leakbench.capture.inputs.stimuli import Mode
from leakbench.datasets.contents import SampleMap
from leakbench.datasets.native.manifest import CONTROLS, Entry, checksum
from leakbench.datasets.native.writer import DatasetWriter, check_resumable
from leakbench.datasets.rows import Array
from leakbench.datasets.traceset import open_traces
from leakbench.results.bench import CaptureStatus
from leakbench.workflows.boards.estimate import seconds_per_trace
from leakbench.workflows.leakage.options import Monitor
from leakbench.workflows.leakage.saving import check_destination
from leakbench.workflows.provenance import campaign_provenance, firmware_of

# A stop loses the open shard, so one takes at most about this long on a board.
SHARD_SECONDS, SHARD_BYTES, SHARD_TRACES = 30, 32 << 20, 1000
LOOK_GROWTH = 1.25


class RunningT:
    """The first-order t-test so far."""

    def __init__(self, samples: int, in_order: bool = False) -> None:
        """Fixed values that come `in_order` need sums for only one at a time."""
        self._moments: dict[int, Moments] = defaultdict(lambda: Moments(samples, 1))
        self._highest: dict[int, float] = {}
        self._in_order = in_order

    def add(self, traces: Array, reached: Array | None, first: Array, fixed_value: Any) -> None:
        values = traces if reached is None else with_gaps(traces, reached)
        for n in np.unique(fixed_value).tolist():
            if self._in_order and n not in self._moments:
                self.highest()
                self._moments.clear()
            self._moments[n].add(values, np.where(fixed_value == n, ~first, -1))
            self._highest.pop(n, None)

    def highest(self) -> float:
        for n in self._moments.keys() - self._highest.keys():
            t = np.abs(self._moments[n].t(1))
            self._highest[n] = min(float(np.fmax.reduce(t, initial=0)), sys.float_info.max)
        return max(self._highest.values(), default=0.0)


class Capture:
    def __init__(self, rig: Rig, target: str, folder: Path, mode: Mode) -> None:
        """Calibrates the scope, or takes the calibration of the dataset that it resumes."""
        self._rig, self.folder, self._bench = rig, folder, rig.image.bench
        self._mode = mode
        self.traces = self._bench.campaign.tables.test.traces
        self.fixed_values = 1 if mode.random_vs_random else self._bench.stimuli.fixed_values
        self.shards: Sequence[Entry] = []
        if CYCLES in self._bench.buffers.by_name:
            raise self._bench.campaign.error(f"data.{CYCLES}", "datasets keep this name")
        self._provenance = self._describe(target)
        if begun := check_resumable(folder, self._provenance):
            self._provenance = begun["provenance"]
            self.coverage = Coverage(**self._provenance["coverage"])
        else:
            self._calibrate()
        self.gain_db = float(self._provenance["gain_db"])
        self.recorder = Recorder(rig, self._bench, self.coverage, *self._mode)

    def _describe(self, target: str) -> dict[str, Any]:
        rig, bench = self._rig, self._bench
        deciding = {"clock_hz", "samples_per_cycle", "masks", "gain_db", "window_samples", "cycles"}
        return campaign_provenance(bench) | {
            "target": target,
            "simulated": rig.software is not None,
            "software_board": rig.software and rig.software.software.analogue(),
            "scope": rig.scope.name,
            "board": rig.settings.dump(*deciding),
            "traces": self.traces,
            "fixed_values": self.fixed_values,
            "settings": self._mode._asdict(),
            "inputs": _inputs_digest(rig),
            "firmware": firmware_of(bench),
        }

    def _calibrate(self) -> None:
        rig, settings = self._rig, self._rig.settings
        lengths = calibration.trigger_lengths(rig)
        coverage = Coverage.of(self._bench, rig.rehearsal, settings, lengths, rig.scope.buffer)
        gain = settings.gain_db
        apart = [] if rig.rehearsal.replays else [w.columns.start for w in coverage.windows[1:]]
        self.coverage = coverage
        self._provenance |= {
            "coverage": asdict(coverage),
            "gain_db": calibration.choose_gain(rig, coverage) if gain is None else gain,
            "new_execution_at": apart,
        }

    def run(self, monitor: Monitor | None, circumstances: Mapping[str, Any]) -> None:
        """Raises `StoppedError`, with all sealed shards in `shards`."""
        rig, total = self._rig, self.traces * self.fixed_values
        row_bytes = 2 * len(self.coverage.positions) + rig.rehearsal.input_bytes
        check_destination(self._bench, self.folder, total * row_bytes)
        with DatasetWriter(self.folder, self._provenance, self._map(), circumstances) as writer:
            self.shards = writer.shards
            if writer.complete:
                return
            writer.record({CONTROLS: {}})
            rig.persist(lambda: rig.set_gain(self.gain_db))
            live = _Live(monitor, writer.traces, total)
            running = self._sums_so_far(writer.traces) if monitor else None
            for batch in islice(self._batches(row_bytes), len(self.shards), None):
                writer.add(shard := self.recorder.shard(batch, live.count))
                if running:
                    running.add(shard.traces, shard.reached, shard.group, shard.fixed_value)
                    live.look(running.highest)
            writer.finish()

    def swing_now(self) -> float:
        """Of a few traces that are not kept. Raises `StoppedError`."""
        self._rig.persist(lambda: self._rig.set_gain(self.gain_db))
        size = min(PILOT_TRACES, 1 + SWING_SAMPLES // len(self.coverage.positions))
        batch = next(Schedule(self._bench.stimuli.seed, 0, self.traces).in_order(size))
        return float(self.recorder.shard(batch).notes["swing"])

    def record(self, facts: Mapping[str, Any]) -> None:
        with DatasetWriter(self.folder, self._provenance, self._map()) as writer:
            writer.record(facts)

    def _batches(self, row_bytes: int) -> Iterator[Batch]:
        """Their size depends on the run alone, so that a resumed dataset is the same."""
        seconds = seconds_per_trace(self._rig.rehearsal, self.coverage, self._rig.settings)
        size = max(1, int(min(SHARD_SECONDS / seconds, SHARD_BYTES / row_bytes, SHARD_TRACES)))
        seed = self._bench.stimuli.seed
        schedules = (Schedule(seed, number, self.traces) for number in range(self.fixed_values))
        return chain.from_iterable(schedule.in_order(size) for schedule in schedules)

    def _sums_so_far(self, count: int) -> RunningT:
        running = RunningT(len(self.coverage.positions), in_order=True)
        if count:
            stored = open_traces(self.folder)
            for span in stored.ranges(SHARD_TRACES, 0, count):
                rows = span.start, span.stop
                first = stored.field("group", *rows)[:, 0] == 1
                fixed_value = stored.fixed_value(*rows)
                running.add(stored.read(*rows), stored.reached(*rows), first, fixed_value)
        return running

    def _map(self) -> SampleMap:
        coverage, timeline = self.coverage, self._rig.rehearsal.timeline
        cycles = coverage.positions // coverage.samples_per_cycle
        addresses = timeline.addresses[timeline.steps_at(cycles, coverage.length)]
        locate = self._bench.source_map.locate
        return SampleMap(addresses, {at: locate(at) for at in np.unique(addresses).tolist()})


def _inputs_digest(rig: Rig) -> str:
    """An edited input function is in no setting, and must not be resumed under."""
    traces = pilot_traces(rig.image.bench)
    return checksum(b"".join(data for trace in traces for _, data in trace.inputs))


class _Live:
    def __init__(self, monitor: Monitor | None, done: int, total: int) -> None:
        self._monitor, self._done, self._total = monitor, done, total
        self._began, self._max_abs_t, self._looked_at = (time.perf_counter(), done), 0.0, 0

    def count(self) -> None:
        self._done += 1
        self._show()

    def look(self, max_abs_t: Callable[[], float]) -> None:
        """A look takes long at long traces, and t grows only as the root of their number."""
        if self._done >= min(LOOK_GROWTH * self._looked_at, self._total):
            self._max_abs_t, self._looked_at = max_abs_t(), self._done
            self._show()

    def _show(self) -> None:
        if self._monitor:
            since, before = self._began
            rate = (self._done - before) / max(time.perf_counter() - since, 1e-9)
            left = (self._total - self._done) / rate if rate else math.inf
            self._monitor(CaptureStatus(self._done, self._total, rate, left, self._max_abs_t))
