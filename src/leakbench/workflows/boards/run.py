"""A campaign on a board, from its firmware to its report."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from leakbench.analysis.statistics.totals import Layout
from leakbench.analysis.stored.health import Health
from leakbench.capture.boards.rehearsal import Rehearsal
from leakbench.capture.boards.rig import Rig, StoppedError
from leakbench.capture.emulator.cautions import inlined_windows, missed_window
from leakbench.common.errors import InputError, TargetError
from leakbench.datasets.native.manifest import CONTROLS, NO_PASS
from leakbench.results.bench import CaptureStatus
from leakbench.results.findings import Finding, finding_as_dict
from leakbench.results.judge import Evidence, awaits_control
from leakbench.results.reasons import Caution, Gap, Reason
from leakbench.results.report import Report
from leakbench.workflows.boards.attribution import attribute
from leakbench.workflows.boards.capture import Capture
from leakbench.workflows.boards.control import controls, covered, unseen_secrets
from leakbench.workflows.boards.session import Session
from leakbench.workflows.circumstances import circumstances, versions
from leakbench.workflows.leakage.options import RunOptions, battery_of
from leakbench.workflows.output import claimed, write_report, writing
from leakbench.workflows.provenance import firmware_of, function_starts, settings_of
from leakbench.workflows.replay.api import analyze
from leakbench.workflows.verdict import concluded, stopped

# A dataset says these of itself, and the run that is capturing it knows better.
SETTLED_BY_THE_RUN = (Caution.PLACES_ESTIMATED, Gap.CONTROL_NOT_RECORDED, Gap.CONTROLS_NOT_KEPT)


def run_on_board(options: RunOptions, session: Session) -> Report:
    if options.scheduler is not None:
        raise InputError("a board is captured by one machine; leave out the scheduler")
    started = time.perf_counter()
    with (
        session.rig() as rig,
        claimed(options.out),
        tempfile.TemporaryDirectory(prefix="leakbench-") as scratch,
    ):
        with writing(folder := options.out or Path(scratch)):
            report = _Run(options, session, rig).report(folder / "dataset")
        report = replace(report, run=circumstances(started, options.jobs))
        write_report(report, options.out)
    return report


class _Run:
    def __init__(self, options: RunOptions, session: Session, rig: Rig) -> None:
        self._options, self._target, self._rig = options, session.target, rig
        self._image = session.image(options.campaign)
        self._bench = self._image.bench
        self._capture: Capture | None = None

    def report(self, dataset: Path) -> Report:
        options, rig, bench = self._options, self._rig, self._bench
        try:
            rehearsal = Rehearsal.of(self._image, rig.settings)
            timeline = rehearsal.timeline
            traced = timeline.addresses[timeline.traced(bench.specification())]
            if missed := next(missed_window(bench, set(traced.tolist())), None):
                return stopped(self._blank(), missed)
            rig.start(self._image, rehearsal)
            capture = self._capture = Capture(rig, self._target, dataset, options.mode)
            # This refuses now what the analysis would refuse in the morning.
            battery = battery_of(options.campaign.tables.test)
            Layout(battery, len(capture.coverage.positions), 2 * capture.fixed_values)
            watched = options.monitor or options.progress
            capture.run(self._tell if watched else None, {"versions": versions()})
            return self._judged(capture, analyze(dataset, jobs=options.jobs))
        except TargetError as error:
            saved = sum(shard["traces"] for shard in self._capture.shards) if self._capture else 0
            if saved and isinstance(error, StoppedError):
                reason = Gap.CAPTURE_STOPPED(error=str(error), saved=saved, unit="traces")
                return stopped(self._blank(), reason)
            return stopped(self._blank(), Gap.TARGET_FAILED(error=str(error)))

    def _tell(self, status: CaptureStatus) -> None:
        if self._options.monitor:
            self._options.monitor(status)
        if self._options.progress:
            self._options.progress(status.traces, status.total)

    def _blank(self) -> Report:
        bench, rig = self._bench, self._rig
        return Report(
            campaign=bench.campaign.name,
            target=self._target,
            settings=settings_of(bench, self._options.mode),
            firmware=firmware_of(bench),
            board={"simulated": rig.software is not None, "scope": rig.scope.name}
            | (self._facts(self._capture) if self._capture else {}),
        )

    def _facts(self, capture: Capture) -> dict[str, Any]:
        rig, coverage = self._rig, capture.coverage
        health, layout = Health(capture.shards, capture.recorder.events), rig.rehearsal.layout
        return {
            "clock_hz": round(rig.scope.clock_hz),
            "samples_per_cycle": coverage.samples_per_cycle,
            "gain_db": capture.gain_db,
            "trigger_cycles": coverage.length,
            "covered_cycles": coverage.spans,
            "partial": coverage.partial,
            "windows": len(coverage.windows),
            "replayed": rig.rehearsal.replays,
            "masks_drawn_ahead": layout.mask_words >= rig.rehearsal.mask_words,
            "retries": health.retries,
            "clipped": health.clipped,
        }

    def _judged(self, capture: Capture, stored: Report) -> Report:
        findings, causes, only_emulated = attribute(
            stored.findings, self._rig, capture, self._options
        )
        report = replace(self._measured(capture, stored, findings, only_emulated), causes=causes)
        report, misstated = covered(report, self._bench, self._options.jobs)
        reasons = [each for each in stored.reasons if each.kind not in SETTLED_BY_THE_RUN]
        would_pass = not stored.findings and not any(isinstance(r.kind, Gap) for r in reasons)
        reasons += [*misstated, *self._uncaptured(capture, only_emulated), *self._cautions()]
        evidence = Evidence(
            findings=len(report.findings),
            reasons=reasons,
            purpose=self._options.purpose,
            controls={},
        )
        # The control speaks only for traces that the bench took as it is now.
        if awaits_control(evidence) and Health(capture.shards).is_faint(capture.swing_now()):
            evidence = replace(evidence, reasons=[*reasons, Gap.FAINT_SIGNAL()])
        if awaits_control(evidence):
            report = replace(report, controls=controls(self._rig, capture.coverage))
            reasons += [Gap.BOARD_SILENT()] * ("pass" in report.controls.values())
            reasons += unseen_secrets(report)
            evidence = replace(evidence, reasons=reasons, controls=report.controls)
        report = concluded(report, evidence)
        if report.reason and would_pass:
            # The dataset keeps the reason, or its traces would pass once the bench is mended.
            again = "from an earlier run; capture again into another --out"
            capture.record({NO_PASS: f"{report.reason} ({again})"})
        elif report.controls:
            capture.record({CONTROLS: dict(report.controls)})
        return report

    def _measured(
        self,
        capture: Capture,
        stored: Report,
        findings: tuple[Finding, ...],
        only_emulated: Sequence[Finding],
    ) -> Report:
        health, blank = Health(capture.shards), self._blank()
        cycles = capture.coverage.positions // capture.coverage.samples_per_cycle
        return replace(
            blank,
            board={**(blank.board or {}), "only_emulated": [*map(finding_as_dict, only_emulated)]},
            traces=stored.traces,
            fixed_values=stored.fixed_values,
            samples=stored.samples,
            cycles=health.cycles,
            stack_bytes=health.stack_bytes,
            random_bytes=health.random_bytes,
            tests=stored.tests,
            findings=findings,
            snr=stored.snr,
            checked_outputs=health.checked_outputs,
            curves={**stored.curves, "cycles": cycles.astype("<u4")},
            plots={"functions": function_starts(self._bench, stored.curves["addresses"].tolist())},
        )

    def _uncaptured(self, capture: Capture, emulated: Sequence[Finding]) -> list[Reason]:
        """The cycles beside public code are left out, which must not hide a leak."""
        if capture.coverage.partial:  # which is no pass anyway
            return []
        left_out = capture.coverage.left_out(self._rig.rehearsal.timeline)
        places = [f.location for f in emulated if f.location and f.location.address in left_out]
        return [Gap.LEAK_NOT_CAPTURED(first=str(place)) for place in places[:1]]

    def _cautions(self) -> Iterator[Reason]:
        tables = self._bench.campaign.tables
        yield from inlined_windows(self._bench)
        if tables.devices or tables.memory.given:
            yield Caution.EMULATOR_TABLES_IGNORED()
        if self._rig.rehearsal.reads_rng:
            yield Caution.READS_RNG()
