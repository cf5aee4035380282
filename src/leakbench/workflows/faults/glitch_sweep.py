"""`leakbench fault` on a board: sweeps glitches, and classes each run as the emulator does."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.boards.calls import Trace, traces_from
from leakbench.capture.boards.glitcher import Aftermath, Glitch, Glitcher
from leakbench.capture.boards.rehearsal import Rehearsal
from leakbench.capture.boards.rig import Rig, StoppedError
from leakbench.capture.boards.scope import LONGEST_GLITCH_LATENCY
from leakbench.capture.campaign.data_table import Values
from leakbench.capture.faults.draws import has_random_inputs
from leakbench.capture.faults.injector import stimulus_of
from leakbench.capture.faults.outcomes import Classifier, stops_of
from leakbench.capture.faults.space import Numbers
from leakbench.capture.inputs import sharing
from leakbench.capture.machine import Bytes
from leakbench.common.errors import TargetError
from leakbench.common.progress import Progress
from leakbench.datasets.native.manifest import checksum
from leakbench.results.faults import (
    FEWEST_DRAWS,
    FaultReport,
    Outcome,
    counts_of,
    masks_of,
    sites_of,
)
from leakbench.results.findings import FaultFinding
from leakbench.results.judge import Evidence
from leakbench.results.reasons import Gap, Reason
from leakbench.workflows.boards.session import Session
from leakbench.workflows.faults.gaps import unjudged
from leakbench.workflows.faults.glitch_grid import Grid
from leakbench.workflows.faults.glitch_log import GlitchLog, open_log
from leakbench.workflows.faults.options import FaultOptions
from leakbench.workflows.output import claimed, writing
from leakbench.workflows.verdict import concluded, stopped


def sweep(options: FaultOptions, session: Session) -> FaultReport:
    """The log in the output folder is resumed. One glitch alone is not logged."""
    with session.rig() as rig, claimed(options.out), writing(options.out):
        return _Sweep(options, session, rig).report()


class _Sweep:
    def __init__(self, options: FaultOptions, session: Session, rig: Rig) -> None:
        self._options, self._rig, self._target = options, rig, session.target
        self._table, self._image = options.table, session.image(options.campaign, stopping=True)
        self._bench, self._classifier = self._image.bench, Classifier(options.campaign, self._table)
        self._stops = stops_of(self._bench.firmware, self._table)
        self._locate = cache(self._bench.source_map.locate)
        stimulus = stimulus_of(self._bench, np.arange(self._table.repeats or FEWEST_DRAWS))
        self._traces = list(traces_from(self._bench, stimulus))
        self._observed = self._classifier.observed(stimulus.expected)

    def report(self) -> FaultReport:
        rig, only = self._rig, self._options.only
        out = None if only else self._options.out
        report = replace(
            self._options.blank_report(self._bench),
            target=self._target,
            board={
                "simulated": rig.software is not None,
                "scope": rig.scope.name,
                **rig.settings.dump("clock_hz", "masks", "cycles", "glitch"),
            },
        )
        try:
            rehearsal = Rehearsal.of(self._image, rig.settings, first=self._traces[0])
        except TargetError as error:
            return stopped(report, Gap.TARGET_FAILED(error=f"without a glitch: {error}"))
        report = self._with_repeats(report, rehearsal)
        grid = Grid(self._bench, self._table, rig.settings, rehearsal.timeline)
        chosen, inputs = grid.choose(only), b"".join(data for _, data in self._traces[0].inputs)
        described = {
            key: getattr(report, key) for key in ("target", "settings", "firmware", "board")
        }
        described |= {"inputs": checksum(inputs), "latency": LONGEST_GLITCH_LATENCY}
        with open_log(out, described) as log:
            rig.start(self._image, rehearsal)
            try:
                self._shoot(grid, chosen, log, self._options.progress)
            except StoppedError as stop:
                saved = Gap.CAPTURE_STOPPED(error=str(stop), saved=len(log.shots), unit="shots")
                return stopped(report, saved if out else Gap.TARGET_FAILED(error=str(stop)))
        report = self._complete(report, grid, chosen, log)
        reasons = [] if report.findings else list(self._reasons(report, grid))
        return concluded(report, Evidence(findings=len(report.findings), reasons=reasons))

    def _with_repeats(self, report: FaultReport, rehearsal: Rehearsal) -> FaultReport:
        """Shots are slow, so masked code gets by default the fewest draws that allow a pass."""
        draws_masks = rehearsal.mask_words or rehearsal.reads_rng
        masked = draws_masks or has_random_inputs(self._bench.campaign)
        repeats = self._table.repeats or (FEWEST_DRAWS if masked and self._table.exploitable else 1)
        self._table = self._table.changed(repeats=repeats)
        self._traces = self._traces[:repeats]
        settings = {**report.settings, "repeats": repeats}
        return replace(report, settings=settings, masks=masks_of(repeats) if masked else None)

    def _shoot(
        self, grid: Grid, chosen: Numbers, log: GlitchLog, progress: Progress | None
    ) -> None:
        traces, total = self._traces, len(chosen) * len(self._traces)
        with Glitcher(self._rig, self._observed) as glitcher:
            expected = [self._unshared(glitcher.clean_run(trace)) for trace in traces]
            for trace, outputs in zip(traces, expected, strict=True):
                if (outcome := self._classify(trace, outputs, outputs)) != Outcome.NO_EFFECT:
                    message = "holds for a run without a fault"
                    raise self._bench.campaign.error(f"fault.{outcome.key}", message)
            for shot in range(len(log.shots), total):
                row, repeat = divmod(shot, len(traces))
                aftermath = glitcher.strike(traces[repeat], grid.glitch(int(chosen[row])))
                outcome = self._outcome(traces[repeat], aftermath, expected[repeat])
                log.add(
                    {"shot": shot, "glitch": int(chosen[row]), **aftermath.glitch._asdict()}
                    | {
                        "outcome": outcome.key,
                        "cause": aftermath.failure and str(aftermath.failure),
                    }
                )
                if outcome != Outcome.NO_EFFECT:
                    self._confirm(glitcher, traces[repeat], expected[repeat])
                if progress:
                    progress(shot + 1, total)

    def _confirm(self, glitcher: Glitcher, trace: Trace, expected: dict[str, Values]) -> None:
        """Or what one glitch left behind would count against the next."""
        for _ in range(2):
            outputs = self._unshared(glitcher.clean_run(trace))
            if self._classify(trace, outputs, expected) == Outcome.NO_EFFECT:
                return
            self._rig.persist(lambda: self._rig.recover("hang"))
        raise StoppedError(
            "the output changes without a glitch, even after a reset", "wrong_output"
        )

    def _unshared(self, outputs: dict[str, Bytes]) -> dict[str, Values]:
        buffers = (self._bench.buffers.by_name[name] for name in self._observed)
        return {b.name: sharing.combine(b.data, b.packing.unpack(outputs[b.name])) for b in buffers}

    def _outcome(self, trace: Trace, aftermath: Aftermath, expected: dict[str, Values]) -> Outcome:
        if failure := aftermath.failure:
            ended = Outcome.HANG if failure.kind == "hang" else Outcome.CRASH
            return self._stops.get(failure.address or 0, ended)
        return self._classify(trace, self._unshared(aftermath.outputs), expected)

    def _classify(
        self, trace: Trace, after: dict[str, Values], expected: dict[str, Values]
    ) -> Outcome:
        def before(name: str) -> Values:
            values = trace.stimulus.values[name]
            return np.asarray(values[[trace.row % len(values)]])

        return Outcome(self._classifier.classify(after, expected, before)[0])

    def _complete(
        self, report: FaultReport, grid: Grid, chosen: Numbers, log: GlitchLog
    ) -> FaultReport:
        timeline, repeats = self._rig.rehearsal.timeline, len(self._traces)
        shots = log.shots[: len(chosen) * repeats]
        codes = [Outcome[shot["outcome"].upper()] for shot in shots]
        outcomes, faults = np.array(codes, np.uint8).reshape(-1, repeats), chosen[:, None]
        glitches = np.array([[shot[key] for key in Glitch._fields] for shot in shots[::repeats]])
        steps = timeline.steps_at(glitches[:, -1].astype(np.intp), timeline.cycles)
        addresses = timeline.addresses[steps]
        exploitable = (outcomes == Outcome.EXPLOITABLE).any(axis=1)
        return replace(
            report,
            possible_faults=grid.size,
            faults=counts_of(outcomes),
            findings=tuple(
                self._findings(*(a[exploitable] for a in (chosen, glitches, addresses)))
            ),
            sites=tuple(sites_of(addresses, faults, outcomes, self._locate)),
            arrays={
                "faults": faults,
                "steps": steps[:, None],
                "outcomes": outcomes,
                "addresses": timeline.addresses,
                "glitches": glitches,
            },
        )

    def _findings(
        self, numbers: Numbers, glitches: NDArray[Any], addresses: NDArray[np.uint32]
    ) -> Iterator[FaultFinding]:
        timeline = self._rig.rehearsal.timeline
        _, firsts, counts = np.unique(addresses, return_index=True, return_counts=True)
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            width, offset, repeat, cycle = glitches[first]
            text = (
                f"width {width:.1f}%, offset {offset:.1f}%, repeat {repeat:.0f}, at cycle "
                f"{cycle:.0f}; the instruction is estimated, to within "
                f"{timeline.uncertainty(int(cycle), timeline.cycles)} cycles"
            )
            place = self._locate(int(addresses[first]))
            yield FaultFinding("fault", place, None, count, str(numbers[first]), text)

    def _reasons(self, report: FaultReport, grid: Grid) -> Iterator[Reason]:
        yield from unjudged(self._table, report.masks)
        if self._table.safe_error:
            yield Gap.SAFE_ERRORS_UNTESTED()
        if self._options.only is not None:
            return
        # Glitches that do nothing, or only reset the chip, say nothing about the code.
        if not report.faults["wrong_output"] + report.faults["detected"]:
            yield Gap.GLITCHES_DID_NOTHING()
        if grid.partial:
            yield Gap.CYCLES_NOT_GLITCHED()
