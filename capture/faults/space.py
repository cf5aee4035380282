"""Numbers every fault that a `[fault]` table allows, and turns numbers into engine faults."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.batches import draw
from leakbench.capture.bench import Bench
from leakbench.capture.fault_table import MAX_RUNS, REGISTERS, VALUES, Fault, line_range
from leakbench.errors import suggest

Numbers = NDArray[np.int64]
WORD = 0xFFFF_FFFF
FLAG_BITS = 4


class Victim(IntEnum):
    """As the engine numbers them."""

    SKIP, REGISTER, MEMORY, RESULT, SECOND_RESULT, LOADED, STORED = range(7)


@dataclass(frozen=True)
class Route:
    """The steps of the run without faults. See `Waypoint` in the emulator crate."""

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
        self._bench, self._table, self.route = bench, table, route
        self._occurrences = route.occurrences()
        self._cells = self._cells_of(table.on)
        steps, victims, arguments, bits = self._targets(self._scope())
        if not len(steps):
            raise bench.campaign.error("fault.on", f"no instruction there has a {table.on}")
        self._steps, self._victims, self._arguments, self._bits = steps, victims, arguments, bits
        self._width = table.width or (1 if table.model == "bit-flip" else 32)
        self._lengths = np.unique(table.length)
        each = len(self._lengths) if table.model == "skip" else -(-bits // self._width)
        counts = np.broadcast_to(each * max(len(self._cells), 1), len(steps))
        self._firsts = np.concatenate([[0], np.cumsum(counts)])
        self.size = int(self._firsts[-1])

    def choose(self) -> Numbers:
        """A row for each experiment, with the numbers of its one or two faults."""
        table, size = self._table, self.size
        if table.pairs and size > 1 << 31:
            raise self._bench.campaign.error("fault.pairs", f"{size:,} faults are too many to pair")
        if not (total := size * (size - 1) // 2 if table.pairs else size):
            raise self._bench.campaign.error("fault.pairs", "there is only one fault")
        self.check_runs((count := min(table.samples or total, total)) * table.repeats)
        chosen = (
            np.arange(total) if count == total else sample(self._bench.stimuli.seed, count, total)
        )
        if not table.pairs:
            return chosen[:, None]
        # Pair k is fault k mod size, and the one that lies k // size + 1 after it in a circle.
        distance, first = np.divmod(chosen, size)
        return np.unique(np.sort([first, (first + distance + 1) % size], axis=0).T, axis=0)

    def check_runs(self, runs: int) -> None:
        if runs > MAX_RUNS:
            raise self._bench.campaign.error(
                "fault",
                f"{runs:,} runs are more than the limit of {MAX_RUNS:,}; set samples, or name a "
                "function",
            )

    def steps(self, numbers: Numbers) -> Numbers:
        return np.asarray(self._steps[self._split(numbers)[0]])

    def addresses(self, numbers: Numbers) -> NDArray[np.uint32]:
        return np.asarray(self.route.addresses[self.steps(numbers)])

    def injections(self, runs: Numbers, numbers: Numbers, traces: Numbers) -> NDArray[np.uint32]:
        """Rows for `Program.inject`. A random value depends on the fault and the trace alone."""
        targets, cells, variants = self._split(numbers)
        steps, arguments = self._steps[targets], self._arguments[targets]
        place = [
            runs,
            self.route.addresses[steps],
            self._occurrences[steps],
            self._victims[targets],
        ]
        if self._table.model == "skip":
            return _rows([*place, self._lengths[variants], 0, 0])
        field = ((1 << self._width) - 1) << (variants * self._width) & (
            1 << self._bits[targets]
        ) - 1
        if self._table.on == "flags":
            field <<= 32 - FLAG_BITS
        elif len(self._cells):
            arguments = self._cells[cells] & ~3
            field <<= 8 * (self._cells[cells] & 3)
        keep, flip = self._change(field, self.noise("value", numbers, traces))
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

    def describe(self, number: int) -> str:
        target, cell, variant = (int(each[0]) for each in self._split(np.array([number])))
        table, execution = self._table, self._occurrences[self._steps[target]] + 1
        if table.model == "skip":
            length = int(self._lengths[variant])
            return "skip" + f" of {length} instructions" * (length > 1) + f", execution {execution}"
        part = self.route.facts[self._steps[target], 0]
        victim = (
            f"the {table.on}" + f" of word {part}" * bool(part) if table.on in VALUES else table.on
        )
        if self._victims[target] == Victim.SECOND_RESULT:
            victim = victim.replace("the", "the second", 1)
        if len(self._cells):
            victim += f" + {self._cells[cell] - self._bench.memory.addresses[table.on]} bytes"
        low, high = variant * self._width, min((variant + 1) * self._width, self._bits[target]) - 1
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
        if "on" not in self._table.model_fields_set or name not in buffers:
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

    def _scope(self) -> NDArray[np.bool_]:
        table, route, campaign = self._table, self.route, self._bench.campaign
        scope = route.facts[:, 5] != 0 if table.function else np.ones(len(route.addresses), bool)
        for text in table.lines:
            if not on_lines(self._bench, route.addresses, [text]).any():
                raise campaign.error("fault.lines", f"no instruction of '{text}' was executed")
        scope &= on_lines(self._bench, route.addresses, table.lines) if table.lines else True
        if not scope.any():
            raise campaign.error("fault.lines", "none of them ran within fault.function")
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


def sample(seed: int, count: int, total: int) -> Numbers:
    """Without repeats. NumPy's own generators may change between its versions."""
    index = np.zeros(1, np.uint64)
    if 2 * count > total:
        keys = draw(seed, "fault sample", index, total, (1 << 63) - 1)[0]
        return np.sort(np.argsort(keys)[:count])
    drawn = draw(seed, "fault sample", index, 2 * count + 64, total - 1)[0].astype(np.int64)
    return np.sort(drawn[np.sort(np.unique(drawn, return_index=True)[1])[:count]])


def on_lines(
    bench: Bench, addresses: NDArray[np.uint32], texts: Sequence[str]
) -> NDArray[np.bool_]:
    ranges = [line_range(text.replace("\\", "/")) for text in texts]
    places = map(bench.source_map.locate, np.unique(addresses).tolist())
    chosen = [
        place.address
        for place in places
        for file, first, last in ranges
        if first <= (place.line or -1) <= last and _ends_in(place.file or "", file)
    ]
    return np.isin(addresses, chosen)


def _rows(columns: Sequence[NDArray[np.generic] | int]) -> NDArray[np.uint32]:
    return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.uint32)


def _ends_in(file: str, wanted: str) -> bool:
    parts = PurePosixPath(wanted).parts
    return PurePosixPath(file).parts[-len(parts) :] == parts
