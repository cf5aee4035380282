"""Steps of ML-KEM as FIPS 203 defines them, on unshared values."""

import numpy as np
from numpy.typing import NDArray

Q = 3329


def tomsg(poly: NDArray[np.int64]) -> NDArray[np.uint8]:
    """ByteEncode_1(Compress_1(poly)), where Compress_1(x) = round(2 x / q) mod 2."""
    bits = (4 * poly + Q) // (2 * Q) % 2
    return np.packbits(bits, axis=1, bitorder="little")
