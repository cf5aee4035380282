"""What a leakage test prints."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from leakbench.common.location import Location
from leakbench.common.text import counted, duration
from leakbench.render.terminal.causes import show_causes
from leakbench.render.terminal.console import COLOURS, show
from leakbench.render.wording.causes import severity
from leakbench.render.wording.leakage import facts, format_t, headline, name_of_test
from leakbench.results.causes import Cause
from leakbench.results.findings import Finding
from leakbench.results.report import Report

if TYPE_CHECKING:
    from leakbench.results.plan import Plan

MAX_FINDINGS, MAX_OTHERS = 5, 2


def show_report(report: Report, folder: Path) -> None:
    show(f" {report.campaign}: {headline(report)}", report.verdict.upper(), COLOURS[report.verdict])
    for fact in facts(report):
        show(f"  {fact}")
    paired = report.settings.get("paired", False)
    if report.causes:
        show_causes(report.causes, lambda cause: _show_findings_of(cause, report.findings, paired))
    explained = {position for cause in report.causes for position in cause.findings}
    if others := [each for n, each in enumerate(report.findings) if n not in explained]:
        _show_flat(others, paired)
    for warning in report.warnings:
        show(f" {warning}", "  warning:", "yellow")
    show(f"  {report.run['seconds']:.1f} s; report: {folder / 'report.html'}")


def _show_findings_of(cause: Cause, findings: Sequence[Finding], paired: bool) -> None:
    lead, *others = (findings[position] for position in cause.findings)
    show(f"    {_effect(lead)}: {_strength(lead, paired)}")
    _show_places(lead)
    for finding in others[:MAX_OTHERS]:
        if place := finding.location:
            show(f"    also {_effect(finding)} at {place.file_line}  {place.instruction}")
    if len(others) > MAX_OTHERS:
        show(f"    and {len(others) - MAX_OTHERS:,} more in the report")


def _show_flat(findings: Sequence[Finding], paired: bool) -> None:
    """For those without a cause: of stored traces, of a control, or of a board alone."""
    shown = findings[:MAX_FINDINGS]
    for finding in shown:
        if finding.location:
            place = f"in {finding.location.function or 'unknown code'}"
        else:
            indices = [point.index for point in finding.combines] or [finding.max_index]
            place = f"at {', '.join(map(str, indices))}"
        strength = _strength(finding, paired) + severity(finding.traces_to_detect)
        show(f" {place}: {strength}", f"\n  {_effect(finding)}", "red")
        _show_places(finding)
    if len(findings) > len(shown):
        show(f"\n  ... and {len(findings) - len(shown)} more findings in the report")
    show("")
    for effect, advice in dict.fromkeys((finding.effect, finding.advice) for finding in shown):
        show(f" {advice}", f"  {effect}:")


def _effect(finding: Finding) -> str:
    return finding.effect + f" ({finding.term})" * (finding.term not in (None, finding.effect))


def _strength(finding: Finding, paired: bool) -> str:
    if paired:
        return f"differs in {counted(finding.samples, 'pair')}"
    count = counted(finding.samples, ("sample", "pair", "span")[finding.variate - 1])
    test = name_of_test(finding.order, finding.variate)
    return f"{test}, |t| {format_t(finding.max_abs_t)}, {count}"


def _show_places(finding: Finding) -> None:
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
