"""Merges a campaign file with those that it extends. docs/campaigns.md has the rules."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from leakbench.capture.campaign.catalogue import bundled_files
from leakbench.capture.campaign.paths import rebase, resolve
from leakbench.capture.campaign.tables import Text
from leakbench.common import toml_file
from leakbench.common.errors import InputError, suggest
from leakbench.common.table import AnyTable, OneOrMore, Table, keys_of

MAX_FILES = 64

Key = tuple[str, ...]
Content = dict[str, Any]


class Directives(Table):
    """The keys that are about the file, and not about the campaign."""

    extends: OneOrMore[Text] = []
    remove: OneOrMore[Text] = []
    partial: bool = False


class Layers(Struct):
    """What the files say together, with every path as the campaign's own file would write it."""

    path: Path
    content: Content = {}
    writers: dict[str, Path] = {}
    """For each dotted key, the last file that wrote it or anything in it."""
    _applied: set[Path] = set()

    @classmethod
    def read(cls, path: Path) -> "Layers":
        layers = cls(path)
        layers._apply(path, ())
        return layers

    def error(self, key: str, message: object) -> InputError:
        return blame(self.path, self.writers, key, message)

    def validate(self, table: type[AnyTable], content: Content) -> AnyTable:
        try:
            return toml_file.validate(table, content, "")
        except InputError as error:
            problems = str(error).removeprefix(": ").split("\n: ")
            raise InputError("\n".join(map(self._with_its_file, problems))) from None

    def _with_its_file(self, problem: str) -> str:
        key = re.sub(r"(^|: )unknown key '(.*?)'.*", r".\2", problem).partition(": ")[0]
        return f"{_label(self.path, self.writers, key.removeprefix('.'))}: {problem}"

    def _apply(self, path: Path, extended_by: tuple[Path, ...]) -> None:
        content = toml_file.read(path)
        own = {key: content.pop(key) for key in keys_of(Directives) if key in content}
        directives = toml_file.validate(Directives, own, path)
        if directives.partial and not extended_by:
            raise InputError(f"{path}: has partial = true, so it can only be extended")
        chain = (*extended_by, _identity(path))
        self._applied.add(chain[-1])
        if len(self._applied) > MAX_FILES:
            raise InputError(f"{self.path}: extends: more than the limit of {MAX_FILES} files")
        for written in directives.extends:
            base = _base(path, written)
            if base in chain:
                circle = " -> ".join(file.name for file in (*chain[chain.index(base) :], base))
                raise InputError(f"{path}: extends: goes in a circle, {circle}")
            # Again, a base that two files share would undo what the first of them changed.
            if base not in self._applied:
                self._apply(base, chain)
        for key in directives.remove:
            self._remove(key, path)
        rebase_paths(content, chain[-1].parent, chain[0].parent)
        self._merge(self.content, content, path, "")

    def _remove(self, key: str, path: Path) -> None:
        *outer, last = key.split(".")
        table = next((t for t in _at(self.content, tuple(outer)) if isinstance(t, dict)), {})
        if last not in table:
            hint = suggest(key, self.writers)
            raise InputError(f"{path}: remove: '{key}' is in no file that this one extends{hint}")
        del table[last]
        self.writers = {k: v for k, v in self.writers.items() if not f"{k}.".startswith(f"{key}.")}
        self.writers |= {".".join(outer[: n + 1]): path for n in range(len(outer))}

    def _merge(self, table: Content, changes: Content, path: Path, prefix: str) -> None:
        for key, change in changes.items():
            self.writers[prefix + key] = path
            # No campaign nests deeper, and a file may nest beyond Python's stack.
            if isinstance(change, dict) and prefix.count(".") < 8:
                if not isinstance(table.get(key), dict):
                    table[key] = {}
                self._merge(table[key], change, path, f"{prefix}{key}.")
            else:
                table[key] = change


def blame(campaign: Path, writers: Mapping[str, Path], key: str, message: object) -> InputError:
    return InputError(f"{_label(campaign, writers, key)}: {key}: {message}")


def _label(campaign: Path, writers: Mapping[str, Path], key: str) -> str:
    """The file that wrote `key`, or else the nearest table around it."""
    key = key.partition("[")[0]
    while key and key not in writers:
        key = key.rpartition(".")[0]
    writer = writers.get(key, campaign)
    return str(campaign) if writer == campaign else f"{writer} (extended by {campaign})"


def _identity(path: Path) -> Path:
    """A link to a file has its own folder for its paths, so it is another file."""
    return path.parent.resolve() / path.name


def _base(path: Path, written: str) -> Path:
    if written.lower().endswith(".toml"):
        base = resolve(path.parent.resolve(), written)
        if base.is_file():
            return _identity(base)
        hint = suggest(base.name, (other.name for other in base.parent.glob("*.toml")))
        raise InputError(f"{path}: extends: no file {base}{hint}")
    if written not in (bundled := bundled_files()):
        hint = suggest(written, [*bundled, *(other.name for other in path.parent.glob("*.toml"))])
        message = f"'{written}' is neither a .toml file nor a bundled campaign{hint}"
        raise InputError(f"{path}: extends: {message}")
    return _identity(bundled[written])


def rebase_paths(content: Content, origin: Path, folder: Path) -> None:
    """Values of the wrong type are left as they are, for validation to describe."""
    path = partial(rebase, origin=origin, folder=folder)

    def function(written: str) -> str:
        parts = re.fullmatch(r"(.*\.py)(\s*:[^:]*)", written, re.IGNORECASE)
        return path(parts[1]) + parts[2] if parts else written

    kinds: dict[str, Callable[[str], str]] = {
        "firmware.sources libraries.*.sources": partial(path, pattern=True),
        "firmware.include libraries.*.include firmware.elf reference.vectors": path,
        "firmware.compile_commands": path,
        "reference.inputs reference.outputs": function,
        "fault.detected fault.detected.when fault.exploitable fault.exploitable.when": function,
        "test.model": lambda name: path(name) if name.lower().endswith(".toml") else name,
    }
    for keys, convert in kinds.items():
        for key in keys.split():
            *outer, last = key.split(".")
            for table in _at(content, tuple(outer)):
                if isinstance(table, dict) and last in table:
                    table[last] = _converted(table[last], convert)


def _converted(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_converted(item, convert) for item in value]
    return convert(value) if value and isinstance(value, str) and "\0" not in value else value


def _at(value: Any, key: Key) -> Iterator[Any]:
    """The values at `key`, in which * is any name. A list stands for each of its items."""
    if not key:
        yield from value if isinstance(value, list) else [value]
    elif isinstance(value, dict):
        for name, inner in value.items():
            if key[0] in (name, "*"):
                yield from _at(inner, key[1:])
