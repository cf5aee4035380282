"""Runs a snippet from random states on the engine and on Unicorn, and compares all they leave.

Both run the same driver, which loads every register from RAM before the snippet and saves it
after. That lets sp and lr differ by lane, and costs Unicorn one call for each state.
"""

from functools import cache

import numpy as np
from capstone import arm

from leakbench import _engine
from leakbench.capture.machine import Job, Transfer
from tests.engine import operands
from tests.engine.bench import FLASH, PATHS, RAM, Code, as_bytes, assemble, load
from tests.engine.encodings import ALIGNED_TRANSFERS, SINGLE_TRANSFERS
from tests.engine.oracle import CUMULATIVE_EXCEPTIONS, Oracle, disassembler

STATE = RAM + 0x2000
NAMES = [*(f"r{n}" for n in range(13)), "lr", "sp", "apsr", "fpscr", *(f"s{n}" for n in range(32))]
SP, APSR, FPSCR, FLOATS = (NAMES.index(name) for name in ["sp", "apsr", "fpscr", "s0"])
ARENA, ARENA_WORDS = STATE + 4 * len(NAMES), 80
NAMES += [f"[{ARENA + 4 * n:#x}]" for n in range(ARENA_WORDS)]
MIDDLE = ARENA + 2 * ARENA_WORDS
"""Accesses aim here, with room for 32 words on either side."""
CASES = 12
SNIPPET = FLASH + 0x600
LITERALS = np.random.default_rng(0).bytes(0x500)
NOP = b"\x00\xbf"

DRIVER = f"""
        ldr r0, ={STATE}
        add r1, r0, #{4 * SP}
        ldm r1!, {{r2-r4}}
        mov sp, r2
        msr apsr_nzcvqg, r3
        vmsr fpscr, r4
        vldm r1, {{s0-s31}}
        ldm r0, {{r0-r12, lr}}
        b.w snippet
    save:
        str r0, [sp, #1024]
        ldr r0, ={STATE + 4}
        stm r0!, {{r1-r12, lr}}
        mov r1, sp
        mrs r2, apsr
        vmrs r3, fpscr
        stm r0!, {{r1-r3}}
        vstm r0, {{s0-s31}}
        ldr r1, [sp, #1024]
        str r1, [r0, #-{4 * FLOATS}]
        mvn r0, #0
    stop:
        bx r0
        .ltorg
        .org {SNIPPET - FLASH - len(LITERALS)}
        .space {len(LITERALS)}
    snippet:
"""


def random_states(rng, count=CASES):
    states = operands.integers(rng, (count, len(NAMES)))
    states[:, SP] = MIDDLE + 4 * rng.integers(-4, 4, count)
    states[:, APSR] = operands.uniform(rng, count) & 0xF00F_0000
    # Q is sticky, so it must mostly start clear.
    states[:, APSR] |= (rng.random(count) < 0.1).astype(np.uint32) << 27
    states[:, FPSCR] = operands.uniform(rng, count) & 0xF000_0000
    states[:, FLOATS : FLOATS + 32] = operands.floats(rng, (count, 32))
    # The engine has separate code for words that are the same in all lanes.
    scalar = rng.random(len(NAMES)) < rng.choice([0, 0.3, 0.6])
    states[:, scalar] = states[0, scalar]
    return states


def draw_case(rng, family, form, count=CASES):
    """A random encoding, and states in which it runs."""
    encoding, states = form.draw(rng), random_states(rng, count)
    if family in SINGLE_TRANSFERS or family in ALIGNED_TRANSFERS:
        _aim(rng, encoding, states, 1 if family in SINGLE_TRANSFERS else 4)
    return encoding, states


def _aim(rng, encoding, states, alignment):
    """Sets the base register so that the access falls near the middle of the arena."""
    instruction = next(disassembler().disasm(encoding, SNIPPET))
    if instruction.mnemonic.removeprefix("v").startswith(("push", "pop")):
        return
    memory = [operand for operand in instruction.operands if operand.type == arm.ARM_OP_MEM]
    base = memory[0].mem.base if memory else instruction.operands[0].reg
    if base == arm.ARM_REG_PC:
        return
    alignment = 4 if base == arm.ARM_REG_SP else rng.choice([alignment, 4])
    target = MIDDLE + rng.integers(-16, 16, rng.choice([1, len(states)])) // alignment * alignment
    if memory:
        target = target - memory[0].mem.disp
        if memory[0].mem.index:
            index = states[:, _column(instruction, memory[0].mem.index)].astype(np.int64)
            target = target - (index << memory[0].shift.value)
    states[:, _column(instruction, base)] = target % (1 << 32)


def _column(instruction, register):
    name = instruction.reg_name(register)
    return NAMES.index({"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}.get(name, name))


def driven(snippet):
    """The driver, the snippet between random literals, and a branch back."""
    driver = assemble(DRIVER)
    offset = (driver["save"] - (SNIPPET + len(snippet) + 4)) >> 1
    back = np.array([0xF400 | offset >> 11 & 0x3FF, 0xB800 | offset & 0x7FF], "<u2").tobytes()
    data = driver.data[: -len(LITERALS)] + LITERALS + snippet + back + LITERALS
    return Code(data, driver.labels)


@cache
def _oracle():
    return Oracle()


def run_unicorn(code, states):
    oracle, after = _oracle(), np.empty_like(states)
    oracle.flash(code.data)
    for state, result in zip(states, after, strict=True):
        oracle.core.mem_write(STATE, state.tobytes())
        oracle.call(FLASH, code["stop"])
        result[:] = np.frombuffer(oracle.core.mem_read(STATE, state.nbytes), "<u4")
    after[:, FPSCR] &= ~np.uint32(CUMULATIVE_EXCEPTIONS)
    return after


def state_job(states, outputs=()):
    traces = np.arange(len(states), dtype=np.uint64)
    inputs = [Transfer(False, STATE, as_bytes(states))]
    return Job(seed=0, traces=traces, inputs=inputs, outputs=outputs)


def run_engine(code, states, path):
    after = np.empty_like(states)
    load(code, path).run(state_job(states, [Transfer(False, STATE, after.view(np.uint8))]))
    return after


def compare(rng, snippet, states):
    """Returns whether the snippet changed anything."""
    code = driven(snippet)
    expected = run_unicorn(code, states)
    cases = rng.integers(len(states), size=rng.choice([_engine.LANES, 37]))
    for path in PATHS:
        actual = run_engine(code, states[cases], path)
        if not np.array_equal(actual, expected[cases]):
            lane, column = np.argwhere(actual != expected[cases])[0]
            listing = [f"{i.mnemonic} {i.op_str}" for i in disassembler().disasm(snippet, SNIPPET)]
            before = zip(NAMES[: FLOATS + 32], states[cases[lane]], strict=False)
            raise AssertionError(
                f"{'; '.join(listing)} ({snippet.hex()}) on {path}: {NAMES[column]} is "
                f"{actual[lane, column]:#x}, not {expected[cases[lane], column]:#x}, from "
                + " ".join(f"{name}={value:x}" for name, value in before)
            )
    return bool((expected != states).any())
