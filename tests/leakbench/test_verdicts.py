"""What is a leak, what is a pass, and that nothing untested passes."""

import pytest

from leakbench import _engine
from tests.project import SPECIMENS, line_of, output, secret

ASSEMBLY = SPECIMENS[1]
BOARD_WORD = {"word": "board_random_word"}


def functions(report):
    return {finding.location.function for finding in report.findings}


def test_a_pass_says_what_it_could_see_and_that_its_control_leaked(project):
    report = project.run(reference=project.model("x", "x"))
    assert (report.verdict, report.exit_status, report.findings) == ("pass", 0, ())
    assert report.controls == {"masks_off": "leak"}
    (test,) = report.tests
    assert 0 < test.max_abs_t < test.threshold
    assert test.detectable_effect == pytest.approx((test.threshold + 1.645) / 10, abs=1e-5)
    assert (report.traces, report.fixed_values, report.instructions) == (400, 2, 12)


def test_a_leak_names_both_instructions_and_the_effect(project):
    report = project.run("overwrites")
    assert (report.verdict, report.exit_status) == ("leak", 1)
    (finding,) = report.findings
    assert (finding.effect, finding.order, finding.samples) == ("register", 1, 1)
    assert finding.location.line == line_of(ASSEMBLY, "SECOND SHARE")
    assert finding.location.instruction == "ldr r2, [r1, #4]"
    assert finding.partner.line == line_of(ASSEMBLY, "FIRST SHARE")
    assert report.curves["addresses"][finding.max_index] == finding.location.address


def test_a_finding_names_its_callers(project):
    (caller,) = project.run("two_parts").findings[0].callers
    assert (caller.function, caller.line) == ("two_parts", line_of(ASSEMBLY, "CALLS UNMASKS"))


def test_two_shares_in_one_step_leak_at_the_second_order_only(project):
    report = project.run("side_by_side", test={"orders": [2, 1], "traces": 20_000})
    assert [test.order for test in report.tests] == [1, 2]
    assert [(f.effect, f.order, f.location.line) for f in report.findings] == [
        ("combined", 2, line_of(ASSEMBLY, "TWO LATCHES"))
    ]


def test_an_instruction_in_an_it_block_is_shown_with_its_condition(project):
    source = """
        .syntax unified
        .global f
        f: ldrd r2, r3, [r1]
        cmp r0, r0
        it eq
        eoreq r2, r3
        bx lr
    """
    report = project.run("f", firmware=project.sources({"a.s": source}), test={"model": "value"})
    assert [finding.location.instruction for finding in report.findings] == ["eoreq r2, r3"]


@pytest.mark.parametrize(
    ("function", "traces", "verdict"),
    [
        ("sound", 4, "inconclusive"),
        ("sound", 199, "inconclusive"),
        ("sound", 200, "pass"),
        ("unmasks", 60, "leak"),
    ],
)
def test_a_pass_needs_100_traces_in_each_class(project, function, traces, verdict):
    assert project.run(function, test={"traces": traces}).verdict == verdict


@pytest.mark.parametrize("masks_off", [False, True])
def test_a_function_that_never_sees_the_secret_does_not_pass(project, masks_off):
    report = project.run("ignores", options={"masks_off": masks_off})
    assert (report.verdict, report.exit_status) == ("inconclusive", 3)
    assert report.reason.startswith("failed control: nothing leaks even with masks off")


def test_a_fixed_value_that_the_test_is_blind_to_does_not_pass(project):
    """Its Hamming weight is the mean of the random class."""
    tables = {"data": {"x": secret(fixed=0xFFFF), "y": output()}, "test": {"model": "value"}}
    report = project.run("unmasks", **tables)
    assert (report.verdict, report.controls) == ("inconclusive", {"masks_off": "pass"})


def test_a_faint_secret_gets_a_control_as_long_as_the_test(project):
    """The classes differ in one trace of 200."""
    inputs = project.model("x, draw", "{'x': (x != 0) * (draw(1, 200) == 0)}")["outputs"]
    tables = {"data": {"x": secret(fixed=0), "y": output()}, "reference": {"inputs": inputs}}
    verdicts = [project.run(**tables, test={"traces": n}).verdict for n in (1024, 60_000)]
    assert verdicts == ["inconclusive", "pass"]


@pytest.mark.parametrize(
    ("function", "verdict", "control"),
    [("needs_nonzero_mask", "pass", "leak"), ("only_draws_nonzero_mask", "inconclusive", "pass")],
)
def test_code_that_hangs_on_zero_masks_is_controlled_with_unmasked_inputs(
    project, function, verdict, control
):
    report = project.run(function, randomness=BOARD_WORD, call={"max_steps": 5000})
    assert (report.verdict, report.controls) == (verdict, {"inputs_unmasked": control})


def test_there_is_no_pass_if_no_control_can_run(project):
    report = project.run("traps_on_zero_share")
    assert (report.verdict, report.controls) == ("inconclusive", {"masks_off": "inconclusive"})
    assert report.reason.startswith("failed control: with masks off, undefined instruction")


def test_a_campaign_that_should_leak_and_does_not_has_failed(project):
    report = project.run(test={"expect": "leak"})
    assert (report.verdict, report.exit_status) == ("inconclusive", 3)
    assert "expected to leak" in report.reason
    assert project.run("overwrites", test={"expect": "leak"}).exit_status == 1


def test_masks_off_leaks_and_lists_the_silent_functions(project):
    report = project.run("two_parts", options={"masks_off": True})
    assert (report.verdict, functions(report)) == ("leak", {"sound", "unmasks"})
    assert report.silent_functions == ("two_parts",)


@pytest.mark.parametrize("options", [{"traces": 10}, {"random_vs_random": True}], ids=str)
def test_a_run_that_cannot_show_the_secret_calls_nothing_silent(project, options):
    assert project.run(options={"masks_off": True, **options}).silent_functions is None


def test_random_against_random_passes_leaky_code(project):
    report = project.run("unmasks", options={"random_vs_random": True})
    assert (report.verdict, report.fixed_values) == ("pass", 1)


def test_an_alarm_from_random_against_random_is_a_failed_control(project):
    reports = [
        project.run(test={"alpha": 0.5, "seed": seed}, options={"random_vs_random": True})
        for seed in range(12)
    ]
    assert {report.verdict for report in reports} == {"pass", "inconclusive"}
    assert all("raised an alarm" in report.reason for report in reports if report.findings)


def test_code_that_few_traces_reach_is_named_and_is_no_pass(project):
    report = project.run("rare_detour", randomness=BOARD_WORD)
    assert report.verdict == "inconclusive"
    assert report.reason.startswith("1 instruction ran in too few traces to be tested at order 1")
    assert f":{line_of(ASSEMBLY, 'DETOUR')}," in report.reason
    longer = project.run("rare_detour", randomness=BOARD_WORD, test={"traces": 100_000})
    assert (longer.verdict, longer.warnings) == ("pass", ())


@pytest.mark.parametrize(
    ("test", "verdict", "samples"),
    [
        ({"window": "sound"}, "pass", 12),
        ({"window": ["unmasks"]}, "leak", 7),
        ({"window": {"from": "first_part", "to": "second_part"}}, "pass", 13),
        ({"window": {"to": "second_part"}}, "pass", 15),
        ({"window": {"from": "second_part"}}, "leak", 10),
        ({"public": "unmasks"}, "pass", 18),
        ({"window": "two_parts", "public": "sound"}, "leak", 13),
    ],
    ids=str,
)
def test_windows_and_public_functions(project, test, verdict, samples):
    report = project.run("two_parts", test=test)
    assert (report.verdict, report.samples) == (verdict, samples)


def test_a_window_can_start_at_an_address(project):
    address = project.run("two_parts").findings[0].callers[0].address
    assert project.run("two_parts", test={"window": {"from": address}}).samples == 10


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ({"window": "unmasks"}, "the window's function unmasks was never entered"),
        ({"window": ["sound", "unmasks"]}, "the window's function unmasks was never entered"),
        ({"window": {"from": "second_part"}}, "window.from was never traced"),
        ({"window": {"functions": "sound", "from": "second_part"}}, "from was never traced"),
        ({"public": "sound"}, "no instruction was traced"),
    ],
    ids=str,
)
def test_a_window_that_is_missed_does_not_pass(project, test, reason):
    report = project.run(test=test, options={"out": project.folder})
    assert report.verdict == "inconclusive"
    assert reason in report.reason


def test_a_public_output_may_be_unmasked_and_nothing_else(project):
    def verdict(function, type, public):
        data = {"x": secret(), "y": output(type, None, public=public)}
        return project.run(function, data=data).verdict

    assert verdict("publishes", "u8[8]", public=False) == "leak"
    assert verdict("publishes", "u8[8]", public=True) == "pass"
    assert verdict("unmasks", "u8", public=True) == "leak"


def test_the_report_is_the_same_for_any_threads_and_vector_path(project, monkeypatch):
    project.write("noisy.toml", "noise = 2\n[weights]\nvalue = 4\nbus = 3")
    test = {"traces": 40_001, "orders": [1, 2, 3], "model": "noisy.toml"}
    results = []
    for jobs, path in zip([1, 2, 3, 7, 4], _engine.simd_paths() * 5, strict=False):
        monkeypatch.setenv("LEAKBENCH_SIMD", path)
        for function in ("rare_detour", "remask"):
            report = project.run(function, test=test, randomness=BOARD_WORD, options={"jobs": jobs})
            assert (report.run["jobs"], report.run["simd"]) == (jobs, path)
            curves = {name: curve.tobytes() for name, curve in report.curves.items()}
            results.append((report.as_dict() | {"run": None}, curves))
    assert [result["verdict"] for result, _ in results[:2]] == ["pass", "leak"]
    assert results == results[:2] * 5


def test_another_seed_gives_other_traces(project):
    first, second = (project.run(options={"seed": seed}).tests[0] for seed in (1, 2))
    assert first.max_abs_t != second.max_abs_t
