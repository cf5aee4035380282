"""What the emulator says each step did, and the power that this gives in each cycle."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leakbench.common.response import LEAD, TAPS

Floats = NDArray[np.floating[Any]]
Positions = NDArray[np.intp]
TAIL = TAPS - 1 - LEAD


@dataclass(frozen=True)
class Activity:
    """Of traces that took one path."""

    bits: NDArray[Any]
    """By step, trace and effect."""
    cycles: Positions
    """When each step's results show, by the cycle table."""
    addresses: NDArray[np.uint32]

    def of_traces(self, rows: NDArray[Any]) -> Self:
        # An index would leave each step's bits scattered in memory.
        return replace(self, bits=self.bits.take(rows, axis=1))

    def before(self, cycle: int) -> Self:
        steps = np.count_nonzero(self.cycles < cycle)
        return type(self)(self.bits[:steps], self.cycles[:steps], self.addresses[:steps])

    def centred(self) -> Self:
        return replace(self, bits=centred(self.bits))

    def by_cycle(self, positions: Positions, cycles: range) -> Floats:
        """The bits of each cycle whose response reaches `cycles`, for steps at `positions`."""
        summed = np.zeros((len(cycles) + TAPS - 1, *self.bits.shape[1:]), np.float32)
        for bits, row in zip(self.bits, (positions - cycles.start + TAIL).tolist(), strict=True):
            if 0 <= row < len(summed):
                summed[row] += bits
        return summed


def centred(values: NDArray[Any]) -> Floats:
    """Over the traces, which are the second axis. What all traces share says nothing of data."""
    return np.asarray(values - values.mean(axis=1, keepdims=True, dtype=np.float32), np.float32)


def lagged(by_cycle: Floats, tap: int) -> Floats:
    """For each cycle, the row of `Activity.by_cycle` that reaches it through this tap."""
    return by_cycle[TAPS - 1 - tap : len(by_cycle) - tap]


def power(by_cycle: Floats, responses: Floats) -> Floats:
    """By cycle and trace. `responses` has a row for each tap, and a column for each effect."""
    cycles, traces, effects = by_cycle.shape
    by_tap = responses.astype(np.float32) @ by_cycle.reshape(-1, effects).T
    parts = (lagged(each.reshape(cycles, traces), tap) for tap, each in enumerate(by_tap))
    return np.asarray(sum(parts))


def correlation(a: Floats, b: Floats) -> float:
    """Of two arrays that are already centred."""
    ab, aa, bb = (float(np.sum(x * y, dtype=np.float64)) for x, y in ((a, b), (a, a), (b, b)))
    return float(ab / np.sqrt(aa * bb)) if aa and bb else 0.0
