"""Reads an object file back into assembly.

The assembler has already expanded macros, aliases and conditions, in whichever dialect they were,
and its relocations and mapping symbols ($t, $d) say what is code, data or an address.
"""

import io
import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_ARM

from leakbench import _engine
from leakbench.capture.assembly.instruction import (
    CONDITIONS,
    PC,
    Instruction,
    decoded,
    is_it,
    length_of,
)
from leakbench.capture.assembly.listing import Align, Data, Item, Label, Listing, Section, Table
from leakbench.capture.image.elf import EXPORT_PREFIX

_RELOCATIONS = {n: name.removeprefix("R_ARM_") for name, n in ENUM_RELOC_TYPE_ARM.items()}
_IGNORED = ("NONE", "V4BX")
_WORDS = ("ABS32", "TARGET1", "REL32")
_HALVES = {"THM_MOVW_ABS_NC": "lower16", "THM_MOVT_ABS": "upper16"}
_BRANCHES = ("THM_CALL", "THM_JUMP24", "THM_JUMP19", "THM_JUMP11")
_UNDEFINED, _ABSOLUTE, _COMMON = 0, 0xFFF1, 0xFFF2
_OBJECT, _FUNCTION, _SECTION, _FILE = 1, 2, 3, 4
_BINDINGS = {1: "global", 2: "weak"}
BYTES_A_LINE = 16


class UnreadableError(Exception):
    """The object has something that would not survive a move of its code."""


class _Symbol(NamedTuple):
    name: str
    value: int
    size: int
    kind: int
    binding: str | None
    section: int

    @property
    def offset(self) -> int:
        return self.value & ~(self.kind == _FUNCTION)


@dataclass
class _Part:
    """A section while it is read. Everything is by its offset."""

    section: Section
    content: bytes
    alignment: int
    relocations: dict[int, tuple[str, _Symbol]] = field(default_factory=dict)
    mapping: dict[int, bool] = field(default_factory=dict)
    """Whether code or data begins."""
    before: dict[int, list[Item]] = field(default_factory=lambda: defaultdict(list))
    labels: dict[int, str] = field(default_factory=dict)
    items: dict[int, Item | None] = field(default_factory=dict)
    aligned: set[int] = field(default_factory=set)
    loads: dict[int, int] = field(default_factory=dict)
    """How many bytes are loaded from each literal."""

    def runs(self) -> Iterator[tuple[int, int, bool]]:
        starts = sorted(({0: False} | self.mapping).items())
        for (start, is_code), (end, _) in pairwise([*starts, (len(self.content), False)]):
            yield start, end, is_code and self.section.is_code


def lift(content: bytes) -> Listing:
    return _Lifter(ELFFile(io.BytesIO(content))).listing


class _Lifter:
    def __init__(self, elf: ELFFile) -> None:
        self.listing, sections = Listing(), list(elf.iter_sections())
        self._parts = {
            number: _part(section)
            for number, section in enumerate(sections)
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and not section.name.startswith(".ARM.ex")
        }
        table = next(section for section in sections if section["sh_type"] == "SHT_SYMTAB")
        symbols = list(self._symbols(table.data(), sections[table["sh_link"]].data()))
        for section in sections:
            if section["sh_type"] == "SHT_REL" and (part := self._parts.get(section["sh_info"])):
                for offset, info in struct.iter_unpack("<II", section.data()):
                    if (kind := _RELOCATIONS.get(info & 255, "unknown")) not in _IGNORED:
                        part.relocations[offset] = kind, symbols[info >> 8]
        for symbol in {symbol.name: symbol for symbol in symbols if _is_named(symbol)}.values():
            self._define(symbol)
        for symbol in symbols:
            if symbol.name[:2] in ("$t", "$d", "$a") and (part := self._parts.get(symbol.section)):
                part.mapping[symbol.value] = symbol.name[1] == "t"
        for part in self._parts.values():
            self._read(part)
        for part in self._parts.values():
            if part.content or part.before:
                self.listing.sections.append(_assembled(part))

    def _symbols(self, table: bytes, strings: bytes) -> Iterator[_Symbol]:
        for start, value, size, info, _, section in struct.iter_unpack("<IIIBBH", table):
            name = strings[start : strings.index(0, start)].decode(errors="surrogateescape")
            binding = _BINDINGS.get(info >> 4)
            if (plain := re.sub(rf"^{EXPORT_PREFIX}\d+_", "", name)) != name:
                self.listing.exports[name], binding = plain, None
            yield _Symbol(plain, value, size, info & 15, binding, section)

    def _define(self, symbol: _Symbol) -> None:
        name, directives = symbol.name, self.listing.directives
        binding = [f".{symbol.binding} {name}"] if symbol.binding else []
        if part := self._parts.get(symbol.section):
            kind = {_FUNCTION: "function", _OBJECT: "object"}.get(symbol.kind)
            typed = [f".type {name}, %{kind}"] * bool(kind)
            part.before[symbol.offset].append(Label(name, (*binding, *typed)))
            if symbol.kind == _FUNCTION:
                part.aligned.add(symbol.offset)
            if symbol.size and symbol.offset + symbol.size <= len(part.content):
                size = Data(f".size {name}, . - {name}")
                part.before[symbol.offset + symbol.size].insert(0, size)
        elif symbol.section == _COMMON:
            directives.append(f".comm {name}, {symbol.size}, {symbol.value}")
        elif symbol.section == _ABSOLUTE:
            directives += [*binding, f".set {name}, {symbol.value:#x}"] * bool(binding)
        elif symbol.binding == "weak":
            directives += binding

    def _label(self, part: _Part, offset: int) -> str:
        if not 0 <= offset <= len(part.content):
            raise UnreadableError("it refers to a place outside its section")
        if offset not in part.labels:
            part.labels[offset] = self.listing.new_label()
            part.before[offset].append(Label(part.labels[offset]))
        return part.labels[offset]

    def _reference(self, symbol: _Symbol, addend: int, is_branch: bool = False) -> str:
        """Code may move, so a place within it gets a label of its own."""
        part = self._parts.get(symbol.section)
        if part and part.section.is_code and (addend or not _is_named(symbol)):
            name, addend = self._label(part, symbol.value + addend & ~1), symbol.value + addend & 1
            addend *= not is_branch
        elif part and not _is_named(symbol):
            name = self._label(part, symbol.value)
        else:
            name = symbol.name
        if not is_branch:
            self.listing.address_taken.add(name)
        return f"{name}{addend:+}" if addend else name

    def _read(self, part: _Part) -> None:
        for start, end, is_code in part.runs():
            if is_code:
                self._read_code(part, start, end)
            elif part.section.is_code and start not in part.items:
                part.aligned.add(start + 3 & ~3 if start + 3 & ~3 < end else start)
        for offset, (kind, symbol) in part.relocations.items():
            if kind not in _WORDS or offset in part.items:
                raise UnreadableError(f"it has a relocation of type {kind}")
            addend = int.from_bytes(part.content[offset : offset + 4], "little", signed=True)
            relative = " - ." * (kind == "REL32")
            part.items[offset] = Data(f".word {self._reference(symbol, addend)}{relative}", 4)

    def _read_code(self, part: _Part, offset: int, end: int) -> None:
        it_state = 0
        while offset < end:
            code = part.content[offset : offset + length_of(part.content[offset : offset + 2])]
            part.items[offset] = None
            if not is_it(code):
                condition = CONDITIONS[it_state >> 4] if 0 < it_state < 0xE0 else ""
                if it_state and not condition:
                    raise UnreadableError("it has an IT block without a condition")
                part.items[offset] = instruction = decoded(code, condition, offset)
                self._resolve(part, instruction, offset, code)
            if it_state or is_it(code):
                it_state = _engine.decode(code, offset, it_state)[2]
            offset += len(code)

    def _resolve(self, part: _Part, instruction: Instruction, offset: int, code: bytes) -> None:
        step, (mnemonic, _, operands) = instruction.steps[0], instruction.text.partition(" ")
        kind, symbol = part.relocations.pop(offset, (None, None))
        target = None if step.target is None else _signed(step.target, 32) + (offset & ~3)
        if symbol and kind in _HALVES:
            first, second = struct.unpack("<HH", code)
            bits = first << 12 & 0xF000 | first << 1 & 0x800 | second >> 4 & 0x700 | second & 255
            reference = self._reference(symbol, _signed(bits, 16))
            instruction.text = f"{mnemonic} {operands.split()[0]} #:{_HALVES[kind]}:({reference})"
        elif symbol and (kind not in _BRANCHES or target is None):
            raise UnreadableError(f"it has a relocation of type {kind}")
        elif step.action == "branch" and target is not None:
            instruction.text = re.sub(r"#\S+$", "{}", instruction.text)
            instruction.label = (
                self._reference(symbol, target - offset, is_branch=True)
                if symbol
                else self._label(part, target)
            )
        elif target is not None:
            self._resolve_literal(part, instruction, target)
        elif step.action == "table" and step.a == PC:
            self._read_table(part, instruction, offset + 4)
        elif step.action == "table" or (instruction.reads >> PC & 1 and "pc" in operands):
            raise UnreadableError(f"'{instruction.text}' depends on where the code lies")

    def _resolve_literal(self, part: _Part, instruction: Instruction, target: int) -> None:
        step, (mnemonic, _, operands) = instruction.steps[0], instruction.text.partition(" ")
        label = self._label(part, target & ~1)
        instruction.label = label + "+1" * (target & 1)
        part.aligned.add(target & ~1)
        if step.action == "load":
            instruction.text = f"{mnemonic} {operands.partition('[')[0]}{{}}"
            size = (target & 1) + sum(each.bytes for each in instruction.steps)
            part.loads[target & ~1] = max(size, part.loads.get(target & ~1, 0))
        else:
            width = ".w" * (instruction.length == 4)
            instruction.text = f"adr{instruction.condition}{width} {operands.split()[0]} {{}}"
            self.listing.address_taken.add(label)

    def _read_table(self, part: _Part, instruction: Instruction, start: int) -> None:
        """It has no stated length: it ends with its run of data, or where its first case begins."""
        end = next((end for first, end, code in part.runs() if first == start and not code), start)
        size, cases = instruction.steps[0].bytes, list[str]()
        while (at := start + size * len(cases)) < end:
            target = start + 2 * int.from_bytes(part.content[at : at + size], "little")
            if not _is_code(part, target):
                break  # padding, or a literal
            cases.append(self._label(part, target))
            end = min(end, target)
        if not cases:
            raise UnreadableError(f"the table of '{instruction.text}' is not marked as data")
        instruction.cases = tuple(cases)
        part.items[start] = Table(self._label(part, start), instruction.cases, size)


def _part(section: Any) -> _Part:
    flags, kind = section["sh_flags"], str(section["sh_type"]).removeprefix("SHT_").lower()
    is_code = bool(flags & SH_FLAGS.SHF_EXECINSTR)
    letters = "a" + "w" * bool(flags & SH_FLAGS.SHF_WRITE) + "x" * is_code
    # Its constants lose their bounds, so none may be merged; and clang goes by the name for that.
    name = section.name + ".whole" * bool(flags & SH_FLAGS.SHF_MERGE)
    name = name if re.fullmatch(r"[\w.]+", name) else f'"{name}"'
    directive = f'.section {name}, "{letters}", %{kind}'
    return _Part(Section(directive, is_code), section.data(), max(section["sh_addralign"], 1))


def _is_named(symbol: _Symbol) -> bool:
    is_plain = symbol.kind not in (_SECTION, _FILE) and not symbol.name.startswith((".L", "$"))
    return bool(symbol.name) and is_plain


def _is_code(part: _Part, offset: int) -> bool:
    return any(start <= offset < end and is_code for start, end, is_code in part.runs())


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _assembled(part: _Part) -> Section:
    section, end, offset = part.section, len(part.content), 0
    stops = sorted({*part.before, *part.items, *part.aligned, *part.loads, end})
    placed: dict[int, Data] = {}
    section.items.append(Align(part.alignment))
    while True:
        before = part.before.pop(offset, [])
        ends = [item for item in before if isinstance(item, Data)]
        aligned = offset in part.aligned and offset and offset % 4 == 0 and part.alignment >= 4
        labels = [item for item in before if isinstance(item, Label)]
        section.items += [*ends, *[Align(4)] * bool(aligned), *labels]
        if offset >= end:
            break
        if offset not in part.items:
            stop = min(stops[bisect_right(stops, offset)], end)
            item: Item | None = _bytes(part.content[offset:stop], section.is_code)
        elif (item := part.items[offset]) is None:
            offset += 2  # an IT instruction
            continue
        assert isinstance(item, Instruction | Data | Table)
        if isinstance(item, Data):
            placed[offset] = item
        elif isinstance(item, Instruction) and _ends_oddly(section.items):
            section.items.insert(len(section.items) - len(labels), Align(2))
        section.items.append(item)
        offset += item.length if isinstance(item, Instruction) else item.size
    if part.before:
        raise UnreadableError("it refers to the middle of an instruction or an address")
    for start, size in part.loads.items():
        pieces = (placed[at] for at in range(start, start + size) if at in placed)
        section.literals[part.labels[start]] = list(pieces)
    return section


def _ends_oddly(items: list[Item]) -> bool:
    """After a table that widens, or other data, code needs its alignment back."""
    last = next(item for item in reversed(items) if not isinstance(item, Label))
    return isinstance(last, Table) or (isinstance(last, Data) and last.size > 0)


def _bytes(content: bytes, among_code: bool) -> Data:
    """The first line's worth."""
    if (zeros := len(content) - len(content.lstrip(b"\0"))) > 4 or not any(content):
        return Data(f".space {zeros}", zeros)
    content = content[: 4 if among_code else BYTES_A_LINE]
    if len(content) % 4:
        return Data(".byte " + ", ".join(map(str, content)), len(content))
    words = (f"{word:#010x}" for (word,) in struct.iter_unpack("<I", content))
    return Data(".word " + ", ".join(words), len(content))
