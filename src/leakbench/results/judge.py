"""The one judge: evidence from any source in, a verdict and its reasons out.

A source says what it found and what it saw on the way. Nothing else decides what that amounts to.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from msgspec import Struct

from leakbench.results.reasons import Gap, Reason
from leakbench.results.report import OrderResult, Report, Verdict

MIN_CLASS_FOR_A_PASS = 100


class Purpose(Enum):
    TEST = auto()
    MASKS_OFF = auto()
    KNOWN_LEAK = auto()
    RANDOM_VS_RANDOM = auto()


@dataclass(frozen=True, kw_only=True)
class Evidence:
    findings: int = 0
    """Leaks, exploitable sites or regressions."""
    reasons: Sequence[Reason] = ()
    purpose: Purpose = Purpose.TEST
    tests: Sequence[OrderResult] = ()
    smallest_class: int | None = None
    """In traces. `None` where there are no classes."""
    controls: Mapping[str, Verdict] | None = None
    """Empty until they have run, and `None` for a source that cannot run any."""


class Judgement(Struct, frozen=True):
    verdict: Verdict
    gap: Reason | None
    """Why the verdict is inconclusive."""
    others: tuple[Reason, ...]


def judge(evidence: Evidence) -> Judgement:
    reasons = list(evidence.reasons)
    if evidence.findings and evidence.purpose is not Purpose.RANDOM_VS_RANDOM:
        return Judgement("leak", None, tuple(reasons))
    reasons += (reason for reason in _shortfalls(evidence) if reason not in reasons)
    gaps = [reason for reason in reasons if isinstance(reason.kind, Gap)]
    gap = min(gaps, key=lambda gap: list(Gap).index(Gap(gap.kind))) if gaps else _control(evidence)
    others = tuple(reason for reason in reasons if reason != gap)
    return Judgement("inconclusive" if gap else "pass", gap, others)


def awaits_control(evidence: Evidence) -> bool:
    """Controls take time, so they run only when nothing else stands between a run and a pass."""
    return judge(evidence).gap == Gap.CONTROL_NOT_RUN()


def gap_if_accepted(report: Report, may_be_silent: bool = False) -> Reason | None:
    """Findings make a leak of a run that covers too little, but a gate can accept those."""
    excused = {Gap.EXPECTED_A_LEAK} if may_be_silent else set()
    if any(finding.effect == "timing" for finding in report.findings):
        excused.add(Gap.RARE_CODE)  # behind a branch on the secret, where one class never goes
    reasons = [reason for reason in report.reasons if reason.kind not in excused]
    return judge(
        Evidence(reasons=reasons, tests=report.tests, smallest_class=report.traces // 2)
    ).gap


def _shortfalls(evidence: Evidence) -> Iterator[Reason]:
    smallest = evidence.smallest_class
    if evidence.findings:
        yield Gap.FALSE_ALARM()
    elif smallest is not None and smallest < MIN_CLASS_FOR_A_PASS:
        yield Gap.TOO_FEW_TRACES(needed=MIN_CLASS_FOR_A_PASS, smallest=smallest)
    elif empty := [test for test in evidence.tests if not test.comparisons]:
        yield Gap.TEST_IMPOSSIBLE(order=empty[0].order, variate=empty[0].variate)


def _control(evidence: Evidence) -> Reason | None:
    """Finding nothing is a pass only if the same test finds the secret once it is unmasked."""
    if evidence.purpose is Purpose.MASKS_OFF:
        return Gap.SILENT()
    if evidence.purpose is Purpose.KNOWN_LEAK:
        return Gap.EXPECTED_A_LEAK()
    if evidence.purpose is Purpose.RANDOM_VS_RANDOM or evidence.controls is None:
        return None
    if not evidence.controls:
        return Gap.CONTROL_NOT_RUN()
    return None if "leak" in evidence.controls.values() else Gap.SILENT()
