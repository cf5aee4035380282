"""Leakage models: a file of weights and a noise level, or a comparison of pairs."""

from collections.abc import Callable
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Literal

from msgspec import field

from leakbench import _engine
from leakbench.capture.campaign.file import Campaign
from leakbench.common import toml_file
from leakbench.common.errors import InputError, suggest
from leakbench.common.response import LEAD, TAPS
from leakbench.common.table import Limits, OneOrMore, Table, Whole
from leakbench.common.toml_file import CONFIGS

NOISE_LEVELS = 4096
MEASURED_CHIP = "stm32f303"
"""The bundled model that has a scope's noise and responses."""

Latches = OneOrMore[Literal["latch A", "latch B", "latch C"]]
Factor = Annotated[float, Limits(ge=-100, le=100)]
Response = Annotated[list[Factor], Limits(min_length=1, max_length=TAPS)]


class Clears(Table):
    """The latches that go to zero in a step that does not drive them."""

    immediate: Latches = []
    idle: Latches = []


class Model(Table):
    # The bounds keep a sample within 16 bits.
    weights: Annotated[dict[str, Annotated[Whole, Limits(ge=0, le=32)]], Limits(min_length=1)]
    noise: Annotated[float, Limits(ge=0, le=4000)] = 0
    paired: bool = False
    """Compares pairs of traces that differ in the secret alone, and has no sample."""
    clears: Clears = field(default_factory=Clears)
    response: dict[str, Response] = {}
    pulse: Annotated[list[Factor], Limits(min_length=1, max_length=4)] = field(
        default_factory=lambda: [1.0]
    )

    def _check_known_effects(self) -> None:
        known = [key for _, key in _engine.TERMS if key != "timing"]
        for key in self.weights:
            if key == "timing":
                raise ValueError("weights: timing is always tested, and has no weight")
            if key not in known:
                raise ValueError(f"weights: unknown key '{key}'{suggest(key, known)}")
        if self.paired and (self.weights != {"address": 0} or self.noise):
            raise ValueError("paired: such a model has no noise, and no weights but address = 0")
        if not self.paired and not any(self.weights.values()):
            raise ValueError("weights: all are zero, so the sample would be empty")
        for key in self.response.keys() - self.weights.keys():
            raise ValueError(f"response: '{key}' has no weight{suggest(key, self.weights)}")

    def shape(self, key: str) -> list[float]:
        """The factor on an effect's weight in each of `TAPS` cycles."""
        given = self.response.get(key, [0.0] * LEAD + [1.0])
        return given + [0.0] * (TAPS - len(given))

    def noise_values(self) -> list[int]:
        """Equally likely values of Gaussian noise, rounded as a converter would."""
        if not self.noise:
            return []
        quantile = NormalDist(0, self.noise).inv_cdf
        return [round(quantile((level + 0.5) / NOISE_LEVELS)) for level in range(NOISE_LEVELS)]


def read_model(name: str, resolve: Callable[[str], Path] = Path) -> Model:
    """A bundled model by its name, or a file."""
    bundled = {path.stem: path for path in sorted((CONFIGS / "models").glob("*.toml"))}
    if name not in bundled and not name.lower().endswith(".toml"):
        hint = suggest(name, bundled) or f"; use {', '.join(bundled)} or a .toml file"
        raise InputError(f"unknown model '{name}'{hint}")
    path = bundled.get(name, resolve(name))
    return toml_file.validate(Model, toml_file.read(path), path)


def chip_of_model(model: Model) -> Model:
    """A model without noise says nothing of a scope, so the one measured chip stands in."""
    return model if model.noise else read_model(MEASURED_CHIP)


def load_model(campaign: Campaign) -> Model:
    with campaign.blaming("test.model"):
        return read_model(campaign.tables.test.model, campaign.resolve)
