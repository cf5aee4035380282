"""The Rust engine. Code addresses have no Thumb bit, and a term is a position in `TERMS`."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray

LANES: Final[int]
TERMS: Final[list[tuple[str, str]]]
"""Each term's name, and the key that weighs it in a model file."""

class Fault(Exception):  # noqa: N818 (as the engine calls it)
    """Its arguments are the kind, the cause, the address, the callers and the trace."""

@final
class Totals:
    """Sums over a job's traces; `stack_bytes` is their maximum."""

    instructions: int
    samples: int
    cycles: int
    random_bytes: int
    stale_rng_reads: int
    stack_bytes: int
    sources_called: set[int]
    clobbered: set[tuple[int, int]]
    conditions: dict[int, list[int]]
    """How often each instruction's condition held, and how often it failed."""

@final
class Evaluation:
    """A peak is (address, column, term or None for the sum, t, comparisons over the threshold)."""

    curve: NDArray[np.float64]
    strongest: tuple[int, int, int | None, float, int]
    peaks: list[tuple[int, int, int | None, float, int]]
    untested: list[int]

@final
class Tally:
    """Exact sums by class and program point. `test` is an `analysis.ttest.Test`."""

    def __init__(self, classes: int, max_order: int, memory_limit: int) -> None: ...
    def bytes(self) -> int: ...
    def to_bytes(self) -> builtins.bytes: ...
    def merge(self, sums: builtins.bytes) -> None:
        """Add another tally's `to_bytes`. The result is that of folding the same jobs here."""
    def addresses(self) -> NDArray[np.uint32]: ...
    def comparisons(self, test: Any) -> tuple[int, int]:
        """Their number, and the smallest class in any of them."""
    def evaluate(
        self, test: Any, threshold: float, scales: Sequence[tuple[int, float]]
    ) -> Evaluation: ...

@final
class Program:
    """Takes the `Specification` and `Job` of `capture.machine`. Threads may share one."""

    def __init__(self, specification: Any, simd: str) -> None: ...
    def cancel(self) -> None:
        """Make every job, now and later, raise `Fault`."""
    def run(self, job: Any) -> Totals:
        """Execute without tracing."""
    def route(
        self, job: Any, faults: NDArray[np.uint32], stops: Sequence[int]
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
        """The address of each step of one run, and a row of the fields of its `Waypoint`."""
    def inject(
        self, job: Any, faults: NDArray[np.uint32], stops: Sequence[int]
    ) -> tuple[NDArray[np.uint32], list[tuple[int, str]]]:
        """Each fault is (run, address, occurrence, victim, its argument, keep, flip).

        Returns (end, address, faults reached) for each run, and the cause of each crash.
        """
    def fold(self, job: Any, tally: Tally, group: int, /) -> Totals:
        """Add the traces to one class of the tally."""
    def compare_twins(
        self, job: Any
    ) -> tuple[Totals, dict[tuple[int, int], tuple[int, list[int]]], dict[int, int]]:
        """Compare each trace 2n with trace 2n + 1.

        Returns how many pairs differed at each (address, term), with the first one's callers, and
        how many were compared at each address.
        """
    def record(self, job: Any, tally: Tally) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """The samples of traces that the tally has seen, and which of them each one reached."""
    def itemise(
        self, job: Any, tally: Tally, columns: Sequence[int], slots: Sequence[int | None]
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
        """For ascending `columns` of traces that the tally has seen: the bits by column, trace and
        slot, to which each of `TERMS` adds; and by column and trace, the cycle of the results."""
    def explain(
        self, job: Any, tally: Tally, columns: Sequence[int]
    ) -> dict[tuple[int, int | None], tuple[int | None, list[int]]]:
        """The partner and callers of each (column, term), in a batch that the tally has seen."""

@final
class Survey:
    """Follows each trace of the job, up to the first that fails. See `survey` in the emulator."""

    uses: list[bytes]
    outside: dict[tuple[int, bool], tuple[int, int, int]]
    handled: dict[int, int]
    unreached: set[int]
    traces: int
    def __init__(
        self,
        program: Program,
        job: Any,
        zones: Sequence[tuple[int, bytes, Sequence[tuple[bool, int]]]],
        spans: Sequence[tuple[tuple[bool, int], NDArray[np.uint64]]],
        traced: Sequence[int],
        skipped: Sequence[int],
    ) -> None: ...

@final
class Disclosures:
    """Where the one batch of the job handles `public`, which has a row for each trace."""

    def __init__(self, program: Program, job: Any, public: NDArray[np.uint8]) -> None: ...
    def terms(self, tally: Tally) -> list[tuple[int, int]]:
        """The (column, term) that the public bits determine by themselves."""

@final
class Chip:
    """One STM32 that boots from its flash. It stays in the thread that made it."""

    baud: Final[int | None]
    """Of USART1, if it is on and routed to its pins."""
    trigger: Final[bool]
    since_trigger: Final[int | None]
    """Cycles since the trigger's first rise after `arm`."""
    cycles: Final[int]
    high_cycles: Final[int]
    """With the trigger high. Like `cycles` and `rng_reads`, it counts from power-up."""
    rng_reads: Final[int]
    lowest_stack: Final[int]
    def __init__(
        self,
        name: str,
        flash: bytes,
        ram: Sequence[tuple[int, int]],
        responses: tuple[Sequence[Sequence[int]], int, Mapping[str, Sequence[str]]] | None,
        seed: int,
    ) -> None:
        """`ram` has starts and sizes, and `responses` the power of a bit of each of `TERMS` in
        successive cycles, how many of those precede the step's own, and the model's `clears`."""
    def reset(self) -> None: ...
    def run(self, cycles: int) -> bool:
        """Stops early, with True, if it waits for a byte or has locked up."""
    def set_clock(self, hz: int) -> None: ...
    def receive(self, bytes: bytes) -> None: ...
    def sent(self) -> bytes: ...
    def arm(self, first: int, count: int, log: bool = False) -> None:
        """Keep the power of these cycles after the trigger's next rise."""
    def upset(self, effect: str, first: int, count: int) -> None:
        """After `arm`: "skip" the instructions of these cycles, or "halt" or "reset" there."""
    def power(self) -> NDArray[np.int32]: ...
    def log(self) -> NDArray[np.uint32]:
        """The cycle, address, link register and stack pointer of each step under the trigger."""

def watch(
    program: Program, job: Any, tally: Tally, wanted: Sequence[tuple[int, int | None]]
) -> list[tuple[NDArray[np.uint32], list[int | None], set[int]]]:
    """The fields of a `Sighting` (leakage/watch.rs) for each (column, term), in column order."""

def profile(program: Program, job: Any) -> dict[int, list[int]]:
    """By entry, in one trace: calls, own cycles, and with callees: cycles, stack, random bytes."""

def demangle(name: bytes) -> tuple[str, str] | None:
    """A C++ name without its parameters, and with them."""

def decode(code: bytes, address: int, it_state: int) -> tuple[list[dict[str, Any]], int, int]:
    """The steps of the first instruction, its length, and the IT state after it."""

def prove(program: Program, task: Any, seconds: float, progress: Any) -> dict[str, Any]:
    """Takes the `Task` of `capture.prover`, and tells `progress` the sets done and their total."""

def simd_paths() -> list[str]:
    """The vector paths of this CPU, fastest first."""

def uniform(
    seed: int, stream: int, traces: NDArray[np.uint64], count: int, highest: int, width: int = 8
) -> NDArray[np.unsignedinteger[Any]]:
    """For each trace, `count` values in 0..highest that depend on nothing but the arguments.
    `width` is the bytes of their type, and changes no value."""

# Sums over stored traces. Each class has an array of `size` zeros to start with. `traces` is of
# 8- or 16-bit integers or of floats, and `rows` picks those of the class.

BINS: Final[int]
_Doubles = NDArray[np.float64]

@final
class Univariate:
    MAX_ORDER: Final[int]
    BLOCK: Final[int]
    size: int
    def __init__(self, samples: int, order: int, simd: str) -> None: ...
    def add(
        self,
        sums: _Doubles,
        extremes: _Doubles,
        seen: int,
        traces: NDArray[Any],
        rows: NDArray[np.intp],
    ) -> None:
        """`seen` is the number of traces that the class has so far. `extremes` is empty, or has the
        lowest and then the highest values of each `BLOCK` samples."""
    def merge(self, sums: _Doubles, other: _Doubles) -> None: ...
    def describe(self, sums: _Doubles) -> _Doubles:
        """A row for each sample: its count, mean, and variance over n."""
    def t(
        self, classes: Sequence[_Doubles], order: int, scalib: bool, pooled: bool
    ) -> _Doubles: ...

@final
class Products:
    size: int
    def __init__(self, samples: int, variate: int, window: int, simd: str) -> None: ...
    def add(
        self, sums: _Doubles, centre: _Doubles, traces: NDArray[Any], rows: NDArray[np.intp]
    ) -> None: ...
    def pairs(self, classes: Sequence[_Doubles], counts: Sequence[float]) -> _Doubles:
        """[i, d] is the t of the samples i and i + d."""
    def triples(
        self, classes: Sequence[_Doubles], counts: Sequence[float], scalib: bool
    ) -> tuple[_Doubles, NDArray[np.uint32]]:
        """[i, d] is the strongest t of a triple from sample i to i + d, and its middle sample."""

def add_to_histograms(
    counts: NDArray[np.uint32], ranges: _Doubles, traces: NDArray[Any], rows: NDArray[np.intp]
) -> None:
    """Each sample has `BINS` counts, and a range: its lowest value, and the bins per unit."""

def fingerprints(
    traces: NDArray[Any], rows: NDArray[np.intp], samples: int, columns: NDArray[np.uintp]
) -> NDArray[np.uint64]: ...
def chi_squared(classes: Sequence[NDArray[np.uint32]]) -> _Doubles:
    """A row for each sample: the statistic and its degrees of freedom."""
