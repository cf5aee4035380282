"""Captures whole traces: window by window, each output checked, and every mishap counted."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.bench import Bench
from leakbench.capture.boards.calls import Trace, traces_of
from leakbench.capture.boards.coverage import Coverage, Window
from leakbench.capture.boards.mishaps import MishapError
from leakbench.capture.boards.oracle import emulated_outputs
from leakbench.capture.boards.rig import Rig, Shot
from leakbench.capture.boards.server import Result
from leakbench.capture.inputs.batches import Batch
from leakbench.capture.machine import Bytes
from leakbench.datasets.native.capture_notes import CLASSES, CLIPPED
from leakbench.datasets.native.writer import Shard

CYCLES = "leakbench_cycles"
SWING_SAMPLES = 10_000
"""Enough to tell how far the traces swing."""


class Recorder:
    def __init__(
        self, rig: Rig, bench: Bench, coverage: Coverage, masks_off: bool, random_vs_random: bool
    ) -> None:
        self._rig, self._bench, self._coverage = rig, bench, coverage
        self._modes = masks_off, random_vs_random
        self._kept = [_kept(coverage, window) for window in coverage.windows]
        self._replayed = len(coverage.windows) > 1
        self._samples = np.empty((0, 0), np.int16)
        self._emulated: dict[str, Bytes] = {}
        self.events: Counter[str] = Counter()
        """Since the last shard, as "kind class": the retries, and the traces that clipped."""

    def shard(self, batch: Batch, on_trace: Callable[[], None] = lambda: None) -> Shard:
        """The next one overwrites its traces: new memory would cost more than filling it."""
        positions, count = self._coverage.positions, len(batch)
        if len(self._samples) < count:
            self._samples = np.empty((count, len(positions)), np.int16)
        samples = self._samples[:count]
        firsts, outputs, lengths = list[Result](), list[dict[str, Bytes]](), list[list[int]]()
        predictable = self._rig.rehearsal.predictable
        self._emulated = emulated_outputs(self._bench, batch, predictable, self._modes)
        traces = list(traces_of(self._bench, batch, *self._modes))
        self._rig.caller.expect(traces, self._replayed)
        for row, trace in enumerate(traces):
            first, read, triggers = self._trace(trace, samples[row])
            firsts.append(first.result)
            outputs.append(read)
            lengths.append(triggers)
            on_trace()
        reached = self._reached(np.array(lengths))
        self._count_clipping(samples, reached, batch)
        # An odd stride meets every phase of the clock.
        some = samples[:, :: len(positions) // SWING_SAMPLES | 1]
        swing = np.abs(some - self._rig.scope.levels // 2).mean()
        if reached is not None:
            samples[~reached] = 0
        before = {
            name: np.broadcast_to(rows, (count, rows.shape[1]))
            for name, rows in trace.stimulus.inputs.items()
        }
        after = {name: np.concatenate([each[name] for each in outputs]) for name in outputs[0]}
        cycles = np.array([[result.cycles] for result in firsts], "<u4")
        notes = _notes(firsts, lengths) | {"events": dict(sorted(self.events.items()))}
        checked = sorted({*trace.stimulus.expected, *predictable})
        self.events = Counter()
        return Shard(
            traces=samples,
            group=batch.in_first_class,
            index=batch.positions,
            fixed_value=batch.fixed_value,
            reached=reached,
            buffers=after | before | {CYCLES: cycles},
            after={name: rows for name, rows in after.items() if name in before},
            notes=notes | {"checked": checked, "swing": round(float(swing), 2)},
        )

    def _trace(
        self, trace: Trace, samples: NDArray[np.int16]
    ) -> tuple[Shot, dict[str, Bytes], list[int]]:
        """The first window's shot and outputs, and the trigger's length in every window."""

        def note(kind: str) -> None:
            self.events[f"{kind} {CLASSES[trace.in_first_class]}"] += 1

        first: tuple[Shot, dict[str, Bytes]] | None = None
        lengths = []
        for window, kept in zip(self._coverage.windows, self._kept, strict=True):
            attempt = partial(self._window, trace, window, first and first[0])
            shot, outputs = self._rig.persist(attempt, note)
            samples[window.columns] = shot.samples[kept]
            first = first or (shot, outputs)
            lengths.append(shot.trigger_cycles)
        assert first
        return *first, lengths

    def _window(
        self, trace: Trace, window: Window, first: Shot | None
    ) -> tuple[Shot, dict[str, Bytes]]:
        rig = self._rig
        shot = rig.shoot(trace, window.offset, window.samples, self._replayed)
        if first is None or not rig.rehearsal.replays:
            outputs = rig.caller.checked_outputs(trace)
            for name, rows in self._emulated.items():
                if outputs[name].tobytes() != rows[trace.row].tobytes():
                    raise MishapError("wrong_output", f"{name} is not what the emulator computes")
            return shot, outputs
        if shot.result != first.result:
            raise MishapError("wrong_output", "a replay with the same masks gave another result")
        return shot, {}

    def _reached(self, lengths: NDArray[np.intp]) -> NDArray[np.bool_] | None:
        """After the trigger's fall, samples show the server at work on the shares."""
        coverage = self._coverage
        if lengths.min() >= coverage.spans[-1][1]:
            return None
        ends = lengths * coverage.samples_per_cycle
        parts = enumerate(coverage.windows)
        return np.hstack([coverage.positions[w.columns] < ends[:, n, None] for n, w in parts])

    def _count_clipping(
        self, samples: NDArray[np.int16], reached: NDArray[np.bool_] | None, batch: Batch
    ) -> None:
        highest = self._rig.scope.levels - 1
        valid = samples if reached is None else np.where(reached, samples, highest // 2)
        clipped = (valid.min(axis=1) <= 0) | (valid.max(axis=1) >= highest)
        self.events.update(
            f"{CLIPPED} {CLASSES[c]}" for c in batch.in_first_class[clipped].tolist()
        )


def _kept(coverage: Coverage, window: Window) -> slice | NDArray[np.intp]:
    positions = coverage.positions[window.columns] - window.offset
    return slice(len(positions)) if positions[-1] == len(positions) - 1 else positions


def _notes(firsts: list[Result], lengths: list[list[int]]) -> dict[str, Any]:
    cycles = [result.cycles for result in firsts]
    return {
        "cycles": [min(cycles), sum(cycles), max(cycles)],
        "trigger_cycles": [min(map(min, lengths)), max(map(max, lengths))],
        "stack_bytes": max(result.stack_bytes for result in firsts),
        "random_bytes": 4 * sum(result.random_words for result in firsts),
    }
