"""A campaign: its tables, and the file that its paths are relative to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakbench.capture.campaign import flags, paths
from leakbench.capture.campaign.data_table import Sharing
from leakbench.capture.campaign.layers import Layers, blame
from leakbench.capture.campaign.libraries import with_libraries
from leakbench.capture.campaign.tables import Firmware, Tables, Test
from leakbench.common import toml_file
from leakbench.common.errors import InputError

if TYPE_CHECKING:
    from leakbench.capture.campaign.compile_commands import CompileCommands


@dataclass(frozen=True)
class Campaign:
    name: str
    path: Path
    tables: Tables
    """With all that the file extends, and its libraries written out."""
    writers: Mapping[str, Path] = field(default_factory=dict)
    """As in `Layers`. For messages only."""

    @classmethod
    def load(
        cls,
        name: str,
        path: Path,
        test: Mapping[str, Any] | None = None,
        shares: int | None = None,
        fault: Mapping[str, Any] | None = None,
        firmware: Mapping[str, Any] | None = None,
    ) -> Campaign:
        """Read the file. `test` and `fault` replace keys of theirs, `shares` every share count.
        `firmware` is from `flags.given`."""
        layers = Layers.read(path)
        content = with_libraries(layers)
        tables = layers.validate(Tables, content)
        if tables.firmware.compile_commands:
            firmware = {**cls(name, path, tables, layers.writers)._compiler(), **(firmware or {})}
        if not (test or fault or firmware) and shares is None:
            return cls(name, path, tables, layers.writers)
        if firmware:
            content["firmware"] |= _rebuilt(path, tables.firmware, firmware)
        toml_file.validate(Test, dict(test or {}), "option")
        content["test"] = {**content.get("test", {}), **(test or {})}
        if fault:
            merged = {**content.get("fault", {}), **fault}
            content["fault"] = {key: value for key, value in merged.items() if value is not None}
        if shares is not None:
            toml_file.validate(Sharing, {"xor": True, "shares": shares}, "option")
            for key in _reshared(path, tables, shares):
                content["data"][key]["sharing"]["shares"] = shares
        options = {f"test.{key}" for key in test or ()} | {f"fault.{key}" for key in fault or ()}
        layers.writers |= dict.fromkeys(options, path)
        return cls(name, path, layers.validate(Tables, content), layers.writers)

    @property
    def folder(self) -> Path:
        """Without links, so that `..` in a path leads where it does in a shell."""
        return self.path.parent.resolve()

    def resolve(self, path: str) -> Path:
        return paths.resolve(self.folder, path)

    def compile_commands(self) -> CompileCommands | None:
        if not (table := self.tables.firmware).compile_commands:
            return None
        from leakbench.capture.campaign.compile_commands import CompileCommands

        with self.blaming("firmware.compile_commands"):
            return CompileCommands(self.resolve(table.compile_commands), table.compile_output)

    def _compiler(self) -> dict[str, str]:
        """That of the project's own build, unless the campaign names one."""
        is_named = "compiler" in self.tables.firmware.given
        commands = None if is_named else self.compile_commands()
        return {"compiler": "gcc"} if commands and commands.is_for_gcc else {}

    def error(self, key: str, message: object) -> InputError:
        return blame(self.path, self.writers, key, message)

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Says which key led to an error in another file."""
        try:
            yield
        except InputError as error:
            raise self.error(key, error) from None


def _rebuilt(path: Path, table: Firmware, options: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that the options change. Their flags come last and their macros win."""
    if table.elf:
        raise InputError(f"{path}: {min(options)} has no effect on an ELF that is already built")
    wanted = toml_file.validate(Firmware, {"sources": table.sources, **options}, "option")
    if table.shares_define in wanted.defines:
        raise InputError(f"{path}: {table.shares_define} is the number of shares; set that instead")
    own = flags.without_macros(flags.split(table.cflags), wanted.defines)
    # The compiler runs in the campaign's folder, and a caller's paths start in the working one.
    added = flags.moved(flags.split(wanted.cflags), Path.cwd(), path.parent.resolve())
    cflags = flags.as_entries([*own, *added])
    return {**options, "cflags": cflags, "defines": table.defines | wanted.defines}


def _reshared(path: Path, tables: Tables, shares: int) -> list[str]:
    """The buffers whose number of shares changes."""
    shared = {name: data.shares for name, data in tables.data.items() if data.shares > 1}
    if not shared and shares > 1:
        raise InputError(f"{path}: no buffer is shared, so the number of shares cannot be set")
    changed = [name for name, count in shared.items() if count != shares]
    is_passed = any(argument.counted for argument in tables.call.args)
    if changed and not (tables.firmware.shares_define or is_passed):
        raise InputError(
            f"{path}: the firmware has {shared[changed[0]]} shares; to change that, "
            "[firmware] shares_define must name the macro that sets their number, "
            f'or [call] args must pass it as {{ shares_of = "{changed[0]}" }}'
        )
    return changed
