"""The `[fault]` table of a campaign file. docs/faults.md says what each key means."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import field

from leakbench.capture.campaign.data_table import Symbol
from leakbench.common.table import After, Before, Limits, NotEmpty, OneOrMore, Table, Whole

MAX_RUNS, MAX_PAIRS = 200_000_000, 5_000_000
SPARE_INSTRUCTIONS = 10_000
VALUES = ("result", "load", "store")
REGISTERS = {f"r{number}": number for number in range(15)} | {"ip": 12, "sp": 13, "lr": 14}
REGISTERS |= {f"s{number}": 16 + number for number in range(32)} | {"flags": 48}


def line_range(text: str) -> tuple[str, int, int]:
    parts = re.fullmatch(r"\s*(.+?)\s*:\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", text)
    if not parts or int(parts[2]) > int(parts[3] or parts[2]):
        raise ValueError(f"should be like 'decaps.c:40' or 'decaps.c:40-52', not '{text}'")
    return parts[1], int(parts[2]), int(parts[3] or parts[2])


def _lines(text: str) -> str:
    line_range(text)
    return text


class Rule(Table):
    when: Annotated[str, Limits(min_length=1)] | None = None
    reaches: Symbol | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"when": value} if isinstance(value, str) else value

    @property
    def is_function(self) -> bool:
        return bool(re.search(r"\.py\s*:", self.when or "", re.IGNORECASE))

    def _check_one_kind(self) -> None:
        if (self.when is None) == (self.reaches is None):
            raise ValueError("give either when or reaches")


def listed_rules(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


Rules = Annotated[list[Rule], Before(listed_rules)]


class SafeError(Table):
    secret: OneOrMore[str] = []
    keys: Annotated[Whole, Limits(ge=64, le=65_536)] = 256
    certainty: Annotated[float, Limits(ge=0.5, le=1)] = 0.95
    scheme: str | None = None


class Fault(Table):
    model: Literal["skip", "bit-flip", "stuck-at-0", "stuck-at-1", "random"] = "skip"
    length: NotEmpty[Annotated[Whole, Limits(ge=1, le=64)]] = field(default_factory=lambda: [1])
    on: str = "result"
    width: Annotated[Whole, Limits(ge=1, le=32)] | None = None
    function: OneOrMore[Symbol] = []
    lines: OneOrMore[Annotated[str, After(_lines)]] = []
    at: Literal["first", "every"] | None = None
    samples: Annotated[Whole, Limits(ge=1, le=MAX_RUNS)] | None = None
    pairs: bool = False
    repeats: Annotated[Whole, Limits(ge=1, le=65_536)] | None = None
    probability: Annotated[float, Limits(ge=0.001, le=1)] = 1
    max_instructions: Annotated[Whole, Limits(ge=1, le=1_000_000_000)] | None = None
    detected: Rules = []
    exploitable: Rules = []
    safe_error: SafeError | None = None

    def _check_keys_suit_the_model(self) -> None:
        others = {"on", "width"} if self.model == "skip" else {"length"}
        if unused := sorted(set(self.given) & others):
            raise ValueError(f'{unused[0]} has no effect with model = "{self.model}"')
        if self.pairs and not self.samples:
            raise ValueError("pairs are sampled; say how many, as in samples = 100_000")
        if self.pairs and (self.samples or 0) > MAX_PAIRS:
            raise ValueError(f"at most {MAX_PAIRS:,} pairs can be sampled")

    def hang_limit(self, instructions: int) -> int:
        """For a call of that many `instructions`."""
        return self.max_instructions or 2 * instructions + SPARE_INSTRUCTIONS

    def rules(self) -> Iterator[tuple[str, Rule]]:
        yield from (("detected", rule) for rule in self.detected)
        yield from (("exploitable", rule) for rule in self.exploitable)
