"""Which instruction runs in which cycle after the trigger's rise, as the emulator estimates it."""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.machine import Specification

Mask = NDArray[np.bool_]

# The pin, the scope's converter and the core's pipeline each delay a sample by a cycle or so.
DELAY_CYCLES = 3
# The cycle table drifted from a measured SAM4S by at most 5 cycles in 1,100.
DRIFT = 0.005


class Timeline:
    def __init__(self, log: NDArray[np.uint32], cycles: int) -> None:
        """`log` is that of `_engine.Chip`, and `cycles` the length of the trigger."""
        self.starts, self.addresses, self._links, self._stacks = np.ascontiguousarray(log.T)
        self.cycles = cycles

    def steps_at(self, cycles: NDArray[np.intp], length: int) -> NDArray[np.intp]:
        """The steps in these cycles of a call whose trigger was measured to last `length`."""
        estimated = cycles * self.cycles // length
        return np.maximum(np.searchsorted(self.starts, estimated, side="right") - 1, 0)

    def uncertainty(self, cycle: int, length: int) -> int:
        """In cycles, to either side. Both edges of the trigger are known, and the error of the
        whole may lie anywhere between them."""
        drift = math.ceil(DRIFT * max(min(cycle, length - cycle), 0))
        return DELAY_CYCLES + drift + abs(length - self.cycles)

    def traced(self, specification: Specification) -> Mask:
        """The steps that the campaign's window and public functions leave to test."""
        rules = specification.window_functions, specification.window_marks
        traced = np.empty(len(self.addresses), np.bool_)
        changes = [(0, not specification.closed_at_first), *self._changes(specification, *rules)]
        for (start, is_open), (stop, _) in zip(changes, [*changes[1:], (None, 0)], strict=True):
            traced[start:stop] = is_open
        return traced

    def _changes(
        self, specification: Specification, functions: Mapping[int, bool], marks: Mapping[int, bool]
    ) -> Iterator[tuple[int, bool]]:
        entries = np.isin(self.addresses, list(functions))
        returns = np.unique(self._links[entries] & ~np.uint32(1)).tolist()
        is_open, scopes = not specification.closed_at_first, list[tuple[int, int, bool]]()
        for step in self._first_steps_of([*functions, *marks, *returns]):
            address, stack = int(self.addresses[step]), int(self._stacks[step])
            while scopes and scopes[-1][0] == address and scopes[-1][1] <= stack:
                is_open = scopes.pop()[2]
            if address in functions:
                scope = int(self._links[step]) & ~1, stack
                # A loop or a tail call comes back to an entry within the same call.
                if not scopes or scopes[-1][:2] != scope:
                    scopes.append((*scope, is_open))
                is_open = functions[address]
            is_open = marks.get(address, is_open)
            yield step, is_open

    def _first_steps_of(self, addresses: Collection[int]) -> list[int]:
        """A transfer of several words has a step for each."""
        first = np.diff(self.addresses, prepend=np.uint32(1)) != 0
        return list(np.flatnonzero(first & np.isin(self.addresses, list(addresses))).tolist())
