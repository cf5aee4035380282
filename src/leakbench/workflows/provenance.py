"""What a report and a dataset record of the run that made them."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from leakbench.capture.bench import Bench
from leakbench.capture.inputs.stimuli import Mode
from leakbench.results.provenance import FirmwareFacts, Settings


def settings_of(bench: Bench, mode: Mode) -> Settings:
    tables, model = bench.campaign.tables, bench.model
    return {
        "function": tables.call.function,
        "seed": tables.test.seed,
        "model": tables.test.model.rpartition("/")[2],
        "weights": model.weights,
        "noise": float(model.noise),
        "alpha": tables.test.alpha,
        "variance": tables.test.variance,
        "max_distance": tables.test.max_distance,
        "halves": tables.test.halves,
        "shares": max(data.shares for data in tables.data.values()),
        "cflags": list(bench.firmware.flags),
        "masks_off": mode.masks_off,
        "random_vs_random": mode.random_vs_random,
        "expect": tables.test.expect,
        "window": tables.test.window.dump_unusual() or None,
        "public_functions": tables.test.public,
        "public_outputs": [name for name, data in tables.data.items() if data.public],
    }


def firmware_of(bench: Bench) -> FirmwareFacts:
    return {
        "sha256": bench.firmware.elf.digest(),
        "compiler": bench.firmware.compiler,
        "chip": bench.campaign.tables.firmware.chip.lower(),
    }


def function_starts(bench: Bench, traced: Iterable[int]) -> list[tuple[int, str]]:
    """The first traced address of each function, ascending."""
    runs = groupby(sorted(set(traced)), key=bench.source_map.function)
    return [(next(addresses), name or "unknown code") for name, addresses in runs]


def campaign_provenance(bench: Bench) -> dict[str, Any]:
    """The part of the provenance that is known before the run."""
    return {
        "campaign": bench.campaign.name,
        "tables": bench.campaign.tables.dump_given(),
        "build": bench.firmware.elf.digest(),
    }
