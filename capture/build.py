"""Builds a campaign's firmware from its sources, or reads the ELF that it names."""

import glob
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from leakbench.capture.buffers import Buffers, Spot
from leakbench.capture.campaign import Campaign
from leakbench.capture.chips import Chip
from leakbench.capture.elf import Elf, Symbol, symbols_of
from leakbench.capture.harness import ENTRY, write_harness
from leakbench.capture.source_map import SourceMap
from leakbench.capture.toolchain import FIRMWARE, Toolchain, ToolError
from leakbench.errors import InputError, suggest

RUNTIME = [FIRMWARE / "runtime" / "random.c", FIRMWARE / "libc" / "libc.c"]
# Without these the compiler turns the loop in memcpy into a call of memcpy.
RUNTIME_FLAGS = ["-fno-builtin", "-fno-strict-aliasing"]
COMPILED, LINKED = (".c", ".S", ".s"), (".o", ".a")


@dataclass(frozen=True)
class Firmware:
    campaign: Campaign
    elf: Elf
    compiler: str | None = None
    """With its version; `None` for an ELF that was built elsewhere."""
    aliases: Mapping[str, str] | None = None

    def symbol(self, key: str, name: str) -> Symbol:
        """`key` is where the campaign names it."""
        try:
            return self.elf.symbol((self.aliases or {}).get(name, name))
        except ValueError as error:
            raise self.campaign.error(key, error) from None

    def code(self, key: str, name: str) -> int:
        symbol = self.symbol(key, name)
        if not symbol.in_code:
            raise self.campaign.error(key, f"'{name}' is data, not code")
        return symbol.address & ~1

    def source_map(self) -> SourceMap:
        call = self.campaign.tables.call
        return SourceMap(self.elf, self._display, {call.function, *call.setup})

    def _display(self, path: Path) -> str:
        """A name that does not depend on where leakbench or the campaign is installed."""
        if path.is_relative_to(FIRMWARE):
            return path.relative_to(FIRMWARE.parent).as_posix()
        if path.is_absolute() and (self.compiler or path.is_relative_to(self.campaign.folder)):
            return os.path.relpath(path, self.campaign.folder)
        return path.as_posix()


def load_firmware(
    campaign: Campaign, chip: Chip, buffers: Buffers, every_file: Sequence[str] = ()
) -> Firmware:
    """`every_file` are flags for the harness and runtime as well as the campaign's sources."""
    if path := campaign.tables.firmware.elf:
        return Firmware(campaign, Elf.read(campaign.resolve(path)))
    with tempfile.TemporaryDirectory(prefix="leakbench-") as folder:
        return _Build(campaign, Path(folder), every_file).firmware(chip, buffers)


@dataclass
class _Unit:
    source: Path
    object: Path
    symbols: dict[str, Symbol]
    exports: tuple[str, ...] = ()


class _Build:
    def __init__(self, campaign: Campaign, folder: Path, every_file: Sequence[str]) -> None:
        self._campaign, self._folder = campaign, folder
        self._flags = self._source_flags()
        abi = [flag for flag in self._flags if flag.startswith(("-mfloat-abi", "-mfpu"))]
        compiler = campaign.tables.firmware.compiler
        self._tools = Toolchain(compiler, campaign.folder, [*abi, *every_file])

    def firmware(self, chip: Chip, buffers: Buffers) -> Firmware:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            compiling = pool.map(self._unit, self._sources(), range(1 << 30))
            runtime = pool.map(self._runtime, RUNTIME)
            units, objects = list(compiling), list(runtime)
        aliases = {
            name: self._export(key, name, units) for name, key in self._linked(buffers).items()
        }
        defined = {name for unit in units for name in unit.symbols}
        exported = {name for unit in units for name, s in unit.symbols.items() if s.is_global}
        aliases |= {name: name for name in self._looked_up() if name in exported}
        harness = self._folder / "harness.S"
        harness.write_text(write_harness(self._campaign, chip, buffers, aliases, defined))
        # The sources come first, so that their own memcpy and its kin win over ours.
        objects = [*(unit.object for unit in units), self._runtime(harness), *objects]
        objects.sort(key=lambda path: path.suffix == ".a")
        output = self._tools.link(objects, self._folder / "firmware.elf", chip, ENTRY)
        return Firmware(self._campaign, Elf.read(output), self._tools.version(), aliases)

    def _source_flags(self) -> list[str]:
        campaign, table = self._campaign, self._campaign.tables.firmware
        defines = dict(table.defines)
        if table.shares_define:
            defines[table.shares_define] = str(max(d.shares for d in campaign.tables.data.values()))
        for folder in table.include:
            if not campaign.resolve(folder).is_dir():
                raise campaign.error("firmware.include", f"no folder {campaign.resolve(folder)}")
        try:
            cflags = [flag for entry in table.cflags for flag in _split_flags(entry)]
        except ValueError as error:
            raise campaign.error("firmware.cflags", error) from None
        if any(flag.startswith("-flto") for flag in cflags):
            raise campaign.error(
                "firmware.cflags", "for -flto, link the firmware and name it in elf"
            )
        return [
            *(f"-I{campaign.resolve(folder)}" for folder in table.include),
            *(f"-D{name}={value}" for name, value in defines.items()),
            *cflags,
        ]

    def _sources(self) -> list[Path]:
        sources: list[Path] = []
        for entry in self._campaign.tables.firmware.sources:
            path = self._campaign.resolve(entry)
            matches = glob.glob(entry, root_dir=self._campaign.folder)  # noqa: PTH207
            found = [path] if path.is_file() else sorted(map(self._campaign.resolve, matches))
            if not found:
                hint = suggest(path.name, (other.name for other in path.parent.glob("*")))
                raise self._campaign.error("firmware.sources", f"no file {path}{hint}")
            if any(path.suffix not in COMPILED + LINKED or not path.is_file() for path in found):
                kinds = ", ".join(COMPILED + LINKED)
                raise self._campaign.error("firmware.sources", f"'{entry}' is not one of {kinds}")
            sources += found
        return list(dict.fromkeys(sources))

    def _runtime(self, source: Path) -> Path:
        flags = RUNTIME_FLAGS if source.suffix == ".c" else []
        return self._tools.compile(source, self._folder / f"{source.stem}.o", flags)

    def _unit(self, source: Path, number: int) -> _Unit:
        output = self._folder / f"{number}-{source.stem}.o"
        output = (
            source if source.suffix in LINKED else self._tools.compile(source, output, self._flags)
        )
        return _Unit(source, output, {} if source.suffix == ".a" else _defined_in(output))

    def _linked(self, buffers: Buffers) -> dict[str, str]:
        """The symbols that the harness refers to, each with its key in the campaign."""
        call = self._campaign.tables.call
        spots = [(word, "call.args") for word in buffers.arguments if isinstance(word, Spot)]
        spots += [(buffer.spot, f"data.{name}.symbol") for name, buffer in buffers.by_name.items()]
        return {
            **{spot.symbol: key for spot, key in spots if spot.symbol},
            **dict.fromkeys(call.setup, "call.setup"),
            call.function: "call.function",
        }

    def _looked_up(self) -> list[str | int | None]:
        """Other symbols that the campaign names, which the linker must not drop."""
        randomness, test = self._campaign.tables.randomness, self._campaign.tables.test
        window = [*test.window.functions, test.window.start, test.window.stop]
        return [*randomness.word, *randomness.bytes, *test.public, *window]

    def _export(self, key: str, wanted: str, units: list[_Unit]) -> str:
        """A global name for the symbol; a source that keeps it static is compiled again."""
        file, _, name = wanted.rpartition(":")
        candidates = [unit for unit in units if file in ("", unit.source.name)]
        if any(name in unit.symbols and unit.symbols[name].is_global for unit in candidates):
            return name
        owners = [unit for unit in candidates if self._try_export(unit, name)]
        if len(owners) > 1:
            choices = " or ".join(f"'{unit.source.name}:{name}'" for unit in owners)
            raise self._campaign.error(key, f"several sources define '{name}'; write {choices}")
        if owners:
            return _alias(owners[0], name)
        if any(unit.source.suffix == ".a" for unit in candidates):
            return name
        hint = suggest(name, (known for unit in units for known in unit.symbols))
        raise self._campaign.error(key, f"no source defines '{wanted}'{hint}")

    def _try_export(self, unit: _Unit, name: str) -> bool:
        """An unused static is not in the object file, so only the compiler can tell."""
        is_c = unit.source.suffix == ".c"
        if unit.source.suffix in LINKED or not (is_c or name in unit.symbols):
            return False
        exports = (*unit.exports, name)
        lines = [f'{".include" if unit.source.suffix == ".s" else "#include"} "{unit.source}"']
        for static in exports:
            alias = _alias(unit, static)
            lines.append(
                f'extern __typeof__({static}) {alias} __attribute__((alias("{static}")));'
                if is_c
                else f".global {alias}\n.set {alias}, {static}"
            )
        wrapper = self._folder / f"{_alias(unit, name)}{unit.source.suffix}"
        wrapper.write_bytes(os.fsencode("\n".join([*lines, ""])))
        try:
            unit.object = self._tools.compile(wrapper, wrapper.with_suffix(".o"), self._flags)
        except ToolError:
            return False
        unit.exports = exports
        return True


def _split_flags(entry: str) -> list[str]:
    """Several flags may share one string, as on a command line."""
    return shlex.split(entry) if " " in entry else [entry]


def _alias(unit: _Unit, name: str) -> str:
    file = "".join(c if c.isascii() and c.isalnum() else "_" for c in unit.source.name)
    return f"leakbench_export_{file}_{name}"


def _defined_in(path: Path) -> dict[str, Symbol]:
    try:
        with path.open("rb") as file:
            return {symbol.name: symbol for symbol in symbols_of(ELFFile(file))}
    except (OSError, ELFError) as error:
        raise InputError(f"{path.name}: not an object file ({error})") from None
