"""Fits each effect's response to traces, and tests the fit on inputs that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.analysis.calibration import alignment, sessions
from leakbench.analysis.calibration.activity import (
    Activity,
    Floats,
    Positions,
    centred,
    correlation,
    power,
)
from leakbench.analysis.calibration.regression import Regression
from leakbench.common.response import LEAD

FOLDS, SHUFFLES, STRETCHES = 6, 32, 8
ALIGNING_INPUTS = 256
"""More add little to an alignment, which takes most of the time."""


@dataclass(frozen=True)
class Fit:
    phase: int
    """The sample of each cycle that follows the data best."""
    sign: int
    """Of the measured signal's change as the power rises."""
    positions: Positions
    cycles: range
    responses: Floats
    """By tap and effect, for one bit, in the traces' units and with the sign taken out."""

    def predict(self, activity: Activity, cycles: range) -> Floats:
        return self.sign * power(activity.by_cycle(self.positions, cycles), self.responses)


@dataclass(frozen=True)
class Inputs:
    """Traces with the same inputs are one to a fit, or it would be tested on what it has seen."""

    activity: Activity
    """Of each distinct input."""
    samples: Floats
    """By cycle, trace and phase, less the mean trace of each session."""
    sessions: int
    of_trace: NDArray[np.intp]
    means: Floats
    """By cycle, input and phase."""

    @classmethod
    def of(cls, activity: Activity, samples: Floats) -> "Inputs":
        # Where the inputs come in blocks, a change of the mean is signal.
        in_blocks = sessions.changes(activity.bits.sum(axis=2, dtype=np.float32))
        joins = [] if in_blocks else sessions.changes(np.concatenate(samples.transpose(2, 0, 1)))
        samples = np.concatenate([*map(centred, np.split(samples, joins, axis=1))], axis=1)
        numbers: dict[bytes, int] = {}
        rows = (bits.tobytes() for bits in activity.bits.swapaxes(0, 1))
        of_trace = np.array([numbers.setdefault(row, len(numbers)) for row in rows])
        _, firsts, counts = np.unique(of_trace, return_index=True, return_counts=True)
        sums = np.add.reduceat(samples[:, np.argsort(of_trace)], counts.cumsum() - counts, axis=1)
        means = sums / counts[:, None].astype(np.float32)
        return cls(activity.of_traces(firsts), samples, len(joins) + 1, of_trace, means)

    def __len__(self) -> int:
        return int(self.means.shape[1])


@dataclass(frozen=True)
class Validation:
    """Each trace is predicted by a fit, alignment included, that never saw its input."""

    measured: Floats
    predicted: Floats
    """Both centred, by cycle of the fit and trace."""
    correlation: float
    shuffled: list[float]
    """The same with each trace given another's input."""
    stretches: list[float]
    """The correlation in successive parts of the call, which handle equally much data."""


def fit(inputs: Inputs, rows: NDArray[Any], prior: Floats, phase: int | None = None) -> Fit:
    """From the inputs in `rows`. `prior` are the responses that the first alignment assumes."""
    few = rows[:: -(-len(rows) // ALIGNING_INPUTS)]
    activity, samples = inputs.activity.of_traces(few).centred(), centred(inputs.means[:, few])
    guesses = [
        (guess, each, sign)
        for each in (range(samples.shape[2]) if phase is None else [phase])
        for guess, sign in zip(
            alignment.first_guesses(activity, alignment.sharpened(samples, each), prior),
            (1, -1),
            strict=True,
        )
    ]
    guess, phase, sign = max(guesses, key=lambda each: each[0].score)
    positions = alignment.align(activity, alignment.sharpened(samples, phase), guess.positions)
    cycles = alignment.covered(positions, len(samples)) or range(1)
    by_cycle = inputs.activity.of_traces(rows).centred().by_cycle(positions, cycles)
    signal = sign * centred(inputs.means[cycles.start : cycles.stop, rows, phase])
    return Fit(phase, sign, positions, cycles, Regression(by_cycle).responses(signal))


def validate(inputs: Inputs, prior: Floats, whole: Fit) -> Validation:
    """`whole` gives only the phase, and the cycles to compare."""
    numbers, activity, cycles = np.arange(len(inputs)), inputs.activity.centred(), whole.cycles
    measured = centred(inputs.samples[cycles.start : cycles.stop, :, whole.phase])
    shifts = np.unique(np.linspace(0, len(inputs) - 1, SHUFFLES + 1).astype(np.intp))
    predicted, sums = np.empty_like(measured), np.zeros((len(shifts), 2))
    for fold in range(FOLDS):
        seen = numbers[numbers % FOLDS != fold]
        of_input = fit(inputs, seen, prior, whole.phase).predict(activity, cycles)
        held_out = np.flatnonzero(inputs.of_trace % FOLDS == fold)
        own, wanted = inputs.of_trace[held_out], measured[:, held_out]
        predicted[:, held_out] = of_input[:, own]
        for row, shift in zip(sums, shifts, strict=True):
            other = of_input[:, (own + shift) % len(inputs)]
            row += np.vdot(other, wanted), np.vdot(other, other)
    scales = np.sqrt(sums[:, 1] * np.sum(measured**2, dtype=np.float64))
    correlations = (sums[:, 0] / np.where(scales > 0, scales, np.inf)).tolist()
    stretches = [correlation(measured[s], predicted[s]) for s in _stretches(activity, whole)]
    return Validation(measured, predicted, correlations[0], correlations[1:], stretches)


def _stretches(activity: Activity, whole: Fit) -> Iterator[slice]:
    """By what the code does, and not by the fit, which ignores what it cannot explain."""
    spread = activity.by_cycle(whole.positions, whole.cycles).std(axis=1).sum(axis=1)
    so_far = np.cumsum(spread[-LEAD - len(whole.cycles) : -LEAD])
    edges = np.searchsorted(so_far, np.linspace(0, so_far[-1], STRETCHES + 1)[1:-1])
    edges = np.unique([0, *edges, len(so_far)])
    return map(slice, edges[:-1], edges[1:])


def standard_errors(inputs: Inputs, whole: Fit) -> Floats:
    """By tap and effect. They take the alignment as right."""
    cycles = whole.cycles
    regression = Regression(inputs.activity.centred().by_cycle(whole.positions, cycles))
    signal = whole.sign * centred(inputs.means[cycles.start : cycles.stop, :, whole.phase])
    return regression.standard_errors(signal, whole.responses)


def pulse(inputs: Inputs, whole: Fit) -> list[float]:
    """How much of a cycle's power shows in the fit's sample, and in each of the next."""
    predicted = whole.predict(inputs.activity.centred(), whole.cycles)
    phases, slopes = inputs.means.shape[2], []
    for late, phase in (divmod(whole.phase + step, phases) for step in range(phases)):
        measured = inputs.means[whole.cycles.start + late : whole.cycles.stop + late, :, phase]
        slopes.append(float(np.vdot(centred(measured), predicted[: len(measured)])))
    return [slope / slopes[0] for slope in slopes]


def fixed_model(inputs: Inputs, whole: Fit, weights: Floats) -> float:
    """The correlation of these weights with no response, on the fit's alignment and at their best
    common lag."""
    cycles, activity = whole.cycles, inputs.activity.centred()
    measured = whole.sign * centred(inputs.samples[cycles.start : cycles.stop, :, whole.phase])
    summed = (activity.by_cycle(whole.positions, cycles) @ weights)[:, inputs.of_trace]
    lags = range(len(summed) - len(cycles) + 1)
    return max(correlation(measured, summed[lag:][: len(cycles)]) for lag in lags)
