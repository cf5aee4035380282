"""The leakage model, written plainly: one trace at a time, one instruction at a time.

Unicorn supplies the state before and after each instruction and Capstone its operands, so
nothing here rests on the engine's decoder.
"""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import unicorn
from capstone import arm
from unicorn import arm_const

from leakbench import _engine
from leakbench.capture.machine import Job, Transfer
from tests.engine.bench import FLASH, RAM, RAM_SIZE, assemble, load
from tests.engine.oracle import CUMULATIVE_EXCEPTIONS, RETURN, Oracle, disassembler

TERMS = [name for name, _ in _engine.TERMS]
WORD = 0xFFFF_FFFF
NZCV_AND_GE = 0xF00F_0000
REGISTERS = [*(f"r{n}" for n in range(13)), "sp", "lr", "pc", *(f"s{n}" for n in range(32))]

SILENT = re.compile(r"nop|hint|it|pl[di]|[di]sb|dmb|clrex|b|bx")
TRANSFERS = re.compile(r"v?(ld[rm]|st[rm]|push|pop).*|tb[bh]")
LONG = re.compile(r"[us]mull|[us]mlal.*|smlsldx?|umaal")
SHIFTS = re.compile(r"ls[lr]|asr|ror")
ONE_SOURCE = re.compile(
    r"movw?|mvn|ls[lr]|asr|ror|rrx|[us]xt[bh](16)?|[us]bfx|rev.*|rbit|clz|[us]sat(16)?"
    r"|vmov|vabs|vneg|vsqrt|vcvt.?|mrs|vmrs"
)
COMPARISONS = {
    "cmp": lambda a, b: a - b,
    "cmn": lambda a, b: a + b,
    "tst": lambda a, b: a & b,
    "teq": lambda a, b: a ^ b,
}


class Step(NamedTuple):
    address: int
    terms: Counter


class State:
    """Registers and memory before the instruction at `address`."""

    def __init__(self, core, code, address):
        self.address, self.code = address, code
        self.context, self.ram = core.context_save(), core.mem_read(RAM, RAM_SIZE)

    def __getitem__(self, name):
        if name == "pc":
            return self.address + 4
        return self.context.reg_read(getattr(arm_const, f"UC_ARM_REG_{name.upper()}"))

    def word(self, address):
        memory, start = (self.ram, RAM) if address >= RAM else (self.code.data, FLASH)
        return int.from_bytes(memory[address - start :][:4], "little")


@cache
def decode(encoding):
    """The instruction, its name without suffixes, and its data registers, doubles as two."""
    instruction = next(disassembler().disasm(encoding, 0, 1))
    registers = []
    for operand in instruction.operands:
        name = _name(instruction, operand.reg) if operand.type == arm.ARM_OP_REG else ""
        if name in REGISTERS:
            registers.append(name)
        elif re.fullmatch(r"d\d+", name):
            halves = [0, 1] if operand.vector_index < 0 else [operand.vector_index]
            registers += [f"s{2 * int(name[1:]) + half}" for half in halves]
    name = instruction.insn_name()
    if instruction.mnemonic.startswith("vmov"):
        name = "vmov"
    return instruction, {"movs": "mov", "fmstat": "vmrs"}.get(name, name), registers


def _name(instruction, register):
    name = instruction.reg_name(register)
    return {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}.get(name, name)


def _shift(value, shift, carry):
    amount, signed = shift.value, value - (value >> 31 << 32)
    return {
        arm.ARM_SFT_INVALID: value,
        arm.ARM_SFT_LSL: value << amount,
        arm.ARM_SFT_LSR: value >> amount,
        arm.ARM_SFT_ASR: signed >> amount,
        arm.ARM_SFT_ROR: (value << 32 | value) >> amount,
        arm.ARM_SFT_RRX: carry << 31 | value >> 1,
    }[shift.type] & WORD


def _sources(instruction, name, registers):
    """The registers that drive latches A, B and C in data processing."""
    destination, *sources = registers
    has_immediate = any(operand.type == arm.ARM_OP_IMM for operand in instruction.operands)
    if name == "adr":
        return ["pc"]
    if name in ("bfi", "bfc", "movt") or ".f16.f32" in instruction.mnemonic:
        return registers
    if SHIFTS.fullmatch(name) and len(registers) > 1 and not has_immediate:
        return [registers[-1], registers[-2]]
    if ONE_SOURCE.fullmatch(name):
        return [None, *sources]
    if re.fullmatch(r"vf?n?m(l?[as])", name):
        return [*sources, destination]
    # These write their sources in the opposite order to all others: Rm, then Rn.
    if re.fullmatch(r"qd?(add|sub)", name):
        return sources[::-1]
    return registers if len(instruction.operands) == 2 else sources


class Tracer:
    """Turns the states of one trace into its steps."""

    def __init__(self, code):
        self.code, self.latches, self.steps = code, Counter(), []

    def decode(self, address):
        encoding = self.code.data[address - FLASH :][:4]
        return decode(encoding if encoding[1] >= 0xE8 else encoding[:2])

    def run(self, states):
        slots = []
        for self.before, self.after in pairwise(states):
            address = self.before.address
            # Unicorn does not report the instructions that an IT block skips.
            while slots and slots[0] != address:
                self.skip(slots.pop(0))
            instruction, name, registers = self.decode(address)
            self.begin(address)
            conditional = name.startswith("cb") or (instruction.cc != arm.ARM_CC_AL and name == "b")
            if slots:
                self.terms["branch or condition"] = 1
                slots.pop(0)
            elif conditional:
                self.terms["branch or condition"] = self.after.address != address + instruction.size
            self.execute(instruction, name, registers)
            flags = self.before["xpsr"] ^ self.after["xpsr"]
            self.terms["flags"] = (flags & NZCV_AND_GE).bit_count()
            for _ in instruction.mnemonic[1:] if name == "it" else "":
                address += self.decode(address)[0].size
                slots.append(address)
        return self.steps

    def begin(self, address):
        self.terms = Counter()
        self.steps.append(Step(address, self.terms))

    def skip(self, address):
        _, name, registers = self.decode(address)
        count = 1
        if re.fullmatch(r"v?(ldm|stm).*", name):
            count = len(registers) - 1
        elif re.fullmatch(r"v?(push|pop)|ldrd|strd|vldr|vstr", name):
            count = len(registers)
        elif name == "vmov" and len(registers) == 4:
            count = 2
        for _ in range(count):
            self.begin(address)

    def drive(self, term, value, latch=None):
        self.terms[term] += (self.latches[latch or term] ^ value).bit_count()
        self.latches[latch or term] = value

    def read(self, *registers):
        terms = ["latch A", "latch B", "latch C", "latch C, high word"]
        for term, register in zip(terms, registers, strict=False):
            if register:
                self.drive(term, self.before[register])

    def write(self, register, which=""):
        if register != "pc":
            self.terms[f"{which}value"] = self.after[register].bit_count()
            change = self.before[register] ^ self.after[register]
            self.terms[f"{which}register"] = change.bit_count()

    def produce(self, register):
        self.drive("result", self.after[register])
        self.write(register)

    def execute(self, instruction, name, registers):
        if SILENT.fullmatch(name) or (not registers and name == "vmrs"):
            return
        if name in ("bl", "blx"):
            self.write("lr")
        elif TRANSFERS.fullmatch(name):
            self.transfer(instruction, name, registers)
        elif name in ("cbz", "cbnz", "vcmp", "vcmpe"):
            self.read(*registers)
        elif name in ("msr", "vmsr"):
            self.read(None, *registers)
        elif name in COMPARISONS:
            self.compare(instruction, name, registers)
        elif LONG.fullmatch(name):
            low, high, *factors = registers
            self.read(*factors, *([] if name.endswith("mull") else [low, high]))
            self.produce(low)
            self.drive("result, high word", self.after[high])
            self.write(high, "second ")
        elif name == "vmov" and len(registers) == 4:
            self.read(None, registers[2])
            self.produce(registers[0])
            self.begin(self.before.address)
            self.read(None, registers[3])
            self.produce(registers[1])
        elif registers[0] != "pc":
            self.read(*_sources(instruction, name, registers))
            self.produce(registers[0])

    def compare(self, instruction, name, registers):
        self.read(*registers)
        second = instruction.operands[1]
        if second.type == arm.ARM_OP_IMM:
            value = second.imm
        else:
            value = _shift(self.before[registers[1]], second.shift, self.before["xpsr"] >> 29 & 1)
        self.drive("result", COMPARISONS[name](self.before[registers[0]], value) & WORD)

    def locate(self, instruction, name, registers):
        """The base, the index, the first address, and the registers that are moved."""
        memory = [operand for operand in instruction.operands if operand.type == arm.ARM_OP_MEM]
        if not memory:
            base, *data = ["sp", *registers] if name.endswith(("push", "pop")) else registers
            below = 4 * len(data) if name.endswith(("push", "db")) else 0
            return base, None, self.before[base] - below, data
        mem = memory[0].mem
        base = _name(instruction, mem.base)
        index = _name(instruction, mem.index) if mem.index else None
        address = self.before[base] + mem.disp
        if index:
            address += self.before[index] << memory[0].shift.value
        elif base == "pc":
            address = (self.before[base] & ~3) + mem.disp
        return base, index, address & WORD, ["pc"] if name.startswith("tb") else registers

    def transfer(self, instruction, name, registers):
        stores = "st" in name or "push" in name
        base, index, address, data = self.locate(instruction, name, registers)
        narrow = re.fullmatch(r"(?:ldrs?|str|ldrex|strex|tb)([bh])t?", name)
        size = {"b": 1, "h": 2}[narrow[1]] if narrow else 4
        self.read(base, *([None, index] if stores else [index]))
        if name.startswith("strex"):
            self.write(data[0], "second ")
            data = data[1:]
        elif re.search(r"!|\], #", instruction.op_str) or name.endswith(("push", "pop")):
            self.write(base, "second ")
        for position, register in enumerate(data):
            if position:
                self.begin(self.before.address)
            self.move(stores, register, address + 4 * position, size)

    def move(self, stores, register, address, size):
        self.drive("address", address)
        for cell in sorted({address & ~3, address + size - 1 & ~3}):
            word = self.after.word(cell)
            self.drive("last word moved", word)
            self.drive("last word in the same direction", word, "store" if stores else "load")
            self.terms["memory"] += (self.before.word(cell) ^ word).bit_count()
        if stores:
            self.read(None, register)
            self.terms["value"] = (self.before[register] % 256**size).bit_count()
        else:
            self.write(register)


@cache
def _initial_registers():
    rows = np.zeros((1, len(REGISTERS)), "<u4")
    outputs = [Transfer(True, 0, rows.view(np.uint8))]
    load(assemble("bx lr")).run(Job(seed=0, traces=np.zeros(1, np.uint64), outputs=outputs))
    return dict(zip(REGISTERS, rows[0].tolist(), strict=True))


def trace(code, job):
    """The steps of each of the job's traces."""
    oracle, states = Oracle(), []
    core = oracle.core
    oracle.flash(code.data)

    def observe(core, address, size, _):
        status = core.reg_read(arm_const.UC_ARM_REG_FPSCR)
        if status & CUMULATIVE_EXCEPTIONS:
            core.reg_write(arm_const.UC_ARM_REG_FPSCR, status & ~CUMULATIVE_EXCEPTIONS)
        states.append(State(core, code, address))

    core.hook_add(unicorn.UC_HOOK_CODE, observe)
    traces, reset = [], core.context_save()
    for row in range(len(job.traces)):
        states.clear()
        core.context_restore(reset)
        _start(core, job, row)
        oracle.call(FLASH)
        traces.append(Tracer(code).run([*states, State(core, code, RETURN - 1)]))
    return traces


def _start(core, job, row):
    registers = _initial_registers() | {"apsr_nzcvqg": 0}
    core.mem_write(RAM, bytes(RAM_SIZE))
    for in_registers, start, rows in job.inputs:
        data = rows[row % len(rows)]
        if in_registers:
            registers.update(zip(REGISTERS[start:], data.view("<u4").tolist(), strict=False))
        else:
            core.mem_write(start, data.tobytes())
    for name, value in registers.items():
        core.reg_write(getattr(arm_const, f"UC_ARM_REG_{name.upper()}"), value)


def term_table(steps):
    """One row for each step, one column for each term."""
    return np.array([[step.terms[term] for term in TERMS] for step in steps], np.int64)


def weight_vector(weights):
    return np.array([weights.get(key, 0) for _, key in _engine.TERMS])
