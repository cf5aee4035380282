"""Moves single instructions against their neighbours, after the alignment has found the stalls.

A step can show earlier or later than the cycle table says and delay nothing, as a buffered store
does. Viterbi's algorithm seldom finds that: it takes two changes, and the responses have already
been fitted to the wrong place. Here all executions of an instruction move together, and each place
is judged by the least squares that are fitted to it. A move changes only the few products that the
instruction has a part in, so that costs little.
"""

import numpy as np

from leakbench.analysis.calibration.activity import Activity, Floats, Positions
from leakbench.common.response import LEAD, TAPS

REACH, ROUNDS = 2, 2
INSTRUCTIONS = 32
"""Only so many are tried: those that handle the most data."""
EVIDENCE = 10
"""The logarithm of the likelihood ratio that a move needs; noise gives it once in 22,000 tries."""
RIDGE = 1e-4
"""Well above the rounding of products in single precision."""

_SHIFTS = np.arange(-REACH, REACH + 1)
_TAPS, _LAGS = np.arange(TAPS), np.arange(1 - TAPS, TAPS)
_FAR = TAPS - 1 + REACH


def nudged(activity: Activity, signal: Floats, positions: Positions) -> Positions:
    """`activity` and `signal` are centred."""
    inside = np.flatnonzero((positions >= 0) & (positions < len(signal)))
    bits = activity.bits[inside]
    if not bits.any():
        return positions
    placed = _Placed(bits[:, :, bits.any(axis=(0, 1))], positions[inside], signal)
    _, instructions = np.unique(activity.addresses[inside], return_inverse=True)
    energies = np.bincount(instructions, np.einsum("ste,ste->s", bits, bits))
    busiest = np.argsort(-energies)[: min(INSTRUCTIONS, np.count_nonzero(energies))]
    moved = positions.copy()
    for _ in range(ROUNDS):
        before = moved.copy()
        for instruction in busiest:
            steps = np.flatnonzero(instructions == instruction)
            moved[inside[steps]] += placed.move(steps)
        if np.array_equal(moved, before):
            break
    return moved


class _Placed:
    """Steps in their cycles, and the normal equations of their responses."""

    def __init__(self, bits: Floats, positions: Positions, signal: Floats) -> None:
        margin = _FAR + ROUNDS * REACH
        self._bits, self._rows = bits, positions + margin
        self._signal = np.pad(signal, ((margin, margin), (0, 0)))[:, :, None]
        self._by_cycle = np.zeros((len(self._signal), *bits.shape[1:]), np.float32)
        self._add(steps := np.arange(len(bits)), 1)
        self._products = self._against(steps, self._by_cycle)[_FAR + _LAGS]
        self._moments = self._against(steps, self._signal)[_FAR - LEAD + _TAPS]
        during = signal[positions.min() : positions.max() + 1]
        unexplained = np.vdot(during, during) - _explained(self._products, self._moments)
        self._variance = abs(float(unexplained)) / during.size

    def move(self, steps: Positions) -> int:
        """Shifts these steps to where the fit is best, and returns by how many cycles."""
        self._add(steps, -1)
        others = self._against(steps, self._by_cycle)[_FAR + _SHIFTS[:, None] + _LAGS]
        others += others[:, ::-1].swapaxes(2, 3)
        own = self._against(steps, self._signal)[_FAR - LEAD + _SHIFTS[:, None] + _TAPS]
        products, moments = (
            self._products + others - others[REACH],
            self._moments + own - own[REACH],
        )
        explained = np.array([*map(_explained, products, moments)])
        explained[REACH] += 2 * EVIDENCE * self._variance
        best = int(np.argmax(explained))
        self._products, self._moments = products[best], moments[best]
        self._rows[steps] += _SHIFTS[best]
        self._add(steps, 1)
        return int(_SHIFTS[best])

    def _add(self, steps: Positions, sign: int) -> None:
        for step in steps:
            self._by_cycle[self._rows[step]] += sign * self._bits[step]

    def _against(self, steps: Positions, values: Floats) -> Floats:
        """The steps' bits times the values up to `_FAR` cycles away, by distance and effect."""
        total = np.zeros((2 * _FAR + 1, self._bits.shape[2], values.shape[2]))
        for step, row in zip(steps, self._rows[steps], strict=True):
            total += self._bits[step].T @ values[row - _FAR : row + _FAR + 1]
        return total


def _explained(products: Floats, moments: Floats) -> float:
    """The sum of the squares of the best fit."""
    gram = products[TAPS - 1 + _TAPS[:, None] - _TAPS].swapaxes(1, 2).reshape(moments.size, -1)
    gram[np.diag_indices_from(gram)] *= 1 + RIDGE
    return float(moments.ravel() @ np.linalg.solve(gram, moments.ravel()))
