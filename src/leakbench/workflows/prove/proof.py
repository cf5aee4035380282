"""A proof, step by step: run the code, settle its probes, and judge."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from leakbench.capture.bench import Bench
from leakbench.capture.inputs.stimuli import AS_WRITTEN
from leakbench.capture.prover import Prover
from leakbench.common.errors import TargetError
from leakbench.common.workers import Workers
from leakbench.results.causes import Cause
from leakbench.results.findings import Finding
from leakbench.results.judge import MIN_CLASS_FOR_A_PASS, Evidence, Purpose
from leakbench.results.proofs import PROOF_VERDICTS, ProofReport
from leakbench.results.reasons import Caution, Gap, Reason
from leakbench.results.report import Report
from leakbench.workflows.causes.steps import causes_of
from leakbench.workflows.circumstances import circumstances
from leakbench.workflows.leakage.emulated import run_emulated
from leakbench.workflows.leakage.options import RunOptions
from leakbench.workflows.loading import with_test
from leakbench.workflows.prove.options import ProofOptions
from leakbench.workflows.prove.outcome import Reader
from leakbench.workflows.provenance import firmware_of, settings_of
from leakbench.workflows.verdict import concluded

OF_SAMPLING = {
    Gap.HALVES_DISAGREE,
    Gap.TOO_FEW_TRACES,
    Gap.TEST_IMPOSSIBLE,
    Gap.RARE_CODE,
    Gap.EXPECTED_A_LEAK,
    Caution.RARE_AT_ORDER,
    Caution.RARE_TURN,
}
"""A proof has none of these doubts. Every other reason of the trial is one of the proof's too."""
MAX_SECONDS_FOR_BLAME = 20


def prove_bench(bench: Bench, options: ProofOptions) -> ProofReport:
    """Writes no file. For workflows that have built the campaign already."""
    started = time.perf_counter()
    _check_shares(bench, options)
    report = ProofReport(
        campaign=bench.campaign.name,
        settings=settings_of(bench, AS_WRITTEN),
        firmware=firmware_of(bench),
        order=options.order,
        property=options.property,
    )
    trial = _trial(bench)
    reasons = [reason for reason in trial.reasons if reason.kind not in OF_SAMPLING]
    if all(reason.kind != Gap.TARGET_FAILED for reason in reasons):
        _check_outputs(bench, options, reasons)
        report, gaps = _settle(bench, options, report)
        if trial.verdict == "leak" and not report.findings and not gaps:
            gaps = [Gap.PROOF_CONTRADICTED()]
        reasons += gaps
    if report.findings:
        # A control that fails says that the test is blind, and the proof was not.
        reasons = [reason for reason in reasons if reason.kind not in (Gap.SILENT, Gap.UNSEEN)]
        report = replace(report, causes=_causes(bench, options, report))
    evidence = Evidence(
        findings=len(report.findings),
        reasons=[*reasons, *_cautions(bench, options)],
        purpose=Purpose.KNOWN_LEAK if bench.campaign.tables.test.expect == "leak" else Purpose.TEST,
    )
    judged = concluded(report, evidence)
    verdict = PROOF_VERDICTS[judged.verdict]  # type: ignore[index]
    return replace(judged, verdict=verdict, run=circumstances(started, 1))


def _check_shares(bench: Bench, options: ProofOptions) -> None:
    """With as many probes as shares, non-interference would hold of any code."""
    if options.property == "probing":
        return
    for name, data in bench.campaign.tables.data.items():
        if data.role == "secret" and 1 < data.shares <= options.order:
            claim = f"{options.property} at order {options.order}"
            message = f"{claim} needs more than {data.shares} shares; use --shares"
            raise bench.campaign.error(f"data.{name}", message)


def _check_outputs(bench: Bench, options: ProofOptions, of_trial: Sequence[Reason]) -> None:
    """SNI and PINI restrict the shares of the outputs, and would hold of any that went unnamed."""
    if options.property not in ("sni", "pini"):
        return
    tables = bench.campaign.tables.data
    shared = [name for name, data in tables.items() if data.role == "output" and data.shares > 1]
    advice = "name where the call puts its shares, with in_place if they replace an input"
    if not shared:
        raise bench.campaign.error("data", f"{options.property} needs a shared output; {advice}")
    for name in shared:
        if Caution.OUTPUT_UNWRITTEN(buffer=name) in of_trial:
            raise bench.campaign.error(f"data.{name}", f"this output is never written; {advice}")


def _trial(bench: Bench) -> Report:
    """A short first-order test. It checks the outputs, the window, the buffers and the control,
    and no proof may deny it."""
    simple = {"bivariate": False, "trivariate": False, "chi2": False, "halves": False, "snr": None}
    bench = with_test(bench, traces=4 * MIN_CLASS_FOR_A_PASS, orders=[1], expect="pass", **simple)
    return run_emulated(RunOptions(campaign=bench.campaign, jobs=1), bench)


def _settle(
    bench: Bench, options: ProofOptions, blank: ProofReport
) -> tuple[ProofReport, list[Reason]]:
    prover, deadline = Prover(bench), time.perf_counter() + options.time_limit
    if prover.uncovered:
        return blank, [Gap.BUFFER_NOT_PROVABLE(buffer=name) for name in prover.uncovered]
    attempts: list[list[str]] = []
    if prover.unstated and options.public != "fixed":
        attempts.append(prover.unstated)
    if not prover.unstated or options.public != "free":
        attempts.append([])
    for left, free in zip(range(len(attempts), 0, -1), attempts, strict=True):
        outcome = prover.prove(
            (options.order, options.property),
            free,
            (deadline - time.perf_counter()) / left,
            int(options.memory_limit * 2**20),
            options.progress or (lambda done, total: None),
        )
        report, gaps = Reader(bench, prover, free).read(outcome, blank)
        if report.findings or not gaps:
            break
    return report, gaps


def _causes(bench: Bench, options: ProofOptions, report: ProofReport) -> tuple[Cause, ...]:
    """A failure of non-interference need be no leak, so it has none."""

    def prove_as_written(other: Bench) -> Sequence[Finding]:
        seconds = min(options.time_limit, MAX_SECONDS_FOR_BLAME)
        found, gaps = _settle(other, replace(options, time_limit=seconds), report)
        if gaps and not found.findings:
            raise TargetError("the source as written is undecided")
        return found.findings

    if options.property != "probing":
        return ()
    with Workers(1) as workers:
        return causes_of(report.findings, bench, workers, retest=prove_as_written)


def _cautions(bench: Bench, options: ProofOptions) -> Iterator[Reason]:
    test = bench.campaign.tables.test
    tested = max(*test.orders, 2 * (test.bivariate or test.chi2), 3 * test.trivariate)
    if tested > options.order:
        yield Caution.PROOF_OF_LOWER_ORDER(tested=tested, order=options.order)
