"""A small memory map, an assembler, and short ways to run code on the engine."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from leakbench import _engine
from leakbench.capture.image.elf import parsed
from leakbench.capture.image.toolchain import Toolchain
from leakbench.capture.machine import Job, Specification, Transfer

FLASH, FLASH_SIZE = 0x0800_0000, 0x8000
RAM, RAM_SIZE = 0x2000_0000, 0x4000
STACK_TOP = RAM + RAM_SIZE
PATHS = _engine.simd_paths()
CORTEX_M4 = {
    "value": 4,
    "register": 1,
    "operand": 2,
    "result": 1,
    "bus": 3,
    "bus_direction": 1,
    "memory": 1,
    "address": 3,
    "flags": 1,
}


@dataclass(frozen=True)
class Code:
    """Bytes at the start of flash, and the addresses of their labels."""

    data: bytes
    labels: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, label):
        return self.labels[label]


@cache
def assemble(source):
    """`address_of rN, label` loads a label's address with the Thumb bit."""
    prelude = f"""
        .syntax unified
        .thumb
        .equ RAM, {RAM}
        .macro address_of register, label
        ldr \\register, ={FLASH + 1} + (\\label - origin)
        .endm
        origin:
    """
    with TemporaryDirectory() as name:
        file = Path(name, "code.s")
        file.write_text(f"{prelude}{source}\n")
        output = Toolchain("clang", file.parent).compile(file, file.with_suffix(".o"), ["-g0"])
        elf = parsed(output.read_bytes())
    assert elf.get_section_by_name(".rel.text") is None, "the code needs a linker"
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    labels = {symbol.name: FLASH + symbol["st_value"] for symbol in symbols}
    return Code(elf.get_section_by_name(".text").data(), labels)


def load(code, path=PATHS[0], **changes):
    """The program that starts at the first byte of `code`."""
    fields = {
        "regions": [(FLASH, FLASH_SIZE, False), (RAM, RAM_SIZE, True)],
        "segments": [(FLASH, code.data)],
        "entry": FLASH,
        "stack_top": STACK_TOP,
        "stack_limit": RAM,
        "max_steps": 100_000,
        "weights": CORTEX_M4,
    }
    return _engine.Program(Specification(**fields | changes), path)


def as_bytes(words):
    return np.ascontiguousarray(words, "<u4").view(np.uint8)


def make_job(registers, *, first=0, seed=1, inputs=(), **fields):
    """One trace for each row of `registers`, which holds r0 and up."""
    traces = np.arange(first, first + len(registers), dtype=np.uint64)
    inputs = [Transfer(True, 0, as_bytes(registers)), *inputs]
    return Job(**{"seed": seed, "traces": traces, "inputs": inputs} | fields)


def call(program, registers=((0,),), outputs=(), **fields):
    """Returns r0 to r12 of each trace, and the totals."""
    after = np.zeros((len(registers), 13), "<u4")
    outputs = [Transfer(True, 0, after.view(np.uint8)), *outputs]
    return after, program.run(make_job(registers, outputs=outputs, **fields))


def new_tally(classes=1, order=1):
    return _engine.Tally(classes, order, 1 << 30)


def record(program, job):
    """Each column's address, the samples, and which of them each trace reached."""
    tally = new_tally()
    program.fold(job, tally, 0)
    return tally.addresses(), *program.record(job, tally)
