"""From terms over the threshold to findings: one for each instruction and effect."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from leakbench import _engine
from leakbench.analysis.statistics.terms import Peak, TermScore
from leakbench.common.location import Location
from leakbench.results.findings import (
    COMBINED,
    Finding,
)


class Leak(Struct, frozen=True):
    """A finding before it is located."""

    effect: str
    order: int
    peak: Peak


def effect_of(key: str) -> str:
    """The effect that a key of a model file weighs."""
    return key.removesuffix("_direction")


def leaks(scores: Sequence[TermScore], weights: Mapping[str, int]) -> list[Leak]:
    """Strongest first. An instruction that leaks at several orders counts at the lowest."""
    summed = {effect_of(key) for key, weight in weights.items() if weight}
    sum_effect = summed.pop() if len(summed) == 1 else COMBINED
    candidates = [
        Leak(
            sum_effect if peak.term is None else effect_of(_engine.TERMS[peak.term][1]),
            score.order,
            peak,
        )
        for score in scores
        for peak in score.peaks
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
