"""Columns are program points, and a trace is the same whatever it runs beside."""

import numpy as np
import pytest

from tests.engine import operands
from tests.engine.bench import PATHS, assemble, load, make_job, new_tally, record
from tests.engine.programs import PARTING

RETRY = "lsrs r0, #1; bcs 2b"
# Each passes `kept` three times, whatever r0 makes it do in between.
DETOURS = {
    "a retry at the top of the loop": f"1: 2: {RETRY}; kept: subs r1, #1; bne 1b; bx lr",
    "a retry in the middle": f"1: nop; 2: {RETRY}; kept: subs r1, #1; bne 1b; bx lr",
    "a retry in a callee": "push {lr}; 1: bl 2f; kept: subs r1, #1; bne 1b; pop {pc};"
    f"2: {RETRY}; bx lr",
    "a retry around a call": "push {lr}; 1: 2: bl 3f; bcs 2b; kept: subs r1, #1; bne 1b; pop {pc};"
    "3: lsrs r0, #1; bx lr",
    "an arm placed after the return": "1: lsrs r0, #1; bcs 2f; kept: subs r1, #1; bne 1b; bx lr;"
    "2: nop; b kept",
    "an early return": "push {lr}; 1: bl 2f; kept: subs r1, #1; bne 1b; pop {pc};"
    "2: lsrs r0, #1; it cs; bxcs lr; nop; bx lr",
    "different callees": "push {lr}; 1: address_of r2, 2f; lsrs r0, #1; it cs; addcs r2, #2;"
    "blx r2; kept: subs r1, #1; bne 1b; pop {pc}; 2: nop; bx lr",
    "a jump table": "1: and r2, r0, #1; lsrs r0, #1; tbb [pc, r2]; .byte 1, 2; nop;"
    "kept: subs r1, #1; bne 1b; bx lr",
    "a table of addresses": "1: and r2, r0, #1; lsrs r0, #1; adr r3, 2f; ldr pc, [r3, r2, lsl #2];"
    ".balign 4; 2: .word 0x08000001 + (3f - origin), 0x08000001 + (kept - origin); 3: nop;"
    "kept: subs r1, #1; bne 1b; bx lr",
    "recursion": "push {lr}; 1: bl 2f; kept: subs r1, #1; bne 1b; pop {pc};"
    "2: push {lr}; lsrs r0, #1; it cs; blcs 2b; pop {pc}",
}


@pytest.mark.parametrize("name", DETOURS)
def test_a_detour_shifts_no_later_column(name):
    code = assemble(DETOURS[name])
    addresses, _, reached = record(load(code), make_job([[n, 3] for n in range(500)]))
    assert not reached.all()
    assert (addresses == code["kept"]).sum() == 3
    assert reached[:, addresses == code["kept"]].all()
    assert reached[:, -1].all()


@pytest.mark.parametrize("name", PARTING)
def test_a_trace_is_the_same_alone_in_any_lane_and_on_any_path(name):
    code, rng = assemble(PARTING[name]), np.random.default_rng(1)
    registers, rules = operands.integers(rng, (600, 4)), {"noise": [-3, 0, 1, 8]}
    program, tally = load(code, **rules), new_tally()
    program.fold(make_job(registers), tally, 0)
    samples, reached = program.record(make_job(registers), tally)
    for path in PATHS:
        for count in [1, 1, 2, 63, 65, 257, 600]:
            chosen = rng.permutation(600)[:count]
            job = make_job(registers[chosen], traces=chosen.astype(np.uint64))
            found = load(code, path, **rules).record(job, tally)
            assert np.array_equal(found[0], samples[chosen])
            assert np.array_equal(found[1], reached[chosen])
