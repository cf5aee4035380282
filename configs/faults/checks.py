"""Bad ciphertexts for the re-encryption checks, and the keys that they should give."""

import numpy as np

from leakbench.configs.mlkem import reference as mlkem
from leakbench.configs.mlkem.reference import Buffers, Flags, Numbers

V_BITS = 4


def differs_at_the_end(reencrypted: Numbers) -> Buffers:
    """One bit of the last byte: the smallest change, and one that any early exit misses."""
    received = reencrypted.copy()
    received[:, -1] ^= 1
    return {"received": received}


def plain_key(
    candidate: Numbers, rejection: Numbers, received: Numbers, reencrypted: Numbers
) -> Numbers:
    return np.where((received == reencrypted).all(axis=1, keepdims=True), candidate, rejection)


def compresses_to_another_end(v: Numbers, received: Numbers, is_fixed: Flags) -> Buffers:
    """The same in the fixed class, for a re-encryption that is not compressed yet."""
    compressed = mlkem.decode(received, V_BITS)
    compressed[:, -1] ^= 1
    return {"v": np.where(is_fixed[:, None], mlkem.decompress(compressed, V_BITS), v)}


def masked_key(candidate: Numbers, rejection: Numbers, received: Numbers, v: Numbers) -> Numbers:
    return np.where(mlkem.compare(v, received)[:, None], candidate, rejection)
