"""Round-3 Saber on unshared values, with one row for each trace."""

import hashlib
from functools import cache

import numpy as np

from leakbench.configs.mlkem.reference import (
    Buffers,
    Flags,
    Numbers,
    decode,
    encode,
    hash_g,
    hash_h,
)

N, Q_BITS, P_BITS = 256, 13, 10
Q, P = 1 << Q_BITS, 1 << P_BITS
H1 = 1 << Q_BITS - P_BITS - 1
T_BITS, MU = {2: 3, 3: 4, 4: 6}, {2: 10, 3: 8, 4: 6}  # by the number of polynomials


def multiply(a: Numbers, b: Numbers) -> Numbers:
    """Mod X^n + 1 and 2^13. The sums stay below 2^34, so doubles round to them exactly."""
    n = a.shape[-1]
    whole = np.fft.irfft(np.fft.rfft(a % Q, 2 * n) * np.fft.rfft(b % Q, 2 * n))
    return np.asarray(np.rint(whole[..., :n] - whole[..., n:]).astype(np.int64) % Q)


def multiply_by_packed(poly: Numbers, data: Numbers) -> Numbers:
    return multiply(poly, decode(data, Q_BITS))


def cbd(data: Numbers, mu: int = MU[3]) -> Numbers:
    bits = decode(data, 1).reshape(len(data), -1, 2, mu // 2).sum(axis=3)
    return np.asarray(bits[..., 0] - bits[..., 1])


def tomsg(poly: Numbers) -> Numbers:
    return encode(poly % P >> P_BITS - 1, 1)


def add_message(poly: Numbers, message: Numbers) -> Numbers:
    return poly - (decode(message, 1) << P_BITS - 1)


def _shake128(seeds: Numbers, length: int) -> Numbers:
    digests = b"".join(
        hashlib.shake_128(s.tobytes()).digest(length) for s in seeds.astype(np.uint8)
    )
    return np.frombuffer(digests, np.uint8).reshape(len(seeds), length).astype(np.int64)


def _matrix(seeds: Numbers, size: int) -> Numbers:
    """Traces nearly always have one public key."""
    distinct = seeds[:1] if (seeds == seeds[0]).all() else seeds
    data = _shake128(distinct, size * size * N * Q_BITS // 8)
    return decode(data, Q_BITS).reshape(-1, size, size, N)


def _secret(seeds: Numbers, size: int) -> Numbers:
    return cbd(_shake128(seeds, size * N * MU[size] // 8), MU[size]).reshape(-1, size, N)


def _rounded(vector: Numbers) -> Numbers:
    return encode(((vector + H1) % Q >> Q_BITS - P_BITS).reshape(len(vector), -1), P_BITS)


def encrypt(public_key: Numbers, message: Numbers, seed: Numbers) -> Numbers:
    """`public_key` is pk || SHA3-256(pk)."""
    size = public_key.shape[1] // 320
    b, s = decode(public_key[:, :-64], P_BITS).reshape(-1, size, N), _secret(seed, size)
    u = multiply(_matrix(public_key[:, -64:-32], size), s[:, None]).sum(axis=2)
    v = add_message(multiply(b, s).sum(axis=1) + H1, message) % P
    return np.hstack([_rounded(u), encode(v >> P_BITS - T_BITS[size], T_BITS[size])])


def decrypt(s: Numbers, ciphertext: Numbers) -> Numbers:
    size = s.shape[1] // N
    shift = P_BITS - T_BITS[size]
    u = decode(ciphertext[:, : 320 * size], P_BITS).reshape(-1, size, N)
    v = decode(ciphertext[:, 320 * size :], T_BITS[size]) << shift
    h2 = P // 4 - (1 << shift - 1) + H1
    return tomsg(multiply(u, s.reshape(-1, size, N)).sum(axis=1) + h2 - v)


def decaps(s: Numbers, z: Numbers, public_key: Numbers, ciphertext: Numbers) -> Numbers:
    message = decrypt(s, ciphertext)
    hashed = hash_g(message, public_key[:, -32:])
    accepted = (encrypt(public_key, message, hashed["seed"]) == ciphertext).all(axis=1)
    chosen = np.where(accepted[:, None], hashed["candidate"], z)
    return hash_h(np.hstack([chosen, hash_h(ciphertext)]))


@cache
def _exchange(size: int) -> tuple[Numbers, Numbers, Numbers]:
    """One secret s, its public key, and a valid ciphertext, all from constant seeds."""
    seed, noise, message = (hash_h(np.array([[size, purpose]])) for purpose in range(3))
    s = _secret(noise, size)
    key = np.hstack([_rounded(multiply(_matrix(seed, size), s[:, :, None]).sum(axis=1)), seed])
    public_key = np.hstack([key, hash_h(key)])
    ciphertext = encrypt(public_key, message, hash_g(message, hash_h(key))["seed"])
    return s.reshape(1, -1), public_key, ciphertext


def valid_ciphertext(s: Numbers, is_fixed: Flags) -> Buffers:
    """One public key and one ciphertext for all traces. The fixed class has the matching s."""
    matching, public_key, ciphertext = _exchange(s.shape[1] // N)
    return {
        "s": np.where(is_fixed[:, None], matching, s),
        "public_key": public_key.repeat(len(s), axis=0),
        "ciphertext": ciphertext.repeat(len(s), axis=0),
    }
