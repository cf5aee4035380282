"""Branches, calls and exclusive accesses do what they do on Unicorn, with lanes disagreeing."""

import numpy as np
import pytest

from tests.engine.bench import assemble
from tests.engine.lockstep import MIDDLE, compare, random_states

CONDITIONS = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"]


def for_each_condition(template):
    return "\n".join(template.format(c=c, bit=1 << n) for n, c in enumerate(CONDITIONS))


SNIPPETS = {
    "narrow forwards": for_each_condition("b{c}.n 1f; eor r0, #{bit}; 1:"),
    "wide forwards": for_each_condition("b{c}.w 1f; eor r0, #{bit}; b 1f; .space 300; 1:"),
    "narrow backwards": for_each_condition("b 2f; 1: eor r0, #{bit}; b 3f; 2: b{c}.n 1b; 3:"),
    "wide backwards": for_each_condition("b 2f; 1: eor r0, #{bit}; b 3f; 2: b{c}.w 1b; 3:"),
    "at the end of an it block": for_each_condition(
        "itt {c}; add{c} r1, r2; b{c} 1f; eor r0, #{bit}; 1:"
    ),
    "compare and branch": "and r1, #1; cbz r1, 1f; adds r0, #1; 1: and r7, #1; cbnz r7, 2f;"
    ".rept 60; adds r0, #1; .endr; 2:",
    "calls": "b 2f; 1: add r0, lr; bx lr; 2: bl 1b; bl 3f; b 4f; 3: add r1, lr; mov pc, lr; 4:",
    "a call through lr": "adr.w lr, 1f + 1; blx lr; b 2f; 1: mov r0, lr; bx lr; 2:",
    "a call that never returns": "bl 1f; adds r0, #1; 1: mov r1, lr",
    "a return past the caller": "bl 1f; b 3f; 1: mov r4, lr; bl 2f; adds r0, #1; 2: bx r4; 3:",
    "an addition to pc": "and r1, #6; add pc, r1; nop; adds r0, #1; adds r2, #1; adds r3, #1",
    "a move to pc": "adr.w r2, 1f; and r1, #3; add r2, r1; mov pc, r2; 1: adds r0, #1; adds r3, #1",
    "loads of pc": "adr.w r2, 1f + 1; and r1, #2; add r2, r1; push {r0, r2}; pop.w {r8, pc};"
    "1: adds r0, #1; adr.w r2, 2f + 1; add r2, r1; push {r2}; pop {pc}; 2: adds r0, #1; nop",
    "tables in ram": "and r0, #0x03030303; push {r0}; mov r0, sp; and r1, #3; tbb [r0, r1];"
    "adds r2, #1; adds r3, #1; adds r4, #1; strh r1, [r0, #2]; movs r1, #1; tbh [r0, r1, lsl #1];"
    "adds r5, #1; adds r6, #1; adds r7, #1",
    "a loop with two ways in": "and r0, #7; adds r0, #1; lsrs r1, #1; bcs 2f;"
    "1: add r2, r3; 2: eors r3, r2; subs r0, #1; bne 1b",
    "stacks of different depth": "and r0, #24; sub sp, r0; push {r1-r3}; ldr r4, [sp, #16]",
    "exclusive pairs": f"ldr r0, ={MIDDLE}; and r1, #12; add r0, r1; b 1f; .ltorg; 1:"
    "ldrex r2, [r0, #8]; strex r3, r4, [r0, #8]; ldrexh r5, [r0]; strexh r6, r7, [r0];"
    "adds r0, #5; ldrexb r8, [r0]; strexb r9, r10, [r0]; strexb r11, r12, [r0]",
    "exclusives that fail in some lanes": "ldrex r0, [sp]; bcs 1f; clrex; 1: strex r1, r2, [sp]",
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet_matches_unicorn(name):
    rng, snippet = np.random.default_rng(1), assemble(SNIPPETS[name]).data
    assert sum(compare(rng, snippet, random_states(rng, 32)) for _ in range(4)) > 2
