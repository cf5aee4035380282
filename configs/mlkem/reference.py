"""ML-KEM as FIPS 203 defines it, on unshared values, with one row for each trace."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Buffers = dict[str, Numbers]

Q, N = 3329, 256
ALL_ONES = 0xFFFF_FFFF


class Parameters(NamedTuple):
    eta1: int
    du: int
    dv: int


PARAMETERS = {2: Parameters(3, 10, 4), 3: Parameters(2, 10, 4), 4: Parameters(2, 11, 5)}
ETA2 = 2

# The NTT is the remainder by each X^2 - gamma. It goes by way of those by eight X^32 - gamma^16,
# which takes a third of the products. Doubles hold all sums exactly.
GAMMAS = [pow(17, 2 * int(f"{i:07b}"[::-1], 2) + 1, Q) for i in range(N // 2)]
BLOCKS, PAIRS = 8, 16


@cache
def _powers(sign: int) -> tuple[Doubles, Doubles]:
    """The powers of gamma, or of its inverse: from block to block, and within each block."""
    groups = [GAMMAS[start : start + PAIRS] for start in range(0, N // 2, PAIRS)]
    across = [[pow(group[0], sign * PAIRS * k, Q) for k in range(BLOCKS)] for group in groups]
    within = [[[pow(x, sign * k, Q) for x in group] for k in range(PAIRS)] for group in groups]
    return np.array(across, float), np.kron(within, np.eye(2)).astype(float)


def _by_block(blocks: Doubles, matrices: Doubles) -> Doubles:
    result = np.empty_like(blocks)
    np.matmul(blocks.swapaxes(0, 1), matrices, out=result.swapaxes(0, 1))
    return result


def _reduced(sums: Doubles) -> Numbers:
    result = sums.astype(np.int64)
    result -= result // Q * Q  # several times as fast as %
    return result


def ntt(poly: Numbers) -> Numbers:
    (across, within), blocks = _powers(1), poly.reshape(-1, BLOCKS, 2 * PAIRS).astype(float)
    return _reduced(_by_block(across @ blocks, within)).reshape(poly.shape)


def inverse_ntt(poly: Numbers) -> Numbers:
    (across, within), blocks = _powers(-1), poly.reshape(-1, BLOCKS, 2 * PAIRS).astype(float)
    across = across.T * pow(N // 2, -1, Q) % Q
    return _reduced(across @ _by_block(blocks, within.swapaxes(1, 2))).reshape(poly.shape)


def multiply(a: Numbers, b: Numbers) -> Numbers:
    a0, a1, b0, b1 = a[..., ::2], a[..., 1::2], b[..., ::2], b[..., 1::2]
    pairs: Numbers = np.stack([a0 * b0 + a1 * b1 * GAMMAS, a0 * b1 + a1 * b0], axis=-1)
    return pairs.reshape(*pairs.shape[:-2], N) % Q


def multiply_add(total: Numbers, a: Numbers, b: Numbers) -> Numbers:
    return total + multiply(a, b)


def subtract(poly: Numbers, other: Numbers) -> Numbers:
    return poly - other


def identity(poly: Numbers) -> Numbers:
    return poly


def compress(x: Numbers, bits: int) -> Numbers:
    return np.asarray(((x % Q << bits + 1) + Q) // (2 * Q) & (1 << bits) - 1)


def decompress(x: Numbers, bits: int) -> Numbers:
    return (x * Q + (1 << bits - 1)) >> bits


def _regroup(fields: Numbers, bits: int, new_bits: int) -> Numbers:
    """The same little-endian string of bits, in fields of another width."""
    common = np.lcm(bits, new_bits)
    groups = fields.reshape(len(fields), -1, common // bits)
    result = np.zeros((*groups.shape[:2], common // new_bits), np.int64)
    for new, start in enumerate(range(0, common, new_bits)):
        for old in range(start // bits, (start + new_bits - 1) // bits + 1):
            shift = old * bits - start
            result[..., new] |= groups[..., old] << max(shift, 0) >> max(-shift, 0)
    return result.reshape(len(fields), -1) & (1 << new_bits) - 1


def encode(x: Numbers, bits: int) -> Numbers:
    return _regroup(x, bits, 8)


def decode(data: Numbers, bits: int) -> Numbers:
    return _regroup(data, 8, bits)


def tomsg(poly: Numbers) -> Numbers:
    return encode(compress(poly, 1), 1)


def publish(poly: Numbers, bits: Numbers) -> Numbers:
    width = int(bits[0, 0])
    return encode(poly if width == 12 else compress(poly, width), width)


def frommsg(message: Numbers) -> Numbers:
    return decompress(decode(message, 1), 1)


def cbd(data: Numbers) -> Numbers:
    """Data for fewer than 256 coefficients is taken to be for eta = 2."""
    eta = max(2, data.shape[1] // 64)
    values = [(x % 2**eta).bit_count() - (x >> eta).bit_count() for x in range(4**eta)]
    return np.array(values)[decode(data, 2 * eta)]


def _hash(name: str, length: int, *parts: NDArray[Any]) -> Numbers:
    rows = np.hstack(parts).astype(np.uint8)
    function: Callable[[bytes], Any] = getattr(hashlib, name)
    size = [length] * name.startswith("shake")
    digests = b"".join(function(row.tobytes()).digest(*size) for row in rows)
    return np.frombuffer(digests, np.uint8).reshape(len(rows), length).astype(np.int64)


def hash_h(data: Numbers) -> Numbers:
    return _hash("sha3_256", 32, data)


def hash_g(message: Numbers, data: Numbers) -> Buffers:
    digest = _hash("sha3_512", 64, message, data)
    return {"candidate": digest[:, :32], "seed": digest[:, 32:]}


def hash_j(secret: Numbers, data: Numbers) -> Numbers:
    return _hash("shake_256", 32, secret, data)


def prf(seed: Numbers, nonce: Numbers, eta: int = ETA2) -> Numbers:
    return _hash("shake_256", 64 * eta, seed, nonce)


def _noise(seed: Numbers, nonces: range, eta: int) -> Numbers:
    return np.stack([cbd(prf(seed, np.full((len(seed), 1), n), eta)) for n in nonces], axis=1)


def _matrices(rho: Numbers, k: int) -> Numbers:
    """Each row's A. 560 candidates are too few for an entry with a chance below 2^-260."""
    seeds, rows = np.unique(rho.astype(np.uint8), axis=0, return_inverse=True)
    places = np.tile([(j, i) for i in range(k) for j in range(k)], (len(seeds), 1))
    candidates = decode(_hash("shake_128", 840, seeds.repeat(k * k, axis=0), places), 12)
    is_kept = (candidates < Q) & ((candidates < Q).cumsum(axis=1) <= N)
    return np.asarray(candidates[is_kept].reshape(-1, k, k, N)[rows.ravel()])


def _key_pair(rho: Numbers, sigma: Numbers, k: int) -> tuple[Numbers, Numbers]:
    """s in the NTT domain, and ek || H(ek)."""
    noise = ntt(_noise(sigma, range(2 * k), PARAMETERS[k].eta1))
    s, e = noise[:, :k], noise[:, k:]
    t = (multiply(_matrices(rho, k), s[:, None]).sum(axis=2) + e) % Q
    ek = np.hstack([encode(t, 12), rho])
    return s.reshape(len(s), -1), np.hstack([ek, hash_h(ek)])


def keygen(d: Numbers, z: Numbers, k: int = 3) -> Buffers:
    rho, sigma = hash_g(d, np.full((len(d), 1), k)).values()
    s, public_key = _key_pair(rho, sigma, k)
    return {"key_s": s, "key_z": z, "public_key": public_key}


def encrypt(public_key: Numbers, message: Numbers, seed: Numbers) -> Numbers:
    """K-PKE.Encrypt. `public_key` is ek || H(ek)."""
    rows, k = len(message), public_key.shape[1] // 384
    eta1, du, dv = PARAMETERS[k]
    t = decode(public_key[:, :-64], 12).reshape(rows, k, N)
    a = _matrices(public_key[:, -64:-32], k)
    y = ntt(_noise(seed, range(k), eta1))
    errors = _noise(seed, range(k, 2 * k + 1), ETA2)
    u = inverse_ntt(multiply(a, y[:, :, None]).sum(axis=1)) + errors[:, :k]
    v = inverse_ntt(multiply(t, y).sum(axis=1)) + errors[:, k] + frommsg(message)
    return np.hstack([encode(compress(u, du), du), encode(compress(v, dv), dv)])


def encaps(ek: Numbers, message: Numbers) -> Buffers:
    digest = hash_h(ek)
    key, seed = hash_g(message, digest).values()
    return {"shared_secret": key, "ciphertext": encrypt(np.hstack([ek, digest]), message, seed)}


def decrypt(s: Numbers, ciphertext: Numbers) -> Numbers:
    """K-PKE.Decrypt."""
    rows, k = len(s), s.shape[1] // N
    _, du, dv = PARAMETERS[k]
    u = decompress(decode(ciphertext[:, : -32 * dv], du), du).reshape(rows, k, N)
    v = decompress(decode(ciphertext[:, -32 * dv :], dv), dv)
    return tomsg(v - inverse_ntt(multiply(s.reshape(rows, k, N), ntt(u)).sum(axis=1)))


def _check(s: Numbers, public_key: Numbers, ciphertext: Numbers) -> tuple[Flags, Numbers]:
    """Whether each ciphertext is accepted, and the key K' that it would give."""
    message = decrypt(s, ciphertext)
    hashed = hash_g(message, public_key[:, -32:])
    same = encrypt(public_key, message, hashed["seed"]) == ciphertext
    return np.asarray(same.all(axis=1, keepdims=True)), hashed["candidate"]


def decaps(s: Numbers, z: Numbers, public_key: Numbers, ciphertext: Numbers) -> Numbers:
    accepted, candidate = _check(s, public_key, ciphertext)
    return np.where(accepted, candidate, hash_j(z, ciphertext))


def decaps_round3(s: Numbers, z: Numbers, public_key: Numbers, ciphertext: Numbers) -> Numbers:
    accepted, candidate = _check(s, public_key, ciphertext)
    return hash_j(np.where(accepted, candidate, z), hash_h(ciphertext))


@cache
def _exchange(k: int) -> tuple[Numbers, Numbers, Numbers]:
    """One secret s, its public key, and a valid ciphertext, all from constant seeds."""
    rho, sigma, message = (hash_h(np.array([[k, purpose]])) for purpose in range(3))
    s, public_key = _key_pair(rho, sigma, k)
    return s, public_key, encaps(public_key[:, :-32], message)["ciphertext"]


def valid_ek(ek: Numbers) -> Buffers:
    return {"ek": _exchange(ek.shape[1] // 384)[1][:, :-32].repeat(len(ek), axis=0)}


def valid_public_key(public_key: Numbers) -> Buffers:
    return {"public_key": _exchange(public_key.shape[1] // 384)[1].repeat(len(public_key), axis=0)}


def valid_ciphertext(s: Numbers, is_fixed: Flags) -> Buffers:
    """One public key and one ciphertext for all traces. The fixed class has the matching s."""
    matching, public_key, ciphertext = _exchange(s.shape[1] // N)
    return {
        "s": np.where(is_fixed[:, None], matching, s),
        "public_key": public_key.repeat(len(s), axis=0),
        "ciphertext": ciphertext.repeat(len(s), axis=0),
    }


def corrupted_ciphertext(s: Numbers, is_fixed: Flags) -> Buffers:
    """One step in one coefficient of u: the fixed class decrypts as before, and rejects."""
    inputs = valid_ciphertext(s, is_fixed)
    inputs["ciphertext"][:, 0] ^= 1
    return inputs


def unpacked_key(s: Numbers, z: Numbers) -> Buffers:
    return {"key_s": s, "key_z": z}


def select(accepted: Numbers, candidate: Numbers, rejection: Numbers) -> Numbers:
    return np.where(accepted, candidate, rejection)


def widen_condition(bit: Numbers) -> Buffers:
    return {"accepted": bit * ALL_ONES}


def compare(poly: Numbers, compressed: Numbers) -> Numbers:
    bits = 8 * compressed.shape[1] // poly.shape[1]
    return np.asarray((compress(poly, bits) == decode(compressed, bits)).all(axis=1) * ALL_ONES)


def matching_but_for_noise(poly: Numbers, compressed: Numbers, is_fixed: Flags) -> Buffers:
    """Fixed-plus-noise: both classes fail at the last coefficient; one has noise in the first."""
    bits = 8 * compressed.shape[1] // poly.shape[1]
    near = decompress(decode(compressed, bits), bits)
    near[:, -1] += Q // 2
    near[:, 0] += np.where(is_fixed, 0, poly[:, 0] % 9 - 4)
    return {"poly": near}


def matching_fixed_value(poly: Numbers, compressed: Numbers, is_fixed: Flags) -> Buffers:
    """The fixed class is accepted: its value picks among three points of each interval."""
    bits = 8 * compressed.shape[1] // poly.shape[1]
    near = decompress(decode(compressed, bits), bits) + poly % 3 - 1
    return {"poly": np.where(is_fixed[:, None], near, poly)}
