"""A window chooses which steps are traced, and changes nothing about them."""

import numpy as np
import pytest

from tests.engine import operands
from tests.engine.bench import assemble, call, load, make_job, record

SOURCE = """
    a:  push {lr}
    b:  eors r0, r1
    c:  bl f
    d:  adds r0, r2
    e:  pop {pc}
    f:  push {lr}
    g:  bl k
    h:  muls r0, r1
    i:  pop {lr}
    j:  b.w m
    k:  eors r1, r2
    l:  bx lr
    m:  subs r0, r1
    n:  bx lr
"""


@pytest.mark.parametrize(
    ("closed_at_first", "functions", "marks", "traced"),
    [
        (True, {"f": True}, {}, "fgklhijmn"),
        (True, {"f": True, "k": False}, {}, "fghijmn"),
        (False, {"f": False}, {}, "abcde"),
        (False, {"f": False, "k": True}, {}, "abcklde"),
        (True, {"m": True}, {}, "mn"),
        (False, {"m": False}, {}, "abcfgklhijde"),
        (True, {}, {"b": True, "e": False}, "bcfgklhijmnd"),
        (True, {}, {"l": True, "n": False}, "lhijm"),
        (True, {"f": False}, {"b": True}, "bcde"),
    ],
)
def test_the_steps_in_a_window(closed_at_first, functions, marks, traced):
    code, registers = assemble(SOURCE), operands.uniform(np.random.default_rng(1), (5, 3))
    program = load(
        code,
        closed_at_first=closed_at_first,
        window_functions={code[label]: opens for label, opens in functions.items()},
        window_marks={code[label]: opens for label, opens in marks.items()},
    )
    addresses, samples, _ = record(program, make_job(registers))
    assert addresses.tolist() == [code[label] for label in traced]
    every_address, every_sample, _ = record(load(code), make_job(registers))
    assert np.array_equal(samples, every_sample[:, np.isin(every_address, addresses)])
    totals, whole = call(program, registers)[1], call(load(code), registers)[1]
    assert totals.samples == samples.size
    assert (totals.instructions, totals.cycles) == (whole.instructions, whole.cycles)


def test_a_window_that_only_some_lanes_open():
    code = assemble("cbz r0, 1f; opens: nop; 1: movs r1, #7; bx lr")
    program = load(code, closed_at_first=True, window_marks={code["opens"]: True})
    assert record(program, make_job([[0], [1]]))[2].tolist() == [[False] * 3, [True] * 3]
