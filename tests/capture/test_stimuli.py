"""What each role holds in each class, and how it is shared."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from leakbench.capture.campaign.data_table import Data
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.inputs import batches, sharing
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.buffers import Buffers
from leakbench.capture.inputs.stimuli import Stimuli
from leakbench.common.validation import validated
from tests.project import XOR, secret

TRACES = 2000


@pytest.fixture
def draw(project):
    """Whether each trace is fixed, and the words of each buffer, for one fixed value."""

    def inputs(data, dtype="<u2", fixed_value=0, masks_off=False, random_vs_random=False, seed=1):
        path = project.campaign("sound", data, data=data, test={"seed": seed})
        campaign = Campaign.load("", path)
        batch = next(Schedule(seed, fixed_value, TRACES).in_order(TRACES))
        stimulus = Stimuli(campaign, Buffers(campaign)).prepare(batch, masks_off, random_vs_random)
        words = (np.ascontiguousarray(stimulus.inputs[name]).view(dtype) for name in data)
        return batch.in_first_class, *(np.broadcast_to(w, (TRACES, w.shape[1])) for w in words)

    return inputs


def is_uniform(values, below):
    counts = np.bincount(values.astype(int).ravel(), minlength=below)
    return len(counts) == below and stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize(
    ("written", "elements"),
    [(7, [7, 7]), ([1, -2], [1, -2]), ("0102 FEff", [0x201, -2])],
)
def test_the_forms_of_a_fixed_value(draw, written, elements):
    is_fixed, x = draw({"x": secret("i16[2]", None, fixed=written)}, "<i2")
    assert (x[is_fixed] == elements).all()
    assert len(np.unique(x[~is_fixed])) > TRACES // 2


@pytest.mark.parametrize(
    ("keys", "below", "combine"),
    [
        ({"sharing": {"mod": 7, "shares": 3}}, 7, lambda x: x.sum(axis=1) % 7),
        ({"sharing": {"mod": 8, "shares": 3}}, 8, lambda x: x.sum(axis=1) % 8),
        ({"sharing": XOR | {"shares": 3}, "bits": 3}, 8, lambda x: np.bitwise_xor.reduce(x, 1)),
    ],
)
def test_any_two_of_three_shares_are_uniform_and_all_give_the_secret(draw, keys, below, combine):
    is_fixed, x = draw({"x": secret("u16", fixed=5, **keys)})
    assert (combine(x[is_fixed]) == 5).all()
    assert is_uniform(combine(x[~is_fixed]), below)
    for a, b in ((0, 1), (0, 2), (1, 2)):
        assert is_uniform(x[is_fixed, a] * below + x[is_fixed, b], below**2)


def test_below_bounds_the_secret_and_not_its_shares(draw):
    is_fixed, x = draw({"x": secret("u16", bits=3, below=5)})
    assert is_uniform(x[~is_fixed, 0] ^ x[~is_fixed, 1], 5)
    assert is_uniform(x[:, 1], 8)


@pytest.mark.parametrize("mod", [2**64, 2**63 - 25])
def test_shares_of_64_bits(draw, mod):
    is_fixed, x = draw({"x": secret("u64", {"mod": mod}, fixed=-1)}, "<u8")
    assert {(int(a) + int(b)) % mod for a, b in x[is_fixed]} == {mod - 1}
    assert mod // 2 < int(x.max()) < mod


@pytest.mark.parametrize("seed", range(4))
def test_the_default_fixed_values_are_zero_and_another(draw, seed):
    data = {"x": secret("u16", None, bits=1)}
    for number in (0, 1):
        is_fixed, x = draw(data, fixed_value=number, seed=seed)
        assert (x[is_fixed] == number).all()


def test_public_and_random_buffers_ignore_the_class(draw):
    data = {
        "x": secret("u16", None),
        "given": {"role": "public", "type": "u16", "value": 9},
        "drawn": {"role": "public", "type": "u16[8]"},
        "fresh": {"role": "random", "type": "u16", "below": 10},
    }
    is_fixed, _, given, drawn, fresh = draw(data)
    assert (given == 9).all()
    assert (drawn == drawn[0]).all()
    assert len(set(drawn[0])) == 8
    assert is_uniform(fresh[is_fixed], 10)
    assert is_uniform(fresh[~is_fixed], 10)


def test_masks_off_zeroes_masks_and_random_buffers_and_keeps_the_secrets(draw):
    data = {"x": secret("u16"), "fresh": {"role": "random", "type": "u16"}}
    _, masked, _ = draw(data)
    _, x, fresh = draw(data, masks_off=True)
    assert (x[:, 0] == masked[:, 0] ^ masked[:, 1]).all()
    assert not x[:, 1].any()
    assert not fresh.any()


def test_random_against_random_fixes_nothing(draw):
    is_fixed, x = draw({"x": secret("u16", None, below=10)}, random_vs_random=True)
    assert is_uniform(x[is_fixed], 10)


@pytest.mark.parametrize("traces", [4, 5, 100, 199, 1051])
@pytest.mark.parametrize("size", [1, 64, 5000])
def test_classes_are_balanced_and_the_same_however_they_are_batched(traces, size):
    schedule = Schedule(1, 0, traces)
    is_fixed = np.concatenate([batch.in_first_class for batch in schedule.in_order(size)])
    assert (len(is_fixed), is_fixed.sum()) == (traces, traces // 2)
    for first in (True, False):
        positions = np.concatenate([batch.positions for batch in schedule.of_class(first, size)])
        assert positions.tolist() == np.flatnonzero(is_fixed == first).tolist()


@pytest.mark.parametrize(("width", "highest"), [(1, 255), (2, 3328), (4, 8380416), (4, 3 << 30)])
def test_narrow_draws_are_the_wide_ones(width, highest):
    traces = np.arange(5, dtype=np.uint64)
    narrow = batches.draw(1, "x", traces, 37, highest, width)
    assert narrow.itemsize == width
    assert narrow.tolist() == batches.draw(1, "x", traces, 37, highest).tolist()
    with pytest.raises(ValueError, match="no type"):
        batches.draw(1, "x", traces, 37, 1 << 8 * width, width)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("modulus", [3, 127, 255, 3329, 8380417, 1 << 13])
def test_shares_of_any_type_combine_as_whole_numbers_do(dtype, modulus):
    data = validated(Data, secret(type="u32[64]", sharing={"mod": modulus, "shares": 3}), "data")
    raw = np.random.default_rng(modulus).integers(0, 256, (3, 2, 64 * 8), np.uint8)
    raw[:, 0, :16] = [0] * 7 + [0x80] * 2 + [0xFF] * 7  # the ends of the types' ranges
    shares = raw > 127 if dtype == "?" else raw.view(dtype)
    expected = shares.astype(object).sum(axis=0) % modulus
    assert sharing.combine(data, list(shares)).tolist() == expected.tolist()


@pytest.mark.parametrize("modulus", [2, 127, 129, 256, 3329, 65521, 1 << 32, 2**63 - 25, 1 << 64])
def test_shares_add_up_to_their_value_at_the_ends_of_each_type(modulus):
    data = validated(Data, secret(type="u64[27]", sharing={"mod": modulus, "shares": 3}), "data")
    ends = np.array(list(product([0, 1, modulus - 1], repeat=3)), np.uint64)
    values, *masks = ends.T[:, None, :]
    shares = sharing.split(data, values, masks)
    whole = np.array([share.tolist() for share in shares], object)
    assert whole.max() < modulus
    assert (whole.sum(axis=0) % modulus).tolist() == values.tolist()
    assert sharing.combine(data, shares).tolist() == values.tolist()
