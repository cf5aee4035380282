"""Samples pairs of faults. The second lies on the route that the first one causes.

A skipped check leads into code that a run without faults never reaches, and a second check there
is just what a second fault is for.
"""

from collections.abc import Callable

import numpy as np

from leakbench.capture.faults.space import STRIKE, FaultSpace, Numbers, Strikes, sample

FOLLOWED_STEPS = 10_000_000
FEWEST_FOLLOWED, MOST_FOLLOWED = 16, 4096


class Pairs:
    """In the pair (a, b), b is numbered in `after(a)`. The two routes agree up to a, so b > a."""

    def __init__(self, space: FaultSpace, after: Callable[[int], FaultSpace]) -> None:
        self._space, self._after = space, after
        self._seconds: dict[int, Strikes] = {}
        self.followed = self.possible = 0
        """First faults whose routes were taken, and the pairs that begin with those."""

    def choose(self, seed: int, count: int) -> Numbers:
        space = self._space
        affordable = max(FOLLOWED_STEPS // len(space.route.addresses), FEWEST_FOLLOWED)
        self.followed = min(space.size, count, affordable, MOST_FOLLOWED)
        firsts = sample(seed, self.followed, space.size, "first faults").tolist()
        # All the routes together may not fit in memory, so each is taken twice.
        starts = np.cumsum([0, *(len(self.followers(first)) for first in firsts)])
        self.possible = int(starts[-1])
        chosen = sample(seed, min(count, self.possible), self.possible)
        groups = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        pairs = (
            self.named(first, group - start + first + 1)
            for first, start, group in zip(firsts, starts, groups, strict=False)
            if len(group)
        )
        return np.concatenate([np.empty((0, 2), np.int64), *pairs])

    def followers(self, first: int) -> range:
        return range(first + 1, self._after(first).size)

    def named(self, first: int, seconds: Numbers) -> Numbers:
        """`seconds` ascend."""
        self._seconds[first] = self._after(first).strikes(seconds)
        return np.stack([np.full_like(seconds, first), seconds], axis=1)

    def second_strikes(self, pairs: Numbers) -> Strikes:
        """For pairs that were chosen or named."""
        strikes, order = np.empty(len(pairs), STRIKE), np.argsort(pairs[:, 0], kind="stable")
        firsts, starts = np.unique(pairs[order, 0], return_index=True)
        for first, rows in zip(firsts.tolist(), np.split(order, starts[1:]), strict=False):
            known = self._seconds[first]
            strikes[rows] = known[np.searchsorted(known["number"], pairs[rows, 1])]
        return strikes
