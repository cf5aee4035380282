"""Test statistics by sample, pair or triple, and the findings among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakbench.analysis.statistics.sums import Doubles
from leakbench.results.findings import MAX_FINDINGS_OF_A_MAP, Finding, Point

if TYPE_CHECKING:
    from leakbench.datasets.contents import SampleMap

Mask = NDArray[np.bool_]
ANY_ORDER = 0
"""The order of the chi-squared test."""
# Where no instruction tells one leak from the next, samples this near count as one.
NEAR = 16


class Listed(NamedTuple):
    """Some places in a table of pairs that is too large to keep."""

    positions: NDArray[np.int64]
    """Ascending, in the flattened table."""
    width: int


@dataclass(frozen=True, kw_only=True)
class Score:
    """One test of one fixed value."""

    order: int
    variate: int = 1
    effect: str
    comparisons: int
    """Zero if the classes are too small for a verdict."""
    t: Doubles
    """By sample, or at [i, d] for the samples i to i + d. Zero where nothing was tested."""
    listed: Listed | None = None
    """If given, `t` has just these pairs: the strongest."""
    middles: NDArray[np.uint32] | None = None
    curves: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """For t.npz."""
    confirmed: Mask | None = None
    """If given, these are the leaks, whatever the threshold."""

    @property
    def width(self) -> int:
        return self.listed.width if self.listed else int(self.t.shape[1])

    def leaks(self, threshold: float) -> Mask:
        over = np.abs(self.t) > threshold if self.confirmed is None else self.confirmed
        return over if self.comparisons else np.zeros_like(over)

    def leaking(self, threshold: float) -> tuple[NDArray[np.int64], Doubles]:
        """The ascending positions of the `leaks`, and their |t|."""
        at = np.flatnonzero(self.leaks(threshold))
        return self.listed.positions[at] if self.listed else at, np.abs(self.t.ravel()[at])

    def peak(self) -> tuple[float, tuple[int, ...]]:
        at = int(np.abs(self.t).argmax())
        position = int(self.listed.positions[at]) if self.listed else at
        return abs(float(self.t.flat[at])), self.samples(position)

    def samples(self, position: int) -> tuple[int, ...]:
        """The samples behind a position of the flattened `t`, ascending."""
        if self.variate == 1:
            return (position,)
        first, distance = divmod(position, self.width)
        middle = () if self.middles is None else (int(self.middles.flat[position]),)
        return first, *middle, first + distance


def curve_name(stem: str, fixed_value: int) -> str:
    return stem + f"_fixed{fixed_value}" * bool(fixed_value)


def by_test(scores: Sequence[Score]) -> Iterator[list[Score]]:
    """Single samples by order, then chi-squared, then pairs and triples."""

    def test(score: Score) -> tuple[int, bool, int]:
        return score.variate, score.order == ANY_ORDER, score.order

    return (list(group) for _, group in groupby(sorted(scores, key=test), key=test))


def findings(
    scores: Sequence[Score],
    threshold: float,
    sample_map: SampleMap | None,
    first_sample: int = 0,
    known: Sequence[int] = (),
) -> list[Finding]:
    """One for each instruction, or stretch of samples, at the lowest order where it leaks.

    The single samples of the `known` addresses have their findings already.
    """
    found: list[Finding] = []
    width = len(scores[0].t)
    addresses = sample_map.addresses[first_sample:][:width].astype(np.int64) if sample_map else None
    explained = np.zeros(width, np.bool_) if addresses is None else np.isin(addresses, known)
    for test in by_test(scores):
        of_test = []
        for effect in dict.fromkeys(score.effect for score in test):
            alike = [score for score in test if score.effect == effect]
            for score, position, strength, count in _peaks(alike, threshold, addresses, explained):
                samples = (first_sample + at for at in score.samples(position))
                points = [Point(i, sample_map.locate(i) if sample_map else None) for i in samples]
                of_test.append(_finding(score, strength, points, count))
        found += sorted(of_test, key=lambda finding: (-finding.max_abs_t, finding.max_index))
    return found


def _peaks(
    scores: list[Score], threshold: float, addresses: NDArray[np.int64] | None, explained: Mask
) -> Iterator[tuple[Score, int, float, int]]:
    """The strongest score, position and |t| of each leak, and its size. Adds to `explained`."""
    over = [score.leaking(threshold) for score in scores]
    if not len(positions := reduce(np.union1d, (at for at, _ in over))):
        return
    strengths = np.zeros((len(scores), len(positions)))
    for row, (where, values) in zip(strengths, over, strict=True):
        row[np.searchsorted(positions, where)] = values
    ranking = np.argsort(-strengths.max(axis=0), kind="stable")
    keys = _keys(scores[0], positions, addresses)
    _, best, counts = np.unique(keys[ranking], return_index=True, return_counts=True)
    peaks = [(int(ranking[best[at]]), int(counts[at])) for at in np.argsort(best)]
    if scores[0].variate > 1:
        peaks = peaks[:MAX_FINDINGS_OF_A_MAP]
    else:
        peaks = [(at, count) for at, count in peaks if not explained[positions[at]]]
        explained[positions if addresses is None else np.isin(addresses, keys)] = True
    for at, count in peaks:
        strongest = int(strengths[:, at].argmax())
        yield scores[strongest], int(positions[at]), float(strengths[strongest, at]), count


def _keys(
    score: Score, positions: NDArray[np.intp], addresses: NDArray[np.int64] | None
) -> NDArray[np.int64]:
    """The same for the positions that make one finding."""
    if score.variate == 1:
        stretches = np.cumsum(np.diff(positions, prepend=positions[0]) > NEAR, dtype=np.int64)
        return stretches if addresses is None else addresses[positions]
    first, distance = np.divmod(positions, score.width)
    ends = np.array([first, first + distance])
    places = ends // NEAR if addresses is None else addresses[ends]
    return np.asarray(places[0] << 31 ^ places[1])


def _finding(score: Score, strength: float, points: list[Point], count: int) -> Finding:
    several = len(points) > 1
    return Finding(
        effect=score.effect,
        term=None,
        order=score.order,
        location=points[-1].location,
        partner=points[0].location if several else None,
        callers=(),
        max_abs_t=strength,
        max_index=points[-1].index,
        samples=count,
        combines=tuple(points) if several else (),
    )
