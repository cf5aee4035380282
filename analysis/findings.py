"""From comparisons over the threshold to findings: one for each instruction and effect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from leakbench import _engine
from leakbench.analysis.ttest import Outcome, Peak
from leakbench.location import Location

COMBINED = "combined"
# Stored traces have no terms to name an effect by.
SAMPLE, MISSING, DISTRIBUTION = "sample", "missing", "distribution"
ADVICE = {
    "value": "A secret is computed or moved unmasked: keep its shares apart, or refresh one first.",
    "register": "One share overwrites another in a register: write a public value to it between.",
    "operand": "Shares follow each other on an operand latch: read public registers between.",
    "result": "Shares follow each other as results: compute a public value between.",
    "bus": "Shares follow each other on the data bus: load and store a public word between.",
    "memory": "One share overwrites another in memory: store a public word to that cell first.",
    "address": "Addresses show the secret: mask the index, or access a public address between.",
    "flags": "Shares follow each other in the flags: use forms without s, or reset between.",
    "timing": "A branch, condition or division depends on the secret: make it constant-time.",
    "latch_pair": "Shares meet across the two operand latches: read public registers between.",
    "shifter": "Shares follow each other through the shifter: shift a public value between.",
    "read_port": "Shares are overwritten one after the other: write a public register between.",
    "unexecuted": "A skipped instruction still reads a share: pad it, or clear the latches first.",
    COMBINED: "Only a step's terms together show it: handle the shares in separate instructions.",
    SAMPLE: "The classes differ here; a campaign on the emulator can name the effect.",
    MISSING: "Whether a trace has this sample depends on its class: look at NaNs and timing.",
    DISTRIBUTION: "The classes differ at some order, which may be one that the masking permits.",
    "fault": "One fault here is enough: compute or check it twice, and fail safe.",
    "safe_error": "Whether a fault here changes the output shows the secret: mask or shuffle it.",
}
MAX_FINDINGS_OF_A_MAP = 200
MULTIVARIATE_ADVICE = "These samples together show the secret: to resist that takes another share."


@dataclass(frozen=True)
class Point:
    """One sample of a pair or triple."""

    index: int
    location: Location | None


@dataclass(frozen=True)
class Finding:
    """One instruction that leaks through one effect, however often it ran."""

    effect: str
    term: str | None
    """Which part of the effect is strongest, such as "latch A"."""
    order: int
    location: Location | None
    """`None` only for stored traces without a map from samples to instructions."""
    partner: Location | None
    """The last writer of the register, cell or latch that it met, or the first of `combines`."""
    callers: tuple[Location, ...]
    """Innermost first."""
    max_abs_t: float
    max_index: int
    samples: int
    """How many of its executions exceeded the threshold."""
    combines: tuple[Point, ...] = ()
    """The strongest pair or triple, if the test was on those. `location` is its last."""

    @property
    def variate(self) -> int:
        return len(self.combines) or 1

    @property
    def advice(self) -> str:
        return MULTIVARIATE_ADVICE if self.combines else ADVICE[self.effect]


@dataclass(frozen=True)
class Leak:
    """A finding before it is located."""

    effect: str
    order: int
    peak: Peak


def effect_of(key: str) -> str:
    """The effect that a key of a model file weighs."""
    return key.removesuffix("_direction")


def leaks(outcomes: Sequence[Outcome], weights: Mapping[str, int]) -> list[Leak]:
    """Strongest first. An instruction that leaks at several orders counts at the lowest."""
    summed = {effect_of(key) for key, weight in weights.items() if weight}
    sum_effect = summed.pop() if len(summed) == 1 else COMBINED
    candidates = [
        Leak(
            sum_effect if peak.term is None else effect_of(_engine.TERMS[peak.term][1]),
            outcome.order,
            peak,
        )
        for outcome in outcomes
        for peak in outcome.peaks
    ]
    explained = {
        leak.peak.address
        for leak in candidates
        if leak.peak.term is not None and leak.effect != "timing"
    }
    chosen: dict[tuple[int, str], Leak] = {}
    for leak in sorted(candidates, key=lambda leak: (leak.order, -abs(leak.peak.t))):
        if leak.peak.term is None and leak.peak.address in explained:
            continue
        first = chosen.setdefault(key := (leak.peak.address, leak.effect), leak)
        if leak.order == first.order and leak.peak.exceeding > first.peak.exceeding:
            peak = first.peak._replace(exceeding=leak.peak.exceeding)
            chosen[key] = Leak(first.effect, first.order, peak)
    return sorted(
        chosen.values(), key=lambda leak: (leak.order, -abs(leak.peak.t), leak.peak.column)
    )


def locate_leak(
    leak: Leak,
    explanations: Mapping[tuple[int, int | None], tuple[int | None, list[int]]],
    locate: Callable[[int], Location],
) -> Finding:
    peak = leak.peak
    _, callers = explanations.get((peak.column, None), (None, []))
    partner, _ = explanations.get((peak.column, peak.term), (None, []))
    return Finding(
        effect=leak.effect,
        term=None if peak.term is None else _engine.TERMS[peak.term][0],
        order=leak.order,
        location=locate(peak.address),
        partner=None if partner is None else locate(partner),
        callers=tuple(map(locate, callers)),
        max_abs_t=abs(peak.t),
        max_index=peak.column,
        samples=peak.exceeding,
    )
