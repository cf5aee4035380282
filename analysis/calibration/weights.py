"""From fitted responses to what can be said of each effect."""

import numpy as np

from leakbench.analysis.calibration.activity import Floats
from leakbench.common.response import LEAD
from leakbench.results.calibration import FittedWeight

SIGNIFICANT = 4.5
"""In standard errors; as for a t-test, since each effect has several taps."""
NEGLIGIBLE = 0.05
"""An effect is absent only if this share of the strongest weight would have shown."""
UNDERSHOOT = 0.5
"""A scope's coupling makes a response dip below zero, but by less than this share of its peak."""


def fitted_weights(responses: Floats, errors: Floats) -> list[FittedWeight]:
    """Both by tap and effect."""
    shows = np.abs(responses) > SIGNIFICANT * errors
    strongest = np.max(responses * shows)
    weights = []
    for response, error, seen in zip(responses.T, errors.T, shows.T, strict=True):
        peak = int(np.argmax(response))
        absent = not seen.any() and SIGNIFICANT * error.max() < NEGLIGIBLE * strongest
        # No effect saves power. One that seems to stands in for something that the model lacks.
        present = seen[peak] and response[peak] > -response.min() / UNDERSHOOT
        weights.append(
            FittedWeight(
                status="present" if present else "absent" if absent else "unknown",
                weight=float(response[peak]),
                standard_error=float(error[peak]) if np.isfinite(error[peak]) else None,
                lag=peak - LEAD if present else 0,
                response=tuple(response.tolist()),
            )
        )
    return weights
