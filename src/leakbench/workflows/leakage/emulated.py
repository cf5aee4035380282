"""A campaign on the emulator, step by step: acquire, test, explain, control, and judge."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.analysis.statistics import scores
from leakbench.analysis.statistics.leaks import leaks, locate_leak
from leakbench.analysis.statistics.pipeline import Assessment
from leakbench.analysis.statistics.samples import SampleTests
from leakbench.analysis.statistics.threshold import MIN_TRACES
from leakbench.capture.bench import Bench
from leakbench.capture.emulator.acquisition import Acquisition, Costs
from leakbench.capture.emulator.cautions import cautions, missed_window
from leakbench.capture.emulator.coverage import (
    branches_on_shares,
    coverage_of,
    misstated,
    overruns,
    rare_turns,
)
from leakbench.capture.emulator.survey import Survey
from leakbench.capture.emulator.target import StepLimitError
from leakbench.capture.emulator.watch import function_costs
from leakbench.capture.remarks import remarks
from leakbench.common.errors import TargetError
from leakbench.common.workers import Workers
from leakbench.results.causes import Cause
from leakbench.results.findings import Finding
from leakbench.results.judge import MIN_CLASS_FOR_A_PASS, Evidence, Purpose, awaits_control
from leakbench.results.reasons import Caution, Gap, Reason
from leakbench.results.report import Report
from leakbench.workflows.circumstances import circumstances
from leakbench.workflows.leakage.control import controlled
from leakbench.workflows.leakage.options import RunOptions
from leakbench.workflows.leakage.statistics import Recorded, assess
from leakbench.workflows.loading import bench_of
from leakbench.workflows.output import claimed, write_report
from leakbench.workflows.provenance import firmware_of, function_starts, settings_of
from leakbench.workflows.verdict import cautioned, concluded


def run_emulated(options: RunOptions, bench: Bench | None = None) -> Report:
    """`bench` is that of the campaign, if the caller has built it."""
    started, out, bench = time.perf_counter(), options.out, bench or bench_of(options.campaign)
    if bench.model.paired:
        from leakbench.workflows.leakage.constant_time import run_in_pairs

        return run_in_pairs(options, bench)
    with _acquisition(bench, options) as acquisition, claimed(out):
        if dataset := out and options.save and out / "dataset":
            from leakbench.workflows.leakage import saving  # h5py is slow to import

            saving.check_room(bench, options.jobs, dataset)
        report = _Run(options, acquisition).report()
        report = replace(report, run=circumstances(started, options.jobs))
        # Only the results show for sure that a dataset is this run's, so its report waits for them.
        resuming = dataset and dataset.exists()
        if out and not dataset and (out / "dataset").exists():
            report = cautioned(report, Caution.EARLIER_DATASET())
        if not resuming:
            write_report(report, out)
        if dataset and report.samples:
            saving.save_dataset(acquisition, report, dataset, options.progress, options.scheduler)
        if resuming:
            write_report(report, out)
    return report


@contextmanager
def _acquisition(bench: Bench, options: RunOptions) -> Iterator[Acquisition]:
    test = bench.campaign.tables.test
    with (
        Workers(options.jobs) as workers,
        closing(Acquisition(bench, workers, test.traces, test.term_order, *options.mode)) as made,
    ):
        made.check = options.check
        yield made


class _Run:
    def __init__(self, options: RunOptions, acquisition: Acquisition) -> None:
        self._options, self._acquisition, self._bench = options, acquisition, acquisition.bench
        self._traces = self._bench.campaign.tables.test.traces
        self._locate = cache(self._bench.source_map.locate)
        self._growth: dict[int, dict[str, Any]] = {}

    def report(self) -> Report:
        options, acquisition, bench = self._options, self._acquisition, self._bench
        report = Report(
            campaign=bench.campaign.name,
            settings=settings_of(bench, options.mode),
            firmware=firmware_of(bench),
        )
        try:
            recorded = Recorded(acquisition)
            if options.scheduler is None:
                acquisition.run(options.progress, at_stage=self._look)
            else:
                from leakbench.capture.emulator import cluster

                cluster.acquire(bench, acquisition, options.scheduler, options.progress)
            report, evidence, survey = self._measured(report, recorded)
        except TargetError as error:
            reasons = [Gap.TARGET_FAILED(error=str(error)), *self._possible_causes(error)]
            return concluded(report, Evidence(reasons=[*reasons, *remarks(bench)]))
        if awaits_control(evidence):
            evidence = controlled(evidence, bench, acquisition.workers, survey, options.scheduler)
        return concluded(replace(report, controls=evidence.controls or {}), evidence)

    def _possible_causes(self, error: TargetError) -> list[Reason]:
        """Of a crash or a wrong output. To follow a hang would take long."""
        if not isinstance(error, StepLimitError):
            with suppress(TargetError, _engine.Fault):  # as when the setup is what fails
                return list(overruns(self._bench, self._survey(Costs(), set())))
        return []

    def _survey(self, costs: Costs, traced: set[int]) -> Survey:
        acquisition = self._acquisition
        return acquisition.workers.call(lambda: Survey(acquisition.emulator, costs, traced))

    def _look(self, traces: int, assessment: Assessment | None = None) -> None:
        """A point of the plot of max |t| against traces. It has no part in the verdict."""
        assessment = assessment or assess(self._acquisition, traces)
        if self._options.on_look:
            self._options.on_look(self._acquisition, assessment)
        orders = {score.order for score in assessment.terms if score.curves}
        tests = (test for test in assessment.results if test.variate == 1 and test.order in orders)
        self._growth[traces] = {
            "traces": traces,
            "threshold": assessment.threshold,
            "max_abs_t": [test.max_abs_t for test in tests],
        }

    def _measured(self, report: Report, recorded: Recorded) -> tuple[Report, Evidence, Survey]:
        acquisition, bench, costs = self._acquisition, self._bench, self._acquisition.costs
        addresses = acquisition.workers.call(acquisition.tally.addresses)
        traced = set(addresses.tolist())
        summed = recorded.tests(self._options.progress, self._options.scheduler)
        assessment = assess(acquisition, self._traces, summed)
        self._look(self._traces, assessment)
        findings = self._findings(assessment, addresses if summed else None)
        survey, rare = self._survey(costs, traced), _untested(assessment, summed, addresses)
        turns = rare_turns(costs, traced, 2 * len(acquisition.schedules) * MIN_TRACES[1][0])
        evidence = Evidence(
            findings=len(findings),
            reasons=[
                *missed_window(bench, traced),
                *cautions(bench, costs),
                *remarks(bench, traced),
                *misstated(bench, survey),
                *self._too_rare(rare, [] if findings else turns),
                *(() if findings else branches_on_shares(bench, survey, costs)),
                *(() if findings else assessment.unconfirmed()),
            ],
            purpose=self._options.purpose,
            tests=assessment.results,
            smallest_class=assessment.smallest_class,
            controls={},
        )
        report = replace(
            report,
            traces=self._traces,
            fixed_values=len(acquisition.schedules),
            samples=costs.mean("samples"),
            instructions=costs.mean("instructions"),
            cycles=costs.mean("cycles"),
            stack_bytes=costs.stack_bytes,
            random_bytes=costs.mean("random_bytes"),
            tests=assessment.results,
            findings=findings,
            causes=self._causes(findings) if findings and not any(self._options.mode) else (),
            functions=acquisition.workers.call(lambda: function_costs(acquisition.emulator)),
            checked_outputs=tuple(sorted(acquisition.emulator.checked_outputs)),
            coverage=coverage_of(bench, survey, costs, traced, [*rare.get(1, ()), *turns]),
            silent_functions=self._silent(traced, findings),
            snr=recorded.snr,
            curves={**assessment.curves, **recorded.curves, "addresses": addresses},
            plots={
                "functions": function_starts(bench, traced),
                "growth": list(self._growth.values()),
            },
        )
        return report, evidence, survey

    def _findings(
        self, assessment: Assessment, addresses: NDArray[np.uint32] | None
    ) -> tuple[Finding, ...]:
        """`addresses` are those of the summed samples, if these were tested."""
        found = leaks(assessment.terms, self._bench.model.weights)
        explanations = self._acquisition.explain([leak.peak.column for leak in found])
        findings = [locate_leak(leak, explanations, self._locate) for leak in found]
        if addresses is not None:
            from leakbench.datasets.contents import SampleMap

            places = {address: self._locate(address) for address in np.unique(addresses).tolist()}
            known = [leak.peak.address for leak in found]
            findings += scores.findings(
                assessment.scores, assessment.threshold, SampleMap(addresses, places), known=known
            )
        if any(self._options.mode) or not findings:  # a control has nothing to mend
            return tuple(sorted(findings, key=lambda finding: -finding.max_abs_t))
        from leakbench.workflows.leakage.severity import rated

        return rated(findings, self._acquisition, assessment.limit)

    def _causes(self, findings: Sequence[Finding]) -> tuple[Cause, ...]:
        from leakbench.workflows.causes.steps import causes_of

        return causes_of(findings, self._bench, self._acquisition.workers, self._acquisition.tally)

    def _too_rare(self, untested: dict[int, set[int]], turns: Sequence[int]) -> Iterator[Reason]:
        is_test = self._options.purpose is not Purpose.RANDOM_VS_RANDOM
        for order, rare in sorted(untested.items()):
            kind = Gap.RARE_CODE if order == 1 and is_test else Caution.RARE_AT_ORDER
            yield kind(order=order, count=len(rare), first=str(self._locate(min(rare))))
        if turns and 1 not in untested:
            yield Caution.RARE_TURN(count=len(turns), first=str(self._locate(turns[0])))

    def _silent(self, traced: set[int], findings: Sequence[Finding]) -> tuple[str, ...] | None:
        """Silence says something only in a run that could have shown the secret."""
        enough = self._traces // 2 >= MIN_CLASS_FOR_A_PASS
        if not enough or self._options.purpose is not Purpose.MASKS_OFF:
            return None
        functions = set(map(self._bench.source_map.function, traced))
        functions -= {finding.location and finding.location.function for finding in findings}
        return tuple(sorted(filter(None, functions)))


def _untested(
    assessment: Assessment, summed: Sequence[SampleTests], addresses: NDArray[np.uint32]
) -> dict[int, set[int]]:
    """By order, the instructions that too few traces reached."""
    by_order: dict[int, set[int]] = defaultdict(set)
    for score in assessment.terms:
        by_order[score.order].update(score.untested)
    for order, mask in (item for each in summed for item in each.untested.items()):
        by_order[order].update(addresses[mask].tolist())
    return {order: rare for order, rare in by_order.items() if rare}
