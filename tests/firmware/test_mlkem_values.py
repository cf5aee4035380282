"""ML-KEM's gadgets on every input with many sharings, and at the bounds that the headers state."""

import numpy as np
import pytest

from leakbench.configs.mlkem import reference
from tests.firmware.bundled import build
from tests.firmware.cases import assert_gives

Q, N = 3329, 256
EVERY_COEFFICIENT = np.resize(np.arange(Q), (14, N))


def compress(x, bits):
    """Apart from the campaigns' model. No quotient is so near a half as to round wrongly."""
    return np.rint(x % Q * 2**bits / Q).astype(np.int64) % 2**bits


def extremes(bound, seed):
    """Polynomials with every coefficient at the bound: all of one sign, or of random signs."""
    signs = np.random.default_rng(seed).choice([-1, 1], (256, N))
    signs[:2] = [[1], [-1]]
    return signs * int(bound)


def far_shares(poly):
    """A sharing of each coefficient with both shares between 3 q and 4 q from zero."""
    random = np.random.default_rng(2)
    mask = random.integers(0, Q, poly.shape)
    return tuple(s + Q * random.choice([-4, 3], poly.shape) for s in ((poly - mask) % Q, mask))


@pytest.mark.parametrize("name", ["tomsg", "tomsg-heinz", "tomsg-scaled"])
def test_decoding_is_exact(name):
    ones = (EVERY_COEFFICIENT >= 833) & (EVERY_COEFFICIENT <= 2496)
    message = np.packbits(ones, axis=1, bitorder="little")
    assert_gives(build(f"mlkem/{name}"), message, sharings=200, poly=EVERY_COEFFICIENT)


def test_scaled_decoding_takes_unreduced_shares():
    poly = np.tile(EVERY_COEFFICIENT, (200, 1))
    assert_gives(build("mlkem/tomsg-scaled"), reference.tomsg(poly), poly=far_shares(poly))


@pytest.mark.parametrize("name", ["frommsg", "frommsg-heinz"])
def test_encoding_is_exact_and_reduced(name):
    message = np.arange(256).reshape(8, 32)
    poly = 1665 * np.unpackbits(message.astype(np.uint8), axis=1, bitorder="little").astype(int)
    shares = assert_gives(build(f"mlkem/{name}"), poly, sharings=100, message=message)
    assert (shares.min(), shares.max()) == (0, Q - 1)


@pytest.mark.parametrize(
    ("name", "eta"), [("cbd", 2), ("cbd", 3), ("cbd-heinz", 2), ("cbd-heinz", 3), ("cbd-bos", 2)]
)
def test_cbd_is_exact_and_reduced(name, eta):
    args = ["poly", {"data": "data", "share": 0}, {"data": "data", "share": 1}, eta]
    changes = {"call": {"args": args}, "data": {"data": {"type": f"u8[{64 * eta}]"}}}
    bits = np.arange(N)[:, None] >> np.arange(2 * eta) & 1
    data = np.packbits(bits.ravel(), bitorder="little")[None]
    poly = (bits[:, :eta] - bits[:, eta:]).sum(axis=1)[None]
    shares = assert_gives(build(f"mlkem/{name}", changes=changes), poly, sharings=500, data=data)
    assert (shares.min(), shares.max()) == (0, Q - 1)


def test_table_conversion_is_exact():
    assert_gives(build("mlkem/a2b-table"), EVERY_COEFFICIENT, sharings=200, poly=EVERY_COEFFICIENT)


@pytest.fixture(scope="module", params=["compare", "compare-heinz", "compare-bos"])
def comparison(request):
    changes = {
        "call": {"args": ["accepted", "poly", "compressed", {"value": "bits"}]},
        "data": {"compressed": {"type": "u8[352]"}, "bits": {"role": "public", "type": "u8"}},
    }
    return build(f"mlkem/{request.param}", changes=changes)


def ciphertext(compressed, bits):
    packed = reference.encode(compressed, bits)
    return {"compressed": np.pad(packed, [(0, 0), (0, 352 - 32 * bits)]), "bits": [[bits]]}


@pytest.mark.parametrize("bits", [4, 5, 10, 11])
def test_comparison_accepts_every_coefficient(comparison, bits):
    poly = np.tile(EVERY_COEFFICIENT, (64, 1))
    inputs = ciphertext(compress(poly, bits), bits)
    assert_gives(comparison, 0xFFFF_FFFF, poly=poly, **inputs)
    if comparison.campaign.name == "mlkem/compare":
        assert_gives(comparison, 0xFFFF_FFFF, poly=far_shares(poly), **inputs)


@pytest.mark.parametrize("bits", [4, 5, 10, 11])
def test_comparison_rejects_one_step_past_each_edge_in_each_place(comparison, bits):
    x = np.arange(Q)
    starts = x[compress(x, bits) != compress(x - 1, bits)]
    count = max(N, 2 * len(starts))
    inside, outside = (
        np.resize(np.hstack(edges), count) for edges in ([starts, starts - 1], [starts - 1, starts])
    )
    poly = np.random.default_rng(bits).integers(0, Q, (count, N))
    places = np.arange(count), np.arange(count) % N
    poly[places] = inside
    inputs = ciphertext(compress(poly, bits), bits)
    poly[places] = outside
    assert_gives(comparison, 0, poly=poly, **inputs)


def test_reduction_takes_every_halfword():
    every = np.arange(-(2**15), 2**15).reshape(-1, N)
    shares = assert_gives(build("mlkem/reduce"), 2 * every, poly=(every, every))
    np.testing.assert_array_equal(shares[0, 0], every % Q)


def test_the_model_of_the_ntt_gives_the_plain_remainders():
    poly = np.vstack([extremes(2**15, 3)[:3], EVERY_COEFFICIENT])
    powers = np.array([[pow(gamma, k, Q) for gamma in reference.GAMMAS] for k in range(N // 2)])
    plain = poly @ np.kron(powers, np.eye(2, dtype=int)) % Q
    np.testing.assert_array_equal(reference.ntt(poly), plain)
    np.testing.assert_array_equal(reference.inverse_ntt(plain), poly % Q)


def test_ntt_keeps_its_bound():
    poly = extremes(Q, 1), extremes(Q - 1, 2)
    shares = assert_gives(build("mlkem/ntt"), reference.ntt(sum(poly)), poly=poly)
    assert np.abs(shares).max() <= 4.6 * Q


def test_inverse_ntt_keeps_its_bound():
    poly = extremes(2.4 * Q, 1), extremes(2.4 * Q, 2)
    shares = assert_gives(build("mlkem/invntt"), reference.inverse_ntt(sum(poly)), poly=poly)
    assert np.abs(shares).max() <= (Q + 1) / 2


def test_base_multiplication_keeps_its_bound():
    a, b = (extremes(4.6 * Q, 1), extremes(4.6 * Q, 2)), extremes(4096, 3)
    product = reference.multiply(sum(a), b)
    zeros = np.zeros_like(b)
    shares = assert_gives(build("mlkem/basemul"), product, total=(zeros, zeros), a=a, b=b)
    assert np.abs(shares).max() <= 0.52 * Q


def test_refresh_gives_uniform_masks():
    zeros = np.zeros((1, N), int)
    shares = assert_gives(build("mlkem/refresh"), zeros, sharings=1024, poly=(zeros, zeros))
    counts = np.bincount(shares[:, 0].ravel(), minlength=Q)
    chi_squared = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    assert abs(chi_squared - Q) < 5 * np.sqrt(2 * Q)
