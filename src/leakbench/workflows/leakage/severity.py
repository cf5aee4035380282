"""Gives each finding the number of traces that a scope would need, and sorts by it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from heapq import nlargest

import numpy as np

from leakbench import _engine
from leakbench.analysis.calibration import severity
from leakbench.analysis.statistics.threshold import Threshold
from leakbench.capture.campaign.models import chip_of_model
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.capture.emulator.itemised import EFFECTS, Itemiser, Items, responses_of
from leakbench.capture.inputs.batches import Batch
from leakbench.common.errors import TargetError
from leakbench.results.findings import Finding

TRACES, LEAST_OF_A_CLASS = 200, 10
MAX_RATED = 2000
"""The strongest. Unmasked code has so many findings that to rate them all would take minutes."""
BEFORE, AFTER, MAX_STEPS = 8, 4, 16_384
"""A finding is rated with the steps around it, but past this many steps in all, by its own."""
_EFFECT_OF_TERM = {name: EFFECTS.index(key) for name, key in _engine.TERMS if key in EFFECTS}


def rated(
    findings: Sequence[Finding], acquisition: Acquisition, threshold: Threshold
) -> tuple[Finding, ...]:
    """For emulated findings."""
    if not findings:
        return ()
    model, traces = acquisition.bench.model, acquisition.schedules[0].traces
    chip = chip_of_model(model)
    # An effect that is tested and not summed counts as faint, and not as nothing.
    weights = {key: max(chip.weights.get(key, 0), 1) for key in chip.weights | model.weights}
    responses = responses_of(chip.changed(weights=weights))
    scope = severity.Scope(responses, chip.noise)
    sizes = [severity.size_of(finding.max_abs_t, traces) for finding in findings]
    # A change of path or time shows in the first trace that has it, whatever the noise.
    on_scope = [
        size if f.effect == "timing" else 0 for f, size in zip(findings, sizes, strict=True)
    ]
    by_column: dict[int, dict[int, severity.Leak]] = defaultdict(dict)
    for number in nlargest(MAX_RATED, range(len(findings)), key=sizes.__getitem__):
        if (finding := findings[number]).effect != "timing":
            effect, order = _EFFECT_OF_TERM.get(finding.term or ""), max(finding.order, 1)
            leak = severity.Leak(effect, order, sizes[number], model.noise)
            by_column[finding.max_index][number] = leak
    with suppress(TargetError):  # a finding stands without its figure
        for rerun in _reruns(by_column, acquisition):
            for column, leaks in by_column.items():
                if view := _view(scope, column, *rerun):
                    for number, leak in leaks.items():
                        on_scope[number] = max(on_scope[number], view.size_of(leak))
    return severity.ranked(findings, on_scope, threshold)


def _reruns(
    leaking: Collection[int], acquisition: Acquisition
) -> Iterator[tuple[Batch, list[int], Items]]:
    """The first traces of each fixed value, around the columns that are `leaking`."""
    if not (wanted := set(leaking)):
        return iter(())
    for column in leaking:
        if len(wanted) < MAX_STEPS:
            wanted.update(range(max(column - BEFORE, 0), column + AFTER + 1))
    bench, source, columns = acquisition.bench, acquisition.emulator, sorted(wanted)
    emulator = Itemiser(bench, source.mode.masks_off)

    def rerun(batch: Batch) -> tuple[Batch, list[int], Items]:
        stimulus = source.as_tested(batch)
        return batch, columns, emulator.itemise(stimulus, acquisition.tally, columns)

    batches = (next(schedule.in_order(TRACES)) for schedule in acquisition.schedules)
    return acquisition.workers.map(rerun, batches)


def _view(
    scope: severity.Scope, column: int, batch: Batch, columns: list[int], items: Items
) -> severity.View | None:
    """`None` if too few of these traces get there."""
    start, own, stop = (bisect_left(columns, column + n) for n in (-BEFORE, 0, AFTER + 1))
    reached = items.reached[own]
    first, second = (np.flatnonzero(reached & (batch.in_first_class == c)) for c in (True, False))
    if min(len(first), len(second)) < LEAST_OF_A_CLASS:
        return None
    rows = np.concatenate([first, second])
    steps = start + np.flatnonzero((items.reached[start:stop] >= reached).all(axis=1))
    delays = items.cycles[steps, rows[0]].astype(np.intp) - int(items.cycles[own, rows[0]])
    bits = items.bits[steps].take(rows, axis=1)
    return severity.View(scope, bits, delays, int(np.searchsorted(steps, own)), len(first))
