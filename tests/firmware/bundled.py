"""Builds and runs the bundled campaigns, with other firmware settings than their own."""

import shutil
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest

from leakbench.campaigns import bundled_files
from leakbench.capture.bench import Bench
from leakbench.capture.campaign import Campaign
from leakbench.capture.workers import Workers
from leakbench.evaluation import Evaluation
from leakbench.report import Report

WARNINGS_AS_ERRORS = ("-Wall", "-Wextra", "-Werror")
NEEDS_GCC = pytest.mark.skipif(
    not shutil.which("arm-none-eabi-gcc"), reason="arm-none-eabi-gcc is not installed"
)
both_compilers = pytest.mark.parametrize(
    "compiler", ["clang", pytest.param("gcc", marks=NEEDS_GCC)]
)


def family(prefix: str) -> list[str]:
    return [name for name in bundled_files() if name.startswith(prefix)]


def load(
    name: str, compiler: str = "clang", defines: Mapping[str, str] | None = None, **test: object
) -> Campaign:
    campaign = Campaign.load(name, bundled_files()[name], test)
    firmware = campaign.tables.firmware
    changes = {"compiler": compiler, "defines": {**firmware.defines, **(defines or {})}}
    tables = campaign.tables.model_copy(update={"firmware": firmware.model_copy(update=changes)})
    return replace(campaign, tables=tables)


@cache
def build(name: str, compiler: str, **test: object) -> Bench:
    """Every build in these tests treats warnings as errors, in the runtime too."""
    return Bench.of(load(name, compiler, **test), every_file=WARNINGS_AS_ERRORS)


def evaluate(bench: Bench, masks_off: bool = False) -> Report:
    with Workers(1) as workers:
        evaluation = Evaluation(bench, workers, masks_off, random_vs_random=False)
        with closing(evaluation.acquisition):
            return evaluation.report(None)


def assert_passes(report: Report) -> None:
    """The outputs were right, nothing leaked, and the control with masks off did."""
    assert not [f"{f.effect} in {f.location}" for f in report.findings]
    assert (report.verdict, report.reason) == ("pass", None)
    assert report.controls["masks_off"] == "leak"
    assert report.checked_outputs
    assert not report.warnings
