"""The tables of a campaign file. docs/campaigns.md says what each key means."""

import re
from typing import Annotated, Any, Literal

from msgspec import field

from leakbench.capture.campaign import flags
from leakbench.capture.campaign.data_table import Data, Extent, Offset, Symbol, symbol_name
from leakbench.capture.campaign.fault_table import Fault
from leakbench.common.errors import suggest
from leakbench.common.table import After, Limits, NotEmpty, OneOrMore, Plain, Table, Whole

MAX_STEPS = 1_000_000_000
MAX_TRACES = 2_000_000_000
MAX_REGION_BYTES = 16 << 20


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"'{name}' should be letters, digits and _ only")
    return name


def _place(value: Any) -> str | int:
    if type(value) is int and 0 <= value < 1 << 32:
        return value
    if not isinstance(value, str):
        raise ValueError(f"should be a symbol or a 32-bit address, not {value!r:.40}")
    return symbol_name(value)


def _define(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("should be a number, a boolean or text")
    return str(int(value) if isinstance(value, bool) else value)


def _well_quoted(entries: list[str]) -> list[str]:
    flags.split(entries)
    return entries


def _reading(value: Any) -> int | str:
    if value == "random" or (type(value) is int and 0 <= value < 1 << 32):
        return value  # type: ignore[no-any-return]
    raise ValueError(f'should be a 32-bit number or "random", not {value!r}')


def _success(value: Any) -> int | str:
    if value in ("length", "buffer") or (type(value) is int and -(1 << 31) <= value < 1 << 32):
        return value  # type: ignore[no-any-return]
    raise ValueError(f'should be a 32-bit number, "length" or "buffer", not {value!r:.40}')


Identifier = Annotated[str, After(_identifier)]
Place = Annotated[str | int, Plain(_place)]
Address = Annotated[Whole, Limits(ge=0, lt=1 << 32)]
Text = Annotated[str, Limits(pattern=r"^[^\x00]+$")]
Defines = dict[Identifier, Annotated[str, Plain(_define)]]


class Firmware(Table):
    sources: OneOrMore[Text] = []
    elf: Text | None = None
    compiler: Literal["clang", "gcc"] = "clang"
    cflags: Annotated[OneOrMore[Text], After(_well_quoted)] = []
    include: OneOrMore[Text] = []
    defines: Defines = {}
    shares_define: Identifier | None = None
    compile_commands: Text | None = None
    compile_output: Text | None = None
    chip: str = "stm32f407"

    def _check_one_origin(self) -> None:
        if bool(self.sources) == bool(self.elf):
            raise ValueError("give either sources or elf")
        if self.elf and (unused := sorted(set(self.given) - {"elf", "chip"})):
            raise ValueError(f"{unused[0]} has no effect on an ELF that is already built")
        if self.compile_output and not self.compile_commands:
            raise ValueError("compile_output needs compile_commands")


class Argument(Table):
    integer: Annotated[Whole, Limits(ge=-(1 << 31), lt=1 << 32)] | None = None
    data: str | None = None
    value: str | None = None
    symbol: Symbol | None = None
    shares_of: str | None = None
    order_of: str | None = None
    share: Offset | None = None
    index: Offset = 0

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"data": value}
        return {"integer": value} if isinstance(value, int | float) else value

    def _check_one_kind(self) -> None:
        if len(set(self.given) - {"share", "index"}) != 1:
            raise ValueError(
                "give one of data, value, symbol and integer, or shares_of or order_of"
            )
        if not self.buffer and set(self.given) & {"share", "index"}:
            raise ValueError("share and index need data or value")

    @property
    def buffer(self) -> str | None:
        return self.value if self.data is None else self.data

    @property
    def counted(self) -> str | None:
        """The buffer whose number of shares it tells."""
        return self.order_of if self.shares_of is None else self.shares_of


class Call(Table):
    function: Symbol
    args: Annotated[list[Argument], Limits(max_length=64)] = []
    returns: str | None = None
    setup: OneOrMore[Symbol] = []
    constructors: bool = True
    max_steps: Annotated[Whole, Limits(ge=1, le=MAX_STEPS)] = 30_000_000


class Randomness(Table):
    word: OneOrMore[Symbol] = []
    bytes: OneOrMore[Symbol] = []
    returns: dict[str, Annotated[int | str, Plain(_success)]] = {}
    bits: dict[str, Annotated[Whole, Limits(ge=1, le=32)]] = {}

    @property
    def kinds(self) -> dict[str, str]:
        return dict.fromkeys(self.word, "word") | dict.fromkeys(self.bytes, "bytes")

    def _check_one_kind_each(self) -> None:
        if both := sorted(set(self.word) & set(self.bytes)):
            raise ValueError(f"'{both[0]}' is in both word and bytes")
        if others := sorted(self.returns.keys() - self.kinds.keys()):
            raise ValueError(f"returns: '{others[0]}' is in neither word nor bytes")
        if others := sorted(self.bits.keys() - set(self.word)):
            raise ValueError(f"bits: '{others[0]}' is not in word")


class Reference(Table):
    inputs: Text | None = None
    outputs: Text | None = None
    vectors: Text | None = None


class Region(Table):
    start: Annotated[Address, Limits(multiple_of=4)]
    size: Annotated[Whole, Limits(ge=4, le=MAX_REGION_BYTES, multiple_of=4)]

    @property
    def end(self) -> int:
        return self.start + self.size

    def _check_in_the_address_space(self) -> None:
        if self.end >= 1 << 32:
            raise ValueError("ends past the last address")


class Memory(Table):
    flash: Region | None = None
    ram: Region | None = None
    extra_ram: Annotated[list[Region], Limits(max_length=16)] | None = None
    stack_size: Extent | None = None


class Device(Table, kw_only=True):
    address: Address
    size: Annotated[Address, Limits(ge=1)] = 4
    value: Annotated[int | str, Plain(_reading)]


class Window(Table):
    functions: OneOrMore[Symbol] = []
    start: Place | None = field(default=None, name="from")
    stop: Place | None = field(default=None, name="to")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"functions": value} if isinstance(value, str | list) else value


class Test(Table):
    traces: Annotated[Whole, Limits(ge=4, le=MAX_TRACES)] = 100_000
    orders: NotEmpty[Annotated[Whole, Limits(ge=1, le=6)]] = field(default_factory=lambda: [1])
    bivariate: bool = False
    trivariate: bool = False
    max_distance: Annotated[Whole, Limits(ge=1)] | None = None
    chi2: bool = False
    halves: bool = False
    snr: Text | None = None
    seed: Annotated[Whole, Limits(ge=0, lt=1 << 64)] = 1
    model: Text = "cortex-m4"
    alpha: Annotated[float, Limits(ge=1e-30, le=0.5)] = 1e-5
    variance: Literal["welch", "scalib"] = "welch"
    window: Window = Window()
    public: OneOrMore[Symbol] = []
    expect: Literal["pass", "leak"] = "pass"

    @property
    def term_order(self) -> int:
        """The highest at which the emulator tests each term. Its exact sums reach the third."""
        return max((order for order in self.orders if order <= 3), default=1)


class Tables(Table, kw_only=True):
    description: str = ""
    firmware: Firmware
    call: Call
    data: Annotated[dict[Identifier, Data], Limits(max_length=256)]
    randomness: Randomness = Randomness()
    reference: Reference = Reference()
    memory: Memory = Memory()
    devices: dict[str, Device] = {}
    test: Test = Test()
    fault: Fault | None = None

    @property
    def fixed_value_count(self) -> int:
        return max(len(data.choices) for data in self.data.values() if data.role == "secret")

    def _check_has_a_secret(self) -> None:
        secrets = {name: data for name, data in self.data.items() if data.role == "secret"}
        if not secrets:
            raise ValueError('data: no buffer has role = "secret", so the classes would not differ')
        for name, data in secrets.items():
            if data.fixed_values and len(data.fixed_values) not in (1, self.fixed_value_count):
                raise ValueError(f"data.{name}.fixed_values: other secrets have more of them")
            if data.highest == 0:
                raise ValueError(f"data.{name}.below: a secret needs more than one value")

    def _check_names_exist(self) -> None:
        structs = {data.struct for data in self.data.values() if data.struct}
        uses = [
            (f"call.args[{position}]", argument.buffer, structs if argument.data else set())
            for position, argument in enumerate(self.call.args)
        ]
        uses += [(f"call.args[{n}]", each.counted, set()) for n, each in enumerate(self.call.args)]
        uses += [(f"data.{name}.in_place", d.in_place, set()) for name, d in self.data.items()]
        for key, name, others in [*uses, ("call.returns", self.call.returns, set())]:
            if name is not None and name not in (known := {*self.data, *others}):
                raise ValueError(f"{key}: there is no [data.{name}]{suggest(name, known)}")
        for name, data in self.data.items():
            if name in structs:
                raise ValueError(f"data.{name}: a struct has the same name")
            if data.in_place and self.data[data.in_place].role == "output":
                raise ValueError(f"data.{name}.in_place: should name an input")

    def _check_buffers_reach_the_call(self) -> None:
        used = {self.call.returns, *(argument.buffer for argument in self.call.args)} - {None}
        used |= {data.struct for name, data in self.data.items() if data.struct and name in used}
        for name, data in self.data.items():
            feeds_the_reference = self.reference.inputs and data.role != "output"
            if not (
                {name, data.struct} & used or data.symbol or data.in_place or feeds_the_reference
            ):
                raise ValueError(f"data.{name}: not in call.args, so the function never sees it")

    def _check_every_share_is_passed(self) -> None:
        """A function that gets only some shares cannot leak, and would always pass."""
        for name, data in self.data.items():
            passed = {argument.share for argument in self.call.args if argument.buffer == name}
            in_a_larger_whole = data.symbol or data.struct or data.in_place
            missing = set(range(data.shares)) - passed
            if passed and missing and passed <= set(range(data.shares)) and not in_a_larger_whole:
                raise ValueError(f"call.args: share {min(missing)} of {name} is never passed")
