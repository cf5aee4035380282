"""The function behind `leakbench init`: a first campaign for a function."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from leakbench.capture.campaign import flags
from leakbench.capture.campaign.compile_commands import CompileCommands
from leakbench.capture.campaign.tables import Firmware
from leakbench.capture.image.elf import Elf
from leakbench.capture.image.signature import PROBE, Run, Signature, signature_in
from leakbench.capture.image.sources import COMPILED, LINKED
from leakbench.capture.image.toolchain import CPP, Toolchain, ToolError
from leakbench.common import toml_file
from leakbench.common.errors import InputError
from leakbench.common.paths import StrPath
from leakbench.common.templates import templates_in
from leakbench.workflows.output import writing

LIKELY_SHARES = range(2, 7)
HEADERS = (".h", ".hpp", ".hh")
_UNDECLARED = re.compile(r"undeclared|not declared|#error|error: #|not a constant", re.I)


def init(
    function: str,
    files: Iterable[StrPath],
    *,
    include: Iterable[StrPath] = (),
    defines: Mapping[str, str | int] | None = None,
    compiler: str | None = None,
    cflags: str | Sequence[str] = (),
    compile_commands: StrPath | None = None,
    compile_output: str | None = None,
    out: StrPath | None = None,
) -> Path:
    """Write a commented campaign for `function`, by default FUNCTION.toml, and return its path.

    `files` are its sources, with a header if it is written in assembly, or one linked ELF.
    The arguments from `include` to `compile_output` become those keys of `[firmware]`.
    Raises `InputError` for bad input, or if the campaign exists.
    """
    if not re.fullmatch(r"[A-Za-z_]\w*((::|<|\()[\w:<>(),*&~\[\] -]+)?", function, re.ASCII):
        raise InputError(
            f"'{function}' is not the name of a function, which comes before the files"
        )
    macros = _checked(defines or {})
    path = Path(f"{_short(function)}.toml" if out is None else out)
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already; remove it, or choose another name with --out")
    paths, folders = [Path(file) for file in files], [Path(folder) for folder in include]
    for file in paths:
        if not file.is_file():
            raise InputError(f"{file}: no such file")
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")

    keys = flags.given(compiler, cflags, macros)
    keys |= {"compile_commands": os.fspath(compile_commands)} if compile_commands else {}
    keys |= {"compile_output": compile_output} if compile_output else {}
    if len(paths) == 1 and paths[0].suffix not in (*COMPILED, *LINKED, *HEADERS):
        if keys:
            what = "a macro" if macros else min(keys)
            raise InputError(f"{what} has no effect on an ELF that is already built")
        firmware = {"elf": _relative(paths[0], path.parent)}
        signature = signature_in(Elf.read(paths[0]).content, function)
    else:
        if not (sources := [str(file) for file in paths if file.suffix not in HEADERS]):
            raise InputError(f"name the sources that define {function}, as well as its header")
        usual = _usual_compiler(compile_commands)
        keys = {"sources": sources, "compiler": usual, "include": list(map(str, folders)), **keys}
        table = toml_file.validate(Firmware, keys, "option")
        signature = _from_sources(function, table, paths)
        firmware = _as_written(table, path.parent)
    if not signature:
        raise InputError(
            f"no C file, header or debug information among these describes '{function}'; "
            "for a function in assembly, add the header that declares it"
        )
    text = _render(function, firmware, signature)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    return path


def _short(function: str) -> str:
    """A C++ name without its scope, template arguments and parameters."""
    return re.split("[<(]", function)[0].rpartition("::")[2]


def _checked(defines: Mapping[str, str | int]) -> dict[str, str]:
    if odd := [name for name in defines if not (name.isidentifier() and name.isascii())]:
        raise InputError(f"'{odd[0]}' is not the name of a macro")
    return {name: str(int(v) if isinstance(v, bool) else v) for name, v in defines.items()}


def _usual_compiler(compile_commands: StrPath | None) -> str:
    if compile_commands:
        return "gcc" if CompileCommands(Path(compile_commands)).is_for_gcc else "clang"
    return "gcc" if shutil.which("arm-none-eabi-gcc") else "clang"


def _relative(path: StrPath, folder: Path) -> str:
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()


def _as_written(table: Firmware, folder: Path) -> dict[str, Any]:
    """For a campaign in `folder`. The table's own paths start in the working folder."""
    cflags = flags.moved(flags.split(table.cflags), Path.cwd(), folder.resolve())
    keys = {
        "sources": [_relative(file, folder) for file in table.sources],
        "compiler": table.compiler,
        "compile_commands": table.compile_commands and _relative(table.compile_commands, folder),
        "compile_output": table.compile_output,
        "include": [_relative(each, folder) for each in table.include],
        "defines": _inline(table.defines),
        "cflags": flags.as_entries(cflags),
    }
    return {key: value for key, value in keys.items() if value}


def _flags_by_file(table: Firmware, files: Sequence[Path]) -> dict[Path, list[str]]:
    """For those that can describe a function."""
    own = [f"-I{Path(folder).resolve()}" for folder in table.include]
    own += [f"-D{name}={value}" for name, value in table.defines.items()]
    own += flags.split(table.cflags)
    readable = [file for file in files if file.suffix in (".c", *CPP, *HEADERS)]
    if not table.compile_commands:
        return dict.fromkeys(readable, own)
    commands = CompileCommands(Path(table.compile_commands), table.compile_output)
    found = commands.flags_of(readable, table.compiler)
    return {file: flags.joined(theirs, own) for file, theirs in found.items()}


def _inline(macros: Mapping[str, str]) -> Any:
    table = tomlkit.inline_table()
    table.update(
        {k: int(v) if re.fullmatch("0|[1-9][0-9]{,8}", v) else v for k, v in macros.items()}
    )
    return table


def _from_sources(function: str, table: Firmware, paths: Sequence[Path]) -> Signature | None:
    files = _flags_by_file(table, paths)
    tools = Toolchain(table.compiler, Path.cwd(), own_libc=bool(table.compile_commands))
    with tempfile.TemporaryDirectory(prefix="leakbench-", ignore_cleanup_errors=True) as scratch:
        for file in sorted(files, key=lambda file: file.suffix):
            probe = Path(scratch, "probe.c" if file.suffix in (".c", ".h") else "probe.cpp")
            # The address of a method or an overload is no plain pointer; its definition tells.
            pointer = f"__typeof__({function}) *{PROBE} = {function};\n"
            own = [
                *(f for f in files[file] if not f.startswith("-flto")),
                "-w",
                "-include",
                str(file.resolve()),
            ]
            try:
                probe.write_text("")
                expanded = tools.compile(probe, probe.with_suffix(".i"), [*own, "-P"], "-E")
                text = expanded.read_text("utf-8", "replace")
                if not re.search(rf"\b{_short(function)}\b", text):
                    continue
                code = tools.compile(probe, probe.with_suffix(".o"), own).read_bytes()
            except ToolError as error:
                hint = "\nIf the build gives it a macro, add --define NAME=VALUE."
                raise InputError(
                    f"{file}: {error}{hint * bool(_UNDECLARED.search(str(error)))}"
                ) from None
            probe.write_text(pointer)
            with suppress(ToolError):
                code = tools.compile(probe, probe.with_suffix(".o"), own).read_bytes()
            if signature := signature_in(code, function, text):
                return signature
    return None


def _render(function: str, firmware: dict[str, Any], signature: Signature) -> str:
    environment = templates_in(Path(__file__).parent)
    taken = {run.name for parameter in signature.parameters for run in parameter.runs}
    return environment.render_template(
        "campaign.toml.jinja",
        function=function,
        short=_short(function),
        firmware=tomlkit.dumps(firmware).strip(),
        signature=signature,
        result="returned" if "result" in taken else "result",
        guess=_guess,
    )


def _guess(run: Run) -> dict[str, Any]:
    """A short first or last length is likely the shares."""
    total, (first, last) = math.prod(run.shape), (run.shape[:1] + run.shape[-1:] or (1, 1))
    shares = next((length for length in (first, last) if length in LIKELY_SHARES), 1)
    return {
        "total": total,
        "shares": shares,
        "interleaved": shares not in (1, first),
        "whole": run.type + f"[{total}]" * (total > 1),
        "each": run.type + f"[{total // shares}]" * (total > shares),
    }
