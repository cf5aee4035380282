"""gate.sarif, in SARIF 2.1.0, for annotations on the lines at fault.

It keeps to what GitHub's "SARIF support for code scanning" lists. That has no `suppressions`, so an
accepted finding would be an alert like any other, and is left out.
"""

import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from leakbench.common.location import Location
from leakbench.common.paths import in_repository, repository
from leakbench.common.text import one_line
from leakbench.common.version import VERSION
from leakbench.render.wording import causes
from leakbench.render.wording.gate import CAVEAT
from leakbench.results.findings import ADVICE
from leakbench.results.gate import CampaignResult, GateResult, Group

MAX_RESULTS = 25_000
"""GitHub rejects a run with more."""
MAX_RELATED = 20
_ACCEPT = "If this is intended, run leakbench gate with --update, and commit the baseline."
# What each rule means, and what to do.
_OTHER_RULES = {
    "refuted": ("A required proof fails", "Run leakbench prove for the witness."),
    "control": ("A positive control stopped leaking", "Check that its secret reaches the code."),
    "weaker": ("A campaign may test less than in the baseline", _ACCEPT),
    "gone": ("A campaign of the baseline was not run", _ACCEPT),
    "cost": ("Cycles, stack or random bytes are past their tolerance", _ACCEPT),
    "inconclusive": ("A campaign has no verdict", "Remove the cause that the message names."),
    "error": ("A campaign cannot be built or read", "Correct what the message names."),
}
_FAULT_RULES = {"fault": "An exploitable fault", "safe_error": "A safe error that shows a secret"}


class _Places:
    def __init__(self) -> None:
        self._lines = cache(_lines_of)

    def of(self, place: Location) -> dict[str, Any] | None:
        known = place.file and self._lines(place.file)
        return self.line(place.file, place.line) if known and place.file and place.line else None

    def line(self, file: str, line: int) -> dict[str, Any]:
        """All of it. SARIF counts columns in UTF-16 units, and the end lies past the last."""
        text = "".join(self._lines(file)[line - 1 : line])
        end = len(text.encode("utf-16-le")) // 2 + 1
        region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": end}
        artifact = {"uri": quote(os.fsencode(file)), "uriBaseId": "%SRCROOT%"}
        return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def sarif(result: GateResult, baseline: Path) -> dict[str, Any]:
    fallback, places = in_repository(baseline) or baseline.name, _Places()
    campaigns = () if result.updated else result.campaigns
    anchors = [(campaign, places.line(campaign.file or fallback, 1)) for campaign in campaigns]
    results = [
        *(entry for campaign, anchor in anchors for entry in _problems(campaign, anchor)),
        *(
            _result(campaign, group, anchor, places)
            for campaign, anchor in anchors
            for group in campaign.groups
            if group.changes[0].finding and group.changes[0].is_regression
        ),
    ][:MAX_RESULTS]
    driver = {
        "name": "leakbench",
        "version": VERSION,
        "rules": list(map(_rule, sorted({entry["ruleId"] for entry in results}))),
    }
    # GitHub drops an unsuccessful run whole. A campaign without a verdict is a result of ours.
    invocation = {"executionSuccessful": True, "exitCode": result.exit_status}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
    }


def _rule(name: str) -> dict[str, Any]:
    title, remedy = _OTHER_RULES.get(name) or (
        _FAULT_RULES.get(name, f"A secret leaks through the effect '{name}'"),
        f"{ADVICE[name]} {_ACCEPT}",
    )
    return {
        "id": name,
        "shortDescription": {"text": f"{title}."},
        "fullDescription": {"text": f"{title}, which fails the gate. {CAVEAT}"},
        "help": {"text": remedy},
    }


def _problems(campaign: CampaignResult, anchor: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Code hosts show only results with a place, so what has no line is put on the `anchor`."""
    problems: list[tuple[str, str]] = (
        [(campaign.status, campaign.reason)] if campaign.reason else []
    )
    problems += ((c.kind, c.message) for c in campaign.changes if c.is_regression and not c.finding)
    for rule, text in problems:
        message = _message(f"{campaign.name}: {text}")
        yield {"ruleId": rule, "level": "error", "message": message, "locations": [anchor]}


def _result(
    campaign: CampaignResult, group: Group, anchor: dict[str, Any], places: _Places
) -> dict[str, Any]:
    """One for a cause, with its other instruction and its other findings as related places."""
    cause, (change, *others) = group
    finding = change.finding
    assert finding
    parts = [f"{cause.kind} {causes.title(cause)}", *causes.facts(cause)] if cause else []
    place, partner = finding.location, finding.partner
    met = f", with {partner.instruction} at {partner.file_line}" if partner else ""
    parts.append(change.message + (f": {place.instruction}{met}" if place else ""))
    text = f"{campaign.name}: {change.kind} {'; '.join(parts)}. {(cause or finding).advice}"
    # An accepted cause is at fault where it grew, and code that is not in the repository where the
    # repository calls it.
    begins = [cause.location, *cause.inlined_at] if cause and change.kind == "new" else []
    candidates = map(places.of, filter(None, (*begins, place, *finding.callers)))
    entry: dict[str, Any] = {
        "ruleId": change.kind if change.kind == "refuted" else finding.effect,
        "level": "error",
        "baselineState": "updated" if change.kind == "grown" else "new",
        "message": _message(text),
        "locations": [next(filter(None, candidates), anchor)],
    }
    named = [
        ("the other instruction", partner),
        *(("the macro", line) for line in (cause.macro_lines if cause else ())),
        *((f"{f.effect} leak", f.location) for each in others if (f := each.finding)),
    ]
    located = ((name, at, found) for name, at in named if at and (found := places.of(at)))
    for number, (name, at, found) in enumerate(islice(located, MAX_RELATED), 1):
        related = found | {"id": number, "message": _message(at.instruction or name)}
        entry.setdefault("relatedLocations", []).append(related)
        entry["message"]["text"] += f" See [{name}]({number})."  # or GitHub hides it
    return entry


def _lines_of(file: str) -> list[str]:
    """Empty unless it is in the repository."""
    try:
        path = repository() / file
        return path.read_text("utf-8-sig", "replace").split("\n") if in_repository(path) else []
    except OSError:
        return []


def _message(text: str) -> dict[str, str]:
    """In a message, brackets make a link and braces a placeholder."""
    escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", one_line(text))
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", escaped)}
