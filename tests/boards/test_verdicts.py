"""What a board's run may call a pass, and what it does when the bench fails."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import leakbench
from leakbench.analysis.stored.health import Health
from leakbench.capture.boards.server import Server
from leakbench.capture.boards.software import fpga
from leakbench.datasets.traceset import open_traces
from leakbench.render.wording.reasons import sentence
from leakbench.results.reasons import Gap
from leakbench.workflows.boards import capture
from tests.boards.bench import GADGETS, board_of, gadget, manifest_in, run, shards_in
from tests.project import line_of, output, secret


def test_a_pulled_cable_stops_the_run_and_the_same_command_finishes_it(project, monkeypatch):
    monkeypatch.setattr(capture, "SHARD_TRACES", 10)
    campaign, board = gadget(project, "refresh"), board_of()
    whole, broken, statuses = project.folder / "whole", project.folder / "broken", []

    def pull(status):
        if status.traces == 25:
            board.cable.absent_for = 3
            board.cable.pull(after_transfers=5)

    run(campaign, on=board, out=whole, traces=40)
    stopped = run(campaign, "cw-f303", board, broken, 40, {"monitor": pull}, reconnect_seconds=2)
    assert stopped.exit_status == 3
    assert "left the USB" in stopped.reason
    assert "20 traces are saved" in stopped.reason
    assert sum(stopped.board["retries"]["usb"].values()) == 1
    with pytest.raises(leakbench.InputError, match="no ChipWhisperer is attached"):
        run(campaign, on=board, out=broken, traces=40)
    with pytest.raises(leakbench.InputError, match=r"differs in board\.samples_per_cycle"):
        run(campaign, on=board, out=broken, traces=40, samples_per_cycle=1)

    report = run(campaign, on=board, out=broken, traces=40, options={"monitor": statuses.append})
    assert shards_in(broken) == shards_in(whole)
    assert (statuses[0].traces, statuses[-1].traces, statuses[-1].seconds_left) == (21, 40, 0)
    assert statuses[-1].max_abs_t == pytest.approx(report.tests[0].max_abs_t, abs=1e-4)
    assert board.target.erasures == 1


def test_the_running_t_keeps_the_peak_of_a_fixed_value_that_is_done():
    traces, first = np.random.default_rng(1).integers(0, 99, (120, 5)), np.arange(120) % 2 == 0
    traces[:40:2, 3] += 60
    a, b = traces[:40:2, 3], traces[1:40:2, 3]
    peak = (a.mean() - b.mean()) / np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 20)
    for in_order in (False, True):
        running = capture.RunningT(5, in_order)
        for rows in map(slice, (0, 30, 70), (30, 70, 120)):
            running.add(traces[rows], None, first[rows], np.arange(120)[rows] // 40)
        assert running.highest() == pytest.approx(peak)


def test_retries_are_bounded(project):
    board = board_of(misbehave={"missed_trigger": 1.0})
    report = run(gadget(project, "refresh"), on=board, retries=2)
    assert report.reason == "the scope saw no trigger, and 2 retries did not help"
    assert board.misbehaved["missed_trigger"] == 3


@pytest.mark.parametrize("has_reference", [False, True])
def test_an_output_that_is_wrong_once_is_captured_again(project, has_reference, monkeypatch):
    tables = {"reference": project.model("x", "x")} if has_reference else {}
    campaign, board = gadget(project, "refresh", **tables), board_of()
    calm, upset, get = project.folder / "a", project.folder / "b", Server.get

    def wrong_once(*arguments):
        monkeypatch.setattr(Server, "get", get)
        return b"\0\0\0\0" + get(*arguments)[4:]

    def monitor(status):
        if status.traces == 3:
            monkeypatch.setattr(Server, "get", wrong_once)

    run(campaign, on=board, out=calm, traces=8)
    report = run(campaign, on=board, out=upset, traces=8, options={"monitor": monitor})
    assert (report.board["retries"].keys(), report.checked_outputs) == ({"wrong_output"}, ("y",))
    assert shards_in(calm) == shards_in(upset)


def test_partial_coverage_is_no_pass_and_the_campaigns_window_is(project):
    campaign = gadget(project, "leaks_late")
    whole = run(campaign, traces=60, samples_per_cycle=1)
    assert (whole.verdict, whole.samples) == ("leak", whole.board["trigger_cycles"])
    assert whole.findings[0].location.line == line_of(GADGETS, "UNMASKS")

    part = run(campaign, out=project.folder, traces=200, cycles=[0, 100])
    assert (part.verdict, part.board["covered_cycles"]) == ("inconclusive", [[0, 100]])
    assert "only some of the cycles" in part.reason
    assert leakbench.analyze(project.folder / "dataset").verdict == "inconclusive"

    for test, stretches in (({"window": "refresh"}, 1), ({"public": "unmask"}, 2)):
        asked = run(gadget(project, "leaks_late", test=test), traces=200)
        assert (asked.verdict, len(asked.board["covered_cycles"])) == ("pass", stretches)
    late = run(gadget(project, "leaks_late", test={"window": "unmask"}), traces=60)
    assert late.verdict == "leak"
    assert late.board["covered_cycles"][0][0] <= whole.findings[0].cycle


def test_the_first_instruction_of_a_window_is_tested(project):
    source = """
        __attribute__((noinline)) int join(int a, int b) { return a ^ b; }
        void f(int *y, volatile int *x) { y[0] = join(x[0], x[1]); }"""
    firmware, data = project.sources({"a.c": source}), {"x": secret(fixed=0), "y": output()}
    campaign = project.campaign("f", firmware=firmware, data=data, test={"window": "join"})
    report = run(campaign, traces=60)
    assert [finding.location.instruction[:3] for finding in report.findings] == ["eor"]


def test_a_window_that_is_inlined_in_places_gets_a_warning(project):
    source = """
        int copy(volatile int *x) { return *x; }
        int (*volatile apart)(volatile int *) = copy;
        void f(int *y, int *x) { y[0] = apart(x); y[1] = copy(x + 1); }"""
    firmware, data = project.sources({"a.c": source}), {"x": secret(fixed=0), "y": output()}
    campaign = project.campaign("f", firmware=firmware, data=data, test={"window": "copy"})
    assert "copy is inlined in places" in " ".join(run(campaign, traces=4).warnings)


def test_an_output_that_is_declared_public_is_left_out(project):
    source = "void f(int *y, volatile int *x) { int a = x[0]; y[1] = 0; y[0] = a ^ x[2]; }"
    shares = secret(fixed=0, layout={"share_stride": 8})
    firmware, verdicts = project.sources({"a.c": source}), []
    for public in (False, True):
        data = {"x": shares, "y": output("u32[2]", None, public=public)}
        campaign = project.campaign("f", firmware=firmware, data=data)
        verdicts.append(run(campaign, traces=200 if public else 60))
    assert verdicts[0].verdict == "leak"
    assert not verdicts[1].findings
    assert verdicts[1].samples < verdicts[0].samples


def test_a_leak_in_the_cycles_beside_public_code_is_no_pass(project):
    source = """
        __attribute__((naked)) void show(void) { __asm__("bx lr"); }
        __attribute__((naked)) void f(int *y, int *x) {
            __asm__("push {r4, r5, r6, lr}; ldr r4, [r1]; ldr r3, [sp]; ldr r6, [r1, #4];"
                    "bl show; eor r4, r4, r6; mov r4, #0; pop {r4, r5, r6, pc}");
        }"""
    firmware, data = project.sources({"a.c": source}), {"x": secret(fixed=0), "y": output()}
    campaign = project.campaign("f", firmware=firmware, data=data, test={"public": "show"})
    report = run(campaign, traces=40)
    assert not report.findings
    assert Gap.LEAK_NOT_CAPTURED in {reason.kind for reason in report.reasons}


def test_pairs_span_windows_only_where_the_masks_are_replayed(project):
    campaign, pairs = gadget(project, "far_apart", test={"bivariate": True}), {}
    for masks in ("seed", "rng"):
        report = run(campaign, "cw-f407", traces=200, masks=masks, window_samples=256)
        first, distance = np.nonzero(report.curves["bivariate"])
        pairs[masks] = (first // 256 != (first + distance) // 256).sum()
        assert report.tests[-1].comparisons == pytest.approx(len(first), rel=0.001)
        assert report.board["replayed"] == (masks == "seed")
    assert pairs["seed"] > pairs["rng"] == 0
    assert (report.verdict, "were not combined" in report.reason) == ("inconclusive", True)


def test_traces_that_do_not_line_up_are_no_pass(project):
    report = run(gadget(project, "rejects"), out=project.folder, traces=200)
    assert (report.verdict, "do not line up" in report.reason) == ("inconclusive", True)
    stored = open_traces(project.folder / "dataset")
    reached, cycles = stored.reached(0, 200).sum(axis=1), stored.field("leakbench_cycles", 0, 200)
    assert (reached == np.minimum(4 * (cycles[:, 0] + 23), stored.samples)).all()


def test_a_call_whose_length_shows_the_secret_is_a_timing_leak(project):
    report = run(gadget(project, "branches"), traces=100)
    assert "timing" in {finding.effect for finding in report.findings}


def test_clipped_traces_are_kept_and_counted_and_are_no_pass(project):
    report = run(gadget(project, "refresh"), out=project.folder, traces=200, gain_db=42)
    assert (report.traces, report.board["clipped"]) == (200, {"fixed": 100, "random": 100})
    assert (report.verdict, "are clipped" in report.reason) == ("inconclusive", True)
    assert manifest_in(project.folder)["provenance"]["gain_db"] == 42


def test_retries_that_follow_the_class_are_no_pass():
    def flaws(fixed, random):
        notes = {"events": {"hang fixed": fixed, "hang random": random}, "cycles": [9, 900, 9]}
        health = Health([{"traces": 100, "notes": notes | {"swing": 50}}])
        return [each for each in health.reasons(False) if isinstance(each.kind, Gap)]

    assert flaws(20, 30) == []
    assert "retries depend on the class" in sentence(flaws(40, 2)[0])


def test_a_probe_that_sees_nothing_is_no_pass(project):
    report = run(gadget(project, "refresh"), traces=200, software={"defects": "probe"})
    assert (report.verdict, report.controls) == ("inconclusive", {"masks_off": "pass"})


@pytest.mark.parametrize("stopped_in", ["capture", "control", None])
def test_traces_from_a_loose_probe_do_not_pass_once_it_is_mended(project, stopped_in, monkeypatch):
    monkeypatch.setattr(capture, "SHARD_TRACES", 10)
    campaign = gadget(project, "refresh")
    again = partial(run, campaign, out=project.folder, traces=200, gain_db=25)

    def interrupt(*_):
        raise KeyboardInterrupt

    def monitor(status):
        if stopped_in == "capture" and status.traces == 50:
            interrupt()

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        if stopped_in == "control":
            patch.setattr("leakbench.workflows.boards.run.controls", interrupt)
        again(options={"monitor": monitor}, software={"defects": "probe"})
    for report in (again(), leakbench.analyze(project.folder / "dataset")):
        assert (report.verdict, "probe" in report.reason) == ("inconclusive", True)


def test_the_controls_of_the_command(project):
    campaign = gadget(project, "leaks_late")
    assert run(campaign, traces=200, options={"random_vs_random": True}).verdict == "pass"
    masks_off = run(gadget(project, "refresh"), traces=40, options={"masks_off": True})
    assert masks_off.verdict == "leak"


@pytest.mark.parametrize(
    ("effect", "traces"), [("register", 60), ("memory", 60), ("address", 160), ("flags", 300)]
)
def test_a_faint_effect_shows_on_a_chip_that_has_more_of_it(effect, traces):
    report = run(f"twins/{effect}-leaky", traces=traces, software={"weights": {effect: 12}})
    assert [finding.effect for finding in report.findings] == [effect]


def test_the_scope_keeps_only_200_bytes_that_nobody_reads():
    board = board_of()
    board.write(fpga.PINS, bytes([2, 1, 0, 0, 0, 0, 0x30, 0]))
    board.line = board.line._replace(even_parity=True)
    board.send(b"\x7f\x11\xee\x08\0\0\0\x08\xff\0")
    assert (board.waiting(), board.take(300)) == (200, b"\x79" * 4 + b"\xff" * 196)
