"""What the commands print. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from leakbench import Finding, Location, Plan, Report

MAX_FINDINGS = 5
COLOURS = {"pass": "green", "leak": "red", "inconclusive": "yellow"}


def _plain(text: object) -> str:
    printable = "".join(c if c.isprintable() or c in "\n\t" else "?" for c in str(text))
    encoding = getattr(sys.stdout, "encoding", None) or "ascii"
    return printable.encode(encoding, "replace").decode(encoding)


def show(text: object, label: str = "", colour: str | None = None, err: bool = False) -> None:
    plain = _plain(text)
    try:
        click.echo(click.style(label, fg=colour, bold=True) + plain if label else plain, err=err)
    except OSError:
        # The reader has seen enough, as `head` does; the exit status must still be the verdict.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def show_report(report: Report, folder: Path) -> None:
    from leakbench.wording import facts, headline

    show(f" {report.campaign}: {headline(report)}", report.verdict.upper(), COLOURS[report.verdict])
    for fact in facts(report):
        show(f"  {fact}")
    shown = report.findings[:MAX_FINDINGS]
    for finding in shown:
        _show_finding(finding)
    if len(report.findings) > len(shown):
        show(f"\n  ... and {len(report.findings) - len(shown)} more findings in the report")
    if shown:
        show("")
    for effect, advice in dict.fromkeys((finding.effect, finding.advice) for finding in shown):
        show(f" {advice}", f"  {effect}:")
    for warning in report.warnings:
        show(f" {warning}", "  warning:", "yellow")
    show(f"  {report.run['seconds']:.1f} s; report: {folder / 'report.html'}")


def _show_finding(finding: Finding) -> None:
    from leakbench.wording import counted, format_t, name_of_test

    term = f" ({finding.term})" if finding.term not in (None, finding.effect) else ""
    count = counted(finding.samples, ("sample", "pair", "span")[finding.variate - 1])
    test = name_of_test(finding.order, finding.variate)
    if finding.location:
        place = f"in {finding.location.function or 'unknown code'}"
    else:
        indices = [point.index for point in finding.combines] or [finding.max_index]
        place = f"at {', '.join(map(str, indices))}"
    strength = f"{test}, |t| {format_t(finding.max_abs_t)}, {count}"
    show(f"{term} {place}: {strength}", f"\n  {finding.effect}", "red")
    if finding.location:
        show_location("at", finding.location)
    if placement := getattr(finding, "placement", None):
        show(f"         {placement}")
    for partner in [point.location for point in finding.combines[:-1]] or [finding.partner]:
        if partner:
            show_location("with", partner)


def show_location(role: str, location: Location) -> None:
    place = location.file_line if location.file else f"{location.address:#010x}"
    show(f"    {role:<4} {place}  {location.instruction}")
    if location.source and (location.file or "").endswith((".c", ".h")):
        show(f"         | {location.source:.100}")


def show_plan(name: str, plan: Plan) -> None:
    from leakbench.wording import counted, duration

    emulated = plan.target == "emulator"
    traces = f"{plan.traces * plan.fixed_values:,} {'emulated ' * emulated}traces"
    traces += f" of {plan.samples:,.0f} samples"
    traces += f" on {plan.target}, each in {counted(plan.windows, 'window')}" * (not emulated)
    show(
        f"{name}: {traces}\n  estimated time: {duration(plan.seconds)}\n"
        f"  estimated memory: {plan.memory_bytes / 2**20:,.0f} MiB\n"
        f"  estimated disk{', with --save' * emulated}: {plan.dataset_bytes / 2**20:,.0f} MiB"
    )
    for warning in plan.warnings:
        show(f" {warning}", "  warning:", "yellow")


@contextmanager
def progress_bar(name: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(_plain(name), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
