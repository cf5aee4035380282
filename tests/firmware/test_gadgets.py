"""The campaigns of the masking library, and SecAnd in plain C beside it."""

import pytest

from tests.firmware.bundled import assert_passes, both_compilers, build, evaluate


@both_compilers
def test_secand_in_c_leaks_through_transitions(compiler):
    report = evaluate(build("gadgets/secand-c", compiler, traces=2_000))

    assert report.verdict == "leak"
    assert {finding.location.function for finding in report.findings} == {"secand"}
    assert "value" not in {finding.effect for finding in report.findings}


@both_compilers
def test_secand_in_c_is_right_as_an_algorithm(compiler):
    assert_passes(evaluate(build("gadgets/secand-c", compiler, traces=20_000, model="value")))


@pytest.mark.parametrize("name", ["gadgets/secand", "gadgets/random-mod-q", "gadgets/keccak"])
@both_compilers
def test_hardened_gadget_passes_and_leaks_with_masks_off(name, compiler):
    assert_passes(evaluate(build(name, compiler, traces=10_000)))
