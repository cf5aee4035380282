"""Whether the source or the compiler made a value that leaks.

The C is compiled again so that every value is the one written, and tested for values alone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from leakbench import _engine
from leakbench.analysis.statistics.leaks import leaks, locate_leak
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.models import Model
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.capture.image.macros import is_assembly
from leakbench.common.errors import InputError, TargetError
from leakbench.common.location import Location
from leakbench.common.workers import Workers
from leakbench.results.causes import Blame
from leakbench.results.findings import Finding
from leakbench.workflows.causes.grouping import groups, is_value
from leakbench.workflows.causes.inquiry import inquire
from leakbench.workflows.causes.places import Places
from leakbench.workflows.leakage.statistics import assess

Retest = Callable[[Bench], Sequence[Finding]]
"""Finds the leaks of another build, or raises `TargetError` if it cannot tell."""
SURE_T = 15
"""The faintest value gets the traces for this t, up to twice the campaign's."""
USUAL_TRACES, USUAL_INSTRUCTIONS, LEAST_TRACES = 10_000, 2_000_000_000, 2048
"""Strong ones get the usual number all the same, or fewer in a long call."""


class Blamed(NamedTuple):
    kind: Blame = "algorithm"
    certain: bool = True
    written_at: Location | None = None
    """Where the source unmasks, if the compiler gave the instruction another line."""


class _Written(NamedTuple):
    """A cause in the source as written."""

    begins: Location
    lines: set[tuple[str | None, int | None]]


def blame(
    leads: Sequence[Finding], bench: Bench, workers: Workers, retest: Retest | None
) -> list[Blamed]:
    """`leads` are values, each the first of its cause."""
    places = [lead.location for lead in leads if lead.location]
    compiled = [place for place in places if _may_be_compiled(place, bench)]
    unsettled = [Blamed(certain=place not in compiled) for place in places]
    test, table = bench.campaign.tables.test, bench.campaign.tables.firmware
    by_address = any(isinstance(mark, int) for mark in (test.window.start, test.window.stop))
    if not compiled or table.elf or by_address:
        return unsettled
    from leakbench.capture.assembly.as_written import as_written  # few runs need it

    try:
        names = {place.function or "" for place in compiled}
        if not (built := as_written(bench.campaign, bench.chip, bench.buffers, names)):
            return [Blamed()] * len(places)
        firmware, functions = built
        other = Bench.of(bench.campaign, load=lambda *_, **__: firmware, checked=False)
        other = replace(other, model=Model(weights={"value": 1}))
        written = list(_causes_in(other, leads, workers, retest))
    except (InputError, TargetError, OSError):
        return unsettled
    own = Places(bench)
    lines = {(place.file, place.line) for place in places}
    unclaimed = [each for each in written if not each.lines & lines]

    def blamed(place: Location) -> Blamed:
        if place.function not in functions or place not in compiled:
            return Blamed()
        if any((place.file, place.line) in each.lines for each in written):
            return Blamed()
        function = own.as_written(place).function
        moved = next((each.begins for each in unclaimed if each.begins.function == function), None)
        return Blamed(written_at=moved) if moved else Blamed("compiler")

    return list(map(blamed, places))


def _may_be_compiled(place: Location, bench: Bench) -> bool:
    """With no shares, there is no mask for a compiler to drop."""
    path = bench.source_map.row(place.address)[1]
    is_masked = any(data.shares > 1 for data in bench.campaign.tables.data.values())
    return is_masked and not (path and is_assembly(path))


def _causes_in(
    bench: Bench, leads: Sequence[Finding], workers: Workers, retest: Retest | None
) -> Iterator[_Written]:
    found, tally = (retest(bench), None) if retest else _tested(bench, leads, workers)
    if not (findings := list(filter(is_value, found))):
        return
    places, clues = Places(bench), inquire(findings, bench, workers, tally)
    for members in groups(findings, clues, bench.source_map, places.macros):
        own = [place for member in members if (place := findings[member].location)]
        yield _Written(places.as_written(own[0]), {(place.file, place.line) for place in own})


def _tested(
    bench: Bench, leads: Sequence[Finding], workers: Workers
) -> tuple[Sequence[Finding], _engine.Tally]:
    test = bench.campaign.tables.test
    sure = int(test.traces * (SURE_T / max(min(lead.max_abs_t for lead in leads), 1)) ** 2)
    with closing(Acquisition(bench, workers, 2, 1)) as trial:
        affordable = int(USUAL_INSTRUCTIONS / (trial.pilot().mean("instructions") + 1))
    usual = min(max(affordable, LEAST_TRACES), USUAL_TRACES, test.traces)
    traces = min(max(sure, usual), 2 * test.traces)
    with closing(Acquisition(bench, workers, traces, test.term_order)) as acquisition:
        acquisition.run()
        found = leaks(assess(acquisition, traces).terms, bench.model.weights)
    locate = cache(bench.source_map.locate)
    return [locate_leak(leak, {}, locate) for leak in found], acquisition.tally
