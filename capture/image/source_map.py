"""From an address to its function, source line and instruction."""

import contextlib
import os
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from leakbench.capture.image.cache import remembered
from leakbench.capture.image.elf import Elf, parsed
from leakbench.capture.image.signature import name_of
from leakbench.common.location import Location

# The longest IT block: the instruction itself, and three wide ones before the last.
IT_BLOCK_BYTES = 14


class _Copy(NamedTuple):
    """A function, inlined."""

    name: str
    ranges: list[range]
    caller: str
    file: Path
    line: int


class _LineTable(NamedTuple):
    rows: list[tuple[int, str | None, int]]
    spans: list[tuple[int, int, int]]
    """The start and end of each run of code, and the offset of its compilation unit."""


class SourceMap:
    def __init__(
        self,
        elf: Elf,
        display: Callable[[Path], str],
        entries: Collection[str],
        built: float | None = None,
    ) -> None:
        """`display` gives the name of a source file in reports. One that was saved after the time
        `built` is not what was compiled, and is never quoted."""
        self._elf, self._display, self._entries, self._built = elf, display, entries, built
        self._copies: dict[int, list[_Copy]] = {}
        self._texts: dict[Path, list[str]] = {}
        self._names: dict[Path, str] = {}

    def display(self, path: Path) -> str:
        if path not in self._names:
            self._names[path] = self._display(path)
        return self._names[path]

    def function(self, address: int) -> str | None:
        symbol = self._elf.function_at(address, self._entries)
        return symbol.name if symbol else None

    def locate(self, address: int) -> Location:
        _, path, line = self.row(address)
        return self.place(address, self.function(address), path, line)

    def row(self, address: int) -> tuple[int, Path | None, int]:
        """Where the run of instructions of the same line begins, the file, and the line."""
        row = bisect_right(self._rows, address, key=lambda row: row[0]) - 1
        return self._rows[row] if row >= 0 else (0, None, 0)

    def end_of_row(self, address: int) -> int:
        """Where the next line's instructions begin."""
        row = bisect_right(self._rows, address, key=lambda row: row[0])
        return self._rows[row][0] if row < len(self._rows) else address

    def place(self, address: int, function: str | None, path: Path | None, line: int) -> Location:
        return Location(
            address=address,
            function=function,
            file=self.display(path) if path else None,
            line=line if path else None,
            instruction=self._instruction(address),
            source="".join(self.lines(path)[line - 1 : line]).strip() if path else "",
        )

    def lines(self, path: Path) -> list[str]:
        if path not in self._texts:
            self._texts[path] = []
            with contextlib.suppress(OSError):
                if path.is_file() and not self._is_newer(path):
                    self._texts[path] = path.read_text("utf-8-sig", "replace").split("\n")
        return self._texts[path]

    def _is_newer(self, path: Path) -> bool:
        """A time in the future is a wrong clock's, and says nothing."""
        return self._built is not None and self._built < path.stat().st_mtime <= time.time() + 3600

    @cached_property
    def _dwarf(self) -> Any:
        return parsed(self._elf.content).get_dwarf_info(follow_links=False)

    @cached_property
    def _rows(self) -> list[tuple[int, Path | None, int]]:
        """(address, file, line), ascending. No file marks the end of a run of code."""
        path = cache(lambda name: Path(name) if name else None)
        return [(address, path(name), line) for address, name, line in self._table.rows]

    @cached_property
    def _table(self) -> _LineTable:
        return _LineTable(*remembered(self._read_table)(self._elf.content))

    def _read_table(self, _content: bytes) -> _LineTable:
        """The content is what it is remembered by."""
        table = _LineTable([], [])
        # Damaged debug information costs the lines, not the verdict.
        with contextlib.suppress(Exception):
            for unit in self._dwarf.iter_CUs():
                if self._has_code(unit) and (program := self._dwarf.line_program_for_CU(unit)):
                    self._add_lines(table, unit, program)
        table.rows.sort(key=lambda row: (row[0], row[1] is not None))
        rows = [next(run) for _, run in groupby(table.rows, key=lambda row: row[1:])]
        return _LineTable(rows, table.spans)

    def _has_code(self, unit: Any) -> bool:
        """Reading lines is slow, and most of a library is dropped at linking: Zig's nearly all."""
        top = unit.get_top_DIE()
        if name_of(top) == "compiler_rt":
            return False
        with contextlib.suppress(Exception):
            return self._is_kept(top) or not self._ranges(top)
        return True

    def _add_lines(self, table: _LineTable, unit: Any, program: Any) -> None:
        files = list(map(str, _files(unit, program)))
        sequence: list[tuple[int, str, int]] = []
        for state in (entry.state for entry in program.get_entries() if entry.state):
            if state.end_sequence:
                if sequence and self._is_linked(sequence[0][0], state.address):
                    table.spans.append((sequence[0][0], state.address, unit.cu_offset))
                    table.rows.extend(row for row in sequence if row[0] < state.address)
                    table.rows.append((state.address, None, 0))
                sequence = []
            elif state.line:
                sequence.append((state.address, files[state.file], state.line))

    def _is_linked(self, start: int, end: int) -> bool:
        """Code that the linker dropped keeps its lines, at address 0, where flash may begin."""
        if start:
            return bool(self._elf.bytes_at(start, 1))
        first = self._elf.function_at(0)
        return bool(first and first.size in (0, end))

    def inlined(self, names: Collection[str]) -> set[str]:
        """Those of the functions that the debug information shows to be inlined somewhere."""
        return {name for name in names if self.inlined_copies(name)}

    def inlined_copies(self, function: str) -> list[int]:
        """The even addresses of the instructions of its inlined copies."""
        name = function.partition("(")[0].rpartition("::")[2]
        units = (self._dwarf.get_CU_at(at) for at in {at for _, _, at in self._table.spans})
        copies = (copy for unit in units for copy in self._copies_in(unit) if copy.name == name)
        return sorted({at for copy in copies for span in copy.ranges for at in span[::2]})

    def inlining(self, address: int) -> tuple[str | None, list[Location]]:
        """The function that the instruction was written in, and the calls, innermost first, through
        which that was inlined here."""
        units = [unit for start, end, unit in self._table.spans if start <= address < end]
        copies = [
            copy for unit in units[:1] for copy in self._copies_in(self._dwarf.get_CU_at(unit))
        ]
        path = [copy for copy in reversed(copies) if any(address in each for each in copy.ranges)]
        outermost = self.function(address)
        calls = [self.place(address, c.caller or outermost, c.file, c.line) for c in path]
        return path[0].name if path else outermost, calls

    def _copies_in(self, unit: Any) -> list[_Copy]:
        """Each comes before those within it."""
        if unit.cu_offset not in self._copies:
            self._copies[unit.cu_offset] = []
            with contextlib.suppress(Exception):
                files = _files(unit, self._dwarf.line_program_for_CU(unit))
                self._copies[unit.cu_offset] += self._copies_under(unit.get_top_DIE(), files, "")
        return self._copies[unit.cu_offset]

    def _copies_under(self, scope: Any, files: list[Path], caller: str) -> Iterator[_Copy]:
        for entry in scope.iter_children():
            if entry.tag == "DW_TAG_inlined_subroutine":
                name = name_of(entry.get_DIE_from_attribute("DW_AT_abstract_origin"))
                file, line = (entry.attributes.get(f"DW_AT_call_{x}") for x in ("file", "line"))
                ranges = self._ranges(entry)
                yield _Copy(
                    name, ranges, caller, files[file.value if file else 0], line and line.value
                )
                yield from self._copies_under(entry, files, name)
            elif entry.tag in ("DW_TAG_lexical_block", "DW_TAG_namespace") or (
                entry.tag == "DW_TAG_subprogram" and self._is_kept(entry)
            ):
                yield from self._copies_under(entry, files, caller)

    def _is_kept(self, function: Any) -> bool:
        return any(self._is_linked(span.start, span.stop) for span in self._ranges(function))

    def _ranges(self, entry: Any) -> list[range]:
        low, high, listed = (
            entry.attributes.get(f"DW_AT_{x}") for x in ("low_pc", "high_pc", "ranges")
        )
        if low and high:
            return [range(low.value, high.value + low.value * ("addr" not in high.form))]
        origin = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
        base, ranges = origin.value if origin else 0, []
        lists = self._dwarf.range_lists()
        for each in lists.get_range_list_at_offset(listed.value, entry.cu) if listed else ():
            if hasattr(each, "base_address"):
                base = each.base_address
            else:
                shift = 0 if each.is_absolute else base
                ranges.append(range(each.begin_offset + shift, each.end_offset + shift))
        return ranges

    def listing(self, start: int, end: int) -> list[tuple[int, str]]:
        """The address and text of each instruction, up to the first that does not decode."""
        found = self._disassembler.disasm_lite(self._elf.bytes_at(start, end - start), start)
        return [(at, f"{mnemonic} {operands}".strip()) for at, _, mnemonic, operands in found]

    @cached_property
    def _disassembler(self) -> Any:
        import capstone  # slow to import, and not needed for a pass

        return capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)

    def _instruction(self, address: int) -> str:
        """An instruction in an IT block reads differently, so start from an IT that covers it."""
        for start in (*range(max(address - IT_BLOCK_BYTES, 0), address, 2), address):
            code = self._elf.bytes_at(start, address - start + 4)
            if start == address or (code[1:2] == b"\xbf" and code[0] & 15):
                for at, _, mnemonic, operands in self._disassembler.disasm_lite(code, start):
                    if at == address:
                        return f"{mnemonic} {operands}".strip()
        return ""


def _file_name(raw: bytes) -> str:
    """Clang's assembler leaves the preprocessor's octal escapes in names that are not ASCII."""
    return os.fsdecode(re.sub(rb"\\([23][0-7]{2})", lambda match: bytes([int(match[1], 8)]), raw))


def _files(unit: Any, program: Any) -> list[Path]:
    """Indexed by the file numbers of the line program, which count from 1 before DWARF 5."""
    working = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    base = Path(os.fsdecode(working.value) if working else "")
    unnumbered = [base] if program["version"] < 5 else []
    folders = unnumbered + [base / _file_name(name) for name in program["include_directory"]]
    paths = (folders[entry.dir_index] / _file_name(entry.name) for entry in program["file_entry"])
    return unnumbered + [Path(os.path.normpath(path)) for path in paths]
