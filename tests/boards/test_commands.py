"""doctor, cycles, --plan, and bad input."""

import gc
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest

import leakbench
from leakbench import cli
from leakbench.capture.boards import settings
from leakbench.common.table import Table, keys_of
from tests.boards.bench import board_of, gadget, run

STEPS = [
    "package",
    "USB",
    "clock",
    "flashing",
    "protocol",
    "firmware",
    "trigger",
    "gain",
    "control",
]


def command(capsys, *arguments):
    status = cli.reporting_errors(lambda: cli.commands(list(arguments), standalone_mode=False))
    return status, "".join(capsys.readouterr())


def test_the_doctor_passes_a_sound_bench_and_does_not_flash_it_twice(capsys):
    status, text = command(capsys, "doctor", "--simulate-board", "--target", "cw-f407")
    assert (status, re.findall(r"^ok +(\w+):", text, re.MULTILINE)) == (0, STEPS)
    board = board_of()
    first, second = (list(leakbench.doctor(simulate_board=board)) for _ in range(2))
    assert "bytes written" in first[3].detail
    assert (second[3].detail, board.target.erasures) == ("already up to date", 1)


@pytest.mark.parametrize(
    ("defect", "step", "remedy"),
    [
        ("usb", "USB", "plug one in"),
        ("permission", "USB", "udev"),
        ("lock", "clock", "unplug"),
        ("boot0", "flashing", "BOOT0"),
        ("serial", "flashing", "TIO1"),
        ("clock", "firmware", "HS2"),
        ("trigger", "trigger", "TIO4"),
        ("probe", "control", "MEASURE"),
    ],
)
def test_the_doctor_names_the_step_that_fails(defect, step, remedy, monkeypatch):
    monkeypatch.setattr("leakbench.workflows.boards.diagnosis.CONTROL_TRACES", 100)
    changes = {"retries": 1, "software": {"defects": defect}}
    *before, last = leakbench.doctor(board=changes, simulate_board=True)
    assert all(check.passed for check in before)
    assert (last.step, last.passed, remedy in last.remedy) == (step, False, True)


def test_the_doctor_sees_a_missing_package_and_a_gain_that_clips(monkeypatch):
    *_, last = leakbench.doctor(board={"gain_db": 50}, simulate_board=True)
    assert (last.step, last.passed) == ("gain", False)
    monkeypatch.setitem(sys.modules, "chipwhisperer", None)
    (only,) = leakbench.doctor()
    assert (only.passed, "leakbench[hardware]" in only.remedy) == (False, True)


def test_another_chip_is_not_erased():
    board = board_of("cw-f407")
    with pytest.raises(leakbench.InputError, match="ID 0x413, so it is no stm32f303"):
        run("twins/bus-fixed", "cw-f303", board)
    assert board.target.erasures == 0


def test_without_a_board_run_says_so_in_one_line(capsys, tmp_path):
    """The bus is an empty one of our own, so that no real board is ever flashed by a test."""
    arguments = "run", "mlkem/tomsg", "--target", "cw-f303", "--out", str(tmp_path / "out")
    with board_of(defects="usb").plugged_in():
        status, text = command(capsys, *arguments)
    assert (status, text.count("\n"), "no ChipWhisperer is attached" in text) == (2, 1, True)
    assert not (tmp_path / "out").exists()


def test_a_run_says_that_it_is_simulated_and_what_it_covered(capsys, project):
    file = project.write("slow.toml", "clock_hz = 12e6\nsamples_per_cycle = 4")
    options = ["--board", str(file), "--samples-per-cycle", "1", "--cycles", "10:50"]
    options += ["--traces", "100", "--simulate-board", "--out", str(project.folder / "out")]
    status, text = command(capsys, "run", "twins/bus-leaky", "--target", "cw-f303", *options)
    assert status == 1
    for part in ("100 simulated", "cycles 10 to 49 of", "12.00 MHz, 1 sample a cycle", "+/- "):
        assert part in text


def test_cycles_says_where_its_figures_come_from(capsys):
    status, text = command(capsys, "cycles", "gadgets/secand-c", "--shares", "2,3", "--json")
    two, three = json.loads(text)
    assert (status, two["origin"], two["random_bytes"], three["random_bytes"]) == (
        0,
        "estimated",
        4,
        12,
    )
    estimated = leakbench.cycles("twins/bus-fixed")
    status, text = command(
        capsys, "cycles", "twins/bus-fixed", "--target=cw-f303", "--simulate-board"
    )
    _, row, origin = text.splitlines()
    assert row.split()[1:] == ["2", f"{estimated.cycles:.0f}", str(estimated.stack_bytes), "0"]
    assert (status, origin.startswith("Simulated")) == (0, True)


def test_no_chip_is_left_for_another_thread_to_collect(monkeypatch):
    failures = []
    monkeypatch.setattr(sys, "unraisablehook", failures.append)
    gc.disable()
    try:
        leakbench.cycles("twins/bus-fixed", target="cw-f303", simulate_board=True)
        with ThreadPoolExecutor() as pool:
            pool.submit(gc.collect).result()
    finally:
        gc.enable()
    assert failures == []


def test_the_plan_needs_no_board_and_warns_of_weeks(capsys, project):
    campaign = gadget(project, "longer_than_a_buffer")
    short = leakbench.plan(campaign, target="cw-f303", board={"samples_per_cycle": 1})
    assert (short.windows, short.warnings) == (1, ())
    status, text = command(
        capsys, "run", str(campaign), "--target=cw-f303", "--plan", "--traces=1e7"
    )
    assert status == 0
    assert re.search(r"in 3 windows.*warning: .* would take about [\d.]+ weeks", text, re.DOTALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "cw-f304"}, "did you mean 'cw-f303'"),
        ({"target": "emulator"}, "need --target"),
        ({"board": {"gain": 3}}, "did you mean 'gain_db'"),
        ({"board": {"chip": "stm32f407"}}, "the target decides"),
        ({"board": {"masks": "rng"}}, "has no RNG"),
        ({"board": {"clock_hz": 10**8}}, "less than or equal to 24000000"),
        ({"board": {"cycles": [5, 5]}}, "first should be below"),
        ({"board": {"cycles": [5000, 6000]}}, "the call has 65"),
        ({"board": {"software": {"weights": {"buss": 1}}}}, "did you mean 'bus'"),
        ({"board": "missing.toml"}, "no such file"),
        ({"scheduler": "anywhere"}, "leave out the scheduler"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(leakbench.InputError, match=message):
        leakbench.run("twins/bus-fixed", **{"target": "cw-f303", "simulate_board": True} | options)


def test_a_simulated_plan_needs_a_board(capsys):
    status, text = command(capsys, "run", "twins/bus-fixed", "--plan", "--simulate-board")
    assert (status, "need --target" in text) == (2, True)


@pytest.mark.parametrize("cycles", ["5", "a:b", "1:2:3"])
def test_cycles_are_two_numbers(capsys, cycles):
    with pytest.raises(click.BadParameter, match="should be like 0:5000"):
        command(capsys, "run", "twins/bus-fixed", "--target=cw-f303", f"--cycles={cycles}")


def test_a_prebuilt_elf_is_for_the_emulator_only(project):
    campaign = project.campaign(firmware={"elf": "any.elf"})
    with pytest.raises(leakbench.InputError, match="a board needs sources"):
        run(campaign)


def test_the_docs_name_every_setting_and_field():
    text = (Path(__file__).parents[2] / "docs" / "boards.md").read_text()
    tables = (v for v in Table.__subclasses__() if v.__module__ == settings.__name__)
    names = {name for table in tables for name in keys_of(table)} - {
        "chip",
        "chip_id",
        "loader_ids",
    }
    names |= run("twins/bus-fixed", traces=4).board.keys()
    assert names - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text)))) == set()
