"""A board's settings: the bundled ones, with what the user changes. See docs/boards.md."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from leakbench import _engine
from leakbench.capture.campaign.models import Model, Response, read_model
from leakbench.common import toml_file
from leakbench.common.errors import InputError, suggest
from leakbench.common.table import After, Limits, OneOrMore, Table, Whole
from leakbench.common.toml_file import CONFIGS

TARGETS = ("cw-f303", "cw-f407")
Changes = str | os.PathLike[str] | Mapping[str, Any]
"""A TOML file of settings, or its content."""

Chance = Annotated[float, Limits(ge=0, le=1)]
Shape = Annotated[
    list[Annotated[float, Limits(ge=-500, le=500)]], Limits(min_length=4, max_length=4)
]
Cycle = Annotated[Whole, Limits(ge=0, lt=1 << 30)]
Defect = Literal["usb", "permission", "lock", "clock", "boot0", "serial", "trigger", "probe"]


class Misbehaviour(Table):
    """The chance of each in one execution."""

    missed_trigger: Chance = 0
    bad_crc: Chance = 0
    hang: Chance = 0
    reset: Chance = 0
    lost_lock: Chance = 0
    unplug: Chance = 0
    stale_count: Chance = 0


class Software(Table):
    model: str
    unit: Annotated[float, Limits(gt=0, le=3)]
    ripple: Shape
    # Each replaces the model's.
    noise: Annotated[float, Limits(ge=0, le=500)] | None = None
    pulse: Shape | None = None
    weights: dict[str, Annotated[float, Limits(ge=0, le=100)]] = {}
    response: dict[str, Response] = {}
    device_id: Annotated[Whole, Limits(ge=0, lt=1 << 12)] | None = None
    scope: Literal["lite", "pro"] = "lite"
    seed: Annotated[Whole, Limits(ge=0, lt=1 << 64)] = 1
    misbehave: Misbehaviour = Misbehaviour()
    defects: OneOrMore[Defect] = []

    def _check_known_terms(self) -> None:
        known = {name for term in _engine.TERMS for name in term}
        for table, given in (("weights", self.weights), ("response", self.response)):
            for name in given.keys() - known:
                raise ValueError(f"{table}: unknown key '{name}'{suggest(name, known)}")

    @cached_property
    def chip(self) -> Model:
        return read_model(self.model)

    def analogue(self) -> dict[str, Any]:
        """What decides the samples."""
        own = {"unit", "ripple", "noise", "pulse", "weights", "response", "seed"}
        return self.dump(*own) | {"model": self.chip.dump()}


def _not_zero(percent: float) -> float:
    if abs(percent) < 0.2:
        raise ValueError("the scope cannot set 0")
    return percent


Percent = Annotated[float, Limits(ge=-49.8, le=49.8), After(_not_zero)]


class Glitches(Table):
    kind: Literal["clock", "voltage", "strong-voltage"]
    width: Annotated[list[Percent], Limits(min_length=1, max_length=256)]
    offset: Annotated[list[Percent], Limits(min_length=1, max_length=256)]
    repeat: Annotated[OneOrMore[Annotated[Whole, Limits(ge=1, le=8192)]], Limits(min_length=1)]
    step: Annotated[Whole, Limits(ge=1)]


class Settings(Table, kw_only=True):
    chip: str
    chip_id: int
    loader_ids: list[int]
    clock_hz: Annotated[Whole, Limits(ge=4_000_000, le=24_000_000)]
    samples_per_cycle: Literal[1, 4]
    masks: Literal["seed", "rng"]
    loader_baud: Annotated[Whole, Limits(ge=1200, le=115_200)]
    retries: Annotated[Whole, Limits(ge=0, le=1000)]
    reconnect_seconds: Annotated[Whole, Limits(ge=0, le=86_400)]
    serial_number: str | None = None
    gain_db: Annotated[float, Limits(ge=-6.5, le=56)] | None = None
    window_samples: Annotated[Whole, Limits(ge=256)] | None = None
    cycles: Annotated[list[Cycle], Limits(min_length=2, max_length=2)] | None = None
    glitch: Glitches
    software: Software

    def _check_consistent(self) -> None:
        if self.cycles and self.cycles[0] >= self.cycles[1]:
            raise ValueError("cycles: the first should be below the second")
        if self.masks == "rng" and self.chip == "stm32f303":
            raise ValueError("masks: the STM32F303 has no RNG")


def read_changes(changes: Changes | None) -> dict[str, Any]:
    if changes is None or isinstance(changes, Mapping):
        return dict(changes or {})
    return toml_file.read(Path(changes))


def load_settings(target: str, changes: Changes | None = None) -> Settings:
    if target not in TARGETS:
        hint = suggest(target, TARGETS) or f"; the boards are {', '.join(TARGETS)}"
        raise InputError(f"unknown board '{target}'{hint}")
    own = read_changes(changes)
    for key in sorted(own.keys() & {"chip", "chip_id", "loader_ids"}):
        raise InputError(f"board settings: {key}: the target decides this")
    bundled = toml_file.read(CONFIGS / "boards" / f"{target}.toml")
    for table in ("glitch", "software"):
        bundled[table] = toml_file.read(CONFIGS / "boards" / f"{table}.toml")
    return toml_file.validate(Settings, merged(bundled, own), "board settings")


def merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, Mapping)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}
