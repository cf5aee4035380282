"""Where a campaign's buffers lie, and how its arguments reach the function (AAPCS)."""

from itertools import combinations
from typing import NamedTuple

from msgspec import Struct

from leakbench.capture.campaign.data_table import Data, Values
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.tables import Argument
from leakbench.capture.inputs import sharing
from leakbench.capture.inputs.layout import Packing
from leakbench.capture.machine import Bytes

ARGUMENT_REGISTERS = 4


class Spot(NamedTuple):
    """An address before linking: an offset from a symbol, or from the block of buffers."""

    symbol: str | None
    offset: int

    def plus(self, offset: int) -> "Spot":
        return Spot(self.symbol, self.offset + offset)


class Buffer(Struct, frozen=True):
    name: str
    data: Data
    packing: Packing
    spot: Spot

    def unshared(self, rows: Bytes) -> Values:
        return sharing.combine(self.data, self.packing.unpack(rows))


class Loaded(Struct, frozen=True):
    """An argument word that is passed by value: up to four bytes of a buffer."""

    buffer: Buffer
    offset: int
    size: int


def align(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


class Buffers:
    """Those without a symbol lie in one block, each on an eight-byte boundary."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._structs: dict[str, Spot] = {}
        self.block_size = 0
        self.by_name = self._place()
        self._check_overlaps()
        self.arguments = self._argument_words()
        """One for each register, then one for each word on the stack."""
        self.returned = self._returned()

    @property
    def stack_bytes(self) -> int:
        return align(4 * len(self.arguments[ARGUMENT_REGISTERS:]), 8)

    @property
    def passed(self) -> list[Buffer]:
        """Those that the call can reach. Any other only feeds the reference."""
        words = self.arguments
        names = {word.buffer.name for word in words if isinstance(word, Loaded)}
        buffers, call = self.by_name.values(), self._campaign.tables.call
        named = {argument.data for argument in call.args}
        bases = {self.base(b) for b in buffers if {b.name, b.data.struct or b.name} & named}
        return [
            buffer
            for buffer in buffers
            if buffer.name in {*names, call.returns}
            or buffer.spot.symbol
            or self.base(buffer) in bases
        ]

    def base(self, buffer: Buffer) -> Spot:
        """The start of the variable, struct or lone buffer that it lies in."""
        if buffer.spot.symbol:
            return Spot(buffer.spot.symbol, 0)
        owner = self.by_name[buffer.data.in_place or buffer.name]
        return self._structs[owner.data.struct or owner.name]

    def _packing(self, name: str, data: Data) -> Packing:
        try:
            return Packing(data)
        except ValueError as error:
            raise self._campaign.error(f"data.{name}", error) from None

    def _place(self) -> dict[str, Buffer]:
        tables = self._campaign.tables.data
        packings = {name: self._packing(name, data) for name, data in tables.items()}
        spots = {name: Spot(d.symbol, d.offset or 0) for name, d in tables.items() if d.symbol}

        def owner(name: str) -> str:
            """The struct or lone buffer whose memory `name` lies in."""
            name = tables[name].in_place or name
            return tables[name].struct or name

        # Outputs in place come last, when the inputs that they replace have their spots.
        ordered = sorted(tables, key=lambda name: bool(tables[name].in_place))
        for group in dict.fromkeys(map(owner, ordered)):
            start = end = self.block_size
            self._structs[group] = Spot(None, start)
            for name in (name for name in ordered if owner(name) == group):
                data = tables[name]
                if data.in_place:
                    spots[name] = spots[data.in_place].plus(data.offset or 0)
                elif not data.symbol:
                    following = align(end, packings[name].word_bytes)
                    spots[name] = Spot(
                        None, following if data.offset is None else start + data.offset
                    )
                if spots[name].symbol is None:
                    end = spots[name].offset + packings[name].size
                    self.block_size = max(self.block_size, align(end, 8))
        return {
            name: Buffer(name, data, packings[name], spots[name]) for name, data in tables.items()
        }

    def _check_overlaps(self) -> None:
        own = [buffer for buffer in self.by_name.values() if not buffer.data.in_place]
        for low, high in combinations(sorted(own, key=lambda buffer: buffer.spot.offset), 2):
            distance = high.spot.offset - low.spot.offset
            if low.spot.symbol == high.spot.symbol and distance < low.packing.size:
                upper = low.packing.occupied()[distance:][: high.packing.size]
                if (upper & high.packing.occupied()[: len(upper)]).any():
                    message = (
                        f"overlaps data.{low.name}; an output that replaces an input says in_place"
                    )
                    raise self._campaign.error(f"data.{high.name}", message)

    def _argument_words(self) -> list[int | Spot | Loaded]:
        words: list[int | Spot | Loaded] = []
        for position, argument in enumerate(self._campaign.tables.call.args):
            try:
                new = self._words_of(argument)
            except ValueError as error:
                raise self._campaign.error(f"call.args[{position}]", error) from None
            words += [0] * (len(words) % len(new))  # 64 bits start at an even word
            words += new
        return words

    def _words_of(self, argument: Argument) -> list[int | Spot | Loaded]:
        if argument.counted:
            return [self.by_name[argument.counted].data.shares - bool(argument.order_of)]
        if argument.buffer is None:
            return [
                Spot(argument.symbol, 0) if argument.symbol else (argument.integer or 0) % 2**32
            ]
        if not (buffer := self.by_name.get(argument.buffer)):
            if argument.share or argument.index:
                raise ValueError("a struct has no shares of its own; name one of its fields")
            return [self._structs[argument.buffer]]
        shares, packing = buffer.data.shares, buffer.packing
        if (argument.share or 0) >= shares or argument.index >= packing.words:
            raise ValueError(
                f"{buffer.name} has {shares} shares of {packing.words}, counted from 0"
            )
        offset = packing.offset(argument.share or 0, argument.index)
        if argument.data:
            return [buffer.spot.plus(offset)]
        if buffer.data.role == "output":
            raise ValueError("an output cannot be passed by value")
        if shares > 1 and argument.share is None:
            raise ValueError(f"say which share of {buffer.name} to pass, such as share = 0")
        size = packing.word_bytes
        return [Loaded(buffer, offset + start, min(size, 4)) for start in range(0, size, 4)]

    def _returned(self) -> Buffer | None:
        buffer = self.by_name.get(self._campaign.tables.call.returns or "")
        if buffer and (buffer.data.role != "output" or buffer.packing.size > 8):
            raise self._campaign.error("call.returns", "should name an output of at most 8 bytes")
        return buffer
