"""Builds and runs the bundled campaigns, with other settings than their own."""

import shutil

import pytest

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.catalogue import bundled_files, find
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.layers import Layers
from leakbench.capture.campaign.libraries import with_libraries
from leakbench.capture.campaign.tables import Tables
from leakbench.capture.inputs.stimuli import Mode
from leakbench.common.paths import StrPath
from leakbench.common.validation import validated
from leakbench.results.report import Report
from leakbench.workflows.leakage import emulated
from leakbench.workflows.leakage.options import RunOptions

WARNINGS_AS_ERRORS = ("-Wall", "-Wextra", "-Werror")
STRICT = "cortex-m4-strict"
NEEDS_GCC = pytest.mark.skipif(
    not shutil.which("arm-none-eabi-gcc"), reason="arm-none-eabi-gcc is not installed"
)
both_compilers = pytest.mark.parametrize(
    "compiler", ["clang", pytest.param("gcc", marks=NEEDS_GCC)]
)


def family(prefix: str) -> list[str]:
    return [name for name in bundled_files() if name.startswith(prefix)]


def _merged(table: dict, changes: dict) -> dict:
    result = dict(table)
    for key, change in changes.items():
        result[key] = _merged(table.get(key, {}), change) if isinstance(change, dict) else change
    return result


def build(
    wanted: StrPath,
    compiler: str = "clang",
    changes: dict | None = None,
    shares: int | None = None,
    **test: object,
) -> Bench:
    """`changes` go into the campaign's tables. Warnings are errors, in the runtime too."""
    ((name, path),) = find(wanted).items()
    content = _merged(with_libraries(Layers.read(path)), changes or {})
    content = _merged(content, {"firmware": {"compiler": compiler}, "test": test})
    if shares:
        shared = (name for name, data in content["data"].items() if "sharing" in data)
        content = _merged(content, {"data": {n: {"sharing": {"shares": shares}} for n in shared}})
    campaign = Campaign(name, path, validated(Tables, content, "tables"))
    return Bench.of(campaign, every_file=WARNINGS_AS_ERRORS)


def evaluate(bench: Bench, masks_off: bool = False) -> Report:
    options = RunOptions(campaign=bench.campaign, jobs=1, mode=Mode(masks_off))
    return emulated.run_emulated(options, bench)


def assert_passes(report: Report) -> None:
    """The outputs were right, nothing leaked, and the control with masks off did."""
    assert not [f"{f.effect} in {f.location}" for f in report.findings]
    assert (report.verdict, report.reason) == ("pass", None)
    assert report.controls["masks_off"] == "leak"
    assert report.checked_outputs
    assert not report.warnings
