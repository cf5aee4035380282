"""The functions behind `leakbench run`, `run --plan` and `build`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from leakbench.capture.campaign import flags
from leakbench.capture.inputs.stimuli import Mode
from leakbench.common.errors import InputError
from leakbench.common.paths import StrPath
from leakbench.common.progress import Progress
from leakbench.common.workers import job_count
from leakbench.results.report import Report
from leakbench.workflows.leakage.emulated import run_emulated
from leakbench.workflows.leakage.options import Monitor, RunOptions
from leakbench.workflows.loading import EMULATOR, BoardSettings, bench_of, board_session, load
from leakbench.workflows.output import writing

if TYPE_CHECKING:
    from leakbench.results.plan import Plan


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
    chi2: bool | None = None,
    halves: bool | None = None,
    snr: str | None = None,
    compiler: str | None = None,
    cflags: str | Sequence[str] = (),
    defines: flags.Defines | None = None,
    masks_off: bool = False,
    random_vs_random: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: StrPath | None = None,
    save: bool = False,
    progress: Progress | None = None,
    target: str = EMULATOR,
    board: BoardSettings | None = None,
    simulate_board: bool = False,
    monitor: Monitor | None = None,
) -> Report:
    """Run one campaign: a file, or a bundled name such as "mlkem/tomsg".

    The arguments from `traces` to `compiler` replace the campaign's own, and `cflags` and `defines`
    are added to its own. With `out`, that folder gets report.json, report.html and t.npz, and with
    `save` the dataset too. `progress` is called with the traces done and their total. `scheduler`
    is the address of a Dask cluster.

    `target` may be "cw-f303" or "cw-f407", a ChipWhisperer or with `simulate_board` the software
    board. `board` is a file or a mapping of settings. Such a run always saves its dataset in `out`
    and resumes it, and calls `monitor` after each trace.

    Raises `InputError` for bad input. A crash or a wrong output gives an inconclusive report.
    """
    if save and out is None:
        raise InputError("save needs out, the folder to write to")
    options = RunOptions(
        campaign=load(
            campaign,
            shares,
            traces=traces,
            seed=seed,
            model=model,
            orders=orders,
            bivariate=bivariate,
            trivariate=trivariate,
            max_distance=max_distance,
            chi2=chi2,
            halves=halves,
            snr=snr,
            firmware=flags.given(compiler, cflags, defines),
        ),
        jobs=job_count(jobs),
        mode=Mode(masks_off, random_vs_random),
        scheduler=scheduler,
        out=None if out is None else Path(out),
        save=save,
        progress=progress,
        monitor=monitor,
    )
    if session := board_session(target, board, simulate_board):
        from leakbench.workflows.boards.run import run_on_board
        from leakbench.workflows.leakage.constant_time import refuse_on_a_board

        refuse_on_a_board(options.campaign)
        return run_on_board(options, session)
    return run_emulated(options)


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
    chi2: bool | None = None,
    halves: bool | None = None,
    snr: str | None = None,
    compiler: str | None = None,
    cflags: str | Sequence[str] = (),
    defines: flags.Defines | None = None,
    jobs: int | None = None,
    target: str = EMULATOR,
    board: BoardSettings | None = None,
) -> Plan:
    """Estimate the time, memory and disk that `run` would take with these arguments.

    Raises `InputError` for bad input, and `TargetError` if the firmware fails.
    """
    from leakbench.workflows.leakage.constant_time import plan_in_pairs, refuse_on_a_board
    from leakbench.workflows.leakage.estimate import plan_emulated

    loaded = load(
        campaign,
        shares,
        traces=traces,
        seed=seed,
        model=model,
        orders=orders,
        bivariate=bivariate,
        trivariate=trivariate,
        max_distance=max_distance,
        chi2=chi2,
        halves=halves,
        snr=snr,
        firmware=flags.given(compiler, cflags, defines),
    )
    if session := board_session(target, board):
        from leakbench.workflows.boards.estimate import plan_on_board

        refuse_on_a_board(loaded)
        return plan_on_board(loaded, session)
    bench = bench_of(loaded)
    return (plan_in_pairs if bench.model.paired else plan_emulated)(bench, job_count(jobs))


def build(
    campaign: StrPath,
    out: StrPath,
    *,
    shares: int | None = None,
    target: str = EMULATOR,
    compiler: str | None = None,
    cflags: str | Sequence[str] = (),
    defines: flags.Defines | None = None,
) -> Path:
    """Build and check a campaign's firmware, and return its path: firmware.elf in `out`."""
    loaded = load(campaign, shares, firmware=flags.given(compiler, cflags, defines))
    session = board_session(target)
    bench = session.image(loaded).bench if session else bench_of(loaded)
    bench.specification()
    with writing(out):
        Path(out).mkdir(parents=True, exist_ok=True)
        (path := Path(out, "firmware.elf")).write_bytes(bench.firmware.elf.content)
    return path
