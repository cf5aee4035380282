"""What a baseline records of each campaign. docs/gate.md says what each key means."""

import re
from typing import Annotated, Any, Literal

from msgspec import field

from leakbench.common.table import Limits, OneOrMore, Plain, Table, Whole

MAX_PROOF_ORDER = 3


def _allowance(value: Any) -> int | str:
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,9}(\.[0-9]+)?\s*%\s*", value):
        return value
    raise ValueError(f'should be a whole number or a percentage such as "2.5%", not {value!r:.40}')


Allowance = Annotated[int | str, Plain(_allowance)]
Amount = Annotated[float, Limits(ge=0, allow_inf_nan=False)]
Count = Annotated[Whole, Limits(ge=0)]
Order = Annotated[Whole, Limits(ge=0, le=6)]
"""0 is the chi-squared test."""
Variate = Annotated[Whole, Limits(ge=1, le=3)]


class Tolerance(Table):
    cycles: Allowance | None = None
    stack_bytes: Allowance | None = None
    random_bytes: Allowance | None = None


class Entry(Table, kw_only=True):
    """A finding, in terms that outlast a move of its code."""

    function: str
    effect: str
    order: Order
    variate: Variate = 1
    file: str = ""
    """For the reader only."""
    source: str
    instruction: str
    partner: str = field(default="", name="with")
    context: str
    size: Annotated[Amount, Limits(gt=0)]
    reason: str = ""


class FaultRecord(Table):
    table: dict[str, Any]
    """The keys of the campaign's `[fault]` that differ from their defaults."""
    draws: Count = 1
    sites: list[Entry] = []


class Covered(Table):
    """Of the report's coverage, the amounts."""

    instructions: Count
    never_ran: Count = 0
    unread_bytes: Count = 0
    unwritten_bytes: Count = 0


class Proof(Table):
    """What `prove` has to show."""

    order: Annotated[Whole, Limits(ge=1, le=MAX_PROOF_ORDER)] = 1
    property: Literal["probing", "ni", "sni", "pini"] = "probing"


class Record(Table, kw_only=True):
    """A campaign's result, and the evidence behind it."""

    verdict: Literal["pass", "leak"]
    control: bool = False
    function: str
    compiler: str = ""
    code: str
    traces: Count
    fixed_values: Count
    orders: OneOrMore[Order]
    variates: OneOrMore[Variate] = field(default_factory=lambda: [1])
    max_distance: Count | None = None
    chi2: bool = False
    halves: bool = False
    alpha: Amount
    model: str
    weights: dict[str, Count]
    noise: Amount = 0
    shares: Count
    secret_bits: Count
    checked_outputs: Count
    window: OneOrMore[str] = []
    window_from: str = ""
    window_to: str = ""
    untested: OneOrMore[str] = []
    cycles: Amount
    stack_bytes: Count
    random_bytes: Amount
    tolerance: Tolerance = Tolerance()
    proof: Proof | None = None
    coverage: Covered | None = None
    experiment: dict[str, str] = {}
    """Every other key of the campaign that bears on the result. Empty in version 1."""
    findings: list[Entry] = []
    faults: FaultRecord | None = None


class Baseline(Table, kw_only=True):
    version: Literal[1, 2]
    tolerance: Tolerance = Tolerance()
    campaigns: dict[str, Record]
