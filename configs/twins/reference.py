"""What the twins compute, on unshared values."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
WORD = 0xFFFF_FFFF


def identity(x: Numbers) -> Numbers:
    return x


def complement(x: Numbers) -> Numbers:
    return x ^ WORD


def swap_two_bits(x: Numbers) -> Numbers:
    return x >> 1 | (x & 1) << 1


def complement_if(x: Numbers, z: Numbers) -> Numbers:
    return z ^ x * WORD


def lowest_bit(x: Numbers) -> Numbers:
    return x & 1
