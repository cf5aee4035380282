"""The measurements behind orders.py: cost, first-order tests, and tests of pairs and triples."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import leakbench
from leakbench.analysis.statistics.multivariate import Multivariate
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.catalogue import find
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.layers import Layers
from leakbench.capture.campaign.libraries import with_libraries
from leakbench.capture.campaign.tables import Tables
from leakbench.capture.emulator.acquisition import Acquisition, Costs
from leakbench.capture.inputs import sharing
from leakbench.capture.inputs.batches import Batch
from leakbench.capture.inputs.stimuli import Stimuli, Stimulus
from leakbench.common.validation import validated
from leakbench.common.workers import Workers
from leakbench.workflows.leakage.emulated import run_emulated
from leakbench.workflows.leakage.options import RunOptions

Changes = Mapping[str, Any]
F4_RNG = "../../firmware/lib/f4_rng.c"
PILOT_TRACES = 256


def merged(*tables: Changes) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in chain.from_iterable(table.items() for table in tables):
        both_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_tables else value
    return result


def build(campaign: str, shares: int, *changes: Changes) -> Bench:
    """With masks from the F407's RNG, as in the papers."""
    ((name, path),) = find(campaign).items()
    rng = {"firmware": {"defines": {"leakbench_random_word": "f4_random_word", "MASKED_F4_RNG": 1}}}
    content = merged(with_libraries(Layers.read(path)), rng, *changes)
    content["firmware"]["sources"].append(F4_RNG)
    for data in content["data"].values():
        if "sharing" in data:
            data["sharing"] = data["sharing"] | {"shares": shares}
    return Bench.of(Campaign(name, path, validated(Tables, content, "tables")))


def cost(bench: Bench, workers: Workers) -> Costs:
    """The mean over one call of each class, whose outputs are checked."""
    with closing(Acquisition(bench, workers, traces=4, max_order=1)) as acquisition:
        return acquisition.pilot()


def first_order(bench: Bench, workers: Workers) -> leakbench.Report:
    """A pass includes the control with masks off."""
    return run_emulated(RunOptions(campaign=bench.campaign, jobs=workers.count), bench)


class _Unrefreshed(Stimuli):
    """Inputs that have only `live` shares, and zeros in place of a refresh to the full number."""

    def __init__(self, bench: Bench, live: int) -> None:
        super().__init__(bench.campaign, bench.buffers)
        self._by_name, self._live = bench.buffers.by_name, live

    def prepare(
        self, batch: Batch, masks_off: bool, random_vs_random: bool, secrets_of: Batch | None = None
    ) -> Stimulus:
        stimulus = super().prepare(batch, masks_off, random_vs_random, secrets_of)
        for name, rows in stimulus.inputs.items():
            buffer = self._by_name[name]
            if (dead := buffer.data.shares - self._live) > 0:
                shares = [sharing.reduce(buffer.data, s) for s in buffer.packing.unpack(rows)]
                first = sharing.combine(buffer.data, shares[: dead + 1])
                kept = [*[0 * first] * dead, first, *shares[dead + 1 :]]
                stimulus.inputs[name] = buffer.packing.pack(kept)
        return stimulus


def unrefreshed(bench: Bench, live: int) -> Bench:
    return replace(bench, stimuli=_Unrefreshed(bench, live))


@dataclass(frozen=True)
class Joint:
    """The result of a test of pairs or triples."""

    max_abs_t: float
    threshold: float
    samples: int
    """Those that vary, and repeat no earlier one."""
    distance: int | None
    """Among those samples. None if every pair or triple was tested."""

    @property
    def leaks(self) -> bool:
        return self.max_abs_t > self.threshold


def _distinct(samples: NDArray[np.int16], reached: NDArray[np.bool_]) -> list[int]:
    """A constant or a copy adds nothing to a product, and most samples are one or the other."""
    varying = np.flatnonzero((samples != samples[0]).any(axis=0) & reached.all(axis=0))
    first: dict[bytes, int] = {}
    for column, values in zip(varying.tolist(), samples.T[varying], strict=True):
        first.setdefault(values.tobytes(), column)
    return list(first.values())


def _classes(bench: Bench, workers: Workers, traces: int) -> Iterator[NDArray[np.int16]]:
    """The distinct samples of the first fixed value's class, and then those of the random one."""
    with closing(Acquisition(bench, workers, traces, max_order=1)) as acquisition:
        del acquisition.schedules[1:]
        acquisition.run()
        recordings = acquisition.recordings(len(acquisition.tally.addresses()))
        pilot = [next(recordings)]
        while sum(len(each.samples) for each in pilot) < PILOT_TRACES:
            pilot.append(next(recordings))
        columns = _distinct(
            np.vstack([each.samples for each in pilot])[:PILOT_TRACES],
            np.vstack([each.reached for each in pilot])[:PILOT_TRACES],
        )
        parts = [
            (each.samples[:, columns], each.batch.in_first_class)
            for each in chain(pilot, recordings)
        ]
    for wanted in (True, False):
        yield np.vstack([samples[is_fixed == wanted] for samples, is_fixed in parts])


def _distance(samples: int, variate: int, most: int) -> int:
    distance = samples - 1
    while Multivariate(samples, (variate,), distance).count(variate) > most:
        distance -= 1
    return distance


def joint(bench: Bench, workers: Workers, variate: int, traces: int, most: int, jobs: int) -> Joint:
    """Tests up to `most` pairs or triples: all, or else those that lie closest together."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.npy") for name in ("fixed", "random")]
        for file, rows in zip(files, _classes(bench, workers, traces), strict=True):
            np.save(file, rows)
        samples = rows.shape[1]
        distance = _distance(samples, variate, most)
        report = leakbench.analyze(
            *files, bivariate=True, trivariate=variate == 3, max_distance=distance, jobs=jobs
        )
    if report.verdict == "inconclusive":
        raise leakbench.TargetError(f"{bench.campaign.name}: {report.reason}")
    (test,) = (test for test in report.tests if test.variate == variate)
    return Joint(
        test.max_abs_t, test.threshold, samples, distance if distance < samples - 1 else None
    )
