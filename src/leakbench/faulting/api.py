"""The function behind `leakbench fault`."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from leakbench.campaigns import StrPath, find_one
from leakbench.capture.acquisition import Progress
from leakbench.capture.bench import Bench
from leakbench.capture.campaign import Campaign
from leakbench.capture.workers import Workers, job_count
from leakbench.errors import InputError
from leakbench.faulting.experiment import Experiment
from leakbench.faulting.page import render_page
from leakbench.faulting.result import FaultReport
from leakbench.output import circumstances, make_folder, writing


def fault(
    campaign: StrPath,
    *,
    table: Mapping[str, Any] | None = None,
    only: int | str | None = None,
    seed: int | None = None,
    shares: int | None = None,
    jobs: int | None = None,
    out: StrPath | None = None,
    progress: Progress | None = None,
) -> FaultReport:
    """Inject a campaign's faults on the emulator.

    `table` replaces keys of `[fault]`, and a value of `None` removes one. `only` is one fault to
    run alone, such as 12 or "12+40". With `out`, that folder gets report.json, report.html and
    faults.npz. `progress` is called with the runs done and their total so far.

    Raises `InputError` for bad input. A call that fails without a fault is inconclusive.
    """
    started, (name, path) = time.perf_counter(), find_one(campaign)
    try:
        test = {} if seed is None else {"seed": seed}
        bench = Bench.of(Campaign.load(name, path, test, shares, fault=table))
    except OSError as error:
        raise InputError(f"{path}: {error}") from None
    with Workers(job_count(jobs)) as workers:
        experiment = Experiment(bench, workers, progress)
        if out is not None:
            make_folder(Path(out))
        report = experiment.report(None if only is None else str(only))
    report = replace(report, run=circumstances(started, workers.count))
    if out is not None:
        write_fault_report(report, Path(out))
    return report


def write_fault_report(report: FaultReport, folder: Path) -> None:
    arrays: dict[str, Any] = dict(report.arrays)
    with writing(folder):
        np.savez(folder / "faults.npz", **arrays)
        (folder / "report.html").write_text(render_page(report), "utf-8", "replace")
        (folder / "report.json").write_text(json.dumps(report.as_dict(), indent=1) + "\n")
