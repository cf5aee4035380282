"""One source and its object, which can be compiled again with lines added or changed."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from leakbench.capture.campaign.flags import grouped
from leakbench.capture.image.elf import Symbol, symbols_in
from leakbench.capture.image.names import is_spelled
from leakbench.capture.image.sources import ASSEMBLY, LINKED
from leakbench.capture.image.toolchain import Toolchain
from leakbench.common.errors import InputError


class Variant(NamedTuple):
    """The file and the flags that the compiler was given, and what it made of them."""

    file: Path
    flags: list[str]
    object: Path


@dataclass
class Unit:
    number: int
    source: Path
    flags: list[str]
    tools: Toolchain
    scratch: Path
    object: Path = field(init=False)
    symbols: dict[str, Symbol] = field(init=False)
    """As the source defines them, without the exports."""
    compiled: tuple[Path, list[str]] | None = None
    """The file and the flags that gave `object`; `None` if the source is one already."""
    exports: tuple[str, ...] = ()
    """The lines that give static symbols a global name."""
    text: str = ""
    """Preprocessed, if it is C and the campaign replaces functions."""
    weakened: Collection[str] = ()
    """Replaced functions that `text` has made weak, since the compiler would have inlined them."""

    def __post_init__(self) -> None:
        self.object = self.source
        if self.source.suffix not in LINKED:
            output = self.tools.compile(self.source, self._path(".o"), self.flags)
            self.adopt(Variant(self.source, self.flags, output))
        self.symbols = {} if self.source.suffix == ".a" else defined_in(self.object)

    def adopt(self, variant: Variant) -> None:
        self.object, self.compiled = variant.object, (variant.file, variant.flags)

    def named(self, name: str) -> list[Symbol]:
        if name in self.symbols:
            return [self.symbols[name]]
        return [s for s in self.symbols.values() if s.name[:2] == "_Z" and is_spelled(s.name, name)]

    def preprocessed(self) -> str:
        output = self.tools.compile(self.source, self._path(".i"), self.flags, "-E")
        return os.fsdecode(output.read_bytes())

    def from_text(self, text: str, purpose: str) -> Variant:
        """Compiles a changed form of the preprocessed source. Raises `ToolError`, like the next."""
        return self._variant(text, _after_preprocessing(self.flags), purpose)

    def with_lines(self, lines: Sequence[str], purpose: str) -> Variant:
        """Compiles it with its exports and these lines."""
        lines, flags = [*self.exports, *lines], self.flags
        if self.weakened:
            return self.from_text("\n".join([self.text, *lines, ""]), purpose)
        if self.source.suffix in ASSEMBLY:
            is_plain = self.source.suffix == ".s" and "assembler-with-cpp" not in "".join(flags)
            lines += [f'{".include" if is_plain else "#include"} "{self.source}"']
        else:
            flags = [*flags, "-include", str(self.source)]
        return self._variant("\n".join([*lines, ""]), flags, purpose)

    def _variant(self, text: str, flags: Sequence[str], purpose: str) -> Variant:
        # Under the source's name, which `file.c:name` looks for in the symbol table.
        file = self.scratch / f"{self.number}-{purpose}" / self.source.name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(os.fsencode(text))
        flags = [*flags, "-w", f"-fdebug-prefix-map={file.parent}={self.source.parent}"]
        return Variant(file, flags, self.tools.compile(file, file.with_suffix(".o"), flags))

    def _path(self, suffix: str) -> Path:
        return self.scratch / f"{self.number}-{self.source.stem}{suffix}"


def _after_preprocessing(flags: Sequence[str]) -> list[str]:
    """Without the flags that would add macros or text a second time."""
    taking = ("-D", "-include", "-imacros")
    return [word for group in grouped(flags) if not group[0].startswith(taking) for word in group]


def defined_in(path: Path) -> dict[str, Symbol]:
    try:
        return {symbol.name: symbol for symbol in symbols_in(path.read_bytes())}
    except Exception as error:  # the parser raises many kinds of error
        raise InputError(f"{path.name}: not an object file ({error})") from None
