"""The control behind a pass on the emulator: with the masks off, each secret must show."""

from contextlib import closing
from dataclasses import replace

from leakbench.capture.bench import Bench
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.capture.emulator.survey import Survey
from leakbench.common.errors import TargetError
from leakbench.common.workers import Workers
from leakbench.results.judge import Evidence
from leakbench.results.reasons import Gap
from leakbench.workflows.leakage.statistics import assess
from leakbench.workflows.loading import with_test

CONTROL_TRACES = 1024


def controlled(
    evidence: Evidence, bench: Bench, workers: Workers, survey: Survey, scheduler: str | None = None
) -> Evidence:
    bench, errors = with_test(bench, orders=[1]), []
    # Some code cannot run on zero masks, such as a loop that waits for one that is not zero.
    for name, variant, masks_off in (
        ("masks_off", bench, True),
        ("inputs_unmasked", replace(bench, stimuli=bench.stimuli.unmasked()), False),
    ):
        try:
            # A worker builds its bench from the campaign, which does not have the other variant.
            unseen = _unseen(variant, workers, masks_off, survey, scheduler if masks_off else None)
        except TargetError as error:
            errors.append(str(error))
            continue
        if 0 < len(unseen) < len(survey.handling):
            evidence = replace(evidence, reasons=[*evidence.reasons, Gap.UNSEEN(secrets=unseen)])
        return replace(evidence, controls={name: "pass" if unseen else "leak"})
    reasons = [*evidence.reasons, Gap.CONTROL_FAILED(error=errors[0])]
    return replace(evidence, reasons=reasons, controls={"masks_off": "inconclusive"})


def _unseen(
    bench: Bench, workers: Workers, masks_off: bool, survey: Survey, scheduler: str | None
) -> list[str]:
    """A short run nearly always settles it; a faint secret gets as many traces as the test."""
    most, peaks = bench.campaign.tables.test.traces, set[int]()
    for traces in sorted({min(most, CONTROL_TRACES), most}):
        with closing(Acquisition(bench, workers, traces, 1, masks_off)) as control:
            if scheduler is None or traces <= CONTROL_TRACES:
                control.run()
            else:
                from leakbench.capture.emulator import cluster

                cluster.acquire(bench, control, scheduler, None)
            peaks |= {at.address for score in assess(control, traces).terms for at in score.peaks}
        if not any(survey.handling[secret] for secret in survey.unseen(peaks)):
            break
    return survey.unseen(peaks)
