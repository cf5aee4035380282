"""`leakbench fault` as a user meets it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import leakbench
from leakbench import cli
from leakbench.capture.campaign import fault_table
from leakbench.common.table import keys_of
from tests.leakbench.test_docs import words_in_code
from tests.project import line_of, output, secret

DOCS = (Path(__file__).parents[2] / "docs" / "faults.md").read_text("utf-8")
GUARDED = """
    __attribute__((noinline)) void alarm(void) { for (;;) __asm__ volatile(""); }
    __attribute__((noinline)) unsigned differs(volatile unsigned *x) { return *x != 7; }
    void guarded(volatile unsigned *y, volatile unsigned *x)
    {
        if (!differs(x)) { /* <b>FIRST</b> */
    #ifdef TWICE
            if (differs(x) || *x != 7) alarm();
    #endif
            *y = 0xACCE55;
        }
    }
"""
TWO_CHECKS = """
.syntax unified
.thumb
.global f
.type f, %function
f:  ldr r2, [r1]
    cmp r2, #7
    bne 1f /* FIRST */
    cmp r2, #7
    bne 1f /* SECOND */
    movs r3, #1
    str r3, [r0]
1:  bx lr
"""
WORD = {"x": secret(sharing=None, fixed=5), "y": output(sharing=None)}


def guarded(project, twice=False, **fault):
    defines = {"TWICE": 1} if twice else {}
    firmware = project.sources({"g.c": GUARDED}, defines=defines)
    fault = {"exploitable": "y == 0xACCE55", **fault}
    return project.campaign("guarded", firmware=firmware, data=WORD, fault=fault)


def test_the_example_in_the_docs(project, monkeypatch, capsys):
    for text, name in re.findall(r"```\w+\n((?:#|/\*) (\w+\.\w+).*?)```", DOCS, re.DOTALL):
        project.write(name, text)
    monkeypatch.chdir(project.folder)
    commands = re.findall(r"^leakbench (.*?) +# exit status (\d)", DOCS, re.MULTILINE)
    statuses = [cli.commands(line.split(), standalone_mode=False) for line, _ in commands]
    assert statuses == [int(status) for _, status in commands] == [1, 0]
    assert "EXPLOITABLE check" in capsys.readouterr().out
    report = json.loads(Path("results/check-faults/report.json").read_text())
    assert report["faults"]["exploitable"] > 0
    fields = {*report, *report["faults"], "effect", "example", "examples"}
    tables = (fault_table.Fault, fault_table.SafeError, fault_table.Rule)
    keys = {key for table in tables for key in keys_of(table)}
    options = {
        option
        for parameter in cli.commands.get_command(None, "fault").params[1:]
        for option in parameter.opts
    }
    assert (fields | keys | options) - words_in_code(DOCS) == set()


def test_without_a_table_each_instruction_is_skipped_once(project):
    campaign = project.campaign()
    report = leakbench.fault(campaign)
    counts = dict(report.faults)
    assert counts.pop("runs") == leakbench.run(campaign).instructions == sum(counts.values())
    assert counts["wrong_output"] > 0
    assert (report.exit_status, "the campaign has no rule" in report.reason) == (3, True)
    for options in ({"only": 0}, {"table": {"detected": "y != expected_y"}}):
        assert leakbench.fault(campaign, **options).reason == report.reason


def test_an_exploitable_skip_is_found_and_reruns_alone(project):
    campaign = guarded(project)
    report = leakbench.fault(campaign, out=project.folder / "out")
    assert report.exit_status == 1
    assert {(f.location.function, f.location.file) for f in report.findings} >= {("guarded", "g.c")}
    for finding in report.findings:
        rerun = leakbench.fault(campaign, only=finding.example).rerun
        assert (rerun["outcome"], rerun["outputs"]) == ("exploitable", {"y": [0xACCE55]})
    page = (project.folder / "out" / "report.html").read_text()
    assert "&lt;b&gt;FIRST" in page
    assert "<b>FIRST" not in page


def test_a_second_check_stops_single_skips_but_not_longer_ones(project):
    campaign = guarded(project, twice=True, detected={"reaches": "alarm"})
    report = leakbench.fault(campaign)
    assert (report.verdict, report.warnings) == ("pass", ())
    assert report.faults["detected"] > 0
    assert leakbench.fault(campaign, table={"length": list(range(1, 17))}).verdict == "leak"
    assert leakbench.fault(campaign, table={"detected": None}).faults["hang"] > 0


def test_pairs_are_distinct_and_name_both_instructions(project):
    campaign = guarded(project, pairs=True, samples=10_000)
    report = leakbench.fault(campaign)
    assert report.pairs["followed"] == report.possible_faults
    assert len(np.unique(report.arrays["faults"], axis=0)) == report.pairs["possible"]
    finding = report.findings[0]
    assert finding.partner
    assert leakbench.fault(campaign, only=finding.example).verdict == "leak"


def test_the_second_fault_falls_where_only_the_first_leads(project):
    firmware = project.sources({"t.S": TWO_CHECKS})
    rule = {"exploitable": "y == 1"}
    campaign = project.campaign("f", firmware=firmware, data=WORD, fault=rule)
    assert leakbench.fault(campaign).verdict == "pass"
    report = leakbench.fault(campaign, table={"pairs": True, "samples": 10_000})
    lines = tuple(line_of(campaign.with_name("t.S"), mark) for mark in ("FIRST", "SECOND"))
    (finding,) = (f for f in report.findings if (f.location.line, f.partner.line) == lines)
    assert leakbench.fault(campaign, only=finding.example).rerun["outputs"] == {"y": [1]}
    with pytest.raises(leakbench.InputError, match="after fault 1 comes one from 2 to"):
        leakbench.fault(campaign, only="1+0")


def test_an_inlined_function_cannot_be_reached_and_takes_no_faults(project):
    text = GUARDED.replace("__attribute__((noinline))", "__attribute__((used, always_inline))")
    text += "void (*volatile kept)(void) = alarm; unsigned (*volatile test)(volatile unsigned *)"
    text += "= differs; void both(unsigned *y, unsigned *x) { if (kept && test(x)) guarded(y, x); }"
    firmware = project.sources({"g.c": text}, defines={"TWICE": 1})
    campaign = project.campaign("both", firmware=firmware, data=WORD)
    with pytest.raises(leakbench.InputError, match="'alarm' is inlined"):
        leakbench.fault(campaign, table={"exploitable": {"reaches": "alarm"}})
    assert "also inlined" in leakbench.fault(campaign, table={"function": "differs"}).warnings[0]


def test_faults_that_never_landed_give_no_pass(project):
    campaign = guarded(project, twice=True, probability=0.5)
    assert "never landed" in leakbench.fault(campaign).reason
    assert leakbench.fault(campaign, table={"repeats": 40}).verdict == "pass"


def test_a_python_rule_sees_inputs_outputs_and_what_was_expected(project):
    project.write("r.py", "def won(x, y, expected_y):\n    return (y != expected_y) & (x == 5)")
    by_function, by_text = (
        leakbench.fault(guarded(project, exploitable=rule)).faults
        for rule in ("r.py:won", "y != expected_y and x == 5")
    )
    assert by_function == by_text
    assert by_text["exploitable"] > 0 == by_text["wrong_output"]


def test_the_scope_is_a_function_or_lines(project):
    line = line_of(guarded(project).with_name("g.c"), "FIRST")
    within = leakbench.fault(guarded(project, function="differs")).sites
    assert {site.location.function for site in within} == {"differs"}
    assert leakbench.fault(guarded(project, function="guarded")).faults["runs"] > len(within)
    on_lines = leakbench.fault(guarded(project, lines=f"g.c:{line}")).sites
    assert {site.location.line for site in on_lines} == {line}


def test_the_report_depends_on_the_seed_and_not_on_threads():
    table = {"model": "random", "samples": 3000, "repeats": 2, "probability": 0.7}
    one, two, other = (
        leakbench.fault("mlkem/select", table=table, jobs=jobs, seed=seed).as_dict() | {"run": 0}
        for jobs, seed in ((1, 1), (3, 1), (1, 2))
    )
    assert one == two
    assert one["faults"] != other["faults"]


def test_a_fault_lands_as_often_as_it_is_told_to(project):
    always = leakbench.fault(guarded(project)).faults["exploitable"]
    some = leakbench.fault(guarded(project, repeats=2000, probability=0.25)).faults["exploitable"]
    assert some == pytest.approx(500 * always, rel=0.1)


def test_a_call_that_fails_without_a_fault_has_no_verdict(project):
    report = leakbench.fault(
        project.campaign(reference=project.model("x", "x + 1")), out=project.folder
    )
    assert (report.exit_status, report.faults["runs"]) == (3, 0)
    assert report.reason.startswith("wrong output")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"model": "flip"}, "did you mean 'bit-flip'"),
        ({"on": "load"}, 'on has no effect with model = "skip"'),
        ({"model": "random", "on": "laod"}, "did you mean 'load'"),
        (
            {"model": "random", "on": "store", "function": "differs"},
            "no instruction there has a store",
        ),
        ({"pairs": True}, "pairs are sampled"),
        ({"function": "alarm"}, "'alarm' is never called"),
        ({"lines": "g.c"}, "should be like 'decaps.c:40'"),
        ({"lines": "other.c:6"}, "no instruction of 'other.c:6' was executed"),
        ({"exploitable": "y == 0"}, "fault.exploitable: holds for a run without a fault"),
        ({"exploitable": "y = 1"}, "fault.exploitable: 'y = 1': compare with =="),
        ({"exploitable": "y == -1"}, "y runs from 0 to 4294967295"),
        ({"detected": "0 > y[0]"}, "y[0] runs from 0 to 4294967295"),
        ({"exploitable": "x == 7"}, "names no output"),
        ({"pairs": True, "samples": 5_000_001}, "at most 5,000,000 pairs"),
        ({"detected": "z == 1"}, "there is no buffer 'z'"),
        ({"detected": {"reaches": "differs"}}, "a run without a fault reaches differs"),
        ({"exploitable": "missing.py:rule"}, "fault.exploitable: no file"),
        ({"max_instructions": 1}, "a run without a fault takes more than 1"),
        ({"model": "bit-flip", "on": "y", "repeats": 65_536, "safe_error": {"keys": 999}}, "limit"),
        ({"safe_error": {"secret": "y"}}, "there is no input 'y'"),
        ({"safe_error": {"scheme": "sabre"}}, "did you mean 'saber'"),
    ],
)
def test_bad_input_names_its_key(project, table, message):
    with pytest.raises(leakbench.InputError, match=re.escape(message)):
        leakbench.fault(guarded(project, twice=True, **table))


@pytest.mark.parametrize("only", ["-1", "999", "1+2+3", ""])
def test_only_takes_a_fault_of_the_report(project, only):
    with pytest.raises(leakbench.InputError, match="--only takes a fault from 0 to"):
        leakbench.fault(project.campaign(), only=only)
