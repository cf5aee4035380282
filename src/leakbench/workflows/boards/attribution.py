"""From a leaking sample to its cycle, and through the emulator to the code that may cause it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from leakbench.analysis.calibration.activity import TAIL
from leakbench.analysis.statistics.battery import Battery
from leakbench.capture.bench import Bench
from leakbench.capture.boards.coverage import Coverage
from leakbench.capture.boards.rig import Rig
from leakbench.capture.boards.timeline import DELAY_CYCLES
from leakbench.datasets.traceset import open_traces
from leakbench.results.causes import Cause
from leakbench.results.findings import MISSING, BoardFinding, Finding
from leakbench.workflows.boards.alignment import aligned_cycles
from leakbench.workflows.boards.capture import Capture
from leakbench.workflows.leakage.emulated import run_emulated
from leakbench.workflows.leakage.options import RunOptions
from leakbench.workflows.loading import with_test

EMULATED_TRACES = 2048
MAX_CANDIDATES = 16


class Attribution(NamedTuple):
    findings: tuple[Finding, ...]
    """The board's. Those that come down to one instruction are one, as strong as the strongest."""
    causes: tuple[Cause, ...]
    """Of those that the emulator agrees with."""
    only_emulated: tuple[Finding, ...]
    """The emulator's findings that the board shows nothing near."""


def attribute(
    findings: Sequence[Finding], rig: Rig, capture: Capture, options: RunOptions
) -> Attribution:
    (suspects, causes), coverage = _emulated(rig.image.bench, options), capture.coverage
    columns = [finding.max_index for finding in findings]
    aligned = aligned_cycles(columns, open_traces(capture.folder), rig, coverage, options.mode)
    merged: dict[object, Finding] = {}
    seen: set[Finding] = set()
    for each in findings:
        finding, agreeing = _placed(each, rig, coverage, aligned.get(each.max_index), suspects)
        seen.update(agreeing)
        key = finding.order, finding.effect, finding.location, finding.combines
        first = merged.setdefault(key, finding)
        if first is not finding:
            merged[key] = replace(first, samples=first.samples + finding.samples)
    placed, unseen = tuple(merged.values()), tuple(s for s in suspects if s not in seen)
    return Attribution(placed, tuple(_causes_of(placed, suspects, causes)), unseen)


def _causes_of(
    findings: Sequence[Finding], suspects: Sequence[Finding], causes: Sequence[Cause]
) -> Iterator[Cause]:
    """The emulator's `causes`, each with the board's findings in place of its own."""
    cause_at = {(suspects[n].location, suspects[n].effect): c for c in causes for n in c.findings}
    members: dict[Cause, list[int]] = defaultdict(list)
    for position, finding in enumerate(findings):
        if cause := cause_at.get((finding.location, finding.effect)):
            members[cause].append(position)
    for cause, own in members.items():
        counts = filter(None, (findings[position].traces_to_detect for position in own))
        yield replace(cause, findings=tuple(own), traces_to_detect=min(counts, default=None))


def _emulated(bench: Bench, options: RunOptions) -> tuple[Sequence[Finding], Sequence[Cause]]:
    """The emulator has no noise, and knows each sample's instruction and effect."""
    if options.mode.random_vs_random:
        return (), ()
    test = bench.campaign.tables.test
    orders = [order for order in test.orders if order <= test.term_order] or [1]
    only_terms = asdict(Battery(orders=orders, alpha=test.alpha, variance=test.variance))
    bench = with_test(bench, traces=max(EMULATED_TRACES, test.traces), **only_terms)
    emulated = RunOptions(campaign=bench.campaign, jobs=options.jobs, mode=options.mode)
    report = run_emulated(emulated, bench)
    return report.findings, report.causes


def _placed(
    finding: Finding, rig: Rig, coverage: Coverage, aligned: int | None, suspects: Sequence[Finding]
) -> tuple[BoardFinding, list[Finding]]:
    """With the suspects near it. `aligned` is its cycle in the emulated call, if that is known."""
    timeline = rig.rehearsal.timeline
    cycle = int(coverage.positions[finding.max_index]) // coverage.samples_per_cycle
    if aligned is None:
        centre, length = cycle, coverage.length
        uncertainty = timeline.uncertainty(cycle, length)
    else:
        centre, length, uncertainty = aligned, timeline.cycles, DELAY_CYCLES
    # Nearest first, and the earlier of two, since power follows its cause, and then fades.
    offsets = sorted(range(-uncertainty - TAIL, uncertainty + 1), key=lambda n: (abs(n), n))
    steps = timeline.steps_at(np.maximum(centre + np.array(offsets), 0), length)
    near = {
        address: n for n, address in enumerate(dict.fromkeys(timeline.addresses[steps].tolist()))
    }
    placed = BoardFinding(
        **vars(finding),
        cycle=cycle,
        aligned=aligned is not None,
        uncertainty_cycles=uncertainty,
        candidates=tuple(map(rig.image.bench.source_map.locate, list(near)[:MAX_CANDIDATES])),
    )
    # Only the length of the call decides whether a trace has a sample, and its cause lies earlier.
    is_timing = finding.effect == MISSING
    agreeing = [
        suspect
        for suspect in suspects
        if suspect.location
        and finding.variate == 1
        and suspect.order <= finding.order
        and (suspect.effect == "timing" if is_timing else suspect.location.address in near)
    ]
    if not agreeing:
        return replace(placed, effect="timing") if is_timing else placed, []
    likely = min(agreeing, key=lambda s: near.get(s.location.address, 0) if s.location else 0)
    return replace(
        placed,
        effect=likely.effect,
        term=likely.term,
        location=likely.location,
        partner=likely.partner,
        callers=likely.callers,
        emulator_agrees=True,
    ), agreeing
