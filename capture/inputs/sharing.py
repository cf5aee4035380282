"""Splits values into shares on the host, and puts shares together again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.campaign.data_table import Data, Values


def reduce(data: Data, numbers: NDArray[Any]) -> Values:
    """Any integers, as elements below the buffer's modulus."""
    if data.modulus.bit_count() == 1:
        return np.asarray(numbers.astype(data.unsigned) & data.unsigned.type(data.modulus - 1))
    if numbers.dtype.kind == "b" or data.modulus > np.iinfo(numbers.dtype).max:
        numbers = numbers.astype(np.int64 if numbers.dtype.kind == "i" else np.uint64)
    if numbers.itemsize == 8 and numbers.size and numbers.view(np.uint64).max() < data.modulus:
        return numbers.astype(data.unsigned)
    # NumPy's division by one number is vectorised, and its remainder is not.
    modulus = numbers.dtype.type(data.modulus)
    multiples = numbers // modulus
    multiples *= modulus
    return np.asarray(np.subtract(numbers, multiples, out=multiples), data.unsigned)


def split(data: Data, values: Values, masks: list[Values]) -> list[NDArray[Any]]:
    """The masks, after the share that completes them."""
    narrow = np.min_scalar_type(min(2 * data.modulus, 1 << 64) - 1)
    first, *others = (each.astype(narrow, copy=False) for each in (values, *masks))
    for mask in others:
        if data.mod is None:
            first = first ^ mask
        elif data.mod.bit_count() == 1:
            first = (first - mask) & narrow.type(data.mod - 1)
        else:
            # A negative difference wraps to a huge number, so the smaller candidate is right.
            first = first - mask
            np.minimum(first, first + narrow.type(data.mod), out=first)
    return [first, *others]


def combine(data: Data, shares: list[NDArray[Any]]) -> Values:
    total = shares[0]
    if data.mod and total.itemsize <= 2:
        total = total.astype(np.int32)
    for share in shares[1:]:
        if data.mod is None:
            total = total ^ share
        elif data.mod.bit_count() == 1 or share.itemsize <= 2:
            total = total + share
        else:
            total = reduce(data, total).astype(np.uint64) + reduce(data, share)
    return reduce(data, total)


def as_numbers(data: Data, values: Values) -> NDArray[Any]:
    """Elements as a user's function expects them: int64 with their sign, or uint64 for u64."""
    if data.dtype == np.uint64:
        return values.copy()
    return (values.astype(data.dtype) if data.is_signed else values).astype(np.int64)
