"""A campaign as a task for the prover: which bits are secret, shared, random or known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.inputs import sharing
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.buffers import Buffer, Loaded, Spot
from leakbench.capture.inputs.stimuli import MASK_KEY_WORDS
from leakbench.capture.jobs import MASK_SEED
from leakbench.common.progress import Progress
from leakbench.common.simd import vector_path

BYTES_PER_NODE = 80
SAMPLED_TRACES = 16
ROLES = {
    "secret": "secret",
    "random": "random",
    "public": "known",
    "known": "known",
    "output": "output",
}
"""The prover's role for each of a campaign's."""


@dataclass(frozen=True)
class Data:
    """As `Buffer` in the prover's task.rs."""

    role: str
    below: int
    modulus: int
    arithmetic: bool
    places: NDArray[np.uint64]
    examples: list[list[int]]


@dataclass(frozen=True)
class Task:
    """As in the prover's task.rs."""

    order: int
    property: str
    constants: list[tuple[int, bytes]]
    buffers: list[Data]
    arguments: list[int | tuple[int, int, bool]]
    stack_arguments: int
    returned: tuple[int, int] | None
    generator_key: tuple[int, int] | None
    steady_conditions: bool
    max_nodes: int


class Prover:
    def __init__(self, bench: Bench) -> None:
        self._bench, data = bench, bench.campaign.tables.data
        self._program = _engine.Program(bench.specification(), vector_path())
        stimuli = bench.stimuli
        schedules = (Schedule(stimuli.seed, n, SAMPLED_TRACES) for n in range(stimuli.fixed_values))
        batches = (next(schedule.in_order(SAMPLED_TRACES)) for schedule in schedules)
        self._samples = [stimuli.prepare(batch, False, False) for batch in batches]
        self.made = {name for name in self._samples[0].made if self._varies(name)}
        """Inputs that `[reference]` makes anew for each trace, in a way that is not known."""
        self.opaque = {
            name
            for name, each in data.items()
            if (name in self.made and (each.role != "secret" or each.shares == 1))
            or (self.made and each.role == "random")
        }
        """Inputs that are taken for secrets, since they may be tied to one. That can only prove."""
        seen = [
            n for n, d in data.items() if d.role in ("public", "known") and n not in self.opaque
        ]
        self.public = [n for n in seen if data[n].role == "public" and data[n].shares == 1]
        self.unstated = [name for name in self.public if data[name].value is None]
        """The public inputs to which the campaign gives no value."""
        self.known = [name for name in seen if name not in self.public]
        """These are always left free. A public value's shares are new in each call."""
        self.uncovered = [n for n, b in bench.buffers.by_name.items() if not self._covers(b)]
        """Buffers whose role, sharing or layout the prover lacks. With any, it cannot run."""

    def names(self, free: Sequence[str]) -> list[str]:
        """The buffers of a task, in their order."""
        return [n for n in self._bench.buffers.by_name if n not in self.public or n in free]

    def prove(
        self,
        claim: tuple[int, Literal["probing", "ni", "sni", "pini"]],
        free: Sequence[str],
        seconds: float,
        memory_bytes: int,
        progress: Progress,
    ) -> dict[str, Any]:
        """`Outcome` of task.rs, for an order and a property, with these public inputs left free."""
        bench, elf, buffers = self._bench, self._bench.firmware.elf, self._bench.buffers
        first_rows = {name: rows[:1] for name, rows in self._samples[0].inputs.items()}
        returned = buffers.returned
        task = Task(
            *claim,
            constants=[(x.start, x.rows.tobytes()) for x in bench.jobs.memory_inputs(first_rows)],
            buffers=[self._data(buffers.by_name[name]) for name in self.names(free)],
            arguments=[self._argument(word) for word in buffers.arguments],
            stack_arguments=buffers.stack_bytes,
            returned=(bench.memory.addresses[returned.name], returned.packing.size)
            if returned
            else None,
            generator_key=(elf.symbol(MASK_SEED).address, MASK_KEY_WORDS)
            if elf.has(MASK_SEED)
            else None,
            steady_conditions=not bench.model.paired,
            max_nodes=min(memory_bytes // BYTES_PER_NODE, 1 << 30),
        )
        return _engine.prove(self._program, task, seconds, progress)

    def _varies(self, name: str) -> bool:
        rows = np.concatenate([sample.values[name] for sample in self._samples])
        is_public = self._bench.buffers.by_name[name].data.role == "public"
        return not is_public or bool((rows != rows[0]).any())

    def _covers(self, buffer: Buffer) -> bool:
        """Whether the samples' shares lie where the prover puts its own, and add up alike."""
        name, places = buffer.name, buffer.packing.places()
        powers = np.uint64(1) << np.arange(places.shape[-1], dtype=np.uint64)
        for sample in (sample for sample in self._samples if name in sample.inputs):
            bits = np.unpackbits(sample.inputs[name], axis=1, bitorder="little")
            shares = [bits[:, of_share] @ powers for of_share in places]
            if (sharing.combine(buffer.data, shares) != sample.values[name]).any():
                return False
        return buffer.data.role in ROLES

    def _data(self, buffer: Buffer) -> Data:
        data, name = buffer.data, buffer.name
        examples = [
            sample.values[name][sample.batch.in_first_class.argmax() % len(sample.values[name])]
            for sample in self._samples
            if name in sample.values
        ]
        return Data(
            role="secret" if name in self.opaque else ROLES[data.role],
            below=self._bound(buffer),
            modulus=data.modulus,
            arithmetic=data.mod is not None,
            places=buffer.packing.places() + np.uint64(8 * self._bench.memory.addresses[name]),
            examples=[example.tolist() for example in examples],
        )

    def _bound(self, buffer: Buffer) -> int:
        """`below` bounds only what is drawn: a fixed value or a reference may exceed it."""
        data, name = buffer.data, buffer.name
        exceeds = any(
            int(x.values[name].max()) > data.highest for x in self._samples if name in x.values
        )
        return data.modulus if exceeds or name in self._samples[0].made else data.highest + 1

    def _argument(self, word: int | Spot | Loaded) -> int | tuple[int, int, bool]:
        memory = self._bench.memory
        if isinstance(word, Loaded):
            signed = word.buffer.data.dtype.kind == "i"
            return memory.addresses[word.buffer.name] + word.offset, word.size, signed
        return memory.address(word) if isinstance(word, Spot) else word
