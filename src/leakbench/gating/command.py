"""`leakbench gate`, and what it prints."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import leakbench
from leakbench.cli_options import jobs_option
from leakbench.terminal import progress_bar, show

if TYPE_CHECKING:
    from leakbench.gating.result import CampaignResult

MAX_DETAILED, MAX_LISTED = 5, 40
COLOURS = {
    "pass": "green",
    "fixed": "green",
    "regression": "red",
    "error": "red",
    "inconclusive": "yellow",
}
_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("campaigns", nargs=-1, required=True, metavar="CAMPAIGN...")
@click.option("--baseline", type=_PATH, required=True, metavar="FILE", help="What was accepted.")
@click.option("--update", is_flag=True, help="Accept the present state, and write the baseline.")
@click.option("--traces", type=float, metavar="INTEGER", help="Replaces that of every campaign.")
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
    from leakbench.gating import summary

    result = leakbench.gate(
        campaigns,
        baseline,
        cache=not no_cache and (cache or True),
        out=out,
        progress=progress_bar,
        **options,
    )
    # Failures come last, where the reader of a log looks.
    for campaign in sorted(result.campaigns, key=lambda each: each.status != "pass"):
        _show_campaign(campaign, result.updated)
    title = summary.title(result).upper()
    show(f": {summary.totals(result)}", f"\n{title}", COLOURS[result.status])
    if options["update"] and not result.updated:
        show(f"{baseline} was not written, as that needs a verdict on every campaign")
    elif result.status == "regression":
        show("If this is intended, accept it with --update, and commit the baseline.")
    show(f"report: {out / 'index.html'}")
    return result.exit_status


def _show_campaign(campaign: CampaignResult, updated: bool) -> None:
    from leakbench.gating import summary
    from leakbench.gating.text import one_line

    label, about = summary.label(campaign, updated), campaign.reason or summary.basis(campaign)
    text = (
        f" {one_line(campaign.name)}" + f": {about}" * bool(about) + " (cached)" * campaign.cached
    )
    show(text, label.upper(), COLOURS.get(label), err=campaign.status == "error")
    for position, change in enumerate(campaign.changes[:MAX_LISTED]):
        fails = change.is_regression and not updated
        show(
            f" {summary.sentence(change)}",
            f"  {change.kind}",
            "red" if fails else COLOURS.get(change.kind),
        )
        for line in summary.details(change) if fails and position < MAX_DETAILED else ():
            show(f"    {line}")
    if len(campaign.changes) > MAX_LISTED:
        show(f"  ... and {len(campaign.changes) - MAX_LISTED:,} more in gate.json")
    for note in campaign.notes:
        show(f" {note}", "  note:", "yellow")
