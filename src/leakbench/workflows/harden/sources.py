"""A campaign's sources as listings, and the ways to compile C again so that it keeps its masks."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from leakbench.capture.assembly.as_written import SUFFIXES, compile_with_barriers
from leakbench.capture.assembly.barriers import Line
from leakbench.capture.assembly.lift import UnreadableError, lift
from leakbench.capture.assembly.listing import Listing
from leakbench.capture.image.toolchain import Toolchain, ToolError
from leakbench.capture.image.units import Unit
from leakbench.results.hardening import Compilation, Note

_STAGES: tuple[Compilation, ...] = get_args(Compilation)


@dataclass(eq=False)
class Source:
    path: Path
    name: str
    """Of its rewritten file."""
    object: Path
    compiled: tuple[Path, list[str]] | None
    tools: Toolchain
    folder: Path
    """The campaign's."""
    compilation: Compilation = "as given"
    barrier_lines: set[Line] = field(default_factory=set)
    listing: Listing | None = None
    problem: str | None = None
    """Why it has no listing."""
    refusal: str | None = None
    """Why it could not be compiled again."""

    @classmethod
    def of(cls, unit: Unit, folder: Path, taken: set[str]) -> "Source":
        # The name stands between quotes in the assembly, and among patterns in the campaign.
        stem = re.sub(r"[^\w.+ -]", "_", unit.source.stem)
        name, number = f"{stem}.s", 1
        while name.lower() in taken:
            name = f"{stem}-{(number := number + 1)}.s"
        taken.add(name.lower())
        return cls(unit.source, name, unit.object, unit.compiled, unit.tools, folder)

    @property
    def is_compiled(self) -> bool:
        return self.path.suffix in SUFFIXES

    @property
    def note(self) -> Note | None:
        if self.problem:
            return Note("left alone", self.path.name, detail=self.problem)
        return Note("not compiled", self.path.name, detail=self.refusal) if self.refusal else None

    def read(self) -> None:
        self.listing, self.problem = None, "it is already compiled"
        if self.compiled:
            try:
                self.listing, self.problem = lift(self.object.read_bytes()), None
                self.listing.is_compiled = self.is_compiled
            except UnreadableError as error:
                self.problem = str(error)

    def keep_masks(self, lines: Set[Line], widen: bool) -> bool:
        """Compiles it more nearly as written, since values leak on these lines. With `widen`, that
        may mean barriers on more than those. Returns whether there was such a way."""
        ways = self._next_ways(lines, widen)
        return any(self.compile(way, self.barrier_lines | lines) for way in ways)

    def _next_ways(self, lines: Set[Line], widen: bool) -> Iterator[Compilation]:
        if self.compilation == "as given" and self.tools.compiler == "gcc":
            yield "ungrouped"
        if self.compilation in ("as given", "ungrouped"):
            yield "lines"
        elif self.compilation != "file" and not lines <= self.barrier_lines:
            yield self.compilation
        elif self.compilation != "file" and widen:
            yield _STAGES[_STAGES.index(self.compilation) + 1]

    def compile(self, compilation: Compilation, lines: set[Line]) -> bool:
        """On failure, as for assembly or for C that only gcc takes, all stays."""
        if not (self.is_compiled and self.compiled) or self.refusal:
            return False
        assert compilation != "as given"
        (file, flags), output = self.compiled, self.object.with_name(f"{self.name}.again.o")
        try:
            if compilation == "ungrouped":
                self.tools.compile(file, output, [*flags, "-fno-tree-reassoc"])
                lines = set()
            else:
                compile_with_barriers(
                    self.compiled, self.tools.compiler, self.folder, output, lines, compilation
                )
            lift(output.read_bytes())
        except (ToolError, UnreadableError) as error:
            self.refusal = next((x for x in str(error).split("\n") if "error" in x), str(error))
            return False
        self.object = output.replace(output.with_name(f"{self.name}.kept.o"))
        self.compilation, self.barrier_lines = compilation, lines
        return True
