"""What a second run need not do again, and that leaving it out changes nothing."""

import json
import os
import sys

import pytest

from leakbench.capture.campaign import tables
from leakbench.common import own_code, toml_file, validation
from leakbench.common.errors import InputError
from leakbench.workflows.loading import load


@pytest.fixture
def validations(monkeypatch, tmp_path):
    """The tables that pydantic is asked about, with an empty cache."""
    monkeypatch.setenv("LEAKBENCH_CACHE", str(tmp_path / "cache"))
    asked, validated = [], validation.validated
    monkeypatch.setattr(validation, "validated", lambda *a: asked.append(a[0]) or validated(*a))
    return asked


def test_a_second_run_loads_no_validator_and_no_elf_reader(project):
    def run():
        arguments = ("run", "gadgets/secand", "--traces", "1000", "--out", "out")
        done = project.command(*arguments, env=os.environ | {"PYTHONVERBOSE": "1"})
        report = json.loads((project.folder / "out/report.json").read_text())
        return {**report, "run": None}, done.stderr

    (first, _), (second, log) = run(), run()
    assert first == second
    assert first["verdict"] == "pass"
    assert "import 'numpy' " in log
    heavy = ["pydantic", "elftools", "capstone", "scipy", "h5py", "rich"]
    assert not [
        name for name in heavy + ["psutil"] * (sys.platform == "linux") if f"'{name}'" in log
    ]


@pytest.mark.parametrize("name", ["mlkem/decaps", "faults/lac-128", "gadgets/secand"])
def test_remembered_tables_are_the_validated_ones(validations, name):
    first, asked = load(name, traces=500), len(validations)
    assert repr(load(name, traces=500)) == repr(first)
    assert 0 < asked == len(validations)


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [
        ({"orders": [1]}, {"orders": (1,)}),
        ({"chi2": True}, {"chi2": 1}),
        ({"seed": 1}, {"seed": "1"}),
    ],
)
def test_a_value_does_not_pass_for_one_that_was_valid(validations, valid, invalid):
    toml_file.validate(tables.Test, valid, "option")
    for _ in range(2):
        with pytest.raises(InputError, match="should be"):
            toml_file.validate(tables.Test, invalid, "option")


def test_an_edit_of_our_code_has_the_tables_validated_again(validations, monkeypatch, project):
    source = project.write("tables.py", "")
    monkeypatch.setattr(own_code, "_sources", lambda: [str(source)])
    monkeypatch.setattr(toml_file, "code_stamp", own_code.code_stamp.__wrapped__)
    for text, asked in ((None, 1), (None, 1), ("MAX_TRACES = 4", 2)):
        if text:
            source.write_text(text)
        toml_file.validate(tables.Test, {"traces": 500}, "option")
        assert len(validations) == asked
