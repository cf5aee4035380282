"""The commands: what they print, where they write, and how they exit."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from unittest.mock import Mock

import psutil
import pytest

import leakbench
from leakbench import cli
from tests.project import COMMAND, SPECIMENS, line_of

PATIENCE_SECONDS = 60


@pytest.fixture
def command(project, monkeypatch, capsys):
    """Runs in this process, which spares the imports. Gives the status, stdout and stderr."""
    monkeypatch.chdir(project.folder)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["leakbench", *arguments])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        return caught.value.code, *capsys.readouterr()

    return run


def verdicts(folder):
    paths = folder.glob("*/report.json")
    return {path.parent.name: json.loads(path.read_text())["verdict"] for path in paths}


@pytest.mark.parametrize(
    ("function", "status", "parts"),
    [
        ("sound", 0, ["PASS campaign: nothing found", "400 emulated", "outputs not checked"]),
        (
            "overwrites",
            1,
            [
                "LEAK campaign: 1 cause of 1 finding\n",
                f":{line_of(SPECIMENS[1], 'SECOND SHARE')}  ldr r2, [r1, #4]\n    with ",
                "meets: x share 0, x share 1\n",
                "fix  One share overwrites another",
            ],
        ),
        ("undefined", 3, ["INCONCLUSIVE campaign: undefined instruction in undefined ("]),
    ],
)
def test_each_verdict(project, command, function, status, parts):
    project.campaign(function)
    result, out, err = command("run", "campaign.toml")
    assert (result, err) == (status, "")
    assert all(part in out for part in [*parts, "results/campaign/report.html"]), out
    assert list(verdicts(project.folder / "results")) == ["campaign"]


def test_every_option_reaches_the_run(project, command):
    project.campaign()
    options = "--target emulator --traces 1e3 --seed 5 --model value --shares 2 --order 2,1"
    status, _, _ = command(
        "run", "campaign.toml", *options.split(), "--masks-off", "--jobs", "3", "--out", "o"
    )
    report = json.loads((project.folder / "o/report.json").read_text())
    assert (status, report["traces"], report["run"]["jobs"]) == (1, 1000, 3)
    assert [test["order"] for test in report["tests"]] == [1, 2]
    assert report["settings"].items() >= {"seed": 5, "model": "value", "masks_off": True}.items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Usage"),
        ("run", "Missing argument"),
        ("run missing.toml", "missing.toml: no such file"),
        ("run campaign.toml missing.toml", "missing.toml: no such file"),
        ("run campaign.toml --trace 5", "--traces"),
        ("run campaign.toml --traces 500.5", "traces: should be a valid integer"),
        ("run campaign.toml --traces inf", "traces: should be a valid integer"),
        ("run campaign.toml --order one", "such as 1,2"),
    ],
)
def test_bad_usage(project, command, arguments, message):
    project.campaign()
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_a_folder_of_campaigns(project, command):
    project.campaign(file="all/a/same.toml")
    project.campaign("overwrites", file="all/b/same.toml")
    project.campaign("undefined", file="all/.hidden/skipped.toml")
    project.write("all/model.toml", "[weights]\nvalue = 1")
    project.write("all/pyproject.toml", "[project]\nname = 'other'")
    status, out, _ = command("run", "all", "--out", "out")
    assert (status, verdicts(project.folder / "out")) == (1, {"a-same": "pass", "b-same": "leak"})
    assert out.count("PASS ") == out.count("LEAK ") == 1


def test_campaigns_with_one_name_get_a_folder_each(project, command):
    project.campaign(file="a/same.toml")
    project.campaign("overwrites", file="b/Same.toml")
    command("run", "a/same.toml", "b/Same.toml")
    assert verdicts(project.folder / "results") == {"same": "pass", "Same-2": "leak"}


@pytest.mark.parametrize("broken", ["", "[call", "[Firmware]\n[Call]"])
def test_a_broken_file_is_neither_skipped_nor_stops_the_others(project, command, broken):
    project.write("all/a.toml", broken)
    project.campaign("overwrites", file="all/b.toml")
    status, _, err = command("run", "all")
    assert (status, verdicts(project.folder / "results")) == (2, {"b": "leak"})
    assert err.startswith("error: all/a.toml: ")


def test_a_leak_does_not_hide_a_run_without_a_verdict(project, command):
    project.campaign("undefined", file="a.toml")
    project.campaign("overwrites", file="b.toml")
    assert command("run", "a.toml", "b.toml")[0] == 3


def test_plan_writes_nothing(project, command):
    project.campaign()
    status, out, _ = command("run", "campaign.toml", "--plan")
    assert (status, out.splitlines()[0]) == (0, "campaign: 800 emulated traces of 12 samples")
    assert all(f"estimated {what}" in out for what in ("time", "memory", "disk"))
    assert not (project.folder / "results").exists()


def test_list_and_build(project, command):
    status, out, _ = command("list")
    listed = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert (status, listed) == (0, leakbench.bundled_campaigns())
    assert "mlkem/tomsg" in listed
    assert command("build", "twins/bus-leaky")[0] == 0
    elf = project.folder / "results/twins-bus-leaky/firmware.elf"
    assert elf.read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("fault", [ZeroDivisionError, EOFError])
def test_a_fault_of_our_own_is_not_taken_for_a_leak(project, command, monkeypatch, fault):
    monkeypatch.setattr(leakbench, "run", Mock(side_effect=fault))
    status, _, err = command("run", str(project.campaign()))
    assert status == 3
    assert "this is a fault in leakbench" in err


def test_odd_names_on_a_terminal_that_has_only_ascii(project):
    project.campaign(file="-[red]ü \x1b[2J.toml")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = project.command("run", "--out=-o", "--", "-[red]ü \x1b[2J.toml", env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("PASS -[red]? ?[2J: ")
    assert json.loads((project.folder / "-o/report.json").read_text())["campaign"][6] == "ü"


def test_the_progress_bar_shows_a_name_as_text(project):
    campaign = project.campaign(file="[red]\x1b[9J.toml")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    arguments = [*COMMAND, "run", campaign]
    with subprocess.Popen(
        arguments, cwd=project.folder, env=environment, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
            while more := terminal.read(4096):
                shown += more
    assert b"800/800" in shown
    assert b"[red]?[9J" in shown.partition(b"PASS")[0]
    assert b"\x1b[9J" not in shown


def test_the_status_is_the_verdict_when_nobody_reads_the_output(project):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [*COMMAND, "run", project.campaign()]
    done = subprocess.run(
        arguments, cwd=project.folder, stdout=writer, stderr=subprocess.PIPE, check=False
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def open_once_read(pipe, process):
    while process.poll() is None:
        with suppress(OSError):
            return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")
        time.sleep(0.01)
    pytest.fail(process.stderr.read().decode())


@pytest.mark.parametrize("stage", ["compiling", "emulating"])
def test_ctrl_c_stops_work_that_would_go_on_for_long(project, stage):
    """A named pipe tells when the stage has begun, and holds the compiler up."""
    os.mkfifo(pipe := project.folder / "pipe")
    if stage == "compiling":
        project.campaign(firmware=project.sources({"a.s": '.include "pipe"\n'}))
    else:
        reference = project.model("x", f"(open({str(pipe)!r}).close(), x)[1]")
        project.campaign("endless", reference=reference, call={"max_steps": 10**9})
    earlier = project.write("out/report.json", '{"verdict": "pass"}')
    process = psutil.Popen(
        [*COMMAND, "run", "campaign.toml", "--out", "out", "--jobs", "1"],
        cwd=project.folder,
        stderr=subprocess.PIPE,
        # A shell makes its background jobs ignore the signal, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        with open_once_read(pipe, process):
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert (process.returncode, err.strip()) == (130, b"interrupted")
    assert earlier.exists()
