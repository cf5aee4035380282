"""The tests on pairs and triples of samples: their size, their limit, and their scores."""

from collections.abc import Iterator
from math import comb
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from leakbench.analysis.statistics.scores import Score, curve_name
from leakbench.analysis.statistics.sums import Doubles, Pair, Products
from leakbench.analysis.statistics.threshold import MIN_TRACES
from leakbench.common.errors import InputError
from leakbench.common.memory import free_bytes
from leakbench.results.findings import COMBINED

NAMES = {2: "bivariate", 3: "trivariate"}
MAX_BYTES = 2 << 30
# The multiply-adds of a batch: about a second, which is how long Ctrl-C has to wait.
BATCH_PRODUCTS = 1 << 34


class Multivariate(Struct, frozen=True):
    samples: int
    variates: tuple[int, ...]
    distance: int
    """From the first to the last sample of a pair or triple, at most."""
    tiled: bool = False
    """The pairs are too many to sum at once, and go through `tiles`."""

    @classmethod
    def of(
        cls, samples: int, bivariate: bool, trivariate: bool, distance: int | None, classes: int
    ) -> Self | None:
        """Raises `InputError` past the limit for triples, and names a distance within it."""
        if not (variates := (2,) * bivariate + (3,) * trivariate):
            if distance is not None:
                raise InputError("max_distance is for the bivariate and trivariate tests")
            return None
        name, least = NAMES[variates[-1]], variates[-1] - 1
        if distance is not None and distance < least:
            raise InputError(f"the {name} test needs a max_distance of {least} or more")
        if samples <= least:
            raise InputError(f"the {name} test needs {least + 1} samples, not {samples}")
        wanted = cls(samples, variates, min(distance or samples, samples - 1))
        if not trivariate:  # a set of many traces needs the sums twice over
            limit = min(MAX_BYTES, free_bytes() // 2)
            return replace(wanted, tiled=not wanted._fits(classes, limit))
        if wanted._fits(classes, limit := min(MAX_BYTES, free_bytes())):
            return wanted
        low, high = least - 1, wanted.distance
        while high - low > 1:
            middle = (low + high) // 2
            fits = cls(samples, variates, middle)._fits(classes, limit)
            low, high = (middle, high) if fits else (low, middle)
        raise InputError(
            f"the {name} test on {samples:,} samples would pass the limit of "
            f"{limit / 2**30:.2g} GiB for its sums; test fewer samples"
            + f", or give --max-distance {low}"
            * (low >= least)
        )

    def count(self, variate: int) -> int:
        """The pairs or triples: those of each full window, and those within the last."""
        inside = comb(self.distance, variate)
        return (self.samples - self.distance) * comb(self.distance, variate - 1) + inside

    def bytes_per_class(self) -> int:
        return Products.bytes_per_class(self.samples, self.variates[-1], self.distance)

    def batch_traces(self) -> int:
        return BATCH_PRODUCTS // (self.bytes_per_class() // 8)

    def sums(self, centre: Doubles, classes: int) -> Products:
        return Products(centre, self.variates[-1], self.distance, classes)

    def scores(self, sums: Products, pair: Pair, fixed_value: int, scalib: bool) -> Iterator[Score]:
        for variate in self.variates:
            t, middles = (sums.pairs(pair), None) if variate == 2 else sums.triples(pair, scalib)
            enough = sums.counts[list(pair)].min() >= MIN_TRACES[variate][1]
            overflowed = np.isnan(t)
            t[overflowed] = 0
            name = curve_name(NAMES[variate], fixed_value)
            yield Score(
                order=variate,
                variate=variate,
                effect=COMBINED,
                comparisons=self.count(variate) if enough and not overflowed.any() else 0,
                t=t,
                middles=middles,
                curves={name: t} | ({} if middles is None else {f"{name}_middle": middles}),
            )

    def _fits(self, classes: int, limit: int) -> bool:
        # The exact size takes time in proportion to it, so first rule out what is far too large.
        variate = self.variates[-1]
        least = classes * 8 * 2**variate * self.count(variate)
        return least <= limit and classes * self.bytes_per_class() <= limit
