"""What a call leaves behind: its buffers, to compare two programs by, and its stack."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.emulator.target import Emulator
from leakbench.capture.inputs import sharing
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.stimuli import AS_WRITTEN, Stimulus
from leakbench.capture.machine import Bytes, Transfer
from leakbench.common.errors import TargetError
from leakbench.common.workers import Workers


class _Untraced(Emulator):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, *AS_WRITTEN)

    def close(self) -> None:
        self.cancel()

    def buffers(self, stimulus: Stimulus) -> tuple[_engine.Totals, dict[str, Bytes]]:
        """Every buffer after the call, inputs too."""
        plain = replace(stimulus, expected={}, stand_ins=None)
        return self._execute(plain, self.program.run, self.bench.buffers.by_name)

    def read(self, stimulus: Stimulus, *reads: Transfer) -> _engine.Totals:
        with self.faults_described():
            return self.program.run(self.job(stimulus, reads))


class Comparison:
    """The `check` of a run of the rewritten code: the original gets the same inputs."""

    def __init__(self, original: Bench, rewritten: Bench) -> None:
        self._old, self._new = _Untraced(original), _Untraced(rewritten)
        self._batches: dict[int, tuple[int, int]] = {}
        """Their traces and cycles, by their first trace. A run may start again."""

    def close(self) -> None:
        self._old.close()
        self._new.close()

    def __call__(self, stimulus: Stimulus, actual: Mapping[str, Bytes]) -> None:
        if stimulus.stand_ins:  # that call went on with another trace's public outputs
            actual = self._new.buffers(stimulus)[1]
        totals, expected = self._old.buffers(stimulus)
        _check(self._new.bench, stimulus, expected, actual)
        self._batches[int(stimulus.batch.indices[0])] = len(stimulus.batch), totals.cycles

    @property
    def traces(self) -> int:
        return sum(traces for traces, _ in self._batches.values())

    @property
    def cycles(self) -> float:
        """The original's mean."""
        return round(sum(cycles for _, cycles in self._batches.values()) / max(self.traces, 1), 2)


def _check(
    bench: Bench, stimulus: Stimulus, expected: Mapping[str, Bytes], actual: Mapping[str, Bytes]
) -> None:
    for name, buffer in bench.buffers.by_name.items():
        if np.array_equal(expected[name], actual[name]):
            continue
        # Another compiler may draw the masks of one expression in another order.
        old, new = (
            sharing.combine(buffer.data, buffer.packing.unpack(rows[name]))
            for rows in (expected, actual)
        )
        if not np.array_equal(old, new):
            row, index = np.argwhere(old != new)[0]
            raise TargetError(
                f"the rewritten code gives another {name}[{index}] than the original, "
                f"in trace {stimulus.batch.positions[row]}"
            )


def left_on_the_stack(bench: Bench, workers: Workers) -> list[int]:
    """The offsets from sp of the words that differ between traces after the call."""
    batch = next(Schedule(bench.stimuli.seed, 0, 2 * _engine.LANES).of_class(False, _engine.LANES))
    stimulus = bench.stimuli.prepare(batch, *AS_WRITTEN)
    with closing(_Untraced(bench)) as program:
        if not (size := workers.call(lambda: program.read(stimulus)).stack_bytes + 3 & ~3):
            return []
        start = bench.memory.stack_top - bench.buffers.stack_bytes - size
        stack = Transfer(False, start, np.empty((len(batch), size), np.uint8))
        workers.call(lambda: program.read(stimulus, stack))
    words = stack.rows.view("<u4")
    return [4 * int(n) - size for n in np.flatnonzero((words != words[0]).any(axis=0))]
