"""The functions behind the commands."""

import importlib.metadata
import json
import os
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from leakbench import _engine, campaigns
from leakbench.campaigns import StrPath
from leakbench.capture.acquisition import Acquisition, Progress
from leakbench.capture.bench import Bench
from leakbench.capture.campaign import Campaign
from leakbench.capture.emulator import vector_path
from leakbench.capture.workers import Workers
from leakbench.errors import InputError, TargetError
from leakbench.evaluation import Evaluation
from leakbench.html_report import render_html
from leakbench.report import Report

MAX_JOBS = 1024


@dataclass(frozen=True)
class Plan:
    """What a run would take, estimated from a short one."""

    traces: int
    fixed_values: int
    samples: float
    seconds: float
    memory_bytes: int
    dataset_bytes: int


def run(
    campaign: StrPath,
    *,
    traces: int | None = None,
    seed: int | None = None,
    model: StrPath | None = None,
    shares: int | None = None,
    orders: Sequence[int] | None = None,
    masks_off: bool = False,
    random_vs_random: bool = False,
    jobs: int | None = None,
    out: StrPath | None = None,
    save: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Run one campaign on the emulator: a file, or a bundled name such as "mlkem/tomsg".

    `traces`, `seed`, `model`, `shares` and `orders` replace the campaign's own. With `out`, that
    folder gets report.json, report.html and t.npz, and with `save` the dataset too. `progress`
    is called with the traces done and their total.

    Raises `InputError` for bad input. A crash or a wrong output gives an inconclusive report.
    """
    started = time.perf_counter()
    if save and out is None:
        raise InputError("save needs out, the folder to write to")
    found = _find(campaign)
    if out is not None:
        _remove_report(Path(out))
    bench = _prepare(*found, traces, seed, model, shares, orders)
    with (
        Workers(_job_count(jobs)) as workers,
        closing(
            (evaluation := Evaluation(bench, workers, masks_off, random_vs_random)).acquisition
        ),
    ):
        if out is not None:
            with _writing(out):
                Path(out).mkdir(parents=True, exist_ok=True)
        if save and out is not None:
            _check_dataset(bench, workers, Path(out, "dataset"))
        report = evaluation.report(progress)
        report = replace(report, run=_circumstances(started, workers))
        if out is not None:
            with _writing(out):
                _write_report(report, Path(out))
                if save and report.samples:
                    from leakbench.saving import save_dataset  # h5py is slow to import

                    save_dataset(
                        bench, evaluation.acquisition, report, Path(out, "dataset"), progress
                    )
    return report


def plan(
    campaign: StrPath,
    *,
    traces: int | None = None,
    seed: int | None = None,
    model: StrPath | None = None,
    shares: int | None = None,
    orders: Sequence[int] | None = None,
    jobs: int | None = None,
) -> Plan:
    """Estimate the time, memory and disk that `run` would take with these arguments.

    Raises `InputError` for bad input, and `TargetError` if the firmware fails.
    """
    bench = _prepare(*_find(campaign), traces, seed, model, shares, orders)
    with Workers(_job_count(jobs)) as workers:
        return _plan(bench, workers)


def build(campaign: StrPath, out: StrPath, *, shares: int | None = None) -> Path:
    """Build and check a campaign's firmware, and return its path: firmware.elf in `out`."""
    bench = _prepare(*_find(campaign), shares=shares)
    bench.specification()
    with _writing(out):
        Path(out).mkdir(parents=True, exist_ok=True)
        (path := Path(out, "firmware.elf")).write_bytes(bench.firmware.elf.content)
    return path


def _find(campaign: StrPath) -> tuple[str, Path]:
    found = campaigns.find(campaign)
    if len(found) > 1:
        raise InputError(f"{campaign}: stands for {len(found)} campaigns; name one")
    return found.popitem()


def _prepare(
    name: str,
    path: Path,
    traces: int | None = None,
    seed: int | None = None,
    model: StrPath | None = None,
    shares: int | None = None,
    orders: Sequence[int] | None = None,
) -> Bench:
    # A campaign's paths are relative to its file, and a caller's to the working folder.
    if model is not None and (model := os.fspath(model)).lower().endswith(".toml"):
        model = str(Path(model).absolute())
    test = {
        "traces": traces,
        "seed": seed,
        "model": model,
        "orders": None if orders is None else list(orders),
    }
    changed = {key: value for key, value in test.items() if value is not None}
    try:
        return Bench.of(Campaign.load(name, path, changed, shares))
    except OSError as error:  # such as a folder that may not be entered, or a full disk
        raise InputError(f"{path}: {error}") from None


def _job_count(jobs: int | None) -> int:
    if jobs is None:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs should be from 1 to {MAX_JOBS}, not {jobs}")
    return jobs


def _plan(bench: Bench, workers: Workers) -> Plan:
    from leakbench.saving import dataset_bytes

    test, traces = bench.campaign.tables.test, 2 * _engine.LANES * workers.count
    while True:
        with closing(
            Acquisition(bench, workers, min(traces, test.traces), max(test.orders))
        ) as trial:
            started = time.perf_counter()
            trial.run()
            seconds = time.perf_counter() - started
        if seconds > 0.3 or traces >= test.traces:
            break
        traces *= 8
    samples = trial.costs.mean("samples")
    return Plan(
        traces=test.traces,
        fixed_values=len(trial.schedules),
        samples=samples,
        seconds=seconds * test.traces / trial.schedules[0].traces,
        memory_bytes=psutil.Process().memory_info().rss,
        dataset_bytes=dataset_bytes(trial, samples, test.traces),
    )


def _check_dataset(bench: Bench, workers: Workers, folder: Path) -> None:
    from leakbench.saving import check_destination

    check_destination(bench, folder, 0)
    try:
        size = _plan(bench, workers).dataset_bytes
    except TargetError:
        return  # the run itself reports it
    check_destination(bench, folder, size)


def _circumstances(started: float, workers: Workers) -> dict[str, Any]:
    return {
        "seconds": round(time.perf_counter() - started, 3),
        "jobs": workers.count,
        "simd": vector_path(),
        "host": f"{platform.system()} {platform.machine()}",
        "versions": {
            "leakbench": importlib.metadata.version("leakbench"),
            "python": platform.python_version(),
            "numpy": np.__version__,
        },
    }


def _remove_report(folder: Path) -> None:
    """An earlier pass must not stand in for a run that is refused or interrupted."""
    with _writing(folder):
        if folder.is_dir():
            for name in ("report.json", "report.html", "t.npz"):
                (folder / name).unlink(missing_ok=True)


def _write_report(report: Report, folder: Path) -> None:
    arrays: dict[str, Any] = dict(report.curves)
    np.savez(folder / "t.npz", **arrays)
    (folder / "report.html").write_text(render_html(report), encoding="utf-8", errors="replace")
    (folder / "report.json").write_text(
        json.dumps(report.as_dict(), indent=1, allow_nan=False) + "\n"
    )


@contextmanager
def _writing(folder: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from None
