"""index.html: each campaign before and after, with a link to its report."""

from pathlib import Path

from leakbench.gating import summary
from leakbench.gating.baseline import Record
from leakbench.gating.result import CampaignResult, GateResult
from leakbench.templates import render

MAX_CHANGES = 200


def index_page(result: GateResult) -> str:
    return render(
        Path(__file__).with_name("index.html.jinja"),
        result=result,
        campaigns=sorted(result.campaigns, key=lambda each: each.status == "pass"),
        summary=summary,
        columns=_columns(None),
        before_and_after=_before_and_after,
        max_changes=MAX_CHANGES,
    )


def _before_and_after(campaign: CampaignResult) -> list[tuple[str, str]]:
    sides = (_columns(record).values() for record in (campaign.before, campaign.after))
    return list(zip(*sides, strict=True))


def _columns(record: Record | None) -> dict[str, str]:
    names = ("Verdict", "Findings", "Traces", "Cycles (estimated)", "Stack bytes", "Random bytes")
    if not record:
        return dict.fromkeys(names, "none")
    numbers = (record.traces, record.cycles, record.stack_bytes, record.random_bytes)
    findings = "control" if record.control else f"{len(record.findings):,}"
    return dict(
        zip(names, (record.verdict, findings, *(f"{n:,.0f}" for n in numbers)), strict=True)
    )
