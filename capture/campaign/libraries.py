"""Named libraries of sources, which a campaign's `[firmware]` takes in."""

from collections.abc import Iterator

from leakbench.capture.campaign.layers import Content, Layers, rebase_paths
from leakbench.capture.campaign.paths import matches, resolve
from leakbench.capture.campaign.tables import Defines, Text
from leakbench.common import toml_file
from leakbench.common.errors import InputError, suggest
from leakbench.common.table import OneOrMore, Table, keys_of
from leakbench.common.toml_file import CONFIGS

BUNDLED_LIBRARIES = CONFIGS / "bases" / "libraries.toml"


class Library(Table):
    sources: OneOrMore[Text] = []
    include: OneOrMore[Text] = []
    defines: Defines = {}
    libraries: OneOrMore[Text] = []


class Libraries(Table):
    libraries: dict[str, Library] = {}
    firmware: Library = Library()
    """Those of its keys that a library has too."""


def with_libraries(layers: Layers) -> Content:
    """The content, with the libraries written out in `[firmware]` and named nowhere."""
    content = dict(layers.content)
    firmware = content.get("firmware")
    firmware = dict(firmware) if isinstance(firmware, dict) else {}
    shared = {key: firmware[key] for key in keys_of(Library) if key in firmware}
    own = layers.validate(
        Libraries, {"libraries": content.pop("libraries", {}), "firmware": shared}
    )
    if firmware.pop("libraries", None) is None:
        return content
    if own.firmware.libraries and "elf" in firmware:
        raise layers.error("firmware.libraries", "has no effect on an ELF that is already built")
    sources, include = list(own.firmware.sources), list(own.firmware.include)
    defines = dict(own.firmware.defines)
    for name, library in _needed(layers, own):
        _check_paths(layers, name, library)
        sources += library.sources
        include += library.include
        for macro, value in library.defines.items():
            if macro not in own.firmware.defines and defines.setdefault(macro, value) != value:
                message = "another library gives it another value; choose one in firmware.defines"
                raise layers.error(f"libraries.{name}.defines.{macro}", message)
    merged = {"sources": sources, "include": include, "defines": defines}
    return content | {"firmware": firmware | {key: v for key, v in merged.items() if v}}


def _needed(layers: Layers, own: Libraries) -> Iterator[tuple[str, Library]]:
    """Each once: those that the campaign names, then those that they name, and so on."""
    known = _bundled(layers) | own.libraries
    queue, seen = [("firmware", name) for name in own.firmware.libraries], set()
    for table, name in queue:
        if name not in known:
            hint = suggest(name, known) or f"; the libraries are {', '.join(known)}"
            raise layers.error(f"{table}.libraries", f"unknown library '{name}'{hint}")
        if name not in seen:
            seen.add(name)
            queue += [(f"libraries.{name}", other) for other in known[name].libraries]
            yield name, known[name]


def _bundled(layers: Layers) -> dict[str, Library]:
    content = {"libraries": toml_file.read(BUNDLED_LIBRARIES)["libraries"]}
    rebase_paths(content, BUNDLED_LIBRARIES.parent.resolve(), layers.path.parent.resolve())
    return toml_file.validate(Libraries, content, BUNDLED_LIBRARIES).libraries


def _check_paths(layers: Layers, name: str, library: Library) -> None:
    """The build would notice too, but could no longer say which library is at fault."""
    folder = layers.path.parent.resolve()
    try:
        for entry in library.sources:
            matches(folder, entry)
    except InputError as error:
        raise layers.error(f"libraries.{name}.sources", error) from None
    for entry in library.include:
        if not (path := resolve(folder, entry)).is_dir():
            raise layers.error(f"libraries.{name}.include", f"no folder {path}")
