"""The parts of a fit, against plain versions and known answers."""

import numpy as np
import pytest

from leakbench.analysis.calibration import clock, sessions
from leakbench.analysis.calibration.activity import Activity, power
from leakbench.analysis.calibration.matching import UNPLACED, predicted_cycles
from leakbench.analysis.calibration.nudging import nudged
from leakbench.analysis.calibration.regression import Regression
from leakbench.analysis.calibration.weights import fitted_weights
from leakbench.capture.emulator.itemised import Itemiser, responses_of
from leakbench.capture.emulator.target import Emulator
from leakbench.capture.inputs.batches import Schedule
from leakbench.common.response import LEAD, TAPS
from leakbench.workflows.calibrate.suite import SUITE
from leakbench.workflows.loading import bench_of, load
from tests.calibrate import chip


@pytest.mark.parametrize("campaign", [SUITE, "twins/timing-leaky"])
def test_the_weighted_effects_are_the_emulators_sample(campaign):
    bench = bench_of(load(campaign, model="cortex-m4-strict"))
    batch = next(Schedule(bench.stimuli.seed, 0, 600).in_order(600))
    stimulus, itemiser = bench.stimuli.prepare(batch, False, False), Itemiser(bench)
    tally = itemiser.survey(stimulus)
    columns = np.arange(1, len(tally.addresses()), 2)
    items = itemiser.itemise(stimulus, tally, columns.tolist())
    recorded = Emulator(bench, False, False).record(batch, tally)
    summed = items.bits @ responses_of(bench.model)[LEAD]
    assert np.array_equal(summed.T, recorded.samples[:, columns])
    assert np.array_equal(items.reached.T, recorded.reached[:, columns])


def test_the_regression_is_least_squares_on_the_lagged_bits():
    rng, cycles = np.random.default_rng(2), range(5, 90)
    bits, positions = rng.normal(size=(80, 300, 3)), np.sort(rng.integers(0, 100, 80))
    design = np.zeros((len(cycles), 300, TAPS, 3))
    for step, position in enumerate(positions):
        for tap in range(TAPS):
            if (cycle := position + tap - LEAD) in cycles:
                design[cycle - cycles.start, :, tap] += bits[step]
    design, signal = design.reshape(-1, 3 * TAPS), rng.normal(size=(len(cycles), 300))
    by_cycle = Activity(bits, positions, positions).by_cycle(positions, cycles)
    found = (regression := Regression(by_cycle)).responses(signal)
    assert found.ravel() == pytest.approx(np.linalg.lstsq(design, signal.ravel())[0], abs=1e-4)
    assert power(by_cycle, found).ravel() == pytest.approx(design @ found.ravel(), abs=1e-4)
    textbook = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert regression.standard_errors(signal, found).ravel() == pytest.approx(textbook, rel=0.2)


def test_effects_that_always_come_together_or_never_are_unknown():
    rng = np.random.default_rng(3)
    by_cycle = rng.normal(size=(200, 200, 5)).astype(np.float32)
    by_cycle[:, :, 3], by_cycle[:, :, 4] = by_cycle[:, :, 2], 0
    signal = power(by_cycle, np.outer(np.eye(TAPS)[LEAD + 1], [1, 0, 1, 0, 1]))
    signal += rng.normal(size=signal.shape)
    found = (regression := Regression(by_cycle)).responses(signal)
    weights = fitted_weights(found, regression.standard_errors(signal, found))
    assert [weight.status for weight in weights] == ["present", "absent", *["unknown"] * 3]
    assert (weights[0].weight, weights[0].lag) == (pytest.approx(1, abs=0.02), 1)


def test_an_instruction_that_shows_early_is_moved_and_no_other():
    rng, table = np.random.default_rng(5), np.arange(10, 130)
    activity = Activity(rng.normal(size=(120, 40, 2)).astype(np.float32), table, table % 6)
    true = table - (activity.addresses == 2)
    responses = np.outer(np.eye(TAPS)[LEAD], [1, 0.5])
    signal = power(activity.by_cycle(true, range(140)), responses) + rng.normal(size=(140, 40))
    assert np.array_equal(nudged(activity, signal, table), true)
    assert np.array_equal(nudged(activity, signal, true), true)


def test_sessions_are_found_where_the_mean_trace_changes():
    rng = np.random.default_rng(6)
    values = rng.normal(size=(300, 200)) + np.outer(np.sin(np.arange(300)), rng.normal(size=200))
    assert sessions.changes(values) == []
    values += np.repeat(0.4 * rng.normal(size=(300, 3)), [100, 60, 40], axis=1)
    assert sessions.changes(values) == [100, 160]


@pytest.mark.parametrize("period", [4, 5, 6.7, 33.92])
def test_the_clock_is_found_even_below_a_stronger_harmonic(period):
    angle = 2 * np.pi * np.arange(8000) / period
    mean = np.cos(angle) + 1.5 * np.cos(2 * angle) + np.random.default_rng(4).normal(0, 0.3, 8000)
    assert clock.samples_per_cycle(mean)[0] == pytest.approx(period, rel=0.25 * period / 8000)


def test_a_measured_stretch_is_found_in_the_prediction_across_stalls():
    predicted, measured = chip.power(start=50).T, chip.sampled(chip.power(stalls=(60, 61, 120)))
    measured = clock.fold(measured, 4)[30:250]
    found = predicted_cycles(measured, predicted) - np.arange(30, 250)
    assert (found[10], found[85], found[200]) == (30, 28, 27)
    assert (predicted_cycles(measured, np.roll(predicted, 2, axis=1)) == UNPLACED).all()
