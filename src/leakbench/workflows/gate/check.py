"""One campaign against its record in the baseline."""

from collections.abc import Iterator

from leakbench.render.wording import changes as wording
from leakbench.render.wording.changes import Says
from leakbench.render.wording.reasons import sentence
from leakbench.results.baseline import MAX_PROOF_ORDER, Proof, Record, Tolerance
from leakbench.results.faults import FaultReport
from leakbench.results.gate import REGRESSIONS, CampaignResult, Change, Status
from leakbench.results.judge import Evidence, gap_if_accepted, judge
from leakbench.results.reasons import Reason
from leakbench.results.report import Report, Verdict
from leakbench.workflows.gate.comparison import Comparison
from leakbench.workflows.gate.evidence import lost_coverage, overruns, record_of, weakenings
from leakbench.workflows.gate.experiment import Edit
from leakbench.workflows.gate.faults import compare_sites, fault_record, fault_weakenings
from leakbench.workflows.gate.subject import Subject

STATUS: dict[Verdict, Status] = {
    "pass": "pass",
    "leak": "regression",
    "inconclusive": "inconclusive",
}


class _NoVerdictError(Exception):
    pass


def check(
    subject: Subject,
    report: Report,
    before: Record | None,
    tolerance: Tolerance,
    update: bool,
    prove: bool,
) -> CampaignResult:
    """`report` is of the ordinary run."""
    try:
        return _Check(subject, report, before, update).result(tolerance, prove)
    except _NoVerdictError as gap:
        return CampaignResult(
            name=report.campaign, status="inconclusive", reason=str(gap), before=before
        )


class _Check:
    def __init__(
        self, subject: Subject, report: Report, before: Record | None, update: bool
    ) -> None:
        self._subject, self._report, self._before, self._update = subject, report, before, update
        self._changes: list[Change] = []
        self._notes: list[str] = []

    def result(self, tolerance: Tolerance, prove: bool) -> CampaignResult:
        subject, report, before = self._subject, self._report, self._before
        # A control that leaked before and no longer does is a regression.
        _require(
            gap_if_accepted(report, bool(before and before.verdict == "leak" and not self._update))
        )
        after, injected = record_of(subject.bench, report, subject.experiment()), None
        if subject.bench.campaign.tables.fault:
            injected = subject.inject()
            _require(injected.reasons[0] if injected.reason else None, Says.IN_FAULTS)
            after = after.changed(faults=fault_record(subject, injected))
        if before:
            after = after.changed(tolerance=before.tolerance)
            self._changes += self._compare_records(before, after, injected)
            self._changes += (Change("cost", text) for text in overruns(before, after, tolerance))
        else:
            self._notes.append(Says.NEW_CAMPAIGN())
        self._notes += report.warnings
        as_strong = all(change.kind != "weaker" for change in self._changes)
        # A control leaks on purpose, and all over, so that any edit would change its findings.
        if not after.control:
            after = self._compare_findings(after, as_strong)
        if injected and after.faults:
            accepted = before.faults if before else None
            faults, changes = compare_sites(subject, injected, accepted, after.faults, as_strong)
            after = after.changed(faults=faults)
            self._changes += changes
            self._notes += injected.warnings
        proof = (before.proof if before else None) or (_usual_proof(after) if prove else None)
        refuted = list(self._refutations(proof)) if proof else []
        self._changes += refuted
        regressions = sum(change.is_regression for change in self._changes)
        return CampaignResult(
            name=report.campaign,
            status=STATUS[judge(Evidence(findings=regressions)).verdict],
            changes=tuple(sorted(self._changes, key=lambda each: each.kind not in REGRESSIONS)),
            notes=tuple(self._notes),
            before=before,
            # With no record, an update cannot accept it.
            after=None if refuted and self._update else after.changed(proof=proof),
        )

    def _refutations(self, proof: Proof) -> Iterator[Change]:
        report = self._subject.prove(proof)
        _require(report.reasons[0] if report.verdict == "undecided" else None, Says.IN_PROOF)
        causes = {at: cause for cause in report.causes for at in cause.findings}
        for position, finding in enumerate(report.findings):
            function = (finding.location and finding.location.function) or "the call"
            message = Says.REFUTED(**proof.dump(), effect=finding.effect, function=function)
            yield Change("refuted", message, finding, cause=causes.get(position))

    def _compare_records(
        self, before: Record, after: Record, injected: FaultReport | None
    ) -> Iterator[Change]:
        if after.verdict == "pass" and (after.control or before.control):
            yield Change("control", Says.SILENT_CONTROL())
        if before.compiler != after.compiler:
            then, now = (wording.compiler(record.compiler) for record in (before, after))
            self._notes.append(Says.OTHER_COMPILER(then=then, now=now))
        if not before.experiment and not self._update:
            self._notes.append(Says.OLD_RECORD())
        edit = Edit(before, after, self._subject.bench.firmware.elf.has)
        weaker = [
            *weakenings(edit.with_new_names(), after),
            *fault_weakenings(before, after, injected.instructions if injected else 0),
        ]
        for key, old, new, may_test_less in edit.differences():
            if may_test_less:
                weaker.append(Says.OTHER_EXPERIMENT(difference=wording.difference(key, old, new)))
            else:
                self._notes.append(wording.difference(key, old, new))
        for message, tests_less in lost_coverage(before, after):
            (weaker if tests_less else self._notes).append(message)
        yield from (Change("weaker", message) for message in weaker)

    def _compare_findings(self, after: Record, as_strong: bool) -> Record:
        subject, before, update = self._subject, self._before, self._update
        comparison = Comparison(subject, self._report, before.findings if before else [])
        # A new seed picks other fixed values, and could be chosen for what it misses.
        seed = before.experiment.get("test.seed", "") if before else ""
        if seed.isdecimal() and seed != after.experiment["test.seed"] and not update:
            rerun = subject.with_seed(int(seed))
            _require(gap_if_accepted(rerun), Says.WITH_OLD_SEED)
            comparison.add_ordinary_run(rerun)
        if update or comparison.needs_larger_run:
            larger = subject.larger()
            _require(gap_if_accepted(larger), Says.IN_LARGER_RUN)
            comparison.add_larger_run(larger)
        self._changes += comparison.changes(update, as_strong)
        if not update and (faint := comparison.faint()):
            self._notes.append(Says.FAINT(count=faint))
        findings = comparison.entries()
        verdict = "leak" if findings else "pass"
        return after.changed(findings=findings, verdict=verdict)


def _usual_proof(record: Record) -> Proof | None:
    """Probing security at the highest order that is tested, as far as the shares allow."""
    order = min(max(*record.orders, *record.variates), record.shares - 1, MAX_PROOF_ORDER)
    return None if record.control else Proof(order=max(order, 1))


def _require(gap: Reason | None, stage: Says | None = None) -> None:
    if gap:
        raise _NoVerdictError(stage(reason=sentence(gap)) if stage else sentence(gap))
