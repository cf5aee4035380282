"""Numbers every fault that a `[fault]` table allows, and turns numbers into engine faults."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.fault_table import REGISTERS, VALUES, Fault, line_range
from leakbench.capture.inputs.batches import draw
from leakbench.common.errors import suggest

Numbers = NDArray[np.int64]
WORD = 0xFFFF_FFFF
FLAG_BITS = 4
STRIKE = np.dtype(
    [
        ("number", "i8"),
        *((name, "u4") for name in ("step", "address", "occurrence")),
        *((name, "u1") for name in ("part", "victim", "argument", "bits")),
        ("cell", "u4"),
        ("variant", "u1"),
    ]
)
Strikes = NDArray[np.void]
"""Faults with their places, which then need their route no more."""


class Victim(IntEnum):
    """As the engine numbers them."""

    SKIP, REGISTER, MEMORY, RESULT, SECOND_RESULT, LOADED, STORED = range(7)


@dataclass(frozen=True)
class Route:
    """The steps of one run. See `Waypoint` in the emulator crate."""

    addresses: NDArray[np.uint32]
    facts: NDArray[np.uint8]

    @property
    def starts(self) -> NDArray[np.bool_]:
        """Whether each step is the first of its instruction."""
        return np.asarray(self.facts[:, 0] == 0)

    def occurrences(self) -> NDArray[np.uint32]:
        """How often each step's instruction ran before."""
        addresses = self.addresses[self.starts]
        order = np.argsort(addresses, kind="stable")
        counts = np.empty(len(order), np.uint32)
        counts[order] = np.arange(len(order)) - np.searchsorted(addresses[order], addresses[order])
        return np.asarray(counts[np.cumsum(self.starts) - 1])


class FaultSpace:
    """A target is a step and a thing to strike there. Each has one or more faults."""

    def __init__(self, bench: Bench, table: Fault, route: Route) -> None:
        self._bench, self._table = bench, table
        self._cells = self._cells_of(table.on)
        self._width = table.width or (1 if table.model == "bit-flip" else 32)
        self._lengths = np.unique(table.length)
        self._on_lines = cache(lambda address: _on_lines(bench, address, table.lines))
        for text in table.lines:
            if not on_lines(bench, route.addresses, [text]).any():
                raise bench.campaign.error(
                    "fault.lines", f"no instruction of '{text}' was executed"
                )
        if not self._scope(route).any():
            raise bench.campaign.error("fault.lines", "none of them ran within fault.function")
        self._number(route)
        if not self.size:
            raise bench.campaign.error("fault.on", f"no instruction there has a {table.on}")

    def along(self, route: Route) -> "FaultSpace":
        """The same kinds of fault on another route."""
        other = copy(self)
        other._number(route)
        return other

    def _number(self, route: Route) -> None:
        self.route, self._occurrences = route, route.occurrences()
        self._steps, self._victims, self._arguments, self._bits = self._targets(self._scope(route))
        skips = self._table.model == "skip"
        each = len(self._lengths) if skips else -(-self._bits // self._width)
        counts = np.broadcast_to(each * max(len(self._cells), 1), len(self._steps))
        self._firsts = np.concatenate([[0], np.cumsum(counts)])
        self.size = int(self._firsts[-1])

    def steps(self, numbers: Numbers) -> Numbers:
        return np.asarray(self._steps[self._split(numbers)[0]])

    def addresses(self, numbers: Numbers) -> NDArray[np.uint32]:
        return np.asarray(self.route.addresses[self.steps(numbers)])

    def strikes(self, numbers: Numbers) -> Strikes:
        targets, cells, variants = self._split(numbers)
        steps = self._steps[targets]
        place = self.route.addresses[steps], self._occurrences[steps], self.route.facts[steps, 0]
        what = self._victims[targets], self._arguments[targets], self._bits[targets]
        strikes = np.empty(numbers.shape, STRIKE)
        columns = numbers, steps, *place, *what, cells, variants
        for name, column in zip(STRIKE.names or (), columns, strict=True):
            strikes[name] = column
        return strikes

    def injections(self, runs: Numbers, strikes: Strikes, traces: Numbers) -> NDArray[np.uint32]:
        """Rows for `Program.inject`. A random value depends on the fault and the trace alone."""
        arguments, bits, variants = (
            strikes[name].astype(np.int64) for name in ("argument", "bits", "variant")
        )
        place = [runs, strikes["address"], strikes["occurrence"], strikes["victim"]]
        if self._table.model == "skip":
            return _rows([*place, self._lengths[variants], 0, 0])
        field = ((1 << self._width) - 1) << (variants * self._width) & (1 << bits) - 1
        if self._table.on == "flags":
            field <<= 32 - FLAG_BITS
        elif len(self._cells):
            arguments = self._cells[strikes["cell"]] & ~3
            field <<= 8 * (self._cells[strikes["cell"]] & 3)
        keep, flip = self._change(field, self.noise("value", strikes["number"], traces))
        rows = _rows([*place, arguments, keep, flip])
        # An unaligned element goes on in the next word.
        rest = _rows([*place, arguments + 4, keep >> 32, flip >> 32])
        return np.concatenate([rows, rest[field > WORD]])

    def noise(self, purpose: str, numbers: Numbers, traces: Numbers) -> Numbers:
        """62 bits for each fault in each trace."""
        seed, highest = self._bench.stimuli.seed, (1 << 62) - 1
        keys = draw(seed, f"fault {purpose}", numbers.astype(np.uint64), 1, highest)[:, 0]
        return draw(seed, "fault trace", keys + traces.astype(np.uint64), 1, highest)[:, 0].astype(
            np.int64
        )

    def describe(self, strike: np.void) -> str:
        part, size, cell, variant = (int(strike[n]) for n in ("part", "bits", "cell", "variant"))
        table, execution = self._table, strike["occurrence"] + 1
        if table.model == "skip":
            length = int(self._lengths[variant])
            return "skip" + f" of {length} instructions" * (length > 1) + f", execution {execution}"
        victim = (
            f"the {table.on}" + f" of word {part}" * bool(part) if table.on in VALUES else table.on
        )
        if strike["victim"] == Victim.SECOND_RESULT:
            victim = victim.replace("the", "the second", 1)
        if len(self._cells):
            victim += f" + {self._cells[cell] - self._bench.memory.addresses[table.on]} bytes"
        low, high = variant * self._width, min((variant + 1) * self._width, size) - 1
        bits = f"bit {low}" if low == high else f"bits {low} to {high}"
        return f"{table.model} on {bits} of {victim}, execution {execution}"

    def _change(self, field: Numbers, noise: Numbers) -> tuple[Numbers, Numbers]:
        model = self._table.model
        if model == "bit-flip":
            return np.full_like(field, -1), field
        return ~field, field & (noise if model == "random" else -int(model == "stuck-at-1"))

    def _split(self, numbers: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """The target, the buffer's cell, and the length or field."""
        targets = np.searchsorted(self._firsts, numbers, side="right") - 1
        variants, cells = np.divmod(numbers - self._firsts[targets], max(len(self._cells), 1))
        return targets, cells, variants

    def _cells_of(self, name: str) -> Numbers:
        """The address of each word of each share, if `name` is a buffer."""
        buffers = self._bench.buffers.by_name
        if "on" not in self._table.given or name not in buffers:
            if name not in (known := [*VALUES, *REGISTERS]):
                choices = "; give result, load, store, a register or a buffer"
                hint = suggest(name, [*known, *buffers]) or choices
                raise self._bench.campaign.error("fault.on", f"unknown '{name}'{hint}")
            return np.empty(0, np.int64)
        if name in VALUES or name in REGISTERS:
            raise self._bench.campaign.error(
                "fault.on", f"'{name}' is ambiguous; rename the buffer"
            )
        packing, shares = buffers[name].packing, range(buffers[name].data.shares)
        offsets = [
            packing.offset(share, word) + half
            for share in shares
            for word in range(packing.words)
            for half in range(0, packing.word_bytes, 4)
        ]
        return np.asarray(np.add(offsets, self._bench.memory.addresses[name]))

    def _scope(self, route: Route) -> NDArray[np.bool_]:
        table = self._table
        scope = route.facts[:, 5] != 0 if table.function else np.ones(len(route.addresses), bool)
        if table.lines:
            scope &= _where(route.addresses, self._on_lines)
        if (table.at or ("first" if len(self._cells) else "every")) == "first":
            instructions = np.cumsum(route.starts)
            scope &= instructions == instructions[scope.argmax()]
        return np.asarray(scope)

    def _targets(self, scope: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Rows of steps, victims, their arguments and their bits."""
        on, (part, result, second, loads, stores, _) = self._table.on, self.route.facts.T
        kinds: list[tuple[Victim, NDArray[np.uint8] | int, NDArray[np.generic]]]
        if self._table.model == "skip":
            kinds = [(Victim.SKIP, 0, self.route.starts)]
        elif len(self._cells):
            size = min(self._bench.buffers.by_name[on].packing.word_bytes, 4)
            kinds = [(Victim.MEMORY, 0, self.route.starts * 8 * size)]
        elif on in REGISTERS:
            bits = FLAG_BITS if on == "flags" else 32
            kinds = [(Victim.REGISTER, REGISTERS[on], self.route.starts * bits)]
        else:
            kinds = {
                "result": [
                    (Victim.RESULT, part, 32 * result),
                    (Victim.SECOND_RESULT, part, 32 * second),
                ],
                "load": [(Victim.LOADED, part, 8 * loads)],
                "store": [(Victim.STORED, part, 8 * stores)],
            }[on]
        found: list[NDArray[np.generic]] = []
        for victim, argument, widths in kinds:
            steps = np.flatnonzero(scope & (widths != 0))
            arguments = np.broadcast_to(argument, len(scope))[steps]
            found.append(np.stack([steps, np.full_like(steps, victim), arguments, widths[steps]]))
        targets = np.concatenate(found, axis=1, dtype=np.int64)
        return targets[:, np.argsort(targets[0], kind="stable")]


def sample(seed: int, count: int, total: int, purpose: str = "fault sample") -> Numbers:
    """Without repeats. NumPy's own generators may change between its versions."""
    if count == total:
        return np.arange(total)
    index = np.zeros(1, np.uint64)
    if 2 * count > total:
        keys = draw(seed, purpose, index, total, (1 << 63) - 1)[0]
        return np.sort(np.argsort(keys)[:count])
    drawn = draw(seed, purpose, index, 2 * count + 64, total - 1)[0].astype(np.int64)
    return np.sort(drawn[np.sort(np.unique(drawn, return_index=True)[1])[:count]])


def on_lines(
    bench: Bench, addresses: NDArray[np.uint32], texts: Sequence[str]
) -> NDArray[np.bool_]:
    return _where(addresses, lambda address: _on_lines(bench, address, texts))


def _where(addresses: NDArray[np.uint32], holds: Callable[[int], bool]) -> NDArray[np.bool_]:
    return np.isin(addresses, list(filter(holds, np.unique(addresses).tolist())))


def _on_lines(bench: Bench, address: int, texts: Sequence[str]) -> bool:
    place = bench.source_map.locate(address)
    return any(
        first <= (place.line or -1) <= last and _ends_in(place.file or "", file)
        for file, first, last in (line_range(text.replace("\\", "/")) for text in texts)
    )


def _rows(columns: Sequence[NDArray[np.generic] | int]) -> NDArray[np.uint32]:
    return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.uint32)


def _ends_in(file: str, wanted: str) -> bool:
    parts = PurePosixPath(wanted).parts
    return PurePosixPath(file).parts[-len(parts) :] == parts
