"""Puts each emulated step on a measured cycle.

The cycle table is nearly right, so a step's offset from it seldom changes. Viterbi's algorithm
finds the offsets under which the predicted power best follows the measured one across the traces,
at a price for each change. The responses are then fitted, and the steps placed again.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leakbench.analysis.calibration.activity import Activity, Floats, Positions, power
from leakbench.analysis.calibration.nudging import nudged
from leakbench.analysis.calibration.regression import Regression

EARLIEST = 128
"""The call may begin this many cycles before the traces do."""
MAX_CHANGE = 4
CHANGES = np.arange(-MAX_CHANGE, MAX_CHANGE + 1)
BAND, ROUNDS = 32, 4
# The price of a change, in what a step adds to the score on average when it is in its place.
PRICE, PRICE_PER_CYCLE = 1.0, 0.5
# With few traces the score is noise, and a change must stand out from that: in standard deviations.
NOISE_PRICE = 3.0
DEAR = (8, 8, 4)
"""Factors on those prices."""
USUAL_STRENGTH = 0.45
"""The correlation that is assumed until a fit tells."""
WORTH_NUDGING = 0.05
"""The share of the variance that a fit must explain before details matter."""


class Placement(NamedTuple):
    positions: Positions
    score: float


def sharpened(samples: Floats, phase: int) -> Floats:
    """By cycle and trace: what is new at this phase. The supply's capacitors smear each cycle
    over the next ones, so this takes out what the cycle before predicts."""
    signal = samples[:, :, phase]
    before = np.concatenate([np.zeros_like(signal[:1]), signal[:-1]])
    new = signal - before * (np.vdot(before, signal) / max(np.vdot(before, before), 1e-30))
    return np.asarray(new / max(new.std(), 1e-30))


def covered(positions: Positions, cycles: int) -> range:
    """The measured cycles in which the call runs."""
    return range(max(int(positions.min()), 0), min(int(positions.max()) + 1, cycles))


def first_guesses(activity: Activity, signal: Floats, responses: Floats) -> list[Placement]:
    """For a signal that rises with the power, and for one that falls."""
    offsets = range(-EARLIEST, len(signal))
    scores, spread = _scores(activity, activity.cycles, signal, responses, offsets)
    prices = _prices(activity, activity.cycles, spread, signal.shape[1], USUAL_STRENGTH, tied=False)
    return [_viterbi(activity.cycles, sign * scores, prices, offsets) for sign in (1, -1)]


def align(activity: Activity, signal: Floats, guess: Positions) -> Positions:
    if not signal.any():
        return guess
    starts = {start.tobytes(): start for start in (guess, _steadied(activity, signal, guess))}
    best = max((_refined(activity, signal, s) for s in starts.values()), key=lambda p: p.score)
    if best.score < WORTH_NUDGING:
        return best.positions
    moved = nudged(activity, signal, best.positions)
    if np.array_equal(moved, best.positions):
        return moved
    return _refined(activity, signal, moved).positions


def _steadied(activity: Activity, signal: Floats, positions: Positions) -> Positions:
    """A first guess can mistake an effect's lag for a stall, and responses that are fitted to it
    then keep it there. So this aligns the table afresh to them, with changes made dear."""
    table, departures = activity.cycles, positions - activity.cycles
    offsets = range(int(departures.min()) - MAX_CHANGE, int(departures.max()) + MAX_CHANGE + 1)
    for factor in DEAR:
        if not (cycles := covered(positions, len(signal))):
            break
        regression = Regression(activity.by_cycle(positions, cycles))
        responses = regression.responses(signal[cycles.start : cycles.stop])
        scores, spread = _scores(activity, table, signal, responses, offsets)
        prices = _prices(activity, table, spread, signal.shape[1], USUAL_STRENGTH, tied=False)
        positions, before = _viterbi(table, scores, factor * prices, offsets).positions, positions
        if np.array_equal(positions, before):
            break
    return positions


def _refined(activity: Activity, signal: Floats, positions: Positions) -> Placement:
    """Its score is the share of the signal's variance that the fit explains."""
    offsets, best = range(-BAND, BAND + 1), Placement(positions, 0.0)
    for _ in range(ROUNDS):
        if not (cycles := covered(positions, len(signal))):
            break
        by_cycle, wanted = activity.by_cycle(positions, cycles), signal[cycles.start : cycles.stop]
        responses = Regression(by_cycle).responses(wanted)
        explained = float(np.sum(power(by_cycle, responses) ** 2))
        best = max(best, Placement(positions, explained / signal.size), key=lambda p: p.score)
        scores, spread = _scores(activity, positions, signal, responses, offsets)
        strength = np.sqrt(explained / wanted.size)
        prices = _prices(activity, positions, spread, signal.shape[1], strength, tied=True)
        positions, before = _viterbi(positions, scores, prices, offsets).positions, positions
        if np.array_equal(positions, before):
            break
    return best


def _scores(
    activity: Activity, positions: Positions, signal: Floats, responses: Floats, offsets: range
) -> tuple[Floats, float]:
    """By step and offset: the product of the predicted and the measured power, over the traces and
    the cycles up to the step's own. Also the root mean square of the prediction."""
    ends = np.maximum.accumulate(positions)
    cycles = range(int(ends[0]), int(ends[-1]) + 1)
    predicted = power(activity.by_cycle(positions, cycles), responses)
    padded = np.zeros((len(cycles) + len(offsets) - 1, signal.shape[1]), np.float32)
    first = cycles.start + offsets.start
    inside = signal[max(first, 0) : max(first + len(padded), 0)]
    padded[max(-first, 0) :][: len(inside)] = inside
    sums = np.zeros((len(cycles) + 1, len(offsets)), np.float32)
    for start in range(0, len(cycles), BAND):
        block = predicted[start : start + BAND]
        products = block @ padded[start : start + len(block) + len(offsets) - 1].T
        windows = sliding_window_view(products, len(offsets), axis=1)
        sums[start + 1 :][: len(block)] = np.diagonal(windows).T
    totals = np.cumsum(sums, axis=0)[ends - cycles.start + 1]
    return np.diff(totals, axis=0, prepend=np.float32(0)), float(np.sqrt(np.mean(predicted**2)))


def _prices(
    activity: Activity,
    positions: Positions,
    spread: float,
    traces: int,
    strength: float,
    tied: bool,
) -> Floats:
    """By step and change. An instruction takes the same time in each execution, so with `tied`
    what is free is its usual departure from the table, and not the table."""
    departures = np.diff(positions - activity.cycles, prepend=positions[0] - activity.cycles[0])
    usual = np.zeros_like(departures)
    if tied:
        before = np.roll(activity.addresses, 1).astype(np.uint64)
        _, edges = np.unique(before << np.uint64(32) | activity.addresses, return_inverse=True)
        for edge in np.unique(edges[departures != 0]):
            usual[edges == edge] = np.rint(departures[edges == edge].mean())
    distances = np.abs((departures - usual)[:, None] + CHANGES)
    unit = spread * max(traces * strength, NOISE_PRICE * np.sqrt(traces))
    return np.asarray(unit * (PRICE * (distances > 0) + PRICE_PER_CYCLE * distances), np.float32)


def _viterbi(positions: Positions, scores: Floats, prices: Floats, offsets: range) -> Placement:
    steps, width = scores.shape
    best = np.full((steps, width + 2 * MAX_CHANGE), -np.inf, np.float32)
    # Row k of a step's window has the scores of the offsets that CHANGES[k] leads from.
    windows = sliding_window_view(best, width, axis=1)[:, ::-1]
    best[0, MAX_CHANGE:-MAX_CHANGE] = scores[0]
    for step in range(1, steps):
        arriving = (windows[step - 1] - prices[step][:, None]).max(axis=0)
        best[step, MAX_CHANGE:-MAX_CHANGE] = arriving + scores[step]
    path = np.full(steps, np.argmax(best[-1]) - MAX_CHANGE)
    step = steps - 1
    while step:  # back to the change before, which is seldom near
        changes = CHANGES[np.argmax(windows[:step, :, path[step]] - prices[1 : step + 1], axis=1)]
        step = int(np.flatnonzero(changes).max(initial=0))
        path[: step + 1] -= changes[step]
    return Placement(positions + offsets.start + path, float(best[-1].max()))
