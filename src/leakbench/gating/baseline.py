"""The baseline file. docs/gate.md says what each key means."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import Field, PlainValidator

from leakbench.capture import toml_file
from leakbench.capture.fault_table import Fault
from leakbench.capture.toml_file import OneOrMore, Table, Whole
from leakbench.errors import InputError

VERSION = 1
HEADER = """\
# What `leakbench gate` compares with. You may edit each `reason`, and set limits such as
# cycles = "5%" or stack_bytes = 16 under [tolerance]. --update keeps those, but no comments.
"""


def _allowance(value: Any) -> int | str:
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,9}(\.[0-9]+)?\s*%\s*", value):
        return value
    raise ValueError(f'should be a whole number or a percentage such as "2.5%", not {value!r:.40}')


Allowance = Annotated[int | str, PlainValidator(_allowance)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[Whole, Field(ge=0)]
Order = Annotated[Whole, Field(ge=1, le=3)]


class Tolerance(Table):
    cycles: Allowance | None = None
    stack_bytes: Allowance | None = None
    random_bytes: Allowance | None = None


class Entry(Table):
    """A finding, in terms that outlast a move of its code."""

    function: str
    effect: str
    order: Order
    variate: Order = 1
    file: str = ""
    """For the reader only."""
    source: str
    instruction: str
    partner: str = Field("", alias="with")
    context: str
    size: Annotated[Amount, Field(gt=0)]
    reason: str = ""


class FaultRecord(Table):
    table: Fault
    sites: list[Entry] = Field(default_factory=list)


class Record(Table):
    """A campaign's result, and the evidence behind it."""

    verdict: Literal["pass", "leak"]
    control: bool = False
    function: str
    compiler: str = ""
    code: str
    traces: Count
    fixed_values: Count
    orders: OneOrMore[Order]
    variates: OneOrMore[Order] = Field([1])
    max_distance: Count | None = None
    alpha: Amount
    model: str
    weights: dict[str, Count]
    noise: Amount = 0
    shares: Count
    secret_bits: Count
    checked_outputs: Count
    window: OneOrMore[str] = Field(default_factory=list)
    window_from: str = ""
    window_to: str = ""
    untested: OneOrMore[str] = Field(default_factory=list)
    cycles: Amount
    stack_bytes: Count
    random_bytes: Amount
    tolerance: Tolerance = Tolerance.model_construct()
    findings: list[Entry] = Field(default_factory=list)
    faults: FaultRecord | None = None


class Baseline(Table):
    version: Literal[1]
    tolerance: Tolerance = Tolerance.model_construct()
    campaigns: dict[str, Record]


def empty() -> Baseline:
    return Baseline(version=1, campaigns={})


def read(path: Path) -> Baseline:
    if not os.path.lexists(path):
        raise InputError(f"{path}: no such baseline; --update writes one")
    content = toml_file.read(path)
    if type(version := content.get("version")) is not int:
        raise InputError(f"{path}: not a baseline, as it does not begin with version = {VERSION}")
    if version > VERSION:
        raise InputError(f"{path}: a baseline of version {version} needs a newer leakbench")
    return toml_file.validate(Baseline, content, path)


def write(baseline: Baseline, path: Path) -> None:
    """All or nothing, so that an interruption cannot lose the user's reasons."""
    campaigns = {name: _as_toml(baseline.campaigns[name]) for name in sorted(baseline.campaigns)}
    tolerance = baseline.tolerance.model_dump(exclude_none=True)
    text = tomlkit.dumps({"version": VERSION, "tolerance": tolerance, "campaigns": campaigns})
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(HEADER + text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _as_toml(record: Record) -> dict[str, Any]:
    table = record.model_dump(by_alias=True, exclude_defaults=True)
    table["weights"] = tomlkit.inline_table()
    table["weights"].update(sorted(record.weights.items()))
    for key in ("cycles", "random_bytes"):
        table[key] = toml_file.whole(table[key])
    if record.findings:
        table["findings"] = _rows(record.findings)
    if record.faults and record.faults.sites:
        table["faults"]["sites"] = _rows(record.faults.sites)
    return table


def _rows(entries: list[Entry]) -> list[dict[str, Any]]:
    rows = (
        entry.model_dump(by_alias=True, exclude_defaults=True) | {"reason": entry.reason}
        for entry in entries
    )
    return sorted(rows, key=lambda row: [str(value) for value in row.values()])
