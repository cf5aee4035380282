"""The command that runs a campaign across compilers and optimisation levels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import leakbench
from leakbench.cli.campaigns import for_each
from leakbench.cli.options import (
    COMPILERS,
    campaigns_argument,
    flag_options,
    jobs_option,
    model_option,
    out_option_for,
    seed_option,
    shares_option,
    traces_option,
)
from leakbench.render.terminal.console import progress_bar
from leakbench.render.terminal.matrix import show_matrix


@click.command()
@campaigns_argument
@click.option(
    "--compiler", "compilers", type=COMPILERS, multiple=True, help="Only this [those installed]."
)
@click.option("--levels", metavar="O2,Os", help="Optimisation levels [O0,O1,O2,O3,Os].")
@flag_options
@traces_option("For each build and fixed value.")
@seed_option
@model_option
@shares_option
@jobs_option
@out_option_for("results/NAME-matrix")
def matrix(campaigns: Sequence[str], levels: str | None, out: Path | None, **options: Any) -> int:
    """Run a campaign with each compiler at each optimisation level, and print a table.

    Exit status: 0 all pass, 1 a leak, 2 bad input or a failed build, 3 a build without a verdict.
    """
    options |= {} if levels is None else {"levels": levels.split(",")}

    def tabulate(_: str, campaign: str | Path, folder: Path) -> int:
        result = leakbench.matrix(campaign, out=folder, progress=progress_bar, **options)
        show_matrix(result, folder)
        return result.exit_status

    return for_each(campaigns, out, tabulate, "-matrix")
