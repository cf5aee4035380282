"""docs/gate.md names every key, option and field, and its CI entries are well formed."""

import re
import shlex
from typing import get_args

import pytest
from check_jsonschema import main as check_jsonschema
from click.testing import CliRunner
from ruamel.yaml import YAML

from leakbench import cli
from leakbench.common.table import keys_of
from leakbench.results import gate as result
from leakbench.results.baseline import Baseline, Covered, Entry, Proof, Record, Tolerance
from leakbench.workflows.gate import api
from tests.leakbench.test_docs import DOCS, words_in_code

GATE = (DOCS / "gate.md").read_text("utf-8")
ENTRIES = {name: text for text, name in re.findall(r"```yaml\n(# (\S+).*?)```", GATE, re.DOTALL)}


def test_every_key_option_and_field_is_described(repo):
    repo.campaign("overwrites")
    summary = repo.accept().as_dict()
    (campaign,) = summary["campaigns"]
    tables = (Baseline, Tolerance, Record, Entry, Covered, Proof)
    words = {key for table in tables for key in keys_of(table)}
    words |= {
        option
        for parameter in cli.commands.get_command(None, "gate").params[1:]
        for option in parameter.opts
    }
    words |= {*summary, *campaign, *campaign["changes"][0], *get_args(result.Kind)}
    assert words - words_in_code(GATE) == set()
    assert all(f"`{name}`" in GATE for name in api.OUTPUTS)


@pytest.mark.parametrize(
    ("name", "schema"),
    [(".github/workflows/leakage.yml", "github-workflows"), (".gitlab-ci.yml", "gitlab-ci")],
)
def test_a_ci_entry_fits_the_schema_of_its_service(repo, name, schema):
    path = repo.write(name, ENTRIES[name].encode())
    done = CliRunner().invoke(check_jsonschema, ["--builtin-schema", schema, str(path)])
    assert done.exit_code == 0, done.output


def test_the_command_of_the_entries_writes_what_they_collect(repo):
    hook = YAML(typ="safe").load(ENTRIES[".pre-commit-config.yaml"])["repos"][0]["hooks"][0]
    assert all(f" {hook['entry']}\n" in text for text in ENTRIES.values())
    repo.campaign(file="campaigns/a.toml")
    arguments = shlex.split(hook["entry"])[1:]
    assert [
        cli.commands(arguments + more, standalone_mode=False) for more in (["--update"], [])
    ] == [0, 0]
    paths = re.findall(r"results/[\w./]+|\.leakbench_cache", "".join(ENTRIES.values()))
    assert [path for path in paths if not (repo.folder / path).exists()] == []
