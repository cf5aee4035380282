"""Arbitrary bytes end in a return or a fault: never in a panic or a hang."""

from collections import Counter

import numpy as np
import pytest
import unicorn

from leakbench import _engine
from tests.engine import operands
from tests.engine.bench import FLASH, PATHS, RAM, Code, call, load, make_job, new_tally, record
from tests.engine.encodings import FAMILIES
from tests.engine.oracle import Oracle, disassembler

FORMS = [form for forms in FAMILIES.values() for form in forms]
RETURN = b"\x70\x47"


def random_flow(rng):
    """A short branch, call, IT, table or return, which random bytes seldom hold."""
    offset = int(rng.integers(-12, 12))
    call = [0xF7FF if offset < 0 else 0xF000, 0xF800 | offset & 0x7FF]
    choices = [
        [0xD000 | rng.integers(14) << 8 | offset & 0xFF],
        [0xB100 | abs(offset) << 3 | rng.integers(8)],
        [0xBF00 | rng.integers(256)],
        [0xE8DF, 0xF000 | rng.integers(32)],
        [0x4700 | rng.integers(32) << 3],
        [0x4770],
        call,
    ]
    return np.array(choices[rng.integers(len(choices))], "<u2").tobytes()


def test_random_programs_return_or_fault():
    rng, outcomes = np.random.default_rng(1), Counter()
    pieces = [
        lambda: rng.bytes(2 * rng.integers(1, 4)),
        lambda: FORMS[rng.integers(len(FORMS))].draw(rng),
        lambda: random_flow(rng),
    ]
    for number in range(1200):
        kinds = rng.choice(3, rng.integers(1, 24), p=rng.dirichlet([0.5, 1, 1]))
        code = Code(b"".join(pieces[kind]() for kind in kinds) + RETURN * 8)
        registers = operands.integers(rng, (rng.integers(1, 9), 13))
        pointers = rng.choice([RAM + 0x2000, FLASH + 1], 13, p=[0.8, 0.2]) + (registers & 0x1C)
        job = make_job(np.where(rng.random(13) < 0.7, pointers, registers))
        sources = {FLASH + 2 * int(rng.integers(30)): str(rng.choice(["word", "bytes", "counted"]))}
        program = load(code, PATHS[number % len(PATHS)], max_steps=300, sources=sources)
        try:
            program.fold(job, new_tally(order=3), 0)
        except _engine.Fault as fault:
            outcomes[fault.args[0]] += 1
        else:
            record(program, job)
            outcomes["returned"] += 1
    assert min(outcomes[kind] for kind in ["returned", "crash", "unmapped", "steps"]) > 30, outcomes


def is_invalid_for_unicorn(oracle, encoding):
    oracle.flash(encoding + RETURN)
    try:
        oracle.core.emu_start(FLASH | 1, FLASH + len(encoding), count=1)
    except unicorn.UcError as error:
        return error.errno == unicorn.UC_ERR_INSN_INVALID
    return False


def test_what_unicorn_and_capstone_both_reject_is_undefined():
    rng, oracle, capstone, rejected = np.random.default_rng(2), Oracle(), disassembler(), 0
    narrow = [[first] for first in range(0xB600, 0xBC00)]
    wide = [[first, rng.integers(0x10000) | first % 2 * 0xF000] for first in range(0xE800, 0x10000)]
    for halves in narrow + wide:
        encoding = np.array(halves, "<u2").tobytes()
        # Wrong "should be" bits in exclusives and barriers are UNPREDICTABLE, not undefined.
        if halves[0] & 0xFF60 == 0xE840 or (halves[0] & 0xFF80 == 0xF380 and halves[1] >> 15):
            continue
        if not any(capstone.disasm(encoding, 0)) and is_invalid_for_unicorn(oracle, encoding):
            with pytest.raises(_engine.Fault, match="undefined instruction") as caught:
                call(load(Code(encoding + RETURN)))
            assert caught.value.args[2] == FLASH, encoding.hex()
            rejected += 1
    assert rejected > 1500
