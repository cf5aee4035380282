"""Least squares for each effect's response, without forming the matrix of lagged bits."""

import numpy as np

from leakbench.analysis.calibration.activity import Floats, lagged, power
from leakbench.common.response import TAPS

# Relative to each column's own variance. The first steadies a fit to few inputs; the second only
# keeps the matrix regular, so that effects that always come together get huge errors.
RIDGE, REGULAR = 10.0, 1e-7


class Regression:
    """`by_cycle` is that of `Activity`, for the cycles of the signals to fit."""

    def __init__(self, by_cycle: Floats) -> None:
        self._by_cycle, effects = by_cycle, by_cycle.shape[2]
        cycles, gram = len(by_cycle) - TAPS + 1, np.zeros((TAPS, effects, TAPS, effects))
        for distance in range(TAPS):
            products = by_cycle[: len(by_cycle) - distance].swapaxes(1, 2) @ by_cycle[distance:]
            # All taps share their cycles but for a few at each end.
            shared = products[TAPS - 1 : cycles].sum(axis=0, dtype=np.float64)
            for tap in range(distance, TAPS):
                own = products[TAPS - 1 - tap :][:cycles]
                ends = np.concatenate([own[:tap], own[max(tap, cycles + tap + 1 - TAPS) :]])
                block = shared + ends.sum(axis=0, dtype=np.float64)
                gram[tap, :, tap - distance], gram[tap - distance, :, tap] = block, block.T
        self._gram = gram.reshape(TAPS * effects, -1)
        self._points = cycles * by_cycle.shape[1]

    def responses(self, signal: Floats) -> Floats:
        """By tap and effect, for a signal by cycle and trace."""
        effects = self._by_cycle.shape[2]
        rows = (lagged(self._by_cycle, tap).reshape(-1, effects) for tap in range(TAPS))
        moments = np.concatenate([signal.ravel() @ each for each in rows])
        regular, scale = self._regular(RIDGE / self._points)
        return np.asarray(scale * np.linalg.solve(regular, scale * moments)).reshape(TAPS, effects)

    def standard_errors(self, signal: Floats, responses: Floats) -> Floats:
        """The larger of the textbook's, and the sandwich estimate that takes each trace as a
        cluster: a trace's residuals are not independent. Infinite where nothing varied."""
        residual = signal - power(self._by_cycle, responses)
        scores = np.hstack(
            [np.einsum("ct,cte->te", residual, lagged(self._by_cycle, tap)) for tap in range(TAPS)]
        )
        regular, scale = self._regular(REGULAR)
        inverse = np.linalg.inv(regular) * np.outer(scale, scale)
        clustered = np.sum((scores @ inverse) ** 2, axis=0)
        variances = np.maximum(np.diag(inverse) * np.mean(residual**2), clustered)
        return np.where(np.diag(self._gram) > 0, np.sqrt(variances), np.inf).reshape(TAPS, -1)

    def _regular(self, ridge: float) -> tuple[Floats, Floats]:
        """The normal equations with a diagonal of one and the ridge, and each column's factor."""
        diagonal = np.diag(self._gram)
        scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
        return self._gram * np.outer(scale, scale) + max(ridge, REGULAR) * np.eye(len(scale)), scale
