"""A campaign's `[data.NAME]` table: one buffer's role, type, sharing and layout."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from leakbench.common.errors import suggest
from leakbench.common.table import After, Limits, Plain, Table, Whole, whole

MAX_RAM_BYTES = 4 << 20
MAX_SHARES = 32

Values = NDArray[np.unsignedinteger[Any]]
"""Unshared elements or their shares, as the bits that the type holds: see `Data.unsigned`."""
Extent = Annotated[Whole, Limits(ge=1, le=MAX_RAM_BYTES)]
Offset = Annotated[Whole, Limits(ge=0, lt=MAX_RAM_BYTES)]


def symbol_name(name: str) -> str:
    """`name` or `file:name`. The name goes into generated code, so it can hold nothing else.
    A C++ name may have scopes, template arguments and parameters."""
    pattern = r"([^:/]+:)?[A-Za-z_][\w.$]*((::|<|\()[\w:<>(),*&~\[\] -]+)?"
    if not re.fullmatch(pattern, name, re.ASCII):
        raise ValueError(f"'{name}' is not the name of a symbol")
    return name


Symbol = Annotated[str, After(symbol_name)]


class Sharing(Table):
    mod: Annotated[Whole, Limits(ge=2, le=1 << 64)] | None = None
    xor: bool = False
    shares: Annotated[Whole, Limits(ge=1, le=MAX_SHARES)] = 2

    def _check_one_kind(self) -> None:
        if self.xor == (self.mod is not None):
            raise ValueError("give either mod = Q or xor = true")


def _field_width(value: Any) -> bool | int:
    if not isinstance(value, int) or not (value is False or 1 <= value <= 64):
        raise ValueError(f"should be true, or the bits of a field, not {value!r:.40}")
    return value


def _rotations(value: Any) -> Any:
    amounts = value if isinstance(value, list) and value else [value]
    if not all(type(bits) is int and abs(bits) < 64 for bits in amounts):
        raise ValueError(f"should be a number of bits, or one for each share, not {value!r:.40}")
    return value


class Layout(Table):
    """Word j of share s is at j // block * block_stride + s * share_stride + j % block * stride."""

    block: Extent | None = None
    stride: Extent | None = None
    share_stride: Extent | None = None
    block_stride: Extent | None = None
    bit_planes: bool = False
    packed: Annotated[bool | int, Plain(_field_width)] = False
    rotate: Annotated[int | list[int], Plain(_rotations)] = 0

    @classmethod
    def expand(cls, value: Any) -> Any:
        named = {"consecutive": {}, "interleaved": {"block": 1}, "bit_planes": {"bit_planes": True}}
        named |= {"packed": {"packed": True}}
        if isinstance(value, str) and value not in named:
            choices = f"should be a table or one of {', '.join(named)}"
            raise ValueError(f"{choices}, not '{value}'{suggest(value, named)}")
        return named[value] if isinstance(value, str) else value

    def _check_one_kind_of_word(self) -> None:
        if self.packed and (self.bit_planes or self.rotate):
            raise ValueError("packed excludes bit_planes and rotate")


class Data(Table):
    role: Literal["secret", "public", "known", "random", "output"]
    type: str
    sharing: Sharing | None = None
    layout: Layout = Layout()
    bits: Annotated[Whole, Limits(ge=1, le=64)] | None = None
    below: Annotated[Whole, Limits(ge=1, le=1 << 64)] | None = None
    fixed: Any = None
    fixed_values: Annotated[list[Any], Limits(min_length=1, max_length=16)] | None = None
    value: Any = None
    struct: str | None = None
    symbol: Symbol | None = None
    in_place: str | None = None
    offset: Offset | None = None
    public: bool = False

    @cached_property
    def _parsed_type(self) -> tuple[np.dtype[Any], int]:
        pattern = r"\s*([ui])(8|16|32|64)\s*(?:\[\s*([1-9][0-9_]{0,9})\s*\])?\s*"
        if not (parts := re.fullmatch(pattern, self.type)):
            raise ValueError(f"type '{self.type}' should be like u8, u32[4] or i16[256]")
        return np.dtype(f"<{parts[1]}{int(parts[2]) // 8}"), int(parts[3] or 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._parsed_type[0]

    @cached_property
    def unsigned(self) -> np.dtype[Any]:
        """The type of its `Values`. Wider ones would not stay in the cache."""
        return np.dtype(f"<u{self.dtype.itemsize}")

    @property
    def count(self) -> int:
        """Elements per share."""
        return self._parsed_type[1]

    @property
    def type_bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def shares(self) -> int:
        return self.sharing.shares if self.sharing else 1

    @property
    def mod(self) -> int | None:
        return self.sharing.mod if self.sharing else None

    @property
    def modulus(self) -> int:
        """Every element and share is below this."""
        return self.mod or 1 << (self.bits or self.type_bits)

    @property
    def is_signed(self) -> bool:
        """Whether elements can be negative: with a `mod` or fewer `bits`, no sign bit is set."""
        return self.dtype.kind == "i" and not self.mod and self.modulus == 1 << self.type_bits

    @property
    def highest(self) -> int:
        """The highest element that is drawn at random."""
        return (self.below or self.modulus) - 1

    @property
    def choices(self) -> list[Any]:
        """A secret's fixed values, or the one value of a public or known buffer."""
        if self.role in ("public", "known"):
            return ["random" if self.value is None else self.value]
        return self.fixed_values or ([0, "random"] if self.fixed is None else [self.fixed])

    def elements(self, written: Any) -> Values:
        """The elements for one number, a list of numbers, or their bytes as hex text."""
        if isinstance(written, str):
            numbers = self._from_hex(written)
        else:
            numbers = list(map(whole, written if isinstance(written, list) else [written]))
        if isinstance(written, list) and len(numbers) != self.count:
            raise ValueError(f"{len(numbers)} numbers are given for {self.type}")
        lowest = 1 - self.mod if self.mod else -(self.modulus // 2) * self.is_signed
        for number in numbers:
            if type(number) is not int:
                raise ValueError(f"{number!r:.40} is not an integer")
            if not lowest <= number < self.modulus:
                raise ValueError(f"{number} is outside {lowest}..{self.modulus - 1}")
        reduced = np.array([number % self.modulus for number in numbers], self.unsigned)
        return np.broadcast_to(reduced, self.count)

    def _from_hex(self, text: str) -> list[Any]:
        try:
            raw = bytes.fromhex(text)
        except ValueError:
            raise ValueError(
                f"'{text:.40}' is not bytes as pairs of hex digits, without 0x"
            ) from None
        if len(raw) != (needed := self.count * self.dtype.itemsize):
            raise ValueError(f"the hex text has {len(raw)} bytes, and {self.type} has {needed}")
        return list(np.frombuffer(raw, self.dtype).tolist())

    def _check_keys_suit_the_role(self) -> None:
        roles = {
            "fixed": "secret",
            "fixed_values": "secret",
            "value": "public",
            "in_place": "output",
            "public": "output",
        }
        for key, role in roles.items():
            if key in self.given and self.role != role:
                raise ValueError(f'{key} needs role = "{role}"')
        for keys in ({"fixed", "fixed_values"}, {"struct", "symbol", "in_place"}):
            if len(both := sorted(keys & set(self.given))) > 1:
                raise ValueError(f"{' and '.join(both)} exclude each other")
        if self.offset is not None and not (self.struct or self.symbol or self.in_place):
            raise ValueError("offset needs struct, symbol or in_place")

    def _check_numbers_fit_the_type(self) -> None:
        if self.count > MAX_RAM_BYTES * (8 if self.layout.bit_planes or self.layout.packed else 1):
            raise ValueError(f"{self.type} is larger than the limit of {MAX_RAM_BYTES >> 20} MiB")
        # Shares with the sign bit set would be read back as negative, which only 2^k forgives.
        top_bit_free = self.dtype.kind == "i" or self.type_bits == 64
        room = 1 << self.type_bits - (top_bit_free and self.modulus.bit_count() > 1)
        if self.modulus > room:
            raise ValueError(f"{'mod' if self.mod else 'bits'} is too large for {self.type}")
        if self.bits and self.mod:
            raise ValueError("bits and sharing.mod exclude each other")
        if self.highest >= self.modulus:
            raise ValueError(f"below should be at most {self.modulus}")
        key = next(iter(set(self.given) & {"value", "fixed_values"}), "fixed")
        for choice in self.choices:
            try:
                if choice != "random":
                    self.elements(choice)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
