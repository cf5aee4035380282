"""What the gadgets for any number of shares compute, on unshared values."""

import numpy as np
from numpy.typing import NDArray

from leakbench.configs.gadgets.reference import keccak_f1600
from leakbench.configs.mlkem import reference as mlkem
from leakbench.configs.mlkem.reference import ALL_ONES, Buffers, Flags, Numbers, Q


def product(a: Numbers, b: Numbers) -> Numbers:
    return a * b


def add(a: Numbers, b: Numbers) -> Numbers:
    return a + b


def converted(x: Numbers) -> Buffers:
    return {"y": x}


def weighted_bits(x: Numbers, weights: Numbers) -> Numbers:
    return np.asarray((x[..., None] >> np.arange(weights.shape[1]) & 1) @ weights[0])


def keccak_last_round(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return keccak_f1600(state, rounds=1)


def compress(x: Numbers, bits: Numbers) -> Numbers:
    return mlkem.compress(x, int(bits[0, 0]))


def look_up(x: Numbers, truth: Numbers) -> Numbers:
    return np.take_along_axis(truth, x // 32, axis=1) >> x % 32 & 1


def hamming_weight(x: Numbers) -> Numbers:
    return np.asarray((x >> np.arange(32) & 1).sum(axis=1, keepdims=True))


def decode_bit(x: Numbers) -> Numbers:
    return mlkem.compress(x, 1)


def is_near_a_threshold(x: Numbers) -> Flags:
    return np.asarray(np.abs(x % (Q / 2) - Q / 4) <= 0.02 * Q)


def clear_of_thresholds(x: Numbers) -> Buffers:
    return {"x": x + Q // 8 * is_near_a_threshold(x)}


def _as_lanes(flags: Flags) -> Numbers:
    return np.asarray((flags << np.arange(flags.shape[1])).sum(axis=1, keepdims=True))


def all_zero(x: Numbers) -> Numbers:
    return np.asarray(~x.any(axis=1, keepdims=True), np.int64)


def ones_if_all_zero(x: Numbers) -> Numbers:
    return all_zero(x) * ALL_ONES


def lanes_that_are_zero(x: Numbers) -> Numbers:
    return _as_lanes(x == 0)


def never_zero(x: Numbers) -> Buffers:
    return {"x": np.maximum(x, 1)}


def last_not_zero(x: Numbers) -> Buffers:
    return {"x": np.hstack([x[:, :-1], np.maximum(x[:, -1:], 1)])}


def lanes_that_match(x: Numbers, compressed: Numbers, bits: Numbers) -> Numbers:
    return _as_lanes(compress(x, bits) == compressed)


def product_of_distances(x: Numbers, compressed: Numbers, bits: Numbers) -> Numbers:
    """From each candidate in turn, with the last repeated in the shorter intervals."""
    every = mlkem.compress(np.arange(Q), int(bits[0, 0]))
    starts = np.flatnonzero(every != np.roll(every, 1))
    start, width = np.roll(starts, 1)[compressed], np.bincount(every)[compressed]
    result = np.ones_like(x)
    for candidate in range(np.bincount(every).max()):
        result = result * (x - start - np.minimum(candidate, width - 1)) % Q
    return result


def _compress(x: Numbers, modulus: int, bits: int) -> Numbers:
    """Saber has added its rounding constant before."""
    return mlkem.compress(x, bits) if modulus == Q else x % modulus // (modulus >> bits)


def _matching(x: Numbers, compressed: Numbers, modulus: int, bits: int) -> Numbers:
    """x picks a point in the interval of each compressed value."""
    if modulus == Q:
        return mlkem.decompress(compressed, bits) + x % 3 - 1
    return compressed * (modulus >> bits) + x % (modulus >> bits)


def matching_block(x: Numbers, compressed: Numbers, bits: Numbers, is_fixed: Flags) -> Buffers:
    return {"x": np.where(is_fixed[:, None], _matching(x, compressed, Q, int(bits[0, 0])), x)}


def _parts(ciphertext: Numbers, shape: Numbers) -> list[tuple[Numbers, int, int]]:
    """The compressed values, the modulus and the bits of u and of v."""
    count, u_modulus, u_bits, _, v_modulus, v_bits = shape[0].tolist()
    u, v = np.hsplit(ciphertext, [count * u_bits // 8])
    return [
        (mlkem.decode(u, u_bits), u_modulus, u_bits),
        (mlkem.decode(v, v_bits), v_modulus, v_bits),
    ]


def compare(u: Numbers, v: Numbers, ciphertext: Numbers, shape: Numbers) -> Numbers:
    parts = zip((u, v), _parts(ciphertext, shape), strict=True)
    same = np.hstack([_compress(x, modulus, bits) == c for x, (c, modulus, bits) in parts])
    return np.asarray(same.all(axis=1, keepdims=True) * ALL_ONES)


def matching_fixed_value(
    u: Numbers, v: Numbers, ciphertext: Numbers, shape: Numbers, is_fixed: Flags
) -> Buffers:
    """The fixed class is accepted, and the random class is not."""
    parts = zip("uv", (u, v), _parts(ciphertext, shape), strict=True)
    return {name: np.where(is_fixed[:, None], _matching(x, *part), x) for name, x, part in parts}


def matching_but_for_the_last(
    u: Numbers, v: Numbers, ciphertext: Numbers, shape: Numbers, is_fixed: Flags
) -> Buffers:
    """The fixed class fails at the last coefficient only."""
    inputs = matching_fixed_value(u, v, ciphertext, shape, is_fixed)
    inputs["v"][:, -1] += Q // 2
    return inputs
