"""Recorded samples equal those of the plain model."""

from zlib import crc32

import numpy as np
import pytest

from leakbench import _engine
from tests.engine import model, operands
from tests.engine.bench import CORTEX_M4, PATHS, assemble, load, make_job, record
from tests.engine.encodings import ARITHMETIC, FAMILIES, FLOAT, fits_it_block, it_instruction
from tests.engine.lockstep import draw_case, driven, random_states, state_job
from tests.engine.programs import PARTING

HEAVIEST = dict.fromkeys(CORTEX_M4, 32)
WEIGHTINGS = [*({key: 1} for key in CORTEX_M4), CORTEX_M4, {"value": 4}, HEAVIEST]


def check(code, job, weightings=WEIGHTINGS, paths=PATHS):
    traces = model.trace(code, job)
    tables = [model.term_table(steps) for steps in traces]
    for weights in weightings:
        for path in paths:
            addresses, samples, reached = record(load(code, path, weights=weights), job)
            assert not samples[~reached].any()
            for steps, table, row, seen in zip(traces, tables, samples, reached, strict=True):
                assert addresses[seen].tolist() == [step.address for step in steps]
                expected = table @ model.weight_vector(weights)
                for position in np.flatnonzero(row[seen] != expected)[:1]:
                    address, terms = steps[position]
                    instruction = model.Tracer(code).decode(address)[0]
                    pytest.fail(
                        f"{instruction.mnemonic} {instruction.op_str} at {address:#x} gives "
                        f"{row[seen][position]} for {weights} on {path}, but has {dict(terms)}"
                    )
    return tables


@pytest.mark.parametrize("family", ARITHMETIC | FLOAT)
def test_runs_of_data_processing(family):
    rng = np.random.default_rng(crc32(family.encode()))
    snippet = b""
    for form in FAMILIES[family] * 4:
        encoding = form.draw(rng)
        conditional = rng.random() < 0.25 and fits_it_block(encoding)
        snippet += it_instruction(rng, 1) * conditional + encoding
    check(driven(snippet), state_job(random_states(rng, 4)))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ARITHMETIC | FLOAT])
def test_loads_and_stores(family):
    rng = np.random.default_rng(crc32(family.encode()))
    for form in FAMILIES[family]:
        encoding, states = draw_case(rng, family, form, 4)
        snippet = it_instruction(rng, 1) * (rng.random() < 0.25) + encoding
        check(driven(snippet), state_job(states), paths=[rng.choice(PATHS)])


@pytest.mark.parametrize("name", PARTING)
def test_lanes_that_part_and_meet(name):
    registers = operands.integers(np.random.default_rng(1), (40, 4))
    tables = check(assemble(PARTING[name]), make_job(registers))
    assert len({table.tobytes() for table in tables}) > 30


def test_every_lane_of_full_batches():
    registers = operands.uniform(np.random.default_rng(2), (_engine.LANES + 44, 4))
    check(assemble(PARTING["it blocks"]), make_job(registers), [CORTEX_M4])


def test_samples_worked_out_by_hand():
    code = assemble("eors r0, r1; str r0, [r2]; ldrb r1, [r2, #1]; bx lr")
    job = make_job([[0xFF00, 0x0F01, 0x2000_0000]])
    # r0 becomes 0xf001 and r1 0xf0.
    expected = {
        "value": [5, 5, 4, 0],
        "register": [5, 0, 9, 0],
        "operand": [8 + 5, 9 + 8, 0, 0],
        "result": [5, 0, 0, 0],
        "bus": [0, 5, 0, 0],
        "bus_direction": [0, 5, 5, 0],
        "memory": [0, 5, 0, 0],
        "address": [0, 1, 1, 0],
        "flags": [0, 0, 0, 0],
    }
    for key, samples in expected.items():
        assert record(load(code, weights={key: 1}), job)[1].tolist() == [samples], key


@pytest.mark.parametrize("indices", [1, 2, 3, 40, 700])
@pytest.mark.parametrize("suffix", ["", "h", "b"])
def test_tables_that_lanes_fill_and_read_at_their_own_index(indices, suffix):
    rng = np.random.default_rng(indices)
    registers = operands.uniform(rng, (48, 4))
    size = {"": 4, "h": 2, "b": 1}[suffix]
    registers[:, :2] = size * rng.choice(rng.permutation(2 * indices)[:indices], (48, 2))
    source = f"""
        ldr r4, =RAM; movs r5, #77; str r5, [r4, #4]; str{suffix} r2, [r4, r0]
        lsls r5, r3, #31; it mi; str{suffix}mi r3, [r4, r1]
        ldr{suffix} r5, [r4, r1]; ldrsb r6, [r4, r0]; bx lr
    """
    check(assemble(source), make_job(registers), [CORTEX_M4])
