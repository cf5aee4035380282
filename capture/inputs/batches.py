"""Which trace belongs to which class, and random numbers that depend on the trace alone."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.campaign.data_table import Values
from leakbench.capture.machine import Indices

BLOCK = 100
"""Each run of this many traces is half fixed and half random, in a random order."""
TRACE_BITS = 40
"""Above these bits, a trace's index holds the number of its fixed value."""
ELSEWHERE = np.uint64(1 << TRACE_BITS - 1)
"""Added to a trace's position, this gives one that no run has, with masks of its own."""
WHOLE = slice(None)


def draw(
    seed: int, purpose: str, traces: Indices, count: int, highest: int, width: int = 8
) -> Values:
    """`count` numbers in 0..highest for each trace, of `width` bytes each. Each purpose has its
    own stream."""
    stream = int.from_bytes(hashlib.blake2b(purpose.encode(), digest_size=8).digest(), "little")
    return _engine.uniform(seed, stream, traces, count, highest, width)


@dataclass(frozen=True)
class Batch:
    fixed_value: int
    positions: Indices
    """Among the traces of this fixed value."""
    in_first_class: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def indices(self) -> Indices:
        return self.positions + np.uint64(self.fixed_value << TRACE_BITS)


class Schedule(Struct, frozen=True):
    """The traces of one fixed value."""

    seed: int
    fixed_value: int
    traces: int

    def class_size(self, first: bool) -> int:
        return (self.traces + (not first)) // 2

    def of_class(self, first: bool, size: int, part: slice = WHOLE) -> Iterator[Batch]:
        """One class, or a `part` of it, `size` traces at a time."""
        half, (skip, total, _) = BLOCK // 2, part.indices(self.class_size(first))
        for start in range(skip, total, size):
            stop = min(start + size, total)
            offset = start // half * BLOCK
            classes = self._classes(offset, -(-stop // half) * BLOCK)
            positions = np.flatnonzero(classes == first)[start % half :][: stop - start] + offset
            yield Batch(self.fixed_value, positions.astype(np.uint64), np.full(stop - start, first))

    def in_order(self, size: int) -> Iterator[Batch]:
        """Both classes, interleaved, `size` traces at a time."""
        for start in range(0, self.traces, size):
            stop = min(start + size, self.traces)
            classes = self._classes(start // BLOCK * BLOCK, -(-stop // BLOCK) * BLOCK)
            positions = np.arange(start, stop, dtype=np.uint64)
            yield Batch(self.fixed_value, positions, classes[start % BLOCK :][: stop - start])

    def _classes(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Whether each trace is in the first class, between two block boundaries."""
        blocks = np.arange(start // BLOCK, stop // BLOCK, dtype=np.uint64)
        keys = draw(self.seed, f"classes {self.fixed_value}", blocks, BLOCK, (1 << 56) - 1)
        keys = keys << np.uint64(8) | np.arange(BLOCK, dtype=np.uint64)  # no two are equal
        classes = (keys < np.partition(keys, BLOCK // 2)[:, BLOCK // 2, None]).ravel()
        if stop > self.traces:
            last = keys[-1, : self.traces % BLOCK]
            classes = np.append(classes[:-BLOCK], last < np.sort(last)[len(last) // 2])
        return np.asarray(classes)
