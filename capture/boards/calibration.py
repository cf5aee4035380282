"""What a few executions before a capture settle: the length of the call, and the gain."""

import math
from functools import partial
from itertools import islice

import numpy as np

from leakbench.capture.boards.calls import pilot_traces
from leakbench.capture.boards.coverage import LEAST_WINDOW_SAMPLES, Coverage
from leakbench.capture.boards.rig import Rig
from leakbench.capture.boards.scope import GAIN_RANGE_DB

PILOT_EXECUTIONS = 8
FIRST_GAIN_DB, CLIPPED_STEP_DB, ROUNDS = 25, 10, 6
# Of the way from the middle code to the ends. Rare peaks need the rest.
PEAK, ACCEPTED_PEAKS = 0.5, (0.35, 0.65)
FAINT, CLIPPED = 0.05, 0.99


def trigger_lengths(rig: Rig) -> tuple[int, int]:
    """The shortest and the longest, in cycles."""
    lengths = [
        rig.persist(partial(rig.shoot, trace, 0, LEAST_WINDOW_SAMPLES)).trigger_cycles
        for trace in islice(pilot_traces(rig.image.bench), PILOT_EXECUTIONS)
    ]
    return min(lengths), max(lengths)


def peak(rig: Rig, coverage: Coverage, gain_db: float) -> float:
    """At 1, a sample is clipped."""
    rig.persist(partial(rig.set_gain, gain_db))
    middle, highest = (rig.scope.levels - 1) / 2, 0.0
    count = max(2, PILOT_EXECUTIONS // len(coverage.windows))
    for trace in islice(pilot_traces(rig.image.bench), count):
        for window in coverage.windows:
            shot = rig.persist(partial(rig.shoot, trace, window.offset, window.samples, True))
            kept = shot.samples[coverage.positions[window.columns] - window.offset]
            highest = max(highest, float(np.abs(kept - middle).max()) / middle)
    return highest


def choose_gain(rig: Rig, coverage: Coverage) -> float:
    gain = float(FIRST_GAIN_DB)
    for _ in range(ROUNDS):
        found = peak(rig, coverage, gain)
        step = -CLIPPED_STEP_DB if found > CLIPPED else 20 * math.log10(PEAK / found)
        better = float(np.clip(round(gain + step), *GAIN_RANGE_DB))
        if ACCEPTED_PEAKS[0] <= found <= ACCEPTED_PEAKS[1] or better == gain:
            break
        gain = better
    return gain
