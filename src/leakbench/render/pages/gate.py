"""index.html: each campaign before and after, with a link to its report."""

from collections.abc import Iterator

from leakbench.render.pages.templates import render
from leakbench.render.wording import gate as summary
from leakbench.results.baseline import Record
from leakbench.results.gate import CampaignResult, Change, GateResult

MAX_CHANGES = 200


def index_page(result: GateResult) -> str:
    return render(
        "gate",
        result=result,
        campaigns=sorted(result.campaigns, key=lambda each: each.status == "pass"),
        summary=summary,
        columns=_columns(None),
        before_and_after=_before_and_after,
        entries=_entries,
        max_changes=MAX_CHANGES,
    )


def _entries(campaign: CampaignResult) -> Iterator[tuple[Change, str, Iterator[str]]]:
    for group in campaign.groups[:MAX_CHANGES]:
        first = group.changes[0]
        yield first, summary.heading(group), summary.body(group, first.is_regression)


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
