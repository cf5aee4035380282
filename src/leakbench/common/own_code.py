"""What tells one leakbench from another: a checkout changes while its version number does not."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import leakbench
from leakbench import _engine
from leakbench.common.store import key_of

_PACKAGE = Path(leakbench.__file__).parent


@cache
def code_digest() -> str:
    """Of the engine and of every source file, wherever they lie."""
    return key_of(*(Path(file).read_bytes() for file in (_engine.__file__, *_sources())))


@cache
def code_stamp() -> str:
    """Changes whenever the digest does, and is quicker, but differs between two installations."""
    states = map(os.stat, (_engine.__file__, *_sources()))
    return key_of([(each.st_ino, each.st_size, each.st_ctime_ns) for each in states])


@cache
def source_files() -> frozenset[Path]:
    return frozenset(Path(file).resolve() for file in _sources())


@cache
def _sources() -> list[str]:
    """In an order that does not depend on where the package's links lead."""
    return sorted(_sources_in(str(_PACKAGE)))


def _sources_in(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        # An editable install keeps its link to a file that has since been deleted.
        if entry.name.endswith((".py", ".jinja", ".js")) and entry.is_file():
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources_in(entry.path)
