"""Skips each instruction of a campaign's call under Unicorn: the oracle and the peer for faults.

Nothing here comes from our emulator but the inputs. The campaign must take its masks from the
bundled generator, since Unicorn has no RNG and replaces no function.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import capstone
import numpy as np
import unicorn
from numpy.typing import NDArray
from unicorn import arm_const as arm

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.fault_table import Fault
from leakbench.capture.faults.injector import Injector
from leakbench.capture.inputs import sharing
from leakbench.capture.machine import Job
from leakbench.common.workers import Workers
from leakbench.results.faults import Outcome

NOPS = {2: b"\x00\xbf", 4: b"\xaf\xf3\x00\x80"}
WORD_ALIGNED = ("ldm", "stm", "ldrd", "strd", "vldr", "vstr", "vldm", "vstm", "ldrex", "strex")


@dataclass(frozen=True)
class Snapshot:
    """The state before an instruction, or before the IT block that it lies in."""

    context: Any
    ram: list[bytes]
    instructions: int


@dataclass(frozen=True)
class Skip:
    snapshot: Snapshot
    address: int
    size: int
    in_it_block: bool


class UnicornFaults:
    def __init__(self, bench: Bench, job: Job) -> None:
        self._bench, specification = bench, bench.specification()
        self._decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB)
        self._decode = cache(self._instruction_at)
        self._cpu: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self._cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
        self._ram = []
        for start, size, writable in specification.regions:
            access = unicorn.UC_PROT_WRITE if writable else unicorn.UC_PROT_EXEC
            memory = np.zeros(size, np.uint8)
            self._cpu.mem_map_ptr(start, size, unicorn.UC_PROT_READ | access, memory.ctypes.data)
            if writable:
                self._ram.append(memory)
            else:
                self._flash = memory
        for first, last, value in specification.devices:
            if value == 0 and not (first | last + 1) % 1024:  # Unicorn maps only whole pages
                self._cpu.mmio_map(first, last + 1 - first, lambda *_: 0, None, lambda *_: 0, None)
        for start, content in specification.segments:
            self._cpu.mem_write(start, content)
        flash = bench.chip.flash
        self._return = flash.end - 4
        self._code_end = max(a + len(b) for a, b in specification.segments if a < flash.end)
        self._load(job, specification.stack_top, specification.entry)
        self.start = self._snapshot(0)
        self._cpu.emu_start(specification.entry | 1, self._return)
        self._expected = self._outputs()

    def skips(self) -> Iterator[Skip]:
        """One for each instruction of the run without faults."""
        snapshot = self.start
        self.forget_translations()
        while (address := self._restore(snapshot)) != self._return:
            first, count = self._decode(address), 1
            yield Skip(snapshot, address, first.size, False)
            end = address + first.size
            # Unicorn cannot stop within an IT block.
            for _ in first.mnemonic[1:] if first.mnemonic.startswith("it") else "":
                yield Skip(snapshot, end, self._decode(end).size, True)
                end, count = end + self._decode(end).size, count + 1
            self._restore(snapshot)
            self._cpu.emu_start(address | 1, self._return, count=1)
            snapshot = self._snapshot(snapshot.instructions + count)

    def forget_translations(self) -> None:
        """They keep the hooks that they were made with, and counting instructions is one."""
        self._cpu.ctl_remove_cache(self._bench.chip.flash.start, self._code_end)

    def outcome(self, skip: Skip, limit: int, check_alignment: bool = False) -> Outcome:
        """Unicorn lets `ldm` and its kin be unaligned, and checking that from Python is slow."""
        self._crashed = False
        hooks: list[Any] = [(self._crash, self._code_end, self._return - 2)]
        hooks += [(self._crash_if_unaligned, 1, 0)] * check_alignment
        try:
            with self._hooked(hooks, flush=check_alignment):
                address = self._after(skip)
                count = limit - skip.snapshot.instructions
                self._cpu.emu_start(address | 1, self._return, count=count)
        except unicorn.UcError:
            return Outcome.CRASH
        if self._crashed:
            return Outcome.CRASH
        if self._cpu.reg_read(arm.UC_ARM_REG_PC) != self._return:
            return Outcome.HANG
        return Outcome.NO_EFFECT if self._outputs() == self._expected else Outcome.WRONG_OUTPUT

    def seconds(self, skip: Skip | None) -> float:
        """To restore a snapshot and run to the end, with no hooks. The skip must not hang."""
        started = time.process_time()
        address = self._after(skip) if skip else self._restore(self.start)
        try:
            self._cpu.emu_start(address | 1, self._return)
            self._raw_outputs()
        except unicorn.UcError:
            pass
        return time.process_time() - started

    def _after(self, skip: Skip) -> int:
        address = self._restore(skip.snapshot)
        if not skip.in_it_block:
            return address + skip.size
        original = bytes(self._cpu.mem_read(skip.address, skip.size))
        try:
            self._patch(skip.address, NOPS[skip.size])
            self._cpu.emu_start(address | 1, self._return, count=1)
        finally:
            self._patch(skip.address, original)
        return int(self._cpu.reg_read(arm.UC_ARM_REG_PC))

    def _patch(self, address: int, code: bytes) -> None:
        self._cpu.mem_write(address, code)
        self._cpu.ctl_remove_cache(address, address + len(code))

    @contextmanager
    def _hooked(self, hooks: list[Any], flush: bool) -> Iterator[None]:
        handles = [self._cpu.hook_add(unicorn.UC_HOOK_CODE, f, None, a, b) for f, a, b in hooks]
        if flush:
            self.forget_translations()
        try:
            yield
        finally:
            for handle in handles:
                self._cpu.hook_del(handle)
            if flush:
                self.forget_translations()

    def _crash(self, *_: object) -> None:
        """Erased flash is no code."""
        self._crashed = True
        self._cpu.emu_stop()

    def _crash_if_unaligned(self, _: object, address: int, *__: object) -> None:
        instruction = self._decode(address)
        if instruction and instruction.mnemonic.startswith(WORD_ALIGNED):
            base = instruction.op_str.rpartition("[")[2].partition(",")[0].strip("]!")
            if self._cpu.reg_read(getattr(arm, f"UC_ARM_REG_{base.upper()}")) % 4 and base != "pc":
                self._crash()

    def _instruction_at(self, address: int) -> Any:
        return next(self._decoder.disasm(bytes(self._cpu.mem_read(address, 4)), address), None)

    def _load(self, job: Job, stack_top: int, entry: int) -> None:
        core = [getattr(arm, f"UC_ARM_REG_R{number}") for number in range(16)]
        # What our emulator's registers hold at first shows where a write is skipped.
        for number, register in enumerate(
            [*core, *range(arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S31 + 1)]
        ):
            self._cpu.reg_write(register, 0x9E37_79B9 * (number + 1) % 2**32)
        for in_registers, start, rows in (*job.early_inputs, *job.inputs):
            if in_registers:
                self._cpu.reg_write(core[start], int(rows.view("<u4")[0, 0]))
            else:
                self._cpu.mem_write(start, rows[0].tobytes())
        self._cpu.reg_write(arm.UC_ARM_REG_APSR_NZCV, 0)
        self._cpu.reg_write(arm.UC_ARM_REG_SP, stack_top - job.stack_arguments)
        self._cpu.reg_write(arm.UC_ARM_REG_LR, self._return | 1)
        self._cpu.reg_write(arm.UC_ARM_REG_PC, entry | 1)

    def _snapshot(self, instructions: int) -> Snapshot:
        return Snapshot(
            self._cpu.context_save(), [ram.tobytes() for ram in self._ram], instructions
        )

    def _restore(self, snapshot: Snapshot) -> int:
        self._cpu.context_restore(snapshot.context)
        for ram, content in zip(self._ram, snapshot.ram, strict=True):
            ram.data[:] = content
        return int(self._cpu.reg_read(arm.UC_ARM_REG_PC))

    def _raw_outputs(self) -> dict[str, bytearray]:
        return {
            name: self._cpu.mem_read(self._bench.memory.addresses[name], buffer.packing.size)
            for name, buffer in self._bench.buffers.by_name.items()
            if buffer.data.role == "output"
        }

    def _outputs(self) -> list[list[int]]:
        buffers = self._bench.buffers.by_name
        return [
            sharing.combine(
                buffers[name].data, buffers[name].packing.unpack(np.frombuffer(raw, np.uint8)[None])
            ).tolist()
            for name, raw in self._raw_outputs().items()
        ]


class SkipCampaign:
    """Ours, to set beside Unicorn's."""

    def __init__(self, bench: Bench, table: Fault | None = None) -> None:
        started = time.process_time()
        self.bench, self.injector = bench, Injector(bench, table or Fault())
        self.injector.explore()
        self.faults = self.injector.choose()
        self.traces = self.injector.traces(np.arange(1))
        with Workers(1) as workers:
            outcomes = self.injector.sweep(workers, self.traces, self.faults, lambda _: None)
        self.outcomes: NDArray[np.uint8] = outcomes[:, 0]
        self.rate = len(self.faults) / (time.process_time() - started)

    def peer(self) -> UnicornFaults:
        return UnicornFaults(self.bench, self.traces.job)

    def disagreements(self) -> Iterator[str]:
        peer, limit = self.peer(), self.injector.limit
        addresses = self.injector.space.addresses(self.faults[:, 0])
        for number, (skip, address) in enumerate(zip(peer.skips(), addresses, strict=True)):
            ours, theirs = Outcome(self.outcomes[number]), peer.outcome(skip, limit)
            if ours != theirs:
                theirs = peer.outcome(skip, limit, check_alignment=True)
            if (ours, address) != (theirs, skip.address):
                place = self.bench.source_map.locate(skip.address)
                yield f"fault {number} in {place}: {ours.key}, not {theirs.key}"
