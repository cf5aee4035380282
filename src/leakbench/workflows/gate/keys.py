"""What the gate's cache is keyed by: everything that a report depends on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.paths import matches
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.reference import UserFunction
from leakbench.common.own_code import code_digest, source_files
from leakbench.common.store import key_of
from leakbench.workflows.gate.references import functions_in

PROBE_TRACES = 8


def run_key(bench: Bench) -> str:
    """For the leakage test. It outlasts an edit that only moves lines."""
    campaign, elf = bench.campaign, bench.firmware.elf
    tables = campaign.tables.dump(without={"description", "firmware", "fault"})
    vectors = campaign.tables.reference.vectors
    functions = _users_functions(bench, tables)
    return key_of(
        code_digest(),
        np.__version__,
        elf.digest(),
        bench.firmware.compiler,
        bench.firmware.flags,
        campaign.tables.firmware.chip,
        sorted((symbol.name, symbol.address, symbol.size) for symbol in elf.symbols),
        replace(bench.specification(), segments=[]),
        bench.memory.addresses,
        bench.model.dump(),
        tables,
        vectors and campaign.resolve(vectors).read_bytes(),
        *(_probe(bench) if functions else ()),
        *_modules(bench, "reference", functions),
    )


def fault_key(bench: Bench, of_run: str) -> str:
    table = bench.campaign.tables.dump("fault")
    return key_of(of_run, table, *_modules(bench, "fault", _users_functions(bench, table)))


def places_key(bench: Bench) -> str:
    """For what a report says of files and lines."""
    campaign = bench.campaign
    table = campaign.tables.firmware
    sources = (file for entry in table.sources for file in matches(campaign.folder, entry))
    texts = (file.read_bytes() for file in sources)
    return key_of(campaign.name, campaign.folder, table, bench.firmware.elf.content, *texts)


def _probe(bench: Bench) -> Iterator[bytes]:
    """A user's reference may read anything, so what it gives for a few traces counts too."""
    for fixed_value in range(bench.stimuli.fixed_values):
        schedule = Schedule(bench.stimuli.seed, fixed_value, PROBE_TRACES)
        stimulus = bench.stimuli.prepare(next(schedule.in_order(PROBE_TRACES)), False, False)
        for arrays in (stimulus.inputs, stimulus.expected):
            yield from (arrays[name].tobytes() for name in sorted(arrays))


def _users_functions(bench: Bench, tables: object) -> dict[Path, str]:
    """One in each file. Those that come with leakbench are part of its own code."""
    files = {bench.campaign.resolve(each.rpartition(":")[0]): each for each in functions_in(tables)}
    return {path: each for path, each in files.items() if path.resolve() not in source_files()}


def _modules(bench: Bench, key: str, functions: dict[Path, str]) -> Iterator[bytes]:
    campaign = bench.campaign
    for path, written in functions.items():
        # Those beside it may be loaded in ways that no import shows.
        modules = [
            *UserFunction(campaign, key, written, []).sources(),
            *sorted(path.parent.glob("*.py")),
        ]
        yield from (module.read_bytes() for module in modules if module.is_file())
