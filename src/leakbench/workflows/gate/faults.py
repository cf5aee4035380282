"""A campaign's exploitable sites against the accepted ones."""

from collections.abc import Iterator

from leakbench.capture.campaign.fault_table import Fault
from leakbench.common.validation import validated
from leakbench.render.wording import changes as wording
from leakbench.render.wording.changes import Says
from leakbench.results.baseline import FaultRecord, Record
from leakbench.results.faults import FaultReport
from leakbench.results.gate import Change, Kind
from leakbench.workflows.gate import identity
from leakbench.workflows.gate.subject import Subject

# More of these only finds more.
_AMOUNTS = ("samples", "max_instructions")


def fault_record(subject: Subject, report: FaultReport) -> FaultRecord:
    table = subject.bench.campaign.tables.fault
    assert table
    return FaultRecord(
        table=table.dump_unusual(),
        draws=report.settings["repeats"],
        sites=subject.entries(report),
    )


def compare_sites(
    subject: Subject,
    report: FaultReport,
    before: FaultRecord | None,
    after: FaultRecord,
    as_strong: bool,
) -> tuple[FaultRecord, list[Change]]:
    """The record gets the accepted reasons. Without evidence `as_strong`, absence shows no fix."""
    accepted, found, changes = before.sites if before else [], after.sites, []
    pairs = identity.match(found, accepted, subject.functions(report))
    for new, (finding, entry) in enumerate(zip(report.findings, found, strict=True)):
        old = accepted[pairs[new]] if new in pairs else None
        message = wording.present_fault(entry, finding.term)
        changes.append(Change("known" if old else "new", message, finding, old, entry))
    sure = (
        as_strong and "samples" not in after.table and not (before and after.draws < before.draws)
    )
    gone: Kind = "fixed" if sure else "unseen"
    for position in sorted(set(range(len(accepted))) - set(pairs.values())):
        changes.append(Change(gone, wording.absent(accepted[position]), before=accepted[position]))
    sites = identity.with_reasons(found, accepted, pairs)
    return after.changed(sites=sites), changes


def fault_weakenings(before: Record, after: Record, instructions: int) -> Iterator[str]:
    """Of a call of that many `instructions`."""
    if not before.faults:
        return
    if not after.faults:
        yield Says.NO_FAULTS()
        return
    tables = [validated(Fault, each.table, "fault") for each in (before.faults, after.faults)]
    # By default a longer call gets fewer draws, and that is no edit of the campaign.
    draws = max(before.faults.draws, tables[0].repeats or 1)
    if after.faults.draws < draws and any(table.repeats for table in tables):
        yield Says.FEWER(field="draws", now=after.faults.draws, then=draws)
    old, new = (
        table.dump(without={"repeats"}) | {"max_instructions": table.hang_limit(instructions)}
        for table in tables
    )
    # The experiment has the other keys, except in version 1.
    for key in _AMOUNTS if before.experiment else old:
        then, now = old[key], new[key]
        grew = key in _AMOUNTS and then and (now >= then if now else key == "samples")
        if now != then and not grew:
            yield Says.OTHER_FAULTS(key=key)
