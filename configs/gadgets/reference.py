"""What the gadgets compute, on unshared values."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def bitwise_and(a: Numbers, b: Numbers) -> Numbers:
    return a & b


def identity(x: Numbers) -> Numbers:
    return x


def keccak_f1600(state: NDArray[np.uint64], rounds: int = 24) -> NDArray[np.uint64]:
    """Section 3.2 of FIPS 202, on 25 lanes for each trace. Keccak-p has only the last rounds."""

    def rotate(lane: NDArray[np.uint64], count: int) -> NDArray[np.uint64]:
        return lane << np.uint64(count % 64) | lane >> np.uint64(-count % 64)

    lanes, lfsr = state.T.reshape(5, 5, -1).copy(), 1  # by y, x and trace
    for _ in range(7 * (24 - rounds)):
        lfsr = lfsr << 1 ^ (lfsr >> 7) * 0x171
    for _ in range(rounds):
        parity = np.bitwise_xor.reduce(lanes)
        lanes ^= np.roll(parity, 1, axis=0) ^ rotate(np.roll(parity, -1, axis=0), 1)
        moved, x, y = lanes.copy(), 1, 0
        for t in range(24):
            moved[(2 * x + 3 * y) % 5, y] = rotate(lanes[y, x], (t + 1) * (t + 2) // 2)
            x, y = y, (2 * x + 3 * y) % 5
        lanes = moved ^ ~np.roll(moved, -1, axis=1) & np.roll(moved, -2, axis=1)
        for j in range(7):
            lanes[0, 0] ^= np.uint64((lfsr & 1) << 2**j - 1)
            lfsr = lfsr << 1 ^ (lfsr >> 7) * 0x171
    return lanes.reshape(25, -1).T
