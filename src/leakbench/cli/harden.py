"""The command that rewrites code until its campaign passes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import leakbench
from leakbench.cli.campaigns import for_each
from leakbench.cli.options import (
    build_options,
    campaigns_argument,
    jobs_option,
    model_option,
    out_option_for,
    seed_option,
    shares_option,
    traces_option,
)
from leakbench.render.terminal.console import progress_bar
from leakbench.render.terminal.hardening import show_hardening


@click.command()
@campaigns_argument
@model_option
@traces_option("Traces of the search. The confirmation takes ten times as many.")
@seed_option
@click.option(
    "--prove", is_flag=True, help="Repair what the prover refutes too, and require a proof."
)
@shares_option
@build_options
@jobs_option
@out_option_for("results/NAME-hardened")
def harden(campaigns: Sequence[str], out: Path | None, **options: Any) -> int:
    """Rewrite C and assembly until the campaign passes.

    DIR gets the new assembly, and a campaign that builds it. Your files are not changed.

    Exit status: 0 hardened, 1 leaks remain, 2 bad input, 3 no verdict.
    """

    def harden_one(name: str, campaign: str | Path, folder: Path) -> int:
        with progress_bar(name) as progress:
            report = leakbench.harden(campaign, folder, progress=progress, **options)
        show_hardening(report, folder)
        return report.exit_status

    return for_each(campaigns, out, harden_one, suffix="-hardened")
