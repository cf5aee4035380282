"""Finds where a stretch of measured cycles lies in the power that a model predicts."""

import math

import numpy as np

from leakbench.analysis.calibration import alignment
from leakbench.analysis.calibration.activity import (
    Activity,
    Floats,
    Positions,
    centred,
    correlation,
)
from leakbench.common.response import LEAD, TAPS

NEAR, DEVIATIONS = 16, 6
UNPLACED = -1


def predicted_cycles(measured: Floats, predicted: Floats) -> Positions:
    """The predicted cycle of each measured one, or `UNPLACED` where the traces do not tell.

    `measured` is by cycle, trace and phase, and `predicted` by cycle and trace. Half of the traces
    are aligned, and the others must then correlate around each cycle.
    """
    wanted = alignment.sharpened(centred(predicted)[:, :, None], 0)
    phases = [alignment.sharpened(centred(measured), n) for n in range(measured.shape[2])]
    cycles, at_once = np.arange(len(measured)), np.eye(TAPS)[:, LEAD, None]
    guesses = [
        (guess, sign * signal)
        for signal in phases
        for guess, sign in zip(
            alignment.first_guesses(
                Activity(signal[:, ::2, None], cycles, cycles.astype(np.uint32)),
                wanted[:, ::2],
                at_once,
            ),
            (1, -1),
            strict=True,
        )
    ]
    (positions, _), signal = max(guesses, key=lambda each: each[0].score)
    inside = (positions >= 0) & (positions < len(wanted))
    held_out = signal[:, 1::2]
    matched = wanted[positions.clip(0, len(wanted) - 1), 1::2] * inside[:, None]
    for cycle in cycles:
        near = slice(max(cycle - NEAR, 0), cycle + NEAR + 1)
        chance = 1 / math.sqrt(held_out[near].size)
        inside[cycle] &= correlation(held_out[near], matched[near]) > DEVIATIONS * chance
    return np.where(inside, positions, UNPLACED)
