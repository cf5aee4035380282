"""Random words that often sit where arithmetic changes its behaviour."""

from functools import cache

import numpy as np

WORDS = [0, 1, 2, 0x7FFF_FFFF, 0x8000_0000, 0x8000_0001, 0xFFFF_FFFF, 0x4000_0000, 0xC000_0000]
SHIFTS = [0, 1, 31, 32, 33, 64, 255, 256, 257, 288]
HALVES = [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF]
BYTES = [0, 1, 0x7F, 0x80, 0xFF]
# Zero, denormals, the ends of the normal range, infinity, and signalling and quiet NaNs.
SPECIAL_FLOATS = [0, 1, 0x7F_FFFF, 0x80_0000, 0x7F7F_FFFF, 0x7F80_0000, 0x7F80_0001, 0x7FA1_2345]
SPECIAL_FLOATS += [0, 0x7F80_0000, 0x7FC0_0000, 0x7FD5_4321]
# Ties, and the limits of integers and of half precision.
ROUNDED_FLOATS = [0.5, 1, 1.5, 2.5, 32767.5, 32768, 65504, 65520, 65536, 2**31, 2**32, 2**-25]
SPECIAL_HALVES = [0, 1, 0x3FF, 0x400, 0x7BFF, 0x7C00, 0xFC00, 0x7C01, 0x7E00, 0xFD55]


def uniform(rng, shape):
    return rng.integers(0, 1 << 32, shape, dtype=np.uint32)


def integers(rng, shape):
    return rng.choice(_pool(_integers), shape)


def floats(rng, shape):
    return rng.choice(_pool(_floats), shape)


@cache
def _pool(generate):
    return generate(np.random.default_rng(0), (100_000,))


def _integers(rng, shape):
    kinds = [
        uniform(rng, shape),
        uniform(rng, shape).view(np.int32) >> rng.integers(0, 32, shape),
        rng.choice(WORDS, shape),
        rng.choice(SHIFTS, shape),
        _packed(rng, shape, HALVES, "<u2"),
        _packed(rng, shape, BYTES, "u1"),
    ]
    return _mix(rng, kinds)


def _floats(rng, shape):
    sign = uniform(rng, shape) & 0x8000_0000
    moderate = rng.normal(size=shape) * 2.0 ** rng.integers(-26, 34, shape)
    kinds = [
        uniform(rng, shape),
        _bits(moderate),
        _bits(rng.normal(size=shape)),
        rng.choice(SPECIAL_FLOATS, shape) | sign,
        rng.choice(SPECIAL_FLOATS, shape) | sign,
        _bits(rng.choice(ROUNDED_FLOATS, shape)) | sign,
        _packed(rng, shape, SPECIAL_HALVES, "<u2"),
    ]
    return _mix(rng, kinds)


def _bits(reals):
    return reals.astype(np.float32).view(np.uint32)


def _packed(rng, shape, parts, dtype):
    count = 4 // np.dtype(dtype).itemsize
    return rng.choice(parts, (*shape, count)).astype(dtype).view("<u4")[..., 0]


def _mix(rng, kinds):
    return np.choose(rng.integers(len(kinds), size=kinds[0].shape), kinds).astype(np.uint32)
