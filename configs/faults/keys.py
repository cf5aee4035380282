"""Keys and expected outputs for the safe-error campaigns, with one row for each run.

A campaign draws uniform numbers into its secret. The functions that end in `_key` put the scheme's
own distribution in their place, and store the key as the firmware wants it.
"""

import numpy as np

from leakbench.configs.mlkem import reference as mlkem
from leakbench.configs.mlkem.reference import Buffers, Numbers

SABER_Q, DILITHIUM_Q = 8192, 8380417
SPARE_BYTES = 3
"""The firmware reads whole words, so it reads this far past a key."""


def _binomial(coins: Numbers, eta: int) -> Numbers:
    """From 2 eta uniform bits."""
    values = [(x % 2**eta).bit_count() - (x >> eta).bit_count() for x in range(4**eta)]
    return np.asarray(np.take(values, coins % 4**eta))


def _stored(values: Numbers, mask: Numbers | None, modulus: int) -> Numbers:
    """Packed in as few bits as the modulus needs; in two shares if there is a mask."""
    shares = values if mask is None else np.hstack([values - mask, mask])
    packed = mlkem.encode(shares % modulus, (modulus - 1).bit_length())
    return np.pad(packed, ((0, 0), (0, SPARE_BYTES)))


def ntru_key(f: Numbers, c: Numbers) -> Buffers:
    """No coefficient of c is zero: that one would hide its partner in f."""
    return {"f": f - 1, "c": np.maximum(c, 1)}


def ntru_masked_key(f: Numbers, c: Numbers) -> Buffers:
    inputs = ntru_key(f, c)
    return inputs | {"shares": inputs["f"]}


def ntru_first_coefficient(f: Numbers, c: Numbers) -> Numbers:
    return np.asarray((f * np.roll(c[:, ::-1], 1, axis=1)).sum(axis=1))


def saber_key(s: Numbers, mask: Numbers | None = None) -> Buffers:
    small = _binomial(s, eta={512: 5, 768: 4, 1024: 3}[s.shape[1]])
    return {"s": small, "packed": _stored(small, mask, SABER_Q)}


def dilithium_key(s: Numbers, mask: Numbers | None = None) -> Buffers:
    eta = {1024: 2, 1280: 4, 1792: 2}[s.shape[1]]
    small = eta - s
    packed = _stored(s, None, 2 * eta + 1) if mask is None else _stored(small, mask, DILITHIUM_Q)
    return {"s": small, "packed": packed}


def _kyber_secret(coins: Numbers) -> Numbers:
    return _binomial(coins, mlkem.PARAMETERS[coins.shape[1] // mlkem.N].eta1)


def kyber_key(s: Numbers, mask: Numbers | None = None) -> Buffers:
    small = _kyber_secret(s)
    return {"s": small, "packed": _stored(mlkem.ntt(small), mask, mlkem.Q)}


def kyber_untransformed_key(s: Numbers) -> Buffers:
    small = _kyber_secret(s)
    return {"s": small, "packed": _stored(small, None, mlkem.Q)}


def unpacked(s: Numbers) -> Numbers:
    return s


def transformed(s: Numbers) -> Numbers:
    return mlkem.ntt(s)
