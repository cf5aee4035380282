"""The result of a gate, and its form as gate.json."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from leakbench.results.baseline import Entry, Record
from leakbench.results.causes import Cause
from leakbench.results.findings import FaultFinding, Finding, finding_as_dict

SCHEMA = 1
Status = Literal["pass", "regression", "inconclusive", "error"]
# From the mildest to the worst: a regression must not hide a campaign that did not run.
EXIT_STATUS: dict[Status, int] = {"pass": 0, "regression": 1, "inconclusive": 3, "error": 2}
Regression = Literal["new", "grown", "refuted", "control", "weaker", "gone", "cost"]
Kind = Literal[Regression, "known", "fixed", "unseen"]
REGRESSIONS: tuple[Kind, ...] = get_args(Regression)


@dataclass(frozen=True)
class Change:
    """One line of the comparison with the baseline."""

    kind: Kind
    message: str
    finding: Finding | FaultFinding | None = None
    """As it is now, with files relative to the repository."""
    before: Entry | None = None
    after: Entry | None = None
    cause: Cause | None = field(default=None, repr=False, compare=False)
    """One object for all the changes that have it."""

    @property
    def is_regression(self) -> bool:
        return self.kind in REGRESSIONS

    @property
    def reason(self) -> str:
        return self.before.reason if self.before else ""

    @property
    def place(self) -> str:
        if not (location := self.finding and self.finding.location):
            return ""
        return location.file_line if location.file else f"{location.address:#010x}"

    def as_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "regression": self.is_regression,
            "message": self.message,
            "reason": self.reason or None,
            "size_before": self.before and self.before.size,
            "size_after": self.after and self.after.size,
            "finding": self.finding and finding_as_dict(self.finding),
        }


class Group(NamedTuple):
    """The changes of one cause, or one change that has none. Regressions come first."""

    cause: Cause | None
    """Its `findings` are positions among the campaign's changes."""
    changes: list[Change]


@dataclass(frozen=True, kw_only=True)
class CampaignResult:
    name: str
    status: Status
    reason: str | None = None
    """Why the status is inconclusive or error."""
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    before: Record | None = None
    after: Record | None = None
    cached: bool = False
    file: str | None = None
    report: str | None = None
    """Its report.html, relative to the output folder."""
    seconds: float = field(default=0, compare=False)

    @property
    def groups(self) -> list[Group]:
        positions: dict[int, list[int]] = {}
        for position, change in enumerate(self.changes):
            positions.setdefault(id(change.cause or change), []).append(position)
        return [
            Group(
                (cause := self.changes[own[0]].cause) and replace(cause, findings=tuple(own)),
                [self.changes[position] for position in own],
            )
            for own in positions.values()
        ]

    def as_dict(self) -> dict[str, Any]:
        records = {
            key: record and record.dump(without={"findings", "tolerance", "faults"})
            for key, record in (("before", self.before), ("after", self.after))
        }
        changes = [change.as_dict() for change in self.changes]
        causes = [cause.as_dict() for cause, _ in self.groups if cause]
        lists = {"changes": changes, "notes": list(self.notes), "causes": causes}
        return {**vars(self), **lists, **records}


@dataclass(frozen=True)
class GateResult:
    """docs/gate.md describes each field."""

    campaigns: tuple[CampaignResult, ...]
    updated: bool = False

    @property
    def status(self) -> Status:
        return "pass" if self.updated else worst(campaign.status for campaign in self.campaigns)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.status]

    def as_dict(self) -> dict[str, Any]:
        """The content of gate.json."""
        return {
            "schema": SCHEMA,
            "status": self.status,
            "updated": self.updated,
            "campaigns": [campaign.as_dict() for campaign in self.campaigns],
        }


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(EXIT_STATUS).index)
