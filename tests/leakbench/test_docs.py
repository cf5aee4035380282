"""The examples in the docs run, and the docs name every key and field."""

import re
import runpy
from pathlib import Path

import pytest

import leakbench
from leakbench import cli
from leakbench.capture.campaign import data_table, models, tables
from leakbench.common.table import Table, keys_of

DOCS = Path(__file__).parents[2] / "docs"
CAMPAIGNS, REPORTS = ((DOCS / name).read_text("utf-8") for name in ("campaigns.md", "reports.md"))


@pytest.fixture
def examples(project, monkeypatch):
    """A block whose first line is a comment with a file's name is that file."""
    pattern = r"```\w+\n((?:#|/\*) (\w+\.\w+).*?)```"
    for text, name in re.findall(pattern, CAMPAIGNS + REPORTS, re.DOTALL):
        project.write(name, text)
    project.write("vectors.json", re.search(r"```json\n(.*?)```", CAMPAIGNS, re.DOTALL)[1])
    monkeypatch.chdir(project.folder)
    return project


def words_in_code(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def test_the_first_example(examples):
    commands = re.findall(r"^leakbench (.*?) +# exit status (\d)", CAMPAIGNS, re.MULTILINE)
    statuses = [cli.commands(line.split(), standalone_mode=False) for line, _ in commands]
    assert statuses == [int(status) for _, status in commands] == [0, 1]


@pytest.mark.parametrize(
    "tables",
    [
        {"reference": {"inputs": "noisy.py:inputs", "outputs": "model.py:refresh"}},
        {"reference": {"vectors": "vectors.json"}, "test": {"model": "quiet.toml"}},
    ],
)
def test_the_references_and_the_model(examples, tables):
    report = examples.run(**tables)
    assert (report.verdict, report.checked_outputs) == ("pass", ("y",))


def test_the_python_example(examples, capsys):
    runpy.run_path("check.py")
    assert re.fullmatch(r"register mov.* after mvn.*\n", capsys.readouterr().out)


def test_every_key_and_option_is_described():
    classes = [value for module in (tables, data_table, models) for value in vars(module).values()]
    keys = {
        key
        for table in classes
        if isinstance(table, type) and issubclass(table, Table) and table is not tables.Fault
        for key in keys_of(table)
    }
    options = {
        option
        for parameter in cli.commands.get_command(None, "run").params[1:]
        for option in parameter.opts
    }
    assert (keys | options) - words_in_code(CAMPAIGNS) == set()


def test_every_field_of_the_report_is_described(project):
    report = project.run("overwrites").as_dict()
    parts = [report[key] for key in ("settings", "firmware", "run")]
    fields = set().union(report, report["tests"][0], report["findings"][0], *parts)
    fields |= vars(leakbench.plan(project.campaign())).keys()
    assert fields - words_in_code(REPORTS) == set()
