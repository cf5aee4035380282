"""Puts one trace's inputs on a target, makes the call, and reads and checks its outputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakbench.capture.bench import Bench
from leakbench.capture.boards.mishaps import MishapError
from leakbench.capture.boards.server import REPLY_SECONDS, Result, Server, copy, preparation, puts
from leakbench.capture.inputs.batches import Batch, Schedule
from leakbench.capture.inputs.stimuli import Stimulus
from leakbench.capture.machine import Bytes
from leakbench.common.errors import TargetError

# What leakbench_call and the harness put on the call's stack, apart from arguments.
HARNESS_STACK_BYTES = 24
PILOT_TRACES = 16
SLACK = 3
"""How many times its estimate a step may take before it counts as a hang."""


@dataclass(frozen=True)
class Layout:
    """How the free RAM is used, from the bottom up."""

    masks: int
    mask_words: int
    stage: int | None
    """A copy of the inputs, from which replays reload them, if there is room."""
    stack_floor: int
    rng: int


@dataclass(frozen=True, eq=False)
class Trace:
    """Nothing that goes to the target tells its class: the sizes and the order are the same."""

    stimulus: Stimulus
    row: int
    seed: bytes
    inputs: list[tuple[int, bytes]]

    @cached_property
    def tag(self) -> int:
        batch = self.stimulus.batch
        return int(batch.positions[self.row]) + (batch.fixed_value << 28) & 0xFFFF_FFFF

    @property
    def in_first_class(self) -> bool:
        return bool(self.stimulus.batch.in_first_class[self.row])


class _Load(NamedTuple):
    """What a trace needs that is the same in each of its executions."""

    first: list[bytes]
    again: list[bytes]
    """The commands that prepare it, and those that do so once more."""
    stimulus: Stimulus


def traces_of(
    bench: Bench, batch: Batch, masks_off: bool = False, random_vs_random: bool = False
) -> Iterator[Trace]:
    return traces_from(bench, bench.stimuli.prepare(batch, masks_off, random_vs_random), masks_off)


def traces_from(bench: Bench, stimulus: Stimulus, masks_off: bool = False) -> Iterator[Trace]:
    seeds = bench.stimuli.mask_seed(stimulus.batch, masks_off)
    transfers = bench.jobs.memory_inputs(stimulus.inputs)
    for row in range(len(seeds)):
        inputs = [(start, rows[row % len(rows)].tobytes()) for _, start, rows in transfers]
        yield Trace(stimulus, row, seeds[row].tobytes(), _joined(inputs))


def pilot_traces(bench: Bench) -> Iterator[Trace]:
    """A few traces, of both classes of every fixed value in turn."""
    stimuli = bench.stimuli
    schedules = (Schedule(stimuli.seed, n, PILOT_TRACES) for n in range(stimuli.fixed_values))
    batches = [next(s.of_class(first, PILOT_TRACES)) for s in schedules for first in (False, True)]
    for traces in zip(*(traces_of(bench, batch) for batch in batches), strict=True):
        yield from traces


def _joined(inputs: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """Neighbours go in one command."""
    joined: list[tuple[int, bytes]] = []
    for address, data in inputs:
        if joined and joined[-1][0] + len(joined[-1][1]) == address:
            joined[-1] = joined[-1][0], joined[-1][1] + data
        else:
            joined.append((address, data))
    return joined


class Caller:
    """Every method raises `MishapError`."""

    def __init__(
        self, bench: Bench, server: Server, layout: Layout, seconds: tuple[float, float]
    ) -> None:
        """`seconds` are the estimates for a preparation and for a call."""
        self._bench, self._server, self._layout = bench, server, layout
        self._prepare_seconds, self.call_seconds = (REPLY_SECONDS + SLACK * s for s in seconds)
        self._harness_bytes = HARNESS_STACK_BYTES + bench.buffers.stack_bytes
        self._loads: dict[Trace, _Load] = {}
        self._last: Trace | None = None

    def expect(self, traces: Iterable[Trace], replayed: bool = False) -> None:
        """These come next. That is optional, but between executions, with the processor's caches
        taken by samples, framing their commands takes several times as long."""
        self._loads = {trace: self._load(trace, replayed) for trace in traces}
        self._last = None

    def prepare(self, trace: Trace, replayed: bool = False) -> None:
        """Before every execution. A trace that will be `replayed` crosses the wire only once."""
        if trace not in self._loads:
            self.expect([trace], replayed)
        load, last, self._last = self._loads[trace], self._last, None
        self._server.obey(load.again if trace is last else load.first, self._prepare_seconds)
        self._last = trace

    def start(self) -> None:
        self._server.start()

    def finish(self, trace: Trace) -> Result:
        tag, cycles, stack_bytes, random_words, digest = self._server.result(self.call_seconds)
        if tag != trace.tag:
            raise MishapError("bad_crc", "the target answered for another trace")
        return Result(tag, cycles, max(stack_bytes - self._harness_bytes, 0), random_words, digest)

    def read(self, names: Iterable[str]) -> dict[str, Bytes]:
        """One row of each of these buffers."""
        addresses, buffers = self._bench.memory.addresses, self._bench.buffers.by_name
        raw = {
            name: self._server.get(addresses[name], buffers[name].packing.size) for name in names
        }
        return {name: np.frombuffer(data, np.uint8)[None] for name, data in raw.items()}

    def outputs(self, trace: Trace) -> dict[str, Bytes]:
        """With each input whose new value the reference gives."""
        data, expected = self._bench.campaign.tables.data, trace.stimulus.expected
        return self.read(name for name in data if data[name].role == "output" or name in expected)

    def checked_outputs(self, trace: Trace) -> dict[str, Bytes]:
        """Of the trace that was prepared."""
        outputs = self.outputs(trace)
        try:
            self._bench.stimuli.check(self._loads[trace].stimulus, outputs)
        except TargetError as error:
            raise MishapError("wrong_output", str(error)) from None
        return outputs

    def _load(self, trace: Trace, replayed: bool) -> _Load:
        layout, staging = self._layout, list[bytes]()
        places = layout.masks, layout.mask_words, layout.stack_floor
        scrub, inputs = preparation(trace.tag, trace.seed, places, layout.rng), list[bytes]()
        if layout.stage is None or not replayed:
            for address, data in trace.inputs:
                inputs += puts(address, data)
        else:
            staging += puts(source := layout.stage, b"".join(data for _, data in trace.inputs))
            for address, data in trace.inputs:
                inputs.append(copy(address, source, len(data)))
                source += len(data)
        return _Load([scrub, *staging, *inputs], [scrub, *inputs], alone(trace))


def alone(trace: Trace) -> Stimulus:
    """The stimulus of a batch that has only this trace."""
    stimulus, batch, row = trace.stimulus, trace.stimulus.batch, slice(trace.row, trace.row + 1)
    return Stimulus(
        Batch(batch.fixed_value, batch.positions[row], batch.in_first_class[row]),
        {name: rows if len(rows) == 1 else rows[row] for name, rows in stimulus.inputs.items()},
        {name: rows if len(rows) == 1 else rows[row] for name, rows in stimulus.expected.items()},
    )
