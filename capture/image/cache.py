"""What the compiler and the linker gave before, by all that went into it.

An object is kept with the files that the compiler says it read. It is good for as long as those
have the same content, and no new file of such a name has appeared where the compiler would look.
A macro from the command line does not count where no file names it, and none joins words.
"""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from leakbench.common.store import Store, key_of, user_store

MAX_BYTES = 512 << 20
_ENVIRONMENT = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LIBRARY_PATH",
)
# What a list of dependencies does not show: the assembler's files, the time, and a computed name.
_UNTRACKED = re.compile(
    rb"\.(?i:include|incbin)\b|incbin\b|__(DATE|TIME|TIMESTAMP)__"
    rb'|__has_(include\w*|embed)\s*\(\s*[^\s<"]|define\s(?:.*\\\r?\n)*.*__has_(include|embed)'
)
_PROBED = re.compile(rb'__has_(?:include\w*|embed)\s*\(\s*[<"]([^>"]+)')
_FOLDER_FLAG = re.compile(r"-(?:I|isystem|iquote|idirafter)(.*)", re.DOTALL)
# Flags that read no file, or only files that the list of dependencies shows.
_PLAIN_FLAG = re.compile(
    r"-[DUIOgmwcESP].*|-W[^,]*|-(std=|pedantic|Qunused|target|emit-llvm|Xclang|disable-llvm).*"
    r"|-(isystem|iquote|idirafter|include(?!-pch)|imacros).*|-f(?!plugin|profile|auto-profile)[^=]*"
    r"|-f[a-z-]+=[\w-]+|-fdebug-prefix-map=.*|[^-@].*",
    re.DOTALL,
)
_MACRO = re.compile(r"-D([A-Za-z]\w*)(=\w*|)", re.ASCII)
# Token pasting in each of its spellings, and a line that is continued within a token.
_JOINING = re.compile(rb"##|%:|\?\?[=/]|[\w#%]\\\s")
_JOINS_ONLY_SUFFIXES = str(Path("ziglang", "lib", "include", "stdint.h"))
_SCRATCH = "\0scratch"

Inputs = ParamSpec("Inputs")
Found = TypeVar("Found")


def _store() -> Store:
    return user_store("builds", MAX_BYTES)


def remembered(read: Callable[Inputs, Found]) -> Callable[Inputs, Found]:
    """For a function in this folder that parses what a tool made, which would otherwise be most of
    a build that compiles nothing. JSON must hold its result as it is."""

    @wraps(read)
    def recall(*inputs: Inputs.args, **named: Inputs.kwargs) -> Found:
        store, key = _store(), key_of(_readers(), read.__qualname__, *inputs, named)
        if not (text := store.get(key)):
            store.put(key, text := json.dumps(read(*inputs, **named)).encode())
        return cast(Found, json.loads(text))

    return recall


@cache
def _readers() -> str:
    library = cast(Any, find_spec("elftools")).origin  # this file has its version
    return key_of(*map(_read, [library, *sorted(Path(__file__).parent.glob("*.py"))]))


class _Scan(NamedTuple):
    is_untracked: bool
    probed: list[bytes]
    joins_words: bool
    words: set[bytes]


@lru_cache(maxsize=1024)
def _scanned(content: bytes) -> _Scan:
    """Most headers come up many times."""
    untracked, joining = _UNTRACKED.search(content), _JOINING.search(content)
    words = set(re.findall(rb"\w+", content))
    return _Scan(bool(untracked), _PROBED.findall(content), bool(joining), words)


@lru_cache(maxsize=4096)
def _joined(folder: Path, name: str) -> str:
    return str(folder / name)


class BuildCache:
    """For one build. Each has a scratch folder of another name, which is left out of the keys."""

    def __init__(self, tools: object) -> None:
        """`tools` tells one compiler from another."""
        self._store = _store()
        self._tools = tools, [os.environ.get(name) for name in _ENVIRONMENT]
        self._exists = cache(os.path.exists)

    def compile(
        self, arguments: list[str], folder: Path, output: Path, run: Callable[[list[str]], object]
    ) -> None:
        """`arguments` end with the source. `run` takes further ones, and works in `folder`."""
        scratch, listing = str(output.parent), output.with_suffix(".d")
        as_macros = b"#define " + os.fsencode(" ".join(arguments))
        is_tracked = all(map(_PLAIN_FLAG.fullmatch, arguments)) and not _UNTRACKED.search(as_macros)
        # Asked for assembly and a list of dependencies, Zig writes only the list.
        if "-S" in arguments or not is_tracked:
            run([])
            return
        portable = [argument.replace(scratch, _SCRATCH) for argument in arguments]
        exact, similar = (
            key_of(self._tools, str(folder), each, _read(arguments[-1]))
            for each in (portable, [word for word in portable if not _MACRO.fullmatch(word)])
        )
        # Other macros may lead to other headers, so both lists of them are kept.
        for key in (exact, similar):
            if known := self._store.get(key):
                files = [_joined(folder, n.replace(_SCRATCH, scratch)) for n in json.loads(known)]
                state = self._state(files, arguments, folder, scratch)
                if state and (code := self._store.get(key_of(similar, state))):
                    output.write_bytes(code)
                    if key != exact:
                        self._store.put(exact, known)
                    return
        started = time.time_ns()
        listing.unlink(missing_ok=True)
        # Plain assembly is not preprocessed, so it has no such list.
        is_plain = arguments[-1].endswith((".s", ".ll"))
        run([] if is_plain else ["-MD", "-MF", str(listing)])
        if not (names := [arguments[-1]] if is_plain else _dependencies(_read(listing))):
            return
        files = [_joined(folder, name) for name in (*names, arguments[-1])]
        state = self._state(files, arguments, folder, scratch)
        # A file that was saved meanwhile may not be what the compiler read.
        if state and all(Path(file).stat().st_ctime_ns < started for file in files):
            self._store.put(key_of(similar, state), output.read_bytes())
            for key in {exact, similar}:
                self._store.put(
                    key, json.dumps([f.replace(scratch, _SCRATCH) for f in files]).encode()
                )

    def link(
        self, inputs: Sequence[Path], flags: object, output: Path, run: Callable[[], object]
    ) -> None:
        contents = [_read(path) for path in inputs]
        key = key_of(self._tools, flags, *contents)
        if image := self._store.get(key):
            output.write_bytes(image)
            return
        run()
        # A thin archive only names its members.
        if not any(content is None or content.startswith(b"!<thin>") for content in contents):
            self._store.put(key, output.read_bytes())

    def _state(
        self, files: list[str], arguments: list[str], folder: Path, scratch: str
    ) -> str | None:
        """Stands for the content of `files`, every file that could shadow one, and their macros."""
        contents = {file: content for file in files if (content := _read(file)) is not None}
        scans = list(map(_scanned, contents.values()))
        if len(contents) < len(set(files)) or any(scan.is_untracked for scan in scans):
            return None
        places = {_joined(folder, name) for name in _search_folders(arguments)}
        places |= {file.rpartition(os.sep)[0] for file in files}
        # The source is not searched for, but a file named by -include is, from the working folder.
        headers = set(files) - {arguments[-1]}
        places.add(str(folder))
        names = {f[len(p) + 1 :] for f in headers for p in places if f.startswith(p + os.sep)}
        names |= {os.sep.join(file.split(os.sep)[-2:]) for file in headers}  # noqa: PTH118, PTH206
        names |= {os.fsdecode(name) for scan in scans for name in scan.probed}
        rivals = filter(
            self._exists, (f"{place}{os.sep}{name}" for place in places for name in names)
        )
        portable = [argument.replace(scratch, _SCRATCH) for argument in arguments]
        shadows = sorted(rival.replace(scratch, _SCRATCH) for rival in rivals)
        return key_of(*contents.values(), shadows, _without_unused_macros(portable, contents))


def _without_unused_macros(arguments: list[str], contents: Mapping[str, bytes]) -> list[str]:
    """`contents` are by file. `UINT32_C` and its kin add U and L to whatever they are given."""
    texts = [text for file, text in contents.items() if not file.endswith(_JOINS_ONLY_SUFFIXES)]
    values = (macro[2] if (macro := _MACRO.fullmatch(word)) else word for word in arguments)
    line = os.fsencode(" ".join(values).replace(" -U", " ").replace(" -D", " "))
    if any(_scanned(text).joins_words for text in (*texts, line)):
        return arguments
    words = [_scanned(text).words for text in (*contents.values(), line)]

    def is_named(name: bytes) -> bool:
        is_suffixed = name.endswith((b"U", b"L"))
        return any(name in w for w in words) or (is_suffixed and is_named(name[:-1]))

    return [
        argument
        for argument in arguments
        if not (macro := _MACRO.fullmatch(argument)) or is_named(macro[1].encode())
    ]


def _search_folders(arguments: list[str]) -> Iterator[str]:
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if flag := _FOLDER_FLAG.fullmatch(argument):
            yield flag[1] or following
    for name in _ENVIRONMENT[:3]:
        yield from os.environ[name].split(os.pathsep) if name in os.environ else ()


def _dependencies(listing: bytes | None) -> list[str]:
    """From a rule for make. A name that is misread does not exist, which keeps nothing."""
    rule = os.fsdecode(listing or b"").replace("\\\n", " ").partition(": ")[2]
    return [re.sub(r"\\([ #])", r"\1", name) for name in re.findall(r"(?:\\ |\S)+", rule)]


def _read(path: str | Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return None
