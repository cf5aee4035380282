"""From batches of whole traces, whatever their source, to the sums that a battery needs."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from leakbench.analysis.statistics.battery import Battery
from leakbench.analysis.statistics.multivariate import MAX_BYTES
from leakbench.analysis.statistics.pilot import Pilot
from leakbench.analysis.statistics.snr import SNR_VALUES
from leakbench.analysis.statistics.sums import Classes, Histograms, Moments, Products, Traces
from leakbench.common.errors import InputError

LEFT_OUT = -1
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Batch:
    samples: Traces
    classes: Classes
    """Fixed value k has the classes 2k (the first) and 2k + 1."""
    notes: Counter[str] = field(default_factory=Counter)
    """What the source counted on the way."""
    in_second_half: NDArray[np.bool_] | None = None
    """Of its class. Like `snr_values`, it is given if the battery needs it."""
    snr_values: Classes | None = None


class Totals(Struct):
    moments: Moments
    halves: Moments | None
    """Class c has the halves 2c and 2c + 1."""
    products: Products | None
    histograms: Histograms | None
    snr: Moments | None
    notes: Counter[str] = msgspec.field(default_factory=Counter)

    def add(self, batch: Batch, parallel_map: Map = map) -> None:
        classes, kept = batch.classes, batch.classes != LEFT_OUT
        jobs: list[tuple[Any, Classes]] = [(self.moments, classes), (self.histograms, classes)]
        if self.products:  # by far the most work, so a job for each class
            groups = range(len(self.products.counts))
            jobs += [(self.products, np.where(classes == n, n, LEFT_OUT)) for n in groups]
        if (later := batch.in_second_half) is not None:
            jobs.append((self.halves, np.where(kept, 2 * classes + later, LEFT_OUT)))
        if batch.snr_values is not None:
            jobs.append((self.snr, np.where(kept, batch.snr_values, LEFT_OUT)))
        list(parallel_map(lambda job: job[0] and job[0].add(batch.samples, job[1]), jobs))
        self.notes += batch.notes

    def merge(self, other: Self) -> None:
        for name in ("moments", "halves", "products", "histograms", "snr"):
            if sums := getattr(self, name):
                sums.merge(getattr(other, name))
        self.notes += other.notes


class Layout:
    """The shape of a battery's totals. Those of one layout merge."""

    def __init__(self, battery: Battery, samples: int, classes: int) -> None:
        """Raises `InputError` past the limit of memory."""
        self.battery, self._samples, self._classes = battery, samples, classes
        self._order = max(battery.orders, default=1)
        self._plan(battery)

    def _plan(self, battery: Battery) -> None:
        samples, classes = self._samples, self._classes
        self.multivariate = battery.multivariate(samples, classes)
        self.is_tiled = bool(self.multivariate and self.multivariate.tiled)
        self._summed = None if self.is_tiled else self.multivariate
        self.product_bytes = self._summed.bytes_per_class() if self._summed else 0
        each = Moments.bytes_per_class(samples, self._order) * (1 + 2 * battery.halves)
        each += Histograms.bytes_per_class(samples) * battery.chi2
        snr = SNR_VALUES * Moments.bytes_per_class(samples, 1) if battery.snr else 0
        if classes * each + snr > MAX_BYTES:
            raise InputError(
                f"these tests on {samples:,} samples would pass the limit of {MAX_BYTES >> 30} "
                "GiB for their sums; take a range at a time, with --samples or a [test] window"
            )
        self.bytes = classes * (each + self.product_bytes) + snr

    def fit(self, pilot: Pilot, emulated: bool = False) -> None:
        """Once, before `empty`. An emulated trace skips the samples of paths that it does not take,
        and those do not count towards `max_distance`."""
        if emulated and (steps := self.battery.max_distance):
            try:
                self._plan(replace(self.battery, max_distance=(span := pilot.span(steps))))
            except InputError:
                raise InputError(
                    f"where traces take different paths, {steps:,} steps span {span:,} samples, "
                    "whose sums would not fit; give a lower --max-distance, or test a window"
                ) from None
        self.centre = pilot.centre() if self.multivariate else np.empty(0)
        self._bins = pilot.bins() if self.battery.chi2 else None

    def batch_traces(self, most: int) -> int:
        return min(most, self._summed.batch_traces()) if self._summed else most

    def empty(self) -> Totals:
        battery, samples, classes = self.battery, self._samples, self._classes
        return Totals(
            moments=Moments(samples, self._order, classes, extremes=True),
            halves=Moments(samples, self._order, 2 * classes) if battery.halves else None,
            products=self._summed.sums(self.centre, classes) if self._summed else None,
            histograms=self._bins and Histograms(*self._bins, classes),
            snr=Moments(samples, 1, SNR_VALUES) if battery.snr else None,
        )
