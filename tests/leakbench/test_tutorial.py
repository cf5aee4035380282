"""Follows docs/tutorial.md from top to bottom."""

import re
import tomllib

from click.testing import CliRunner

from leakbench.cli import commands
from tests.leakbench.test_docs import DOCS


def save(project, text):
    name = re.match(r"(?:#|/\*) (\S+)", text)[1]
    if name.endswith(".toml"):
        generated, shown = tomllib.loads((project.folder / name).read_text()), tomllib.loads(text)
        del generated["firmware"]["compiler"]
        for key, data in generated["data"].items():
            data["role"] = shown["data"][key]["role"]
        assert generated | {"reference": shown["reference"]} == shown
    project.write(name, text.encode())


def patch(project, text):
    header, *lines = text.splitlines(keepends=True)
    path = project.folder / header.split()[1]
    old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def run(project, text):
    for line in text.splitlines():
        pattern = r"leakbench (.*?) +# exit status (\d)(?:, prints (.*))?"
        arguments, status, printed = re.fullmatch(pattern, line).groups("")
        done = CliRunner().invoke(
            commands, arguments, standalone_mode=False, catch_exceptions=False
        )
        assert (done.return_value, done.stderr) == (int(status), ""), done.stdout
        assert printed in done.stdout


def test_the_tutorial(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    blocks = re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL)
    for language, text in blocks:
        {"sh": run, "diff": patch}.get(language, save)(project, text)
    assert '"regression"' in (project.folder / "results/gate/gate.json").read_text()
