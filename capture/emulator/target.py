"""The emulator as a target: runs batches of a campaign's traces, and checks their outputs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.data_table import Values
from leakbench.capture.inputs.batches import ELSEWHERE, TRACE_BITS, Batch
from leakbench.capture.inputs.buffers import Buffer
from leakbench.capture.inputs.stimuli import Mode, Stimulus
from leakbench.capture.machine import Bytes, Job, Transfer
from leakbench.common.errors import TargetError
from leakbench.common.simd import vector_path

_REMEDIES = {
    "steps": "If the function is just long, raise [call] max_steps.",
    "unmapped": "If the chip has memory or a register there, declare it in [memory] or [devices].",
    "memory": "Test a [test] window, fewer orders or one fixed value.",
}

Result = TypeVar("Result")
Explanations = dict[tuple[int, int | None], tuple[int | None, list[int]]]
Check = Callable[[Stimulus, dict[str, Bytes]], None]
"""Gets every buffer as the call left it, and may raise `TargetError`."""


class StepLimitError(TargetError):
    """A trace ran past the step limit."""


class Recording(Struct, frozen=True):
    batch: Batch
    samples: NDArray[np.int16]
    reached: NDArray[np.bool_]
    before: dict[str, Bytes]
    """The inputs."""
    after: dict[str, Bytes]
    """Every buffer."""


class Emulator:
    """Threads may share one."""

    def __init__(
        self, bench: Bench, masks_off: bool, random_vs_random: bool, max_steps: int | None = None
    ) -> None:
        self.bench, self.mode = bench, Mode(masks_off, random_vs_random)
        self.specification = bench.specification()
        limited = replace(self.specification, max_steps=max_steps or self.specification.max_steps)
        self.program = _engine.Program(limited, vector_path())
        self.checked_outputs: set[str] = set()
        # A control must show the secret, even one that is public in the end.
        is_control = any(self.mode) or bench.stimuli.is_unmasked
        self._public = [
            b for b in bench.buffers.by_name.values() if b.data.public and not is_control
        ]

    def cancel(self) -> None:
        self.program.cancel()

    def run(self, batch: Batch) -> _engine.Totals:
        """Without tracing."""
        return self._execute(self._prepare(batch), self.program.run)[0]

    def outputs(self, batch: Batch, names: Collection[str]) -> dict[str, Bytes]:
        """These buffers after the call, and the checked ones."""
        return self._execute(self._prepare(batch), self.program.run, names)[1]

    def unshared(self, stimulus: Stimulus, buffers: Collection[Buffer]) -> dict[str, Values]:
        """What these hold after the call."""
        _, outputs = self._execute(stimulus, self.program.run, [b.name for b in buffers])
        return {buffer.name: buffer.unshared(outputs[buffer.name]) for buffer in buffers}

    def fold(
        self, batch: Batch, tally: _engine.Tally, group: int, check: Check | None = None
    ) -> _engine.Totals:
        stimulus, names = self.as_tested(batch), self.bench.buffers.by_name if check else ()
        totals, after = self._execute(stimulus, lambda j: self.program.fold(j, tally, group), names)
        if check:
            check(stimulus, after)
        return totals

    def record(self, batch: Batch, tally: _engine.Tally) -> Recording:
        stimulus, names = self.as_tested(batch), self.bench.buffers.by_name
        traces, after = self._execute(stimulus, lambda job: self.program.record(job, tally), names)
        return Recording(batch, *traces, stimulus.inputs, after)

    def explain(self, batch: Batch, tally: _engine.Tally, columns: Sequence[int]) -> Explanations:
        stimulus = self.as_tested(batch)
        return self._execute(stimulus, lambda job: self.program.explain(job, tally, columns))[0]

    def as_tested(self, batch: Batch) -> Stimulus:
        """Random traces take the public values of fixed ones in place of their own, so that the
        classes differ only beyond those. See `machine::public` in the engine."""
        stimulus = self._prepare(batch)
        if batch.in_first_class.all() or not (disclosures := self.disclosures):
            return stimulus
        if stimulus.expected:
            self._execute(stimulus, self.program.run)
        fixed = replace(batch, in_first_class=np.ones(len(batch), np.bool_))
        rows = self._public_values(self._stand_ins_for(fixed))
        return replace(stimulus, expected={}, stand_ins=(disclosures, rows, ~batch.in_first_class))

    @cached_property
    def disclosures(self) -> _engine.Disclosures | None:
        """Where the call handles the outputs that are declared public, if there are any."""
        if not self._public:
            return None
        stimulus = self.bench.stimuli.assorted(_engine.LANES, *self.mode)
        rows = self._public_values(stimulus)
        return self._execute(stimulus, lambda job: _engine.Disclosures(self.program, job, rows))[0]

    def job(self, stimulus: Stimulus, outputs: Sequence[Transfer]) -> Job:
        return self.bench.jobs.of(stimulus, self.mode.masks_off, outputs)

    def _prepare(self, batch: Batch) -> Stimulus:
        return self.bench.stimuli.prepare(batch, *self.mode)

    def _stand_ins_for(self, fixed: Batch) -> Stimulus:
        """A stand-in that shared the masks of its trace would give the secret away."""
        return self._prepare(replace(fixed, positions=fixed.positions + ELSEWHERE))

    def _public_values(self, stimulus: Stimulus) -> Bytes:
        values = self.unshared(stimulus, self._public)
        typed = (values[b.name].astype(b.data.dtype, order="C") for b in self._public)
        return np.hstack([each.view(np.uint8) for each in typed])

    def _execute(
        self, stimulus: Stimulus, work: Callable[[Job], Result], wanted: Collection[str] = ()
    ) -> tuple[Result, dict[str, Bytes]]:
        """The result of `work`, and the `wanted` and checked buffers after the call."""
        with self.faults_described():
            result, outputs = self.bench.jobs.execute(stimulus, self.mode.masks_off, work, wanted)
        self.checked_outputs |= stimulus.expected.keys()
        return result, outputs

    @contextmanager
    def faults_described(self) -> Iterator[None]:
        try:
            yield
        except _engine.Fault as fault:
            raise self._describe(*fault.args) from None

    def _describe(
        self, kind: str, cause: str, address: int, callers: list[int], trace: int
    ) -> TargetError:
        if kind == "cancelled":
            return TargetError(cause)
        locate = self.bench.source_map.locate
        place = locate(address)
        lines = [f"{cause} in {place}, trace {trace % (1 << TRACE_BITS)}"]
        lines += [f"  at {place.instruction}"] * bool(place.instruction)
        lines += [f"  called from {locate(caller)}" for caller in callers[:3]]
        lines += [_REMEDIES[kind]] if kind in _REMEDIES else []
        return (StepLimitError if kind == "steps" else TargetError)("\n".join(lines))
