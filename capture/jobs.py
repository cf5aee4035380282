"""Puts the inputs where the call finds them, and takes the outputs from where it left them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from leakbench.capture.image.elf import Elf
from leakbench.capture.image.memory_map import MemoryMap
from leakbench.capture.inputs.batches import Batch
from leakbench.capture.inputs.buffers import ARGUMENT_REGISTERS, Buffers, Loaded, Spot
from leakbench.capture.inputs.stimuli import Stimuli, Stimulus
from leakbench.capture.machine import Bytes, Job, Transfer

MASK_SEED = "leakbench_mask_seed"

Result = TypeVar("Result")


class Jobs(Struct, frozen=True):
    elf: Elf
    memory: MemoryMap
    buffers: Buffers
    stimuli: Stimuli

    def of(self, stimulus: Stimulus, masks_off: bool, outputs: Sequence[Transfer] = ()) -> Job:
        return Job(
            seed=self.stimuli.seed,
            traces=stimulus.batch.indices,
            masks_off=masks_off,
            stack_arguments=self.buffers.stack_bytes,
            early_inputs=self._mask_seed(stimulus.batch, masks_off),
            inputs=[*self.memory_inputs(stimulus.inputs), *self._arguments(stimulus.inputs)],
            outputs=outputs,
            stand_ins=stimulus.stand_ins,
        )

    def execute(
        self,
        stimulus: Stimulus,
        masks_off: bool,
        work: Callable[[Job], Result],
        wanted: Collection[str] = (),
    ) -> tuple[Result, dict[str, Bytes]]:
        """The result of `work`, and the `wanted` and checked buffers after the call.
        Raises `TargetError` for a wrong output."""
        buffers, traces = self.buffers, len(stimulus.batch)
        outputs = {
            name: np.empty((traces, buffers.by_name[name].packing.size), np.uint8)
            for name in (*wanted, *stimulus.expected)
        }
        returned, addresses = np.empty((traces, 8), np.uint8), self.memory.addresses
        reads = [Transfer(False, addresses[name], rows) for name, rows in outputs.items()]
        result = work(self.of(stimulus, masks_off, [Transfer(True, 0, returned), *reads]))
        if buffers.returned:
            outputs[buffers.returned.name] = returned[:, : buffers.returned.packing.size].copy()
        self.stimuli.check(stimulus, outputs)
        return result, outputs

    def argument_place(self, position: int) -> tuple[bool, int]:
        """Whether that word is in a register, and its number or else its address."""
        if position < ARGUMENT_REGISTERS:
            return True, position
        stack = self.memory.stack_top - self.buffers.stack_bytes
        return False, stack + 4 * (position - ARGUMENT_REGISTERS)

    def memory_inputs(self, inputs: dict[str, Bytes]) -> list[Transfer]:
        """A strided buffer has zeros in its gaps, where others may lie; such buffers merge."""
        zeroed = {
            name: np.zeros((1, buffer.packing.size), np.uint8)
            for name, buffer in self.buffers.by_name.items()
            if buffer.data.role == "output" and buffer.data.symbol
        }
        placed = [(self.memory.addresses[name], rows) for name, rows in (zeroed | inputs).items()]
        transfers: list[Transfer] = []
        for address, rows in sorted(placed, key=lambda item: item[0]):
            if transfers and address < transfers[-1].start + transfers[-1].rows.shape[1]:
                _, start, earlier = transfers.pop()
                width = max(earlier.shape[1], address - start + rows.shape[1])
                merged = np.zeros((max(len(earlier), len(rows)), width), np.uint8)
                merged[:, : earlier.shape[1]] = earlier
                merged[:, address - start :][:, : rows.shape[1]] |= rows
                address, rows = start, merged
            transfers.append(Transfer(False, address, rows))
        return transfers

    def _mask_seed(self, batch: Batch, masks_off: bool) -> list[Transfer]:
        if not self.elf.has(MASK_SEED):
            return []
        rows = self.stimuli.mask_seed(batch, masks_off)
        return [Transfer(False, self.elf.symbol(MASK_SEED).address, rows)]

    def _arguments(self, inputs: dict[str, Bytes]) -> list[Transfer]:
        transfers = []
        for position, word in enumerate(self.buffers.arguments):
            values: NDArray[Any]
            if isinstance(word, Loaded):
                raw = inputs[word.buffer.name][:, word.offset :][:, : word.size].copy()
                values = raw.view(f"<{word.buffer.data.dtype.kind}{word.size}")
            else:
                values = np.array([[self.memory.address(word) if isinstance(word, Spot) else word]])
            place = self.argument_place(position)
            transfers.append(Transfer(*place, values.astype("<u4").view(np.uint8)))
        return transfers
