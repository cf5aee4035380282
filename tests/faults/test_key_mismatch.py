"""The key-mismatch experiment on LAC, and the target that it runs on."""

import numpy as np
import pytest

from benchmarks.key_mismatch import Target, recover
from leakbench.configs.faults import lac
from tests.faults.bundled import inject
from tests.firmware.bundled import build


def assert_takes_its_valid_ciphertext(target):
    keys = target.session_keys(target.stimulus.inputs["ciphertext"])
    np.testing.assert_array_equal(keys, target.stimulus.expected["key"])


@pytest.mark.parametrize(("level", "thesis"), [(128, 896), (192, 1920), (256, 3355)])
def test_the_key_exchange_gives_its_key_away(level, thesis):
    target = Target(build(f"faults/lac-{level}"))
    recovery = recover(target)

    assert_takes_its_valid_ciphertext(target)
    assert recovery.right == recovery.coefficients
    assert recovery.queries == pytest.approx(thesis, rel=0.04)


def test_the_check_stops_the_recovery_and_accepts_a_valid_ciphertext():
    valid = {"inputs": "lac.py:valid_exchange", "outputs": "lac.py:accepted_key"}
    bench = build("faults/lac-128-checked", changes={"reference": valid})
    target = Target(bench)

    assert recover(target).matches == 0
    assert_takes_its_valid_ciphertext(target)


def test_one_skip_in_each_query_brings_the_recovery_back_unless_the_check_is_hardened():
    bench = build("faults/lac-128-checked", changes={"fault": {"exploitable": "lac.py:accepts"}})
    skips = [int(finding.example) for finding in inject(bench).findings]

    assert any(recover(Target(bench, skip)).right == 512 for skip in skips)
    assert inject(build("faults/lac-128-hardened")).verdict == "pass"


@pytest.mark.parametrize("level", [128, 192])
def test_the_code_corrects_as_many_errors_as_it_should_and_no_more(level):
    target, random = Target(build(f"faults/lac-{level}")), np.random.default_rng(1)
    parameters = target.level
    errors = np.arange(parameters.errors + 2).repeat(4)
    messages = random.integers(0, 256, (len(errors), 32))
    places = random.random((len(errors), parameters.word_bits)).argsort(axis=1)
    words = lac.codeword(parameters, messages) ^ (places < errors[:, None])
    ciphertexts = lac.pack(np.zeros((len(errors), parameters.degree), int), 128 * words)

    right = (target.session_keys(ciphertexts) == lac.session_key(messages, ciphertexts)).all(axis=1)

    np.testing.assert_array_equal(right, errors <= parameters.errors)
