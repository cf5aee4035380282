"""Reads an Arm ELF executable: what to load, and its symbols."""

from __future__ import annotations

import hashlib
import io
import re
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from leakbench.capture.image.cache import remembered
from leakbench.capture.image.names import file_and_name, in_full, plain, spellings, unspaced
from leakbench.common.errors import InputError, suggest

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

MAX_ELF_BYTES = 256 << 20
EXPORT_PREFIX = "leakbench_export_"
"""Of the global aliases through which the harness reaches static symbols."""
_SHF_ALLOC, _SHF_EXECINSTR, _PF_W = 2, 4, 2


class Segment(Struct, frozen=True):
    address: int
    size: int
    """In memory, where zeros follow the content."""
    content: bytes
    writable: bool


class Symbol(Struct, frozen=True):
    name: str
    address: int
    """Without the Thumb bit."""
    size: int
    is_function: bool
    is_arm: bool
    """A function without the Thumb bit, which a Cortex-M cannot run."""
    is_global: bool
    in_code: bool
    file: str
    """The source of a local symbol."""


def parsed(code: bytes) -> ELFFile:
    from elftools.elf.elffile import ELFFile  # a run whose readings are remembered needs none

    return ELFFile(io.BytesIO(code))


def symbols_in(code: bytes) -> list[Symbol]:
    """The named symbols that an ELF or object file defines."""
    return list(starmap(Symbol, _symbol_rows(code)))


@remembered
def _symbol_rows(code: bytes) -> list[Any]:
    return list(map(astuple, _symbols(parsed(code))))


def _symbols(elf: ELFFile) -> Iterator[Symbol]:
    flags = [section["sh_flags"] for section in elf.iter_sections()]
    table: Any
    for table in elf.iter_sections("SHT_SYMTAB"):
        file = ""
        for symbol in table.iter_symbols():
            kind, section = symbol["st_info"]["type"], symbol["st_shndx"]
            if kind == "STT_FILE":
                file = Path(symbol.name).name
            elif symbol.name[:1] not in "$" and section != "SHN_UNDEF" and kind != "STT_SECTION":
                executable = isinstance(section, int) and flags[section] & _SHF_EXECINSTR
                is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
                yield Symbol(
                    name=symbol.name,
                    address=symbol["st_value"] & ~(kind == "STT_FUNC"),
                    size=symbol["st_size"],
                    is_function=kind == "STT_FUNC",
                    is_arm=kind == "STT_FUNC" and not symbol["st_value"] & 1,
                    is_global=is_global,
                    in_code=kind == "STT_FUNC" or (bool(executable) and kind != "STT_OBJECT"),
                    file="" if is_global else file,
                )


@remembered
def _contents(code: bytes) -> tuple[Any, Any, bool]:
    """The segments, the sections that are loaded, and whether there is debug information."""
    elf = parsed(code)
    if elf["e_machine"] != "EM_ARM" or elf.elfclass != 32 or not elf.little_endian:
        raise InputError(f"built for {elf.get_machine_arch()}, not for 32-bit little-endian Arm")
    if elf["e_type"] != "ET_EXEC":
        raise InputError("not a linked executable; link it, or list it in sources")
    loaded = (section for section in elf.iter_sections() if section["sh_flags"] & _SHF_ALLOC)
    sections = [(section.name, section["sh_addr"], section["sh_size"]) for section in loaded]
    segments = list(_segments(elf, [start for _, start, _ in sections]))
    return segments, sections, elf.get_section_by_name(".debug_info") is not None


def _segments(elf: ELFFile, starts: list[int]) -> Iterator[tuple[int, int, int, int, bool]]:
    """Memory as start-up code leaves it: initial data is in RAM as well as in flash. Each is a
    `Segment`, with the start and end of its content in the file."""
    for segment in elf.iter_segments("PT_LOAD"):
        address, size, stored = segment["p_vaddr"], segment["p_memsz"], segment["p_filesz"]
        if len(segment.data()) != stored or stored > size:
            raise ValueError("a segment is incomplete")
        # Linkers put the file's own headers in front of the first section.
        inside = [start - address for start in starts if 0 <= start - address < size]
        skip = min(inside, default=size) if segment["p_offset"] == 0 else 0
        span = segment["p_offset"] + skip, segment["p_offset"] + stored
        if size > skip:
            yield address + skip, size - skip, *span, bool(segment["p_flags"] & _PF_W)
        if stored > skip and segment["p_paddr"] != address:
            yield segment["p_paddr"] + skip, stored - skip, *span, False


class Elf:
    def __init__(self, content: bytes, origin: object) -> None:
        self.content = content
        if not content.startswith(b"\x7fELF"):
            raise InputError(f"{origin}: not an ELF file")
        try:
            spans, sections, self.has_debug_information = _contents(content)
            self.segments = [
                Segment(address, size, content[start:end], writable)
                for address, size, start, end, writable in spans
            ]
            self.sections: list[tuple[str, int, int]] = list(map(tuple, sections))
            self.symbols = sorted(symbols_in(content), key=lambda symbol: symbol.address)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        except Exception as error:  # the parser raises many kinds of error on a damaged file
            raise InputError(f"{origin}: the ELF file is damaged or cut short ({error})") from None
        if not self.symbols:
            raise InputError(f"{origin}: has no symbols; use the file from before it was stripped")
        self._by_name = defaultdict(list)
        for symbol in self.symbols:
            for name in spellings(symbol.name):
                self._by_name[unspaced(name)].append(symbol)
        self._code = [symbol for symbol in self.symbols if symbol.in_code]

    @classmethod
    def read(cls, path: Path) -> Elf:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MAX_ELF_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_ELF_BYTES >> 20} MiB")
        try:
            return cls(path.read_bytes(), path)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def digest(self) -> str:
        """SHA-256 of what is loaded, so that paths in debug information do not change it."""
        digest = hashlib.sha256()
        for segment in self.segments:
            digest.update(f"{segment.address},{segment.size},{len(segment.content)}:".encode())
            digest.update(segment.content)
        return digest.hexdigest()

    def has(self, name: str) -> bool:
        return unspaced(name) in self._by_name

    def symbol(self, wanted: str) -> Symbol:
        """By name or, for a static one, `file.c:name`. Raises `ValueError` with the cause."""
        file, name = file_and_name(wanted)
        named = self._by_name.get(unspaced(name), [])
        found = [s for s in named if (s.file == file if file else s.is_global)]
        found = found or (named if not file else [])
        if len({symbol.address for symbol in found}) > 1:
            names = (f"{symbol.file}:{in_full(symbol.name)}".lstrip(":") for symbol in found)
            choices = " or ".join(f"'{each}'" for each in names)
            raise ValueError(f"several symbols are called '{name}'; write {choices}")
        if not found:
            copies = [known for known in self._by_name if known.startswith(f"{name}.")]
            hint = suggest(name, self._by_name) or "; a function that was inlined has none"
            hint = f"; the compiler left only its variant '{copies[0]}'" if copies else hint
            raise ValueError(f"the firmware has no symbol '{wanted}'{hint}")
        return found[0]

    def function_at(self, address: int, entries: Collection[str] = ()) -> Symbol | None:
        """In assembly without types, a local label counts if it is called, or among `entries`."""
        end = bisect_right(self._code, address, key=lambda symbol: symbol.address)
        label = called = None
        for position in reversed(range(end)):
            symbol = self._code[position]
            if symbol.size and address >= symbol.address + symbol.size:
                break
            if symbol.is_function or symbol.is_global or symbol.name in entries:
                if called and not symbol.size and called.address > symbol.address:
                    break
                # Clang keeps only the alias of a static function.
                return replace(
                    symbol, name=plain(re.sub(rf"^{EXPORT_PREFIX}\d+_", "", symbol.name))
                )
            label = symbol
            called = called or (symbol if symbol.address in self._called else None)
        return called or label

    @cached_property
    def _called(self) -> set[int]:
        """The target of all that reads as a `bl`, or as a pointer to Thumb code."""
        targets: set[int] = set()
        for segment in self.segments:
            odd = segment.address % 2
            halves = np.frombuffer(segment.content[odd:], "<u2", (len(segment.content) - odd) // 2)
            first, second = halves[:-1].astype(np.int64), halves[1:].astype(np.int64)
            at = segment.address + odd + 2 * np.arange(len(first))
            sign = first >> 10 & 1
            high = (~(second >> 13 ^ sign) & 1) << 23 | (~(second >> 11 ^ sign) & 1) << 22
            offsets = (high | (first & 0x3FF) << 12 | (second & 0x7FF) << 1) - (sign << 24)
            targets.update((at + 4 + offsets)[(first >> 11 == 0x1E) & (second & 0xD000 == 0xD000)])
            targets.update(((second << 16 | first) - 1)[(at % 4 == 0) & (first % 2 == 1)])
        return targets

    def constructors(self) -> list[int]:
        """The functions that start-up code calls before `main`, in order."""
        sections = {name: (start, start + size) for name, start, size in self.sections}
        entries: list[int] = []
        for table in ("preinit_array", "init_array", "ctors"):
            bounds = [self._by_name.get(f"__{table}_{edge}") for edge in ("start", "end")]
            marked = [found[0].address for found in bounds if found]
            start, end = marked if len(marked) == 2 else sections.get(f".{table}", (0, 0))
            content = self.bytes_at(start, max(end - start, 0))
            words = struct.unpack_from(f"<{len(content) // 4}I", content)
            entries += words[::-1] if table == "ctors" else words
        return [entry - 1 for entry in entries if entry % 2 and self.bytes_at(entry - 1, 2)]

    def find(self, content: bytes) -> list[int]:
        """Each address at which these bytes are loaded."""
        pattern = re.compile(re.escape(content))
        return [s.address + x.start() for s in self.segments for x in pattern.finditer(s.content)]

    def bytes_at(self, address: int, count: int) -> bytes:
        for segment in self.segments:
            if 0 <= address - segment.address < len(segment.content):
                return segment.content[address - segment.address :][:count]
        return b""
