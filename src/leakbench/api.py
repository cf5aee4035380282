"""The functions behind the commands."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from leakbench import _engine, campaigns, multivariate_run
from leakbench.campaigns import StrPath
from leakbench.capture.acquisition import Acquisition, Progress
from leakbench.capture.bench import Bench
from leakbench.capture.campaign import Campaign
from leakbench.capture.workers import Workers, job_count
from leakbench.errors import InputError, TargetError
from leakbench.evaluation import Evaluation
from leakbench.output import circumstances, make_folder, write_report, writing
from leakbench.report import Report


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
    bivariate: bool | None = None,
    trivariate: bool | None = None,
    max_distance: int | None = None,
    masks_off: bool = False,
    random_vs_random: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: StrPath | None = None,
    save: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Run one campaign on the emulator: a file, or a bundled name such as "mlkem/tomsg".

    The arguments from `traces` to `max_distance` replace the campaign's own. With `out`, that
    folder gets report.json, report.html and t.npz, and with `save` the dataset too. `progress`
    is called with the traces done and their total. `scheduler` is the address of a Dask cluster.

    Raises `InputError` for bad input. A crash or a wrong output gives an inconclusive report.
    """
    started = time.perf_counter()
    if save and out is None:
        raise InputError("save needs out, the folder to write to")
    found = _find(campaign)
    bench = _prepare(
        *found, traces, seed, model, shares, orders, bivariate, trivariate, max_distance
    )
    with (
        Workers(job_count(jobs)) as workers,
        closing(
            (evaluation := Evaluation(bench, workers, masks_off, random_vs_random)).acquisition
        ),
    ):
        folder = None if out is None else Path(out)
        # Only the results show for sure that a dataset is this run's, so its report waits for them.
        resuming = save and folder is not None and (folder / "dataset").exists()
        if folder:
            make_folder(folder)
            if save:
                _check_dataset(bench, workers, folder / "dataset")
        report = evaluation.report(progress, scheduler)
        report = replace(report, run=circumstances(started, workers.count))
        if folder:
            with writing(folder):
                if not resuming:
                    write_report(report, folder)
                if save and report.samples:
                    from leakbench.saving import save_dataset  # h5py is slow to import

                    save_dataset(
                        bench, evaluation.acquisition, report, folder / "dataset", progress
                    )
                if resuming:
                    write_report(report, folder)
    return report


def plan(
    campaign: StrPath,
    *,
    traces: int | None = None,
    seed: int | None = None,
    model: StrPath | None = None,
    shares: int | None = None,
    orders: Sequence[int] | None = None,
    bivariate: bool | None = None,
    trivariate: bool | None = None,
    max_distance: int | None = None,
    jobs: int | None = None,
) -> Plan:
    """Estimate the time, memory and disk that `run` would take with these arguments.

    Raises `InputError` for bad input, and `TargetError` if the firmware fails.
    """
    bench = _prepare(
        *_find(campaign), traces, seed, model, shares, orders, bivariate, trivariate, max_distance
    )
    with Workers(job_count(jobs)) as workers:
        return _plan(bench, workers)


def build(campaign: StrPath, out: StrPath, *, shares: int | None = None) -> Path:
    """Build and check a campaign's firmware, and return its path: firmware.elf in `out`."""
    bench = _prepare(*_find(campaign), shares=shares)
    bench.specification()
    with writing(out):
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
    bivariate: bool | None = None,
    trivariate: bool | None = None,
    max_distance: int | None = None,
) -> Bench:
    # A campaign's paths are relative to its file, and a caller's to the working folder.
    if model is not None and (model := os.fspath(model)).lower().endswith(".toml"):
        model = str(Path(model).absolute())
    test = {
        "traces": traces,
        "seed": seed,
        "model": model,
        "orders": None if orders is None else list(orders),
        "bivariate": bivariate,
        "trivariate": trivariate,
        "max_distance": max_distance,
    }
    changed = {key: value for key, value in test.items() if value is not None}
    try:
        return Bench.of(Campaign.load(name, path, changed, shares))
    except OSError as error:  # such as a folder that may not be entered, or a full disk
        raise InputError(f"{path}: {error}") from None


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
                more_seconds, more_bytes = multivariate_run.estimate(trial, test)
                break
        traces *= 8
    samples = trial.costs.mean("samples")
    return Plan(
        traces=test.traces,
        fixed_values=len(trial.schedules),
        samples=samples,
        seconds=seconds * test.traces / trial.schedules[0].traces + more_seconds,
        memory_bytes=psutil.Process().memory_info().rss + more_bytes,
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
