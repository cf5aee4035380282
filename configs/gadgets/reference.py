"""What the gadgets compute, on unshared values."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def bitwise_and(a: Numbers, b: Numbers) -> Numbers:
    return a & b


def identity(x: Numbers) -> Numbers:
    return x
