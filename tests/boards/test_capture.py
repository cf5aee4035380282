"""Campaigns on the software board, through the unmodified `chipwhisperer` package."""

import json
from pathlib import Path

import pytest

import leakbench
from leakbench.capture.image.toolchain import FIRMWARE
from tests.boards.bench import (
    BOTH,
    MISBEHAVIOURS,
    board_of,
    gadget,
    manifest_in,
    run,
    samples_in,
    shards_in,
)
from tests.project import line_of


@pytest.mark.parametrize("target", BOTH)
def test_a_leaky_gadget_is_caught_at_its_line_and_its_twin_passes(target, tmp_path):
    board = board_of(target)
    leaky = run("twins/bus-leaky", target, board, tmp_path, traces=80)
    (finding,) = json.loads((tmp_path / "report.json").read_text())["findings"]
    source = FIRMWARE / "examples" / "twins" / "bus.S"
    assert (leaky.verdict, leaky.board["simulated"], finding["effect"]) == ("leak", True, "bus")
    assert (finding["line"], Path(finding["file"]).name) == (line_of(source, "LEAKS"), "bus.S")
    assert finding["emulator_agrees"]
    (cause,) = leaky.causes
    assert (cause.kind, cause.findings, len(cause.meets)) == ("transition", (0,), 2)
    assert finding["address"] in [candidate["address"] for candidate in finding["candidates"]]
    assert "These results are simulated" in (tmp_path / "report.html").read_text()
    stored = leakbench.analyze(tmp_path / "dataset")
    assert (stored.tests, stored.dataset["simulated"]) == (leaky.tests, True)

    twin = run("twins/bus-fixed", target, board, traces=200)
    assert (twin.verdict, twin.controls) == ("pass", {"masks_off": "leak"})
    assert (twin.checked_outputs, twin.board["clipped"]) == (("y",), {"fixed": 0, "random": 0})
    assert board.target.erasures == 2


@pytest.mark.parametrize("target", BOTH)
def test_a_lites_windows_join_to_a_pros_one_long_capture(project, target):
    campaign, folders = gadget(project, "longer_than_a_buffer"), {}
    for scope, windows in (("lite", 3), ("pro", 1)):
        folders[scope] = project.folder / scope
        report = run(campaign, target, out=folders[scope], traces=6, software={"scope": scope})
        length = report.board["trigger_cycles"]
        assert (report.board["windows"], report.board["covered_cycles"]) == (windows, [[0, length]])
    joined, whole = map(samples_in, folders.values())
    assert joined.shape == (6, 4 * length)
    assert (joined == whole).all()
    assert (joined[0] != joined[1]).mean() > 0.8


@pytest.mark.parametrize("target", BOTH)
def test_every_kind_of_misbehaviour_leaves_the_dataset_as_it_is(project, target):
    """benchmarks/board_night.py does the same with 5,000 traces."""
    campaign, calm, stormy = gadget(project, "refresh"), project.folder / "a", project.folder / "b"
    board = board_of(target, misbehave=dict.fromkeys(MISBEHAVIOURS, 0.03))
    reports = [
        run(campaign, target, on, out, traces=50, window_samples=256)
        for on, out in ((True, calm), (board, stormy))
    ]
    assert board.misbehaved.keys() == set(MISBEHAVIOURS)
    assert shards_in(calm) == shards_in(stormy) != []
    assert manifest_in(calm)["provenance"] == manifest_in(stormy)["provenance"]
    assert reports[0].board["retries"] == {}
    kinds = {"missed_trigger", "bad_crc", "hang", "reset", "lost_lock", "usb"}
    assert reports[1].board["retries"].keys() == kinds
    assert board.target.erasures == 1
