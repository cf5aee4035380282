"""Welch's t-tests on each term of each step, from the exact sums that the emulator keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from leakbench import _engine
from leakbench.analysis.statistics.battery import Battery
from leakbench.analysis.statistics.scores import Mask, Score, curve_name
from leakbench.analysis.statistics.threshold import MIN_TRACES, Sizes, Threshold
from leakbench.analysis.statistics.totals import Map
from leakbench.results.findings import COMBINED


class Test(Struct, frozen=True):
    classes: tuple[int, int]
    order: int
    scalib: bool
    min_traces: int
    public: Sequence[tuple[int, int]]
    """The (column, term) that are left out."""
    timing_only: bool = False


class Peak(NamedTuple):
    """The strongest comparison of one instruction and term."""

    address: int
    column: int
    term: int | None
    t: float
    exceeding: int


@dataclass(frozen=True, kw_only=True)
class TermScore(Score):
    """Its `t` is that of the summed sample. `leaks.py` makes findings of its peaks."""

    strongest: Peak
    peaks: list[Peak]
    untested: list[int]
    """The addresses that too few traces reached."""

    def leaks(self, threshold: float) -> Mask:
        return np.zeros(len(self.t), np.bool_)

    def peak(self) -> tuple[float, tuple[int, ...]]:
        return abs(self.strongest.t), (self.strongest.column,)


class TermTests:
    """Fixed value k compares the classes 2k and 2k + 1 of the tally, which have `sizes[k]`.

    Timing is tested whatever the orders are, and counts towards the lowest.
    """

    def __init__(
        self,
        tally: _engine.Tally,
        battery: Battery,
        sizes: Sequence[Sizes],
        public: Sequence[tuple[int, int]] = (),
        parallel_map: Map = map,
    ) -> None:
        self._lowest = min(battery.orders)
        orders = [(order, False) for order in battery.orders if order in MIN_TRACES]
        orders += [(1, True)] * (self._lowest > 1)
        self._tally, self._map, self._smaller = tally, parallel_map, min(map(min, sizes))
        self._tests = [
            Test(
                (2 * k, 2 * k + 1),
                order,
                battery.scalib,
                _min_traces(order, self._smaller),
                public,
                timing_only,
            )
            for order, timing_only in orders
            for k in range(len(sizes))
        ]
        counted = list(parallel_map(tally.comparisons, self._tests))
        self._counts: list[int] = [count for count, _ in counted]
        self._smallest: int = min(smallest for _, smallest in counted)

    @property
    def comparisons(self) -> int:
        return sum(self._counts)

    def scores(self, threshold: Threshold) -> Iterator[Score]:
        smaller = self._smaller
        partial = np.array(sorted({int(n) for n in np.geomspace(2, max(smaller - 1, 2), 200)}))
        # Where every trace takes the same path, no point needs a quantile of its own.
        partial = partial[(partial < smaller) & (self._smallest < smaller)]
        factors = threshold.scale(partial).tolist()
        scales = [*zip(partial.tolist(), factors, strict=True), (smaller, 1.0)]
        evaluations = self._map(
            lambda test: self._tally.evaluate(test, threshold.value, scales), self._tests
        )
        for test, count, evaluation in zip(self._tests, self._counts, evaluations, strict=True):
            if test.timing_only and not count:
                continue
            curve, name = evaluation.curve, curve_name(f"order{test.order}", test.classes[0] // 2)
            yield TermScore(
                order=self._lowest if test.timing_only else test.order,
                effect=COMBINED,
                comparisons=count,
                t=curve,
                curves={} if test.timing_only else {name: curve},
                strongest=Peak(*evaluation.strongest),
                peaks=[Peak(*peak) for peak in evaluation.peaks],
                untested=[] if test.timing_only else evaluation.untested,
            )


def _min_traces(order: int, available: int) -> int:
    usual, least = MIN_TRACES[order]
    return max(least, min(usual, available))
