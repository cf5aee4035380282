"""Code of many kinds leaks, is hardened, and passes."""

import re
from itertools import pairwise

import pytest

import leakbench
from benchmarks.harden_circuits import Pack
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.common.workers import Workers
from leakbench.workflows.leakage.statistics import assess
from leakbench.workflows.loading import bench_of, load
from tests.harden.campaigns import TRACES, awkward, hardened
from tests.project import COMPILERS, NEEDS_GCC, line_of, output, secret

STRICT = "cortex-m4-strict"


@pytest.mark.parametrize(
    ("seed", "compiler", "level", "model"),
    [
        (0, "clang", "-O0", STRICT),
        (1, "clang", "-O2", "cortex-m4"),
        pytest.param(2, "gcc", "-O0", "cortex-m4", marks=NEEDS_GCC),
        pytest.param(3, "gcc", "-Os", STRICT, marks=NEEDS_GCC),
    ],
)
def test_random_circuits(tmp_path, seed, compiler, level, model):
    campaign = Pack(range(seed, seed + 1), 2, compiler, level).write(tmp_path)
    hardened(campaign, tmp_path / "out", model=model)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_assembly_with_macros(project, compiler):
    hardened(awkward(project, compiler), project.folder / "out", model=STRICT)


def test_a_public_output_is_compared_as_it_is_and_not_as_it_is_tested(project):
    source = """
        .syntax unified
        .global f
        .type f, %function
    f:  ldrd r2, r3, [r1]
        and r2, #1
        and r3, #1
        eor r2, r3
        str r2, [r0]
        bx lr
    """
    campaign = project.campaign(
        "f",
        firmware=project.sources({"f.s": source}),
        data={"x": secret(), "y": output(sharing=None, public=True)},
    )
    hardened(campaign, project.folder / "out")


def test_three_shares_that_become_two(project):
    source = "void fold(int *y, const int *x) { y[0] = x[0] ^ x[1]; y[1] = x[2]; }"
    campaign = project.campaign(
        "fold",
        firmware=project.sources({"fold.c": source}),
        data={"x": secret(sharing={"xor": True, "shares": 3}), "y": output()},
        reference=project.model("x", "x"),
    )
    hardened(campaign, project.folder / "out")


def test_a_model_of_ones_own_gets_only_the_wipes_that_it_needs(project):
    model = project.write("models/bus only.toml", "weights = { value = 1, bus = 1 }\n")
    report = hardened("gadgets/secand-c", project.folder / "out", model=model)
    reasons = {change.reason for file in report.files for change in file.changes}
    assert any("the bus" in reason for reason in reasons)
    assert not any("latch" in reason for reason in reasons)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_static_functions_and_generators_in_several_files(project, compiler):
    files = {
        "a/gadget.c": """
            #include <string.h>
            #include "config.h"
            int fill(void *context, unsigned char *buffer, unsigned length);
            void scale(unsigned *y);
            static unsigned state;
            static unsigned word(void) { return state += 77; }
            static void gadget(unsigned *y, const unsigned *x)
            {
                unsigned mask;
                if (fill(0, (unsigned char *)&mask, 4) != 1)
                    return;
                memcpy(y, x, SHARES * 4 + (state >> 31));
                unsigned other = word();
                y[0] = (y[0] ^ mask) ^ other;
                y[1] = (y[1] ^ other) ^ mask;
                scale(y);
            }
        """,
        "b/gadget.c": "void scale(unsigned *y) { y[0] <<= 1; y[1] <<= 1; }",
        "my headers/config.h": "#define SHARES 2\n",
    }
    campaign = project.campaign(
        "gadget",
        firmware=project.sources(files, compiler=compiler, cflags=["-I", "'my headers'"]),
        randomness={"word": "word", "bytes": "fill"},
        reference=project.model("x", "x << 1"),
    )
    report = hardened(campaign, project.folder / "out")
    assert {"gadget.s", "gadget-2.s"} <= {file.name for file in report.files}


def test_merged_constants_a_tail_call_through_a_pointer_and_an_odd_name(project):
    source = """
        static const unsigned char box[16] = {12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2};
        static void look_up(unsigned *y, const unsigned *x)
        {
            volatile unsigned table[2000], far_below;
            for (int i = 0; i < 16; i++)
                table[i] = box[i ^ x[1]] ^ x[1];
            far_below = x[1];
            y[0] = table[x[0]];
            y[1] = far_below;
        }
        void (*volatile chosen)(unsigned *, const unsigned *) = look_up;
        void f(unsigned *y, const unsigned *x) { chosen(y, x); }
    """
    campaign = project.campaign(
        "f",
        firmware=project.sources({'a "b".c': source}, cflags="-Os"),
        data={"x": secret(bits=4), "y": output(bits=4)},
    )
    report = hardened(campaign, project.folder / "out")
    assert ".rodata.cst16" in report.files[0].text
    assert report.notes == ()
    assert report.cycles < report.cycles_before + 200


@pytest.mark.parametrize("is_a_macro", [True, False])
def test_a_leak_that_fades_out_costs_no_whole_confirmation(project, is_a_macro):
    """Each turn shows half as many bits of the secret as the one before."""
    turn = "ldr r3, [r1], #4; and r2, r3; and r12, r4, r2; and r12, r5, r2\n"
    turns = f".macro turn\n{turn}.endm\n" + "turn\n" * 20 if is_a_macro else turn * 13
    source = f"""
        .syntax unified
        .global f
        .type f, %function
        f: push {{r4, r5, lr}}; ldrd r4, r5, [r0]; mov r2, #-1
        {turns}
        pop {{r4, r5, pc}}
    """
    campaign = project.campaign(
        "f",
        ["x", "masks"],
        firmware=project.sources({"f.s": source}),
        data={"x": secret(fixed=0), "masks": {"role": "random", "type": "u32[20]"}},
    )
    seen = []
    report = hardened(
        campaign, project.folder / "out", traces=8192, progress=lambda *now: seen.append(now)
    )
    done = [done for done, total in seen if total == report.traces]
    given_up = [before for before, after in pairwise(done) if after <= before]
    reasons = (change.reason for change in report.files[0].changes)
    wipes = list(filter(re.compile("clears .*r12.* or shares meet .* r5").match, reasons))
    assert len(wipes) == (20 if is_a_macro else 13)
    assert bool(given_up) != is_a_macro
    assert all(traces <= report.traces // 2 for traces in given_up)


def test_each_wipe_is_needed(tmp_path):
    (file,) = hardened("gadgets/secand-c", tmp_path, model=STRICT).files
    lines = file.text.split("\n")
    wipes = [change for change in file.changes if "shares meet" in change.reason]
    for wipe in wipes:
        (tmp_path / file.name).write_text("\n".join(lines[: wipe.line - 1] + lines[wipe.line :]))
        with Workers(1) as workers:  # a whole run would also explain what it finds
            run = Acquisition(bench_of(load(tmp_path / "campaign.toml")), workers, 10 * TRACES, 1)
            run.run()
            assert any(score.peaks for score in assess(run, 10 * TRACES).terms), wipe
    assert len(wipes) > 5


@pytest.mark.parametrize("copies", [1, 70])
def test_the_caller_finds_no_share(project, copies):
    """It calls the function on one share, and then goes over everything with the other."""
    source = """
        void keep(volatile unsigned *y, const unsigned *x)
        {
            volatile unsigned copies[80];
            for (int i = 0; i < COPIES; i++)
                copies[3 + i] = x[0];
            y[0] = copies[3] ^ 1;
        }
    """
    caller = """
        .syntax unified
        .global caller
        .type caller, %function
    caller:
        push {r4, r5, r6, lr}
        mov r5, r0
        ldr r4, [r1, #4]
        orr r6, r5, r5
        push {r5}
        pop {r6}
        bl keep
        .irp register, r0, r1, r2, r3, r12
        mov \\register, r4
        .endr
        sub sp, #400
        .rept 100
        str r4, [sp]
        add sp, #4
        .endr
        pop {r4, r5, r6, pc}
    """
    firmware = project.sources({"keep.c": source.replace("COPIES", str(copies))})
    alone = project.campaign("keep", firmware=firmware, file="alone.toml")
    leakbench.harden(alone, project.folder / "out", traces=TRACES, jobs=1)
    project.write("caller.S", caller)
    found = [
        {f.effect for f in project.run("caller", firmware={"sources": [name, "caller.S"]}).findings}
        for name in ("keep.c", "out/keep.s")
    ]
    assert found[0] >= {"register", "memory", "operand", "bus"}
    assert found[1] == set()


def test_a_word_whose_bits_cancel_passes_between_zeros_with_a_note(project):
    """The bytes beside the one that is loaded hold a secret bit and its opposite."""
    source = """
        .syntax unified
        .global f
        .type f, %function
    f:  ldr r3, [r0]
        ldrb r2, [r1, #1]  @ here
        ldr r3, [r0]
        bx lr
    """
    project.write("inputs.py", "def inputs(x): return {'x': 1 << (x & 1) * 29}\n")
    campaign = project.campaign(
        "f",
        firmware=project.sources({"f.s": source}),
        data={"x": secret(sharing=None), "y": {"role": "public", "type": "u32", "value": 1}},
        reference={"inputs": "inputs.py:inputs"},
    )
    report = leakbench.harden(campaign, project.folder / "out", traces=TRACES, jobs=1)
    assert not report.findings
    (note,) = (note for note in report.notes if "between zeros" in note)
    assert f"f.s:{line_of(project.folder / 'f.s', 'here')}" in note


def test_the_prover_finds_what_the_test_cannot(project):
    """Where the shares meet, a secret bit and its opposite cancel in the sum."""
    source = """
        .syntax unified
        .global spread
        .type spread, %function
    spread:
        ldr r2, [r1]
        orr r2, r2, r2, lsl #16
        ldr r3, [r1, #4]
        orr r3, r3, r3, lsl #16
        eor r3, r3, #1
        str r3, [r0]
        str r2, [r0]
        bx lr
    """
    campaign = project.campaign(
        "spread",
        firmware=project.sources({"spread.s": source}),
        data={"x": secret(bits=1), "y": output()},
    )
    hardened(campaign, tested := project.folder / "tested")
    assert leakbench.prove(tested / "campaign.toml").verdict == "refuted"
    report = hardened(campaign, proved := project.folder / "proved", prove=True)
    assert report.as_dict()["proof"]["verdict"] == "proved"
    assert leakbench.prove(proved / "campaign.toml").verdict == "proved"
    assert (proved / "proof.html").exists()
