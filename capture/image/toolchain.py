"""Compiles and links for the Cortex-M4, with the bundled clang or with arm-none-eabi-gcc."""

import importlib.util
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Event

from leakbench.capture.campaign.chips import Chip
from leakbench.capture.campaign.paths import FIRMWARE as FIRMWARE
from leakbench.capture.image.cache import BuildCache, remembered
from leakbench.capture.image.headers import LIBRARY
from leakbench.common.errors import InputError
from leakbench.common.templates import templates_in

PLATFORM = FIRMWARE / "platform"
_SECOND_GENERATOR = re.compile(r"(duplicate symbol|multiple definition of)\W+leakbench_random_")
_ONE_GENERATOR = (
    "leakbench supplies this generator. Leave yours out of the sources, or rename it and set "
    'defines = { leakbench_random_word = "its_name" }'
)
_NO_SYSTEM = "The call reaches printf, malloc or their kin, and there is no console and no heap."
MAX_MESSAGE_LINES = 20

TEMPLATES = templates_in(PLATFORM)

_TARGET_FLAGS = {
    "gcc": ["-mthumb", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"],
    "clang": ["-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"],
}
# Zig turns on what a plain clang leaves off.
_CODE_FLAGS = {
    "gcc": [],
    "clang": [
        # With -ffreestanding, clang calls memcpy even for one word, whatever -fbuiltin says.
        "-fhosted",
        "-fno-sanitize=undefined",
        "-fomit-frame-pointer",
        "-fno-stack-protector",
        # These name a routine in Zig's library, which brings a megabyte of debug information.
        "-fno-unwind-tables",
        "-UNDEBUG",
        "-Qunused-arguments",
    ],
}
# How `zig cc` calls its linker, less Zig's library. Most firmware needs nothing of that, and on a
# new machine it takes seconds to compile.
_LLD = ["ld.lld", "-O3", "--gc-sections", "--eh-frame-hdr", "--image-base=65536"]
_LLD += ["-z", "stack-size=16777216"]
# Flags from a project's makefile that only repeat ours, in a spelling that Zig does not take.
_OWN_CPU = ("-mcpu=cortex-m4", "-mtune=cortex-m4", "-march=armv7e-m")
_SAME_ANYWHERE = re.compile(r"-I/.*|-[DUOW][\w=-]*|-Xclang")
CPP = (".cpp", ".cc", ".cxx")
# There is no C++ library to unwind the stack, compare types or take a lock.
_CPP_FLAGS = ["-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"]
_COMMON_FLAGS = [
    "-O2",
    "-g",
    "-ffreestanding",
    "-fbuiltin",
    "-ffunction-sections",
    "-fdata-sections",
    "-include",
    str(PLATFORM / "harness" / "no_precompiled.h"),
]


class ToolError(InputError):
    """The compiler or the linker refused its input."""


class Toolchain:
    def __init__(
        self, compiler: str, folder: Path, flags: Sequence[str] = (), own_libc: bool = False
    ) -> None:
        """The tools run in `folder`. `flags` go to every step, so that all agree on the ABI.
        With `own_libc`, a gcc that has a C library uses its headers, and links what ours lacks."""
        self.compiler, self._folder = compiler, folder
        self._stopping = Event()
        # Given two values of an option, gcc takes the last, but links the library for neither.
        overridden = {flag.partition("=")[0] for flag in flags}
        target = [f for f in _TARGET_FLAGS[compiler] if f.partition("=")[0] not in overridden]
        self._command = [*_driver(compiler), *target, *flags]
        self._libc = _gcc_libc() if own_libc and compiler == "gcc" else None
        self._cache = BuildCache([_identity(compiler), self._libc and _stamp(self._libc)])

    def stop(self) -> None:
        """End the steps that other threads wait for, and start no more."""
        self._stopping.set()

    def version(self) -> str:
        if self.compiler == "clang":
            return f"clang (ziglang {_zig_version(_identity('clang'))})"
        return f"gcc {_ask_gcc('-dumpfullversion')}"

    def compile(
        self, source: Path, output: Path, flags: Sequence[str] = (), stage: str = "-c"
    ) -> Path:
        """`stage` is -c for an object, -S for assembly, or -E to only preprocess."""
        ours = [*_COMMON_FLAGS, *_CODE_FLAGS[self.compiler], f"-I{PLATFORM / 'runtime'}"]
        last = [f"-I{LIBRARY}"]
        if not self._libc or source.is_relative_to(PLATFORM):
            last += ["-isystem", str(PLATFORM / "libc" / "include")]
        if self.compiler == "clang":
            flags = [_for_zig(flag) for flag in flags if not flag.startswith(_OWN_CPU)]
            flags += _exact_level(flags)
        is_cpp = source.suffix in CPP
        ours += _CPP_FLAGS * is_cpp
        flags = [f for f in flags if not f.startswith("-std=") or ("++" in f) == is_cpp]
        arguments = [*ours, *flags, *last, stage, str(source)]
        # Where our own files take no path from a campaign, all campaigns share their objects.
        is_ours = (
            source.is_relative_to(PLATFORM)
            or (source.is_relative_to(FIRMWARE) and all(map(_SAME_ANYWHERE.fullmatch, flags)))
            or (source.parent == output.parent and not flags)
        )
        folder = PLATFORM if is_ours else self._folder

        def run(more: list[str]) -> None:
            command = [*self._command, *arguments, *more, "-o", str(output)]
            self._run(command, f"compiling {source.name}", output.parent, folder)

        try:
            self._cache.compile([*self._command, *arguments], folder, output, run)
        except ToolError as error:
            if self.compiler == "clang" and source.suffix in (".s", ".S"):
                hint = 'Assembly that was written for GNU as may need [firmware] compiler = "gcc".'
                raise ToolError(f"{error}\n{hint}") from None
            raise
        return output

    def link(
        self, objects: Sequence[Path], output: Path, chip: Chip, entry: str, board: bool = False
    ) -> Path:
        """Keeps what `entry` or the section `.leakbench_keep` refers to."""
        script = output.with_suffix(".ld")
        template = f"{'hal' if board else 'harness'}/link.ld.jinja"
        values = {"chip": chip, "entry": entry, "constructors": has_constructors(objects)}
        script.write_text(TEMPLATES.render_template(template, **values))
        libraries = ["-lm", "-lc", "-lgcc"] if self._libc else ["-lgcc"]
        support = ["-nostdlib", *libraries] if self.compiler == "gcc" else ["-O2", "-g"]
        options = ["-T", str(script), f"-Wl,-e,{entry}", "-Wl,--gc-sections", *support]
        files, places = [*map(str, objects), "-o", str(output)], (output.parent, self._folder)

        def run() -> None:
            if self.compiler == "clang":
                with suppress(ToolError):
                    lld = [self._command[0], *_LLD, "-T", str(script), "-e", entry]
                    return self._run([*lld, *files], "linking", *places)
            return self._run([*self._command, *files, *options], "linking", *places)

        try:
            self._cache.link([script, *objects], (self._command, options[2:]), output, run)
        except ToolError as error:
            if _SECOND_GENERATOR.search(str(error)):
                raise ToolError(f"{error}\n{_ONE_GENERATOR}") from None
            if self._libc and re.search(r"undefined reference to ._(write|sbrk).", str(error)):
                raise ToolError(f"{error}\n{_NO_SYSTEM}") from None
            raise
        return output

    def _run(self, command: Sequence[str], activity: str, scratch: Path, folder: Path) -> None:
        from leakbench.capture.image.process import run_tool  # a cached build starts none

        # Otherwise Zig keeps a copy of every build in the user's cache, for ever.
        environment = {"ZIG_LOCAL_CACHE_DIR": str(scratch)}
        errors = run_tool(command, activity, folder, environment, self._stopping)
        if errors is not None:
            lines = errors.replace(f"{scratch}{os.sep}", "").strip().splitlines()
            first = next((n for n, line in enumerate(lines) if "error:" in line.lower()), 0)
            first = 0 if len(lines) <= MAX_MESSAGE_LINES or activity == "linking" else first
            raise ToolError("\n".join([f"{activity} failed:", *lines[first:][:MAX_MESSAGE_LINES]]))


def has_constructors(objects: Sequence[Path]) -> bool:
    return any(re.search(rb"\.(pre)?init_array", path.read_bytes()) for path in objects)


def _for_zig(flag: str) -> str:
    return re.sub(r"^-mcpu=cortex-(\w+).*", r"-mcpu=cortex_\1", flag)


def _exact_level(flags: Sequence[str]) -> list[str]:
    """Zig rounds each level to -O0, -O2 or -Os. This hands the others to clang itself."""
    level = next((flag for flag in reversed(flags) if flag.startswith("-O")), "-O2")
    level = {"-O": "-O1", "-Ofast": "-O3"}.get(level, level)
    return ["-O2", "-Xclang", level] if level in ("-O1", "-O3", "-Oz", "-Og") else []


@cache
def _ask_gcc(option: str) -> str:
    import subprocess

    try:
        return os.fsdecode(subprocess.check_output([*_driver("gcc"), option])).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"gcc failed: {error}") from None


@remembered
def _zig_version(_identity: object) -> str:
    import importlib.metadata  # a tenth of a short run

    return importlib.metadata.version("ziglang")


def _gcc_libc() -> Path | None:
    path = Path(_ask_gcc("-print-file-name=libc.a"))
    return path if path.is_absolute() else None


def _stamp(file: Path) -> tuple[int, float]:
    return file.stat().st_size, file.stat().st_mtime


def _identity(compiler: str) -> list[object]:
    """Changes with any update of the compiler, or of gcc's assembler and linker."""
    driver = Path(_driver(compiler)[0]).resolve()
    tools = [driver, *(driver.with_name(f"arm-none-eabi-{name}") for name in ("as", "ld"))]
    stamps = [_stamp(tool) for tool in tools if tool.exists()]
    return [stamps, compiler == "gcc" and _ask_gcc("-dumpfullversion")]


@cache
def _driver(compiler: str) -> list[str]:
    if compiler == "gcc":
        if not (gcc := shutil.which("arm-none-eabi-gcc")):
            raise InputError('compiler = "gcc" needs arm-none-eabi-gcc, which is not on the PATH')
        return [gcc]
    package = importlib.util.find_spec("ziglang")
    if not package or not package.origin:
        raise InputError("the ziglang package, which has the bundled compiler, is not installed")
    return [str(Path(package.origin).with_name("zig")), "cc"]
