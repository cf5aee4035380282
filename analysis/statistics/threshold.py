"""What |t| must exceed, and what a test at that threshold can see."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

Sizes = tuple[int, int]
"""The traces in the two classes of one fixed value."""

DEFAULT_ALPHA = 1e-5
NORMAL_95 = 1.645
# The traces a class that a point needs to be tested by itself: the usual number, and the least
# that a short run gets by with. Below these, t on noise-free samples is far from Student's.
MIN_TRACES = {1: (30, 20), 2: (100, 50), 3: (500, 100)}


def ding(alpha: float, comparisons: int, degrees_of_freedom: ArrayLike) -> NDArray[Any]:
    """Holds false alarms over all comparisons to alpha (Ding et al., CARDIS 2017).

    `log1p` and `expm1` keep the level exact where 1 - alpha is too near 1 for a double.
    """
    level = -math.expm1(math.log1p(-alpha) / max(comparisons, 1))
    return student_quantile(np.asarray(degrees_of_freedom, np.float64), level / 2)


def student_quantile(degrees: NDArray[np.float64], tail: float) -> NDArray[Any]:
    """What t exceeds with the probability `tail`. Importing SciPy takes longer than a short run,
    so where Fisher's expansion (Abramowitz and Stegun, 26.7.5) is good to 1e-7, that serves."""
    z = -NormalDist().inv_cdf(tail) if tail > 0 else math.inf
    if (degrees < 6 * max(z, 5) ** 2).any():
        from scipy.special import stdtrit

        return np.asarray(-stdtrit(degrees, tail))
    terms = [
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (z**3 + z) / 4,
        z,
    ]
    return np.asarray(np.polyval(terms, 1 / degrees))


def detectable_effect(threshold: float, traces: float) -> float:
    """The difference between the classes, in standard deviations, found 95% of the time."""
    return 2 * (threshold + NORMAL_95) / math.sqrt(traces)


class Threshold(Struct, frozen=True):
    """The one threshold of a run, over all of its tests."""

    alpha: float
    comparisons: int
    value: float

    @classmethod
    def of(cls, alpha: float, comparisons: int, sizes: Sequence[Sizes]) -> Self:
        degrees = min(_degrees_of_freedom(*each) for each in sizes)
        return cls(alpha, comparisons, float(ding(alpha, comparisons, degrees)))

    def scale(self, smaller_class: NDArray[Any]) -> NDArray[Any]:
        """The factor on t where only some traces have a sample: the classes need not be balanced
        there, the smaller one bounds the degrees of freedom, and Student's quantile is larger."""
        return np.asarray(self.value / ding(self.alpha, self.comparisons, smaller_class - 1))


def _degrees_of_freedom(a: int, b: int) -> float:
    """Welch and Satterthwaite's, if the classes are alike."""
    if abs(a - b) <= 1:
        return a + b - 2
    return (1 / a + 1 / b) ** 2 / (1 / (a * a * (a - 1)) + 1 / (b * b * (b - 1)))
