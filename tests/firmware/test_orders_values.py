"""The gadgets for any number of shares, on every input and at the edges of their intervals."""

from functools import cache

import numpy as np
import pytest

from leakbench.configs.mlkem.reference import encode
from leakbench.configs.orders import reference
from tests.firmware.bundled import build
from tests.firmware.cases import assert_gives, output_shares
from tests.firmware.test_mlkem_values import compress

Q, ACCEPTED = 3329, 0xFFFF_FFFF
EVERY_COEFFICIENT = np.resize(np.arange(Q), (105, 32))
KYBER = ["simple", "arithmetic", "galois", "hybrid", "streamlined", "decompressed"]
METHODS = [f"orders/compare-{m}" for m in KYBER] + [f"saber/compare-{m}" for m in KYBER[:3]]
every_method = pytest.mark.parametrize("name", METHODS)
every_count = pytest.mark.parametrize("shares", [2, 3, 4])


@cache
def comparison(name, shares, u_count=32, v_count=32):
    types = {"u": f"i16[{u_count}]", "v": f"i16[{v_count}]", "ciphertext": "u8[1088]"}
    changes = {
        "data": {buffer: {"type": type_} for buffer, type_ in types.items()},
        "reference": {"inputs": None, "outputs": None},
    }
    return build(name, changes=changes, shares=shares)


class Part:
    """u or v: what each coefficient compresses to, and the pairs that lie across an edge."""

    def __init__(self, modulus, bits):
        self.modulus, self.bits, x = modulus, bits, np.arange(modulus)
        self.compressed = compress(x, bits) if modulus == Q else x * 2**bits // modulus
        starts = x[self.compressed != np.roll(self.compressed, 1)]
        self.inside = np.hstack([starts, starts - 1]) % modulus
        self.outside = np.hstack([starts - 1, starts]) % modulus


def shapes_of(name):
    """Those of Saber, or of Kyber768 and Kyber1024."""
    if name.startswith("saber"):
        return [(Part(8192, 10), Part(1024, 4))]
    return [(Part(Q, 10), Part(Q, 4)), (Part(Q, 11), Part(Q, 5))]


def public_inputs(parts, coefficients):
    both = list(zip(parts, coefficients, strict=True))
    packed = np.hstack([encode(part.compressed[x], part.bits) for part, x in both])
    return {
        "ciphertext": np.pad(packed, [(0, 0), (0, 1088 - packed.shape[1])]),
        "shape": [[n for part, x in both for n in (x.shape[1], part.modulus, part.bits)]],
    }


def assert_accepts_inside_and_rejects_outside(bench, parts, counts, cases):
    """Each case has one coefficient at an edge, in the next place, and then one step past it."""
    random, rows = np.random.default_rng(1), np.split(np.arange(sum(cases)), cases[:1])
    inside = [
        random.integers(0, p.modulus, (sum(cases), n)) for p, n in zip(parts, counts, strict=True)
    ]
    outside = [x.copy() for x in inside]
    for part, own, x, moved in zip(parts, rows, inside, outside, strict=True):
        edges = np.resize(random.permutation(len(part.inside)), len(own))
        places = own, own % x.shape[1]
        x[places], moved[places] = part.inside[edges], part.outside[edges]
    public = public_inputs(parts, inside)

    assert_gives(bench, 0, u=outside[0], v=outside[1], **public)
    public["ciphertext"] = public["ciphertext"][:64]
    assert_gives(bench, ACCEPTED, u=inside[0][:64], v=inside[1][:64], **public)


@every_method
@every_count
def test_comparison_accepts_every_coefficient(name, shares):
    for parts in shapes_of(name):
        u, v = (np.resize(np.arange(part.modulus), (256, 32)) for part in parts)
        inputs = public_inputs(parts, (u, v))
        assert_gives(comparison(name, shares), ACCEPTED, sharings=2, u=u, v=v, **inputs)


@every_method
@every_count
def test_comparison_rejects_one_step_past_each_edge(name, shares):
    for parts in shapes_of(name)[: 2 if shares == 2 else 1]:
        cases = [len(part.inside) for part in parts]
        assert_accepts_inside_and_rejects_outside(comparison(name, shares), parts, (32, 32), cases)


@every_method
def test_comparison_rejects_one_step_in_each_place_of_a_whole_ciphertext(name):
    counts = (768, 256)
    bench = comparison(name, 3, *counts)
    assert_accepts_inside_and_rejects_outside(bench, shapes_of(name)[0], counts, counts)


@pytest.mark.parametrize("shares", [3, 4, 5])
def test_compression_is_exact_with_shares_of_up_to_four_q(shares):
    bench = build("orders/compress", changes={"data": {"y": {"bits": 11}}}, shares=shares)
    random, x = np.random.default_rng(1), np.tile(EVERY_COEFFICIENT, (32, 1))
    masks = random.integers(0, Q, (shares - 1, *x.shape))
    far = tuple(s + Q * random.choice([-4, 0, 3], x.shape) for s in ((x - sum(masks)) % Q, *masks))
    for bits in (1, 4, 5, 10, 11):
        assert_gives(bench, compress(x, bits), x=far, bits=[[bits]])


@every_count
def test_a2b_mod_q_is_exact(shares):
    bench = build("orders/a2b-mod-q", shares=shares)
    assert_gives(bench, EVERY_COEFFICIENT, sharings=32, x=EVERY_COEFFICIENT, modulus=[[Q]])


@pytest.mark.parametrize("modulus", [2, 3, Q, 32749, 2**15])
def test_secmult_takes_any_modulus_and_reduces(modulus):
    data = {name: {"sharing": {"mod": modulus}} for name in ("a", "b", "total")}
    bench = build("orders/secmult", changes={"data": data}, shares=3)
    a, b = np.random.default_rng(1).integers(0, modulus, (2, 512, 32))
    shares = assert_gives(bench, a * b, a=a, b=b, count=[[32]], modulus=[[modulus]])
    assert 0 <= shares.min() <= shares.max() < modulus


@pytest.mark.parametrize("name", ["zero-bitwise", "zero-halving"])
def test_zero_test_sees_each_bit_and_no_other(name):
    bench = build(f"orders/{name}", changes={"data": {"x": {"bits": 32}}}, shares=3)
    x = np.array([0, *(1 << i for i in range(32))])[:, None]
    for bits in (1, 2, 5, 13, 32):
        assert_gives(bench, 1 * (x % 2**bits == 0), sharings=4, x=x, bits=[[bits]])


@pytest.mark.parametrize("name", ["zero-a2b", "zero-multiplicative"])
def test_zero_test_mod_q_finds_only_zero(name):
    x = np.vstack([EVERY_COEFFICIENT, 1 - np.eye(32, dtype=int)])
    count = {"count": [[32]]} if name == "zero-multiplicative" else {}
    bench = build(f"orders/{name}", shares=3)
    assert_gives(bench, reference.lanes_that_are_zero(x), sharings=4, x=x, **count)


@pytest.mark.parametrize(
    ("name", "size", "yes"),
    [
        ("zeros-boolean", {"count": [[32]], "bits": [[13]]}, 1),
        ("zeros-reduced", {"blocks": [[1]]}, ACCEPTED),
        ("zeros-multiplicative", {"blocks": [[1]]}, 1),
    ],
)
def test_vector_zero_test_sees_each_place(name, size, yes):
    x = np.vstack([np.eye(33, 32, dtype=int), np.eye(32, dtype=int) * (Q - 1)])
    bench = build(f"orders/{name}", shares=3)
    assert_gives(bench, yes * reference.all_zero(x), sharings=4, x=x, **size)


@every_count
def test_threshold_decoder_is_wrong_only_near_a_threshold(shares):
    x = np.arange(Q)[:, None]
    bits = output_shares(build("orders/threshold", shares=shares), sharings=16, x=x)["y"]
    wrong = np.bitwise_xor.reduce(bits, axis=1) != compress(x, 1)

    assert wrong.any()
    assert not (wrong & ~reference.is_near_a_threshold(x)).any()
