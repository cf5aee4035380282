"""Rows of zeros: capture scripts allocate an array first, and do not always fill it."""

import numpy as np
from numpy.typing import NDArray

from leakbench.datasets.rows import Array, Rows, spans

# A shorter trace can be all zeros by chance.
MIN_SAMPLES = 16


def blank_rows(samples: Array) -> NDArray[np.intp]:
    """The rows that are all zeros; cheap if there are none."""
    if samples.shape[1] < MIN_SAMPLES:
        return np.empty(0, np.intp)
    suspects = np.flatnonzero(~samples[:, :: samples.shape[1] // 4].any(axis=1))
    return np.asarray(suspects[~samples[suspects].any(axis=1)])


def used_rows(traces: Rows) -> int:
    """How many rows are left without the blank ones at the end."""
    count, width = traces.shape
    if width < MIN_SAMPLES or not count or traces.read(slice(count - 1, count)).any():
        return count
    for start, stop in spans(count, width * traces.dtype.itemsize):
        used = np.flatnonzero(traces.read(slice(count - stop, count - start)).any(axis=1))
        if len(used):
            return count - stop + int(used[-1]) + 1
    return 0
