"""The masked decapsulation against the known answers, and against kyber-py."""

import json
import os
import re
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import pytest
from kyber_py import kyber, ml_kem

from leakbench.configs.mlkem import reference
from tests.firmware.bundled import both_compilers, build
from tests.firmware.cases import assert_gives, output_shares

KAT = Path(os.environ.get("LEAKBENCH_KAT", Path(__file__).parents[3] / "shared/data/kat"))
CAMPAIGNS = {512: "mlkem/decaps-512", 768: "mlkem/decaps", 1024: "mlkem/decaps-1024"}
every_size = pytest.mark.parametrize("size", CAMPAIGNS)


@cache
def decapsulation(size, round3=False, compiler="clang", shares=2, comparison=None):
    defines = {"KYBER_ROUND_3": 1} if round3 else {}
    if comparison:
        defines["MASKED_COMPARISON"] = f"masked_compare_{comparison}"
    return build(CAMPAIGNS[size], compiler, {"firmware": {"defines": defines}}, shares)


def numbers(strings):
    return np.array([list(string) for string in strings], np.int64)


def inputs_of(cases):
    keys, ciphertexts = (numbers(case[part] for case in cases) for part in (0, 1))
    end_of_s = (keys.shape[1] - 96) // 2
    return {
        "s": reference.decode(keys[:, :end_of_s], 12),
        "z": keys[:, -32:],
        "public_key": keys[:, end_of_s:-32],
        "ciphertext": ciphertexts,
    }


def assert_decapsulates(bench, cases):
    """Each case is a decapsulation key, a ciphertext and their shared secret."""
    assert_gives(bench, numbers(case[2] for case in cases), sharings=4, **inputs_of(cases))


def known_answers(name):
    if not (path := KAT / name).is_file():
        pytest.skip(f"LEAKBENCH_KAT names no folder with {name}")
    return path.read_text()


def from_hex(record, *keys):
    return tuple(bytes.fromhex(record[key]) for key in keys)


def ml_kem_known_answers(size):
    groups = json.loads(known_answers("ml-kem/encapDecap.json"))["testGroups"]
    tests = [
        g | test for g in groups if g["parameterSet"].endswith(str(size)) for test in g["tests"]
    ]
    assert {test["reason"] for test in tests} == {"no modification", "modify ciphertext"}
    return [from_hex(test, "dk", "c", "k") for test in tests]


def round3_known_answers(name):
    parts = known_answers(name).split("count")[1:]
    assert parts
    return [from_hex(dict(re.findall(r"(\w+) = (\w+)", part)), "sk", "ct", "ss") for part in parts]


@every_size
@both_compilers
def test_ml_kem_known_answers(size, compiler):
    assert_decapsulates(decapsulation(size, compiler=compiler), ml_kem_known_answers(size))


@pytest.mark.parametrize(("size", "shares"), [(512, 3), (768, 3), (768, 4), (1024, 4)])
def test_ml_kem_known_answers_at_higher_orders(size, shares):
    assert_decapsulates(decapsulation(size, shares=shares), ml_kem_known_answers(size))


@pytest.mark.parametrize(
    "comparison", [None, "simple", "arithmetic", "galois", "hybrid", "streamlined", "decompressed"]
)
def test_each_comparison_agrees_with_kyber_py_at_second_order(comparison):
    bench = decapsulation(768, shares=3, comparison=comparison)

    assert bench.firmware.elf.has(f"masked_compare_{comparison}") == bool(comparison)
    assert_decapsulates(bench, random_cases(768, round3=False))


@every_size
def test_round3_known_answers(size):
    cases = round3_known_answers(f"kyber-round3/kyber{size}.rsp")
    assert_decapsulates(decapsulation(size, round3=True), cases)


@cache
def random_cases(size, round3):
    """For each key: a valid ciphertext, one with a bit of u or v flipped, and random bytes."""
    kem = getattr(kyber, f"Kyber{size}") if round3 else getattr(ml_kem, f"ML_KEM_{size}")
    random, cases = Random(size), []
    kem.random_bytes = random.randbytes
    for _ in range(4):
        public_key, key = kem.keygen()
        valid = kem.encaps(public_key)[1]
        ciphertexts = [valid, random.randbytes(len(valid))]
        for position in (random.randrange(640), -1 - random.randrange(128)):
            ciphertexts.append(bytearray(valid))
            ciphertexts[-1][position] ^= 1 << random.randrange(8)
        cases += [(key, bytes(c), kem.decaps(key, bytes(c))) for c in ciphertexts]
    return cases


@every_size
@pytest.mark.parametrize("round3", [False, True])
def test_firmware_and_model_agree_with_kyber_py(size, round3):
    cases = random_cases(size, round3)
    assert_decapsulates(decapsulation(size, round3), cases)
    model = reference.decaps_round3 if round3 else reference.decaps
    np.testing.assert_array_equal(model(**inputs_of(cases)), numbers(case[2] for case in cases))


def test_768_runs_in_the_memory_of_the_f303():
    bench = build("mlkem/decaps", changes={"firmware": {"chip": "stm32f303"}})
    assert_decapsulates(bench, random_cases(768, round3=False)[:4])


def test_key_gets_fresh_masks_and_keeps_its_value():
    tables = decapsulation(768).campaign.tables.data
    after = {
        f"{name}_after": tables[name].dump("type", "sharing", "layout")
        | {"role": "output", "in_place": name}
        for name in "sz"
    }
    inputs = inputs_of(random_cases(768, round3=False)[:1])
    unmasked = {name: (inputs[name], 0 * inputs[name]) for name in "sz"}
    bench = build("mlkem/decaps", changes={"data": after, "reference": {"outputs": None}})

    shares = output_shares(bench, **inputs | unmasked)

    (s0, s1), (z0, z1) = shares["s_after"][0], shares["z_after"][0]
    np.testing.assert_array_equal((s0 + s1) % 3329, inputs["s"])
    np.testing.assert_array_equal(z0 ^ z1, inputs["z"])
    assert min(np.mean(s1 != 0), np.mean(z1 != 0)) > 0.9


@pytest.mark.parametrize(
    ("make", "accepts"),
    [(reference.valid_ciphertext, True), (reference.corrupted_ciphertext, False)],
)
def test_campaign_classes_accept_and_reject_as_described(make, accepts):
    random = np.random.default_rng(1)
    z = random.integers(0, 256, (2, 32))
    inputs = make(random.integers(0, 3329, (2, 768)), is_fixed=np.array([True, False]))

    rejected = reference.decaps(z=z, **inputs) == reference.hash_j(z, inputs["ciphertext"])

    assert rejected.all(axis=1).tolist() == [not accepts, True]
