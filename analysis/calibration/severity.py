"""How many traces a scope would need to see a leak that the emulator found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakbench.analysis.calibration.activity import Floats, Positions
from leakbench.analysis.statistics.pipeline import Assessment
from leakbench.analysis.statistics.threshold import MIN_TRACES, Threshold, ding
from leakbench.common.response import LEAD, TAPS
from leakbench.results.findings import Finding

SIGNIFICANT = 4.5
FAINTEST = 1e-8
"""A smaller difference would take more traces than 64 bits count."""


@dataclass(frozen=True)
class Scope:
    """What a model says a capture is like."""

    responses: Floats
    """By tap and effect."""
    noise: float


class Leak(NamedTuple):
    """As the emulator's test saw it."""

    effect: int | None
    """`None` for the step's summed sample."""
    order: int
    size: float
    """The difference between the classes, in standard deviations of what was tested."""
    noise: float
    """What the emulator added to the summed sample."""


class View:
    """What a scope sees around one step: every effect, the neighbouring steps, any leaks of
    theirs, and the noise."""

    def __init__(
        self, scope: Scope, bits: NDArray[Any], delays: Positions, step: int, first: int
    ) -> None:
        """`bits` are by step, trace and effect, with the `first` traces of one class ahead of the
        other's. `delays` are the steps' cycles after that of `step`."""
        self._scope, bits = scope, bits.astype(np.float32)
        taps = np.arange(TAPS) - delays[:, None]
        # By step, effect, and cycle of the own step's response.
        inside = (taps >= 0) & (taps < TAPS)
        reach = (
            (scope.responses[taps % TAPS] * inside[:, :, None]).astype(np.float32).swapaxes(1, 2)
        )
        classes = bits[:, :first], bits[:, first:]
        shares = [np.full(each.shape[1], 1 / each.shape[1], np.float32) for each in classes]
        means = [share @ each for share, each in zip(shares, classes, strict=True)]
        variances = sum(
            share @ each**2 - mean**2
            for share, each, mean in zip(shares, classes, means, strict=True)
        )
        spreads = np.sqrt(np.maximum(variances / 2, 0))
        faintest = SIGNIFICANT * spreads * math.sqrt(shares[0][0] + shares[1][0])
        differences = means[0] - means[1]
        differences *= np.abs(differences) > faintest
        self._shift = np.einsum("se,sec->c", differences, reach)
        self._variances = _variance((bits @ reach).sum(axis=0), first) + scope.noise**2
        self._bits, self._first = bits[step], first
        self._spreads, self._faintest = spreads[step], faintest[step]
        self._shows = differences[step] != 0

    def size_of(self, leak: Leak) -> float:
        """The difference between the classes, in standard deviations of what a scope's test has."""
        responses, effect = self._scope.responses, leak.effect
        if effect is None:
            weighed = self._bits @ np.abs(responses).max(axis=0)
            share = (_variance(weighed, self._first) + leak.noise**2) / self._variances[LEAD]
            return float(leak.size * share ** (leak.order / 2))
        response, shift = responses[:, effect], self._shift
        if leak.order > 1:
            shares = (response * self._spreads[effect]) ** 2 / self._variances
            return float(leak.size * shares.max() ** (leak.order / 2))
        if not self._shows[effect]:
            # A leak too faint for these few traces has the size that the whole run measured.
            difference = min(leak.size * self._spreads[effect], self._faintest[effect])
            shift = np.abs(shift) + np.abs(response) * difference
        near_peak = np.abs(response) >= np.abs(response).max() / 2
        return float((np.abs(shift) / np.sqrt(self._variances))[near_peak].max())


def size_of(t: float, traces: float) -> float:
    return 2 * abs(t) / math.sqrt(traces)


def ranked(
    findings: Sequence[Finding], sizes: Sequence[float], threshold: Threshold
) -> tuple[Finding, ...]:
    """With their `traces_to_detect`, the fewest first."""
    counted = (
        replace(finding, traces_to_detect=traces_needed(size, finding.order, threshold))
        for finding, size in zip(findings, sizes, strict=True)
    )
    return tuple(sorted(counted, key=lambda finding: finding.traces_to_detect or math.inf))


def ranked_as_seen(findings: Sequence[Finding], assessment: Assessment) -> tuple[Finding, ...]:
    """For findings in traces that have a scope's noise already."""
    sizes = [size_of(finding.max_abs_t, assessment.as_if_balanced) for finding in findings]
    return ranked(findings, sizes, assessment.limit)


def traces_needed(size: float, order: int, threshold: Threshold) -> int | None:
    """For an even chance to cross the threshold, to two digits. `None` for no difference."""
    if not size > FAINTEST:
        return None
    least = traces = 2 * MIN_TRACES.get(order, MIN_TRACES[1])[1]
    for _ in range(6):  # Student's quantile depends on the answer
        quantile = _quantile(threshold.alpha, threshold.comparisons, traces)
        traces = int(float(f"{max((2 * quantile / size) ** 2, least):.2g}"))
    return traces


@lru_cache(maxsize=1024)
def _quantile(alpha: float, comparisons: int, traces: int) -> float:
    return float(ding(alpha, comparisons, float(traces - 2)))


def _variance(values: Floats, first: int) -> Floats:
    """Within the classes, which split the first axis."""
    return np.asarray((values[:first].var(axis=0) + values[first:].var(axis=0)) / 2)
