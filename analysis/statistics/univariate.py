"""The tests on single samples of whole traces, from the sums to their scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import Struct

from leakbench.analysis.statistics.scores import ANY_ORDER, Mask, Score, curve_name
from leakbench.analysis.statistics.sums import Doubles, Histograms, Moments, Pair
from leakbench.analysis.statistics.threshold import MIN_TRACES, Threshold
from leakbench.results.findings import DISTRIBUTION, SAMPLE
from leakbench.results.report import CLASSIC

# Noise keeps t near Student's in smaller classes than the emulator's samples do.
MIN_MEASURED_TRACES = 10
CERTAIN = 1e9


class Comparison(Struct, frozen=True):
    """The two classes of one fixed value."""

    moments: Moments
    pair: Pair
    fixed_value: int
    emulated: bool
    scalib: bool

    @property
    def sizes(self) -> tuple[int, int]:
        first, second = self.moments.counts[list(self.pair)].tolist()
        return first, second

    def least_traces(self, order: int) -> int:
        """What a class needs for a verdict."""
        measured = order == 1 and not self.emulated
        return MIN_MEASURED_TRACES if measured else MIN_TRACES[min(order, 3)][1]


class Columns:
    """What the traces of a comparison have of each sample."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        a, b = self.classes = [comparison.moments.describe(group) for group in comparison.pair]
        self.smaller = np.minimum(a.traces, b.traces)
        self.full = (a.traces == comparison.sizes[0]) & (b.traces == comparison.sizes[1])
        self.absent = a.traces + b.traces == 0
        self.constant = (a.variance == 0) & (b.variance == 0) & (a.mean == b.mean) & ~self.absent

    def t_test(self, order: int, t: Doubles, halves: Moments | None) -> tuple[Score, Mask]:
        """The score of the curve `t`, and the samples that it has no value for."""
        comparison, size = self.comparison, min(self.comparison.sizes)
        usual, least = MIN_TRACES[min(order, 3)]
        # A saved run has a value for the same samples as the live one had.
        enough = max(least, min(usual, size)) if comparison.emulated else least
        tested = (self.full | (self.smaller >= enough)) & ~np.isnan(t)
        name, curve = curve_name(f"order{order}", comparison.fixed_value), np.where(tested, t, 0)
        score = Score(
            order=order,
            effect=SAMPLE,
            comparisons=int(tested.sum()) * (size >= comparison.least_traces(order)),
            t=curve,
            curves={name: curve},
        )
        if halves:
            first, second = (
                np.nan_to_num(halves.t(order, pair, comparison.scalib)) * tested
                for pair in (
                    (2 * comparison.pair[0] + k, 2 * comparison.pair[1] + k) for k in (0, 1)
                )
            )
            confirmed = (np.minimum(abs(first), abs(second)) > CLASSIC) & (first * second > 0)
            score = replace(
                score,
                curves={name: curve, f"{name}_half1": first, f"{name}_half2": second},
                confirmed=confirmed & (size >= 2 * comparison.least_traces(order)),
            )
        return score, ~tested

    def scaled(self, score: Score, threshold: Threshold) -> Score:
        """From order 3, an alarm that the pooled variance does not confirm takes that lower t."""
        comparison, scale = self.comparison, np.ones_like(score.t)
        few = (self.smaller < min(comparison.sizes)) & (score.t != 0)
        sizes, which = np.unique(self.smaller[few], return_inverse=True)
        scale[few] = np.minimum(1, threshold.scale(sizes))[which]
        t = score.t * scale
        if score.order > 2 and not comparison.scalib and (alarms := abs(t) > threshold.value).any():
            pooled = comparison.moments.t(score.order, comparison.pair, pooled=True) * scale
            t = np.where(alarms & (abs(pooled) <= threshold.value), pooled, t)
        return replace(score, t=t)

    def presence(self, effect: str) -> Iterator[Score]:
        """Leaving gaps out is sound only if they do not depend on the class, so test that too."""
        if (partial := ~self.full & ~self.absent).any():
            sizes = self.comparison.sizes
            t = share_t([each.traces for each in self.classes], sizes)
            enough = min(sizes) >= MIN_TRACES[1][1]
            yield Score(order=1, effect=effect, comparisons=int(partial.sum()) * enough, t=t)

    def chi_squared(self, histograms: Histograms) -> Score:
        """Scored as the normal deviate that has the same p-value, so one threshold serves."""
        from scipy.special import chdtrc, ndtri  # slow to import

        statistic, degrees = histograms.chi_squared(self.comparison.pair)
        p = chdtrc(np.maximum(degrees, 1), statistic)
        # Where p is too small for a double, the deviate is near the root of the statistic.
        t = np.where(p > 0, np.abs(ndtri(p / 2)), np.sqrt(statistic)) * (degrees > 0)
        name = curve_name("chi2", self.comparison.fixed_value)
        return Score(
            order=ANY_ORDER,
            effect=DISTRIBUTION,
            comparisons=int(np.count_nonzero(degrees)),
            t=t,
            curves={name: t, f"{name}_statistic": statistic, f"{name}_degrees": degrees},
        )


def share_t(counts: list[Doubles], sizes: tuple[int, int]) -> Doubles:
    """Welch's t on an event that this many traces of each class have."""
    a, b = counts[0] / sizes[0], counts[1] / sizes[1]
    error = np.sqrt(a * (1 - a) / (sizes[0] - 1) + b * (1 - b) / (sizes[1] - 1))
    return np.asarray(np.divide(a - b, error, np.sign(a - b) * CERTAIN, where=error > 0))
