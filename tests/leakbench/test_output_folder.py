"""An output folder tells one story."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import leakbench
from leakbench.workflows.output import claimed, publish


def results(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file() and p.name[0] != "."}


def test_a_write_that_fails_leaves_the_folder_as_it_was(project):
    out = project.folder / "out"
    assert project.run(options={"out": out}).verdict == "pass"
    before = results(out)

    script = f"""
import resource, sys, leakbench.cli
sys.dont_write_bytecode = True  # which would be cut short too, and kept
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before["report.json"]) * 4},) * 2)
leakbench.cli.main()"""
    command = [sys.executable, "-c", script, "run", project.campaign("unmasks"), "--out", out]
    failed = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (failed.returncode, "cannot write" in failed.stderr) == (2, True)
    assert results(out) == before
    assert not [path for path in out.iterdir() if path.is_dir()]


@pytest.mark.parametrize("operations", range(7))
def test_a_stop_at_any_moment_mixes_nothing_with_a_verdict(tmp_path, monkeypatch, operations):
    names = ("report.json", "report.html", "t.npz")
    publish(tmp_path, dict.fromkeys(names, "old"))
    budget = iter(range(operations))

    def counted(operation):
        return lambda *args, **keys: [next(budget), operation(*args, **keys)][1]

    with claimed(tmp_path), monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", counted(Path.unlink))
        patch.setattr(Path, "replace", counted(Path.replace))
        try:
            publish(tmp_path, dict.fromkeys(names, "new"))
        except (StopIteration, RuntimeError):
            assert operations < 6
    left = results(tmp_path)
    assert len(set(left.values())) <= 1
    assert "report.json" not in left or len(left) == 3


def test_another_kind_of_run_leaves_no_file_of_the_first(project):
    out = project.folder / "out"
    project.run(options={"out": out})
    leakbench.fault(project.campaign(), out=out)
    assert results(out).keys() == {"report.json", "report.html", "faults.npz"}


def test_an_earlier_dataset_is_kept_and_named(project):
    out = project.folder / "out"
    project.run(options={"out": out, "save": True})
    project.run("unmasks", options={"out": out})
    assert "an earlier run's" in json.loads((out / "report.json").read_text())["warnings"][-1]
    assert leakbench.analyze(out / "dataset").verdict == "pass"


def test_one_run_at_a_time(project):
    out = project.folder / "out"
    command = [sys.executable, "-m", "leakbench", "run", project.campaign(), "--out", out]
    with claimed(out):
        second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (second.returncode, "another run is writing" in second.stderr) == (2, True)
    assert not results(out)
