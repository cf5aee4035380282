"""Masked code is judged under many draws of the masks, and a pass says what it could miss."""

import pytest

import leakbench
from leakbench.render.wording.faults import facts
from leakbench.results.reasons import Gap
from tests.project import line_of, output, secret

HEAD = ".syntax unified\n.thumb\n.global f, draw\n.type f, %function\n.type draw, %function\n"
# With the low six bits of r2 all zero, one skip leaves 1 in the output.
RARELY = """
    and r2, r2, #63
    adds r2, #1
    movs r2, #0 /* SITE */
    str r2, [r0]
    bx lr
"""
ON_A_DETOUR = """
    ldr r2, [r1]
    tst r2, #15
    beq 1f
    bx lr
    bx lr
    udf #0
1:  movs r3, #1
    movs r3, #0 /* SITE */
    str r3, [r0]
    bx lr
"""
DEVICE = {"rng": {"address": 0x4000_0000, "value": "random"}}
READ = "mov r2, #0x40000000\nldr r2, [r2]\n"
SETUP = f"draw:\n{READ}ldr r3, =kept\nstr r2, [r3]\nbx lr\n.bss\nkept: .word 0\n"
PLAIN = secret(sharing=None)


def campaign(project, body, x=None, more=None, rule="y == 1", **tables):
    firmware = project.sources({"f.S": f"{HEAD}f:\n{body}"})
    data = {"x": x or secret(), "y": output(sharing=None), **(more or {})}
    arguments = ["y", *(more or ()), "x"]
    fault = {"exploitable": rule}
    return project.campaign("f", arguments, firmware=firmware, data=data, fault=fault, **tables)


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        ("ldr r2, [r1]" + RARELY, {}),
        ("ldr r2, [r1]" + RARELY, {"x": PLAIN, "more": {"r": {"role": "random", "type": "u32"}}}),
        (READ + RARELY, {"x": PLAIN, "devices": DEVICE}),
        (
            "push {r0, lr}\nbl draw\nmov r2, r0\npop {r0, lr}" + RARELY + SETUP,
            {"x": PLAIN, "randomness": {"word": "draw"}},
        ),
        (
            "ldr r2, =kept\nldr r2, [r2]" + RARELY + SETUP,
            {"x": PLAIN, "devices": DEVICE, "call": {"setup": "draw"}},
        ),
        (ON_A_DETOUR, {}),
    ],
    ids=["a share", "a random buffer", "a device", "a generator", "the setup", "a detour"],
)
def test_a_fault_that_few_masks_allow_is_found_and_reruns(project, body, keys):
    path = campaign(project, body, **keys)
    site = line_of(path.with_name("f.S"), "SITE")
    for seed in (1, 2):
        report = leakbench.fault(path, seed=seed, jobs=1)
        (finding,) = (each for each in report.findings if each.location.line == site)
    rerun = leakbench.fault(path, seed=seed, jobs=1, only=finding.example).rerun
    assert (rerun["outcome"], rerun["outputs"]) == ("exploitable", {"y": [1]})


def test_a_pass_needs_enough_draws_and_says_what_it_could_miss(project):
    path = campaign(project, "ldr r2, [r1]" + RARELY, rule="y == 77")
    for table in ({"repeats": 15}, {"repeats": 31, "probability": 0.5}):
        assert leakbench.fault(path, table=table).reasons[0].kind == Gap.TOO_FEW_MASKS
    assert leakbench.fault(path, table={"probability": 0.01}).masks["draws"] == 1600
    report = leakbench.fault(path, table={"repeats": 16, "samples": 4})
    assert report.verdict == "pass"
    assert (1 - report.masks["detectable_fraction"]) ** 16 == pytest.approx(0.05)
    assert "under 17% of the masks; the 2 faults not tried" in "\n".join(facts(report))


def test_code_without_masks_runs_each_fault_once(project):
    report = leakbench.fault(campaign(project, "ldr r2, [r1]" + RARELY, PLAIN, rule="y == 77"))
    assert (report.verdict, report.masks, report.faults["runs"]) == ("pass", None, 6)


@pytest.mark.usefixtures("short_sleeps")
def test_a_glitch_sweep_needs_a_rule_and_enough_draws_too(project):
    def sweep(**table):
        board = {"glitch": {"width": [20], "offset": [10], "step": 4}}
        options = {"target": "cw-f303", "simulate_board": True, "board": board}
        return leakbench.fault(path, table={"samples": 1, **table}, **options)

    path = campaign(project, "ldr r2, [r1]" + RARELY, rule="y == 77")
    assert sweep(exploitable=None).reasons[0].kind == Gap.NO_RULE
    assert sweep(repeats=2).reasons[0].kind == Gap.TOO_FEW_MASKS
    report = sweep()
    assert (report.masks["draws"], report.faults["runs"]) == (16, 16)
    assert Gap.TOO_FEW_MASKS not in [reason.kind for reason in report.reasons]


def test_the_example_of_the_readme_has_a_verdict():
    report = leakbench.fault("faults/select", table={"repeats": 2}, jobs=1)
    assert report.verdict == "leak"
