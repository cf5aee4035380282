"""The masked Saber decapsulation against the known answers, and against the campaign's model."""

import hashlib

import numpy as np
import pytest

from leakbench import InputError
from leakbench.configs.mlkem.reference import decode
from leakbench.configs.saber import reference
from tests.firmware.bundled import NEEDS_GCC, build
from tests.firmware.cases import assert_gives
from tests.firmware.test_decaps_values import numbers, round3_known_answers

SIZES = {"lightsaber": 2, "saber": 3, "firesaber": 4}


def decapsulation(size, shares, compiler="clang", comparison="simple"):
    defines = {"SABER_L": size, "MASKED_COMPARISON": f"masked_compare_{comparison}"}
    types = {
        "s": f"i16[{256 * size}]",
        "public_key": f"u8[{320 * size + 64}]",
        "ciphertext": f"u8[{320 * size + 32 * reference.T_BITS[size]}]",
    }
    data = {name: {"type": type_} for name, type_ in types.items()}
    return build("saber/decaps", compiler, {"firmware": {"defines": defines}, "data": data}, shares)


def with_corrupted_copies(cases):
    """One bit of b', and one of the last part, gives the key of the implicit rejection."""
    for key, ciphertext, shared_secret in cases:
        yield key, ciphertext, shared_secret
        for position in (5, -1):
            wrong = bytearray(ciphertext)
            wrong[position] ^= 1
            yield (
                key,
                wrong,
                hashlib.sha3_256(key[-32:] + hashlib.sha3_256(wrong).digest()).digest(),
            )


@pytest.mark.parametrize(
    ("name", "shares"),
    [("lightsaber", 2), ("saber", 2), ("saber", 3), ("saber", 4), ("firesaber", 3)],
)
def test_firmware_and_model_give_the_known_answers(name, shares):
    cases = list(with_corrupted_copies(round3_known_answers(f"saber-round3/{name}.rsp")))
    keys, ciphertexts, expected = (numbers(case[part] for case in cases) for part in range(3))
    end_of_s = 416 * SIZES[name]
    inputs = {
        "s": decode(keys[:, :end_of_s], 13),
        "z": keys[:, -32:],
        "public_key": keys[:, end_of_s:-32],
        "ciphertext": ciphertexts,
    }

    assert_gives(decapsulation(SIZES[name], shares), expected, sharings=4, **inputs)
    np.testing.assert_array_equal(reference.decaps(**inputs), expected)


@pytest.mark.parametrize(
    ("shares", "compiler", "comparison"),
    [
        (2, "clang", "arithmetic"),
        (3, "clang", "galois"),
        pytest.param(4, "gcc", "simple", marks=NEEDS_GCC),
    ],
)
def test_the_matching_key_accepts_and_another_rejects(shares, compiler, comparison):
    random = np.random.default_rng(1)
    inputs = reference.valid_ciphertext(random.integers(0, 8192, (2, 768)), np.array([True, False]))
    z = random.integers(0, 256, (2, 32))
    expected = reference.decaps(z=z, **inputs)
    depends_on_z = (expected != reference.decaps(z=z ^ 1, **inputs)).any(axis=1)

    assert depends_on_z.tolist() == [False, True]
    assert_gives(decapsulation(3, shares, compiler, comparison), expected, 4, z=z, **inputs)


@pytest.mark.parametrize("comparison", ["hybrid", "streamlined", "decompressed"])
def test_a_comparison_that_needs_a_prime_modulus_is_refused(comparison):
    with pytest.raises(InputError, match="works mod 3329 only"):
        decapsulation(3, 2, comparison=comparison)
