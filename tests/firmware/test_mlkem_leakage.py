"""Short runs of every ML-KEM campaign. benchmarks/mlkem.py has the long ones."""

import pytest

from tests.firmware.bundled import assert_passes, both_compilers, build, evaluate, family

CONTROL = "mlkem/compare-noise-control"
FUNCTIONS = [name for name in family("mlkem/") if "decaps" not in name and name != CONTROL]
CYCLE_LIMIT = 2_500_000


@pytest.mark.parametrize("name", FUNCTIONS)
@both_compilers
def test_function_passes_and_leaks_with_masks_off(name, compiler):
    assert_passes(evaluate(build(name, compiler, traces=2_000)))


@both_compilers
def test_fixed_plus_noise_catches_early_unmasking(compiler):
    report = evaluate(build(CONTROL, compiler))

    assert report.verdict == "leak"
    assert {f.location.function for f in report.findings if f.effect == "value"} == {
        "compare_unmasking_early"
    }


@pytest.mark.parametrize("name", ["mlkem/decaps", "mlkem/decaps-f4-rng"])
def test_decapsulation_passes_as_a_whole_within_its_cycles(name):
    report = evaluate(build(name, traces=1_024))

    assert_passes(report)
    assert report.samples >= report.instructions
    assert report.cycles <= CYCLE_LIMIT
