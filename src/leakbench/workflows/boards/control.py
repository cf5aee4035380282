"""The control behind a pass: with the masks off, the same bench must show the secret."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from leakbench.analysis.statistics.threshold import ding
from leakbench.capture.bench import Bench
from leakbench.capture.boards.coverage import Coverage
from leakbench.capture.boards.oracle import as_on_a_board
from leakbench.capture.boards.recorder import Recorder
from leakbench.capture.boards.rig import Rig, StoppedError
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.capture.emulator.coverage import coverage_of, misstated
from leakbench.capture.emulator.survey import Survey
from leakbench.capture.inputs.batches import BLOCK, Schedule
from leakbench.common.errors import TargetError
from leakbench.common.workers import Workers
from leakbench.results.reasons import Caution, Gap, Reason
from leakbench.results.report import Report, Verdict
from leakbench.workflows.boards.capture import RunningT

BATCH_BYTES = 32 << 20
EMULATED_TRACES = 1024


def covered(report: Report, bench: Bench, jobs: int) -> tuple[Report, list[Reason]]:
    """A scope does not show which code ran or which bytes it read, so the emulator tells."""
    bench, traces = as_on_a_board(bench), min(bench.campaign.tables.test.traces, EMULATED_TRACES)
    try:
        with Workers(jobs) as workers, closing(Acquisition(bench, workers, traces, 1)) as run:
            run.run()
            traced = set(run.tally.addresses().tolist())
            survey = workers.call(lambda: Survey(run.emulator, run.costs, traced))
    except TargetError as error:  # such as at a register that only a whole chip has
        return report, [Caution.COVERAGE_UNKNOWN(error=str(error).partition("\n")[0])]
    report = replace(report, coverage=coverage_of(bench, survey, run.costs, traced))
    return report, list(misstated(bench, survey))


def unseen_secrets(report: Report) -> Iterator[Reason]:
    """A peak with the masks off does not say of which secret it is, or if it is a leftover."""
    secrets = report.coverage["secrets"] if report.coverage else {}
    unseen = [name for name, count in secrets.items() if not count]
    if unseen and "leak" in report.controls.values():
        yield Gap.UNSEEN(secrets=unseen)


def controls(rig: Rig, coverage: Coverage) -> dict[str, Verdict]:
    """Raises `StoppedError`."""
    bench = rig.image.bench
    if not rig.rehearsal.reads_rng:
        try:
            return {"masks_off": "leak" if leaks(rig, bench, coverage, True) else "pass"}
        except StoppedError as stop:
            # Some code cannot run on zero masks, such as a loop that waits for one that is not.
            if stop.kind not in ("hang", "fault", "wrong_output"):
                raise
            rig.persist(lambda: rig.recover("hang"))
        except TargetError:  # the emulator, which checks outputs, met the same first
            pass
    unmasked = replace(bench, stimuli=bench.stimuli.unmasked())
    return {"inputs_unmasked": "leak" if leaks(rig, unmasked, coverage, False) else "pass"}


def leaks(rig: Rig, bench: Bench, coverage: Coverage, masks_off: bool) -> bool:
    """It stops at the first look that shows a leak; a faint one gets the campaign's traces."""
    test, samples = bench.campaign.tables.test, len(coverage.positions)
    fixed_values = bench.stimuli.fixed_values
    recorder = Recorder(rig, bench, coverage, masks_off, random_vs_random=False)
    running, looks = RunningT(samples), list(_looks(test.traces))
    size = next(n for n in (BLOCK, 20, 5, 1) if 2 * n * samples <= BATCH_BYTES or n == 1)
    batches = [Schedule(test.seed, n, test.traces).in_order(size) for n in range(fixed_values)]
    for done, traces in zip([0, *looks], looks, strict=False):
        threshold = ding(test.alpha, samples * fixed_values * len(looks), traces // 2 - 1)
        for of_fixed_value in batches:
            for shard in map(recorder.shard, islice(of_fixed_value, -(-(traces - done) // size))):
                running.add(shard.traces, shard.reached, shard.group, shard.fixed_value)
            if running.highest() > threshold:
                return True
    return False


def _looks(traces: int) -> Iterator[int]:
    look = BLOCK
    while look < traces:
        yield look
        look *= 2
    yield traces
