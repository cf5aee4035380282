"""The commands that build, list and run leakage campaigns."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import click

import leakbench
from leakbench.cli.board_options import board_options, capture_options, settings_with, target_option
from leakbench.cli.campaigns import for_each
from leakbench.cli.options import (
    battery_options,
    build_options,
    campaigns_argument,
    jobs_option,
    model_option,
    out_option,
    scheduler_option,
    seed_option,
    shares_option,
    traces_option,
)
from leakbench.render.terminal.console import progress_bar, show
from leakbench.render.terminal.leakage import show_plan, show_report


@click.command()
@campaigns_argument
@board_options
@capture_options
@traces_option("Traces of both classes together, per fixed value.")
@seed_option
@model_option
@shares_option
@build_options
@battery_options
@click.option("--masks-off", is_flag=True, help="Control: zero all randomness. Must leak.")
@click.option("--random-vs-random", is_flag=True, help="Control: no class is fixed. Must pass.")
@jobs_option
@scheduler_option
@click.option("--save", is_flag=True, help="Write the traces to DIR/dataset.")
@click.option("--plan", is_flag=True, help="Only estimate time, memory and disk.")
@out_option
def run(
    campaigns: Sequence[str],
    out: Path | None,
    plan: bool,
    save: bool,
    masks_off: bool,
    random_vs_random: bool,
    scheduler: str | None,
    simulate_board: bool,
    **options: Any,
) -> int:
    """Run fixed-vs-random t-tests.

    CAMPAIGN is a file, a folder of them, or a bundled name such as mlkem/tomsg.

    Exit status: 0 pass, 1 leak, 2 bad input, 3 no verdict.
    """

    changes = {key: options.pop(key) for key in ("samples_per_cycle", "cycles")}
    options["board"] = settings_with(options["board"], changes)
    on_a_board = options["target"] != "emulator"

    def run_one(name: str, campaign: str | Path, folder: Path) -> int:
        if plan and (on_a_board or not simulate_board):  # else `run` refuses the options
            show_plan(name, leakbench.plan(campaign, **options))
            return 0
        watching = _live_status(name) if on_a_board else progress_bar(name)
        with watching as watcher:
            watch: dict[str, Any] = {"monitor" if on_a_board else "progress": watcher}
            report = leakbench.run(
                campaign,
                masks_off=masks_off,
                random_vs_random=random_vs_random,
                scheduler=scheduler,
                out=folder,
                save=save,
                simulate_board=simulate_board,
                **watch,
                **options,
            )
        show_report(report, folder)
        return report.exit_status

    return for_each(campaigns, out, run_one)


def _live_status(name: str) -> AbstractContextManager[Any]:
    from leakbench.render.terminal.boards import live_status

    return live_status(name)


@click.command()
@campaigns_argument
@target_option
@shares_option
@build_options
@out_option
def build(campaigns: Sequence[str], out: Path | None, **options: Any) -> int:
    """Build each campaign's firmware as DIR/firmware.elf."""

    def build_one(name: str, campaign: str | Path, folder: Path) -> int:
        show(f"{name}: {leakbench.build(campaign, folder, **options)}")
        return 0

    return for_each(campaigns, out, build_one)


@click.command(name="list")
def list_campaigns() -> int:
    """List the bundled campaigns."""
    bundled = leakbench.bundled_campaigns()
    for name, description in bundled.items():
        show(f"{name:<{max(map(len, bundled))}}  {description}")
    return 0
