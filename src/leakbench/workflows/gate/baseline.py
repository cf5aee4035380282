"""The baseline file. docs/gate.md says what each key means."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leakbench.capture.campaign.fault_table import Fault
from leakbench.common import toml_file
from leakbench.common.errors import InputError
from leakbench.common.table import whole
from leakbench.results.baseline import (
    Baseline,
    Entry,
    Record,
)
from leakbench.workflows.gate import identity

VERSION = 2
HEADER = """\
# What `leakbench gate` compares with. You may edit each `reason`, and set limits such as
# cycles = "5%" or stack_bytes = 16 under [tolerance]. --update keeps those, but no comments.
"""


def empty() -> Baseline:
    return Baseline(version=2, campaigns={})


def read(path: Path) -> Baseline:
    if not os.path.lexists(path):
        raise InputError(f"{path}: no such baseline; --update writes one")
    content = toml_file.read(path)
    if type(version := content.get("version")) is not int:
        raise InputError(f"{path}: not a baseline, as it does not begin with version = {VERSION}")
    if version > VERSION:
        raise InputError(f"{path}: a baseline of version {version} needs a newer leakbench")
    baseline = toml_file.validate(Baseline, content, path)
    for name, record in baseline.campaigns.items():
        if record.faults:
            toml_file.validate(Fault, record.faults.table, f"{path}: campaigns.{name}.faults.table")
    return baseline


def update(
    path: Path, read_first: Baseline, records: Mapping[str, Record], old_names: Mapping[str, str]
) -> None:
    """Writes `records`, with the reasons and tolerances that the file has by now.

    A gate can run for minutes after it has `read_first`, and people edit meanwhile. `old_names`
    has the name in the file of each campaign that was renamed.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        while True:
            seen = _content(path)
            latest = read_first if seen is None else read(path)
            known = read_first.campaigns
            campaigns = {k: record for k, record in latest.campaigns.items() if k not in known}
            for name, record in records.items():
                saved = latest.campaigns.get(old_name := old_names.get(name, name))
                edited = saved and saved != known.get(old_name)
                campaigns[name] = _with_edits(record, saved) if saved and edited else record
            text = _as_text(latest.changed(campaigns=campaigns))
            # All or nothing, so that an interruption loses no reason either.
            partial.write_text(text, encoding="utf-8", newline="\n")
            if _content(path) == seen:
                partial.replace(path)
                return
    finally:
        partial.unlink(missing_ok=True)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _with_edits(record: Record, saved: Record) -> Record:
    def with_reasons(found: list[Entry], accepted: list[Entry]) -> list[Entry]:
        pairs = identity.match(found, accepted, {entry.function for entry in found})
        return identity.with_reasons(found, accepted, pairs)

    faults = record.faults
    if faults and saved.faults:
        faults = faults.changed(sites=with_reasons(faults.sites, saved.faults.sites))
    findings = with_reasons(record.findings, saved.findings)
    edits = {"tolerance": saved.tolerance, "proof": saved.proof or record.proof}
    return record.changed(**edits | {"findings": findings, "faults": faults})


def _as_text(baseline: Baseline) -> str:
    import tomlkit  # only an update needs it

    campaigns = {name: _as_toml(baseline.campaigns[name]) for name in sorted(baseline.campaigns)}
    for table in campaigns.values():
        for key in table.keys() & {"weights", "proof", "coverage"}:
            values, table[key] = table[key], tomlkit.inline_table()
            table[key].update(sorted(values.items()))
    tolerance = baseline.tolerance.dump_unusual()
    content = {"version": VERSION, "tolerance": tolerance, "campaigns": campaigns}
    return HEADER + tomlkit.dumps(content)


def _as_toml(record: Record) -> dict[str, Any]:
    table = record.dump_unusual()
    for key in ("cycles", "random_bytes"):
        table[key] = whole(table[key])
    if record.proof:
        table["proof"] = record.proof.dump()
    if record.findings:
        table["findings"] = _rows(record.findings)
    if record.faults and record.faults.sites:
        table["faults"]["sites"] = _rows(record.faults.sites)
    return table


def _rows(entries: list[Entry]) -> list[dict[str, Any]]:
    rows = (entry.dump_unusual() | {"reason": entry.reason} for entry in entries)
    return sorted(rows, key=lambda row: [str(value) for value in row.values()])
