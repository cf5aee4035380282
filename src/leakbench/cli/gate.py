"""`leakbench gate`, and what it prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import leakbench
from leakbench.cli.options import (
    build_options,
    jobs_option,
    traces_option,
)
from leakbench.render.terminal.console import progress_bar
from leakbench.render.terminal.gate import show_gate

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("campaigns", nargs=-1, required=True, metavar="CAMPAIGN...")
@click.option("--baseline", type=_PATH, required=True, metavar="FILE", help="What was accepted.")
@click.option("--update", is_flag=True, help="Accept the present state, and write the baseline.")
@click.option("--prove", is_flag=True, help="Require a proof of each; --update records that.")
@traces_option("Replaces that of every campaign.")
@build_options
@jobs_option
@click.option("--cache", type=_PATH, metavar="DIR", help="[.leakbench_cache beside the baseline]")
@click.option("--no-cache", is_flag=True, help="Run every campaign, and store nothing.")
@click.option("--out", type=_PATH, default="results/gate", metavar="DIR", help="[results/gate]")
def gate(
    campaigns: Sequence[str],
    baseline: Path,
    cache: Path | None,
    no_cache: bool,
    out: Path,
    **options: Any,
) -> int:
    """Fail if campaigns leak more, or are tested less, than in a baseline.

    Exit status: 0 pass, 1 regression, 2 bad input, 3 no verdict.
    """

    result = leakbench.gate(
        campaigns,
        baseline,
        cache=not no_cache and (cache or True),
        out=out,
        progress=progress_bar,
        **options,
    )
    show_gate(result, baseline, options["update"], out)
    return result.exit_status
