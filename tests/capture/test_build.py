"""Building from sources with both compilers, and reading ELF files that were built elsewhere."""

import shutil
import subprocess

import pytest

import leakbench
from leakbench.capture.image import toolchain
from leakbench.capture.image.cache import BuildCache
from tests.project import COMPILERS, NEEDS_GCC, Project, output, secret, specimens_elf

UNMASK = "void f(unsigned *y, unsigned *x) { y[0] = x[0] ^ x[1]; }\n"
UNMASK_IN_ASSEMBLY = """\
    .syntax unified
    .thumb
    .include "offset.inc"
    f:
        ldr r2, [r1]
    inner:
        ldr r3, [r1, #OFFSET]
        eors r2, r3
        str r2, [r0]
        bx lr
    .end
"""
each_compiler = pytest.mark.parametrize("compiler", COMPILERS)


def places(report):
    """Of the unmasked values. The outputs were right, or there would be no findings."""
    assert report.verdict == "leak", report.reason
    found = (finding.location for finding in report.findings if finding.effect == "value")
    return {(location.function, location.file, location.line) for location in found}


@each_compiler
def test_includes_defines_flags_and_patterns(project, compiler):
    project.write("inc/k.h", "#define FROM_HEADER 1\n")
    project.write("src/more/a.c", "unsigned other(void) { return 0; }\n")
    project.write(
        "src/b.c",
        """\
        #include "k.h"
        unsigned other(void);
        void f(unsigned *y, unsigned *x)
        {
            y[0] = (x[0] ^ x[1]) + other() + FROM_HEADER + NUMBER + TEXT + ON + FLAG;
        }
        """,
    )
    firmware = {
        "sources": "**/*.c",
        "compiler": compiler,
        "include": "inc",
        "defines": {"NUMBER": 10, "TEXT": "(50 * 2)", "ON": True},
        "cflags": ["-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", "-DFLAG=1000"],
    }
    report = project.run("f", firmware=firmware, reference=project.model("x", "x + 1112"))
    assert ("f", "src/b.c", 5) in places(report)
    assert report.firmware["compiler"].startswith(compiler)


@each_compiler
@pytest.mark.parametrize("abi", ["soft", "hard"])
def test_the_c_library_and_the_compilers_own_link_with_each_abi(project, compiler, abi):
    headers = "assert inttypes limits stdbool stddef stdio stdlib string unistd"
    source = "".join(f"#include <{name}.h>\n" for name in headers.split()) + (
        "struct big { uint32_t words[99]; } from, to; volatile uint64_t divisor = 1000003;\n"
        "void f(uint32_t *y, uint32_t *x) { from.words[98] = x[0] ^ x[1]; to = from;\n"
        '__asm__("" ::: "memory"); y[0] = ((uint64_t)to.words[98] << 9) / divisor + abs(-1); }\n'
    )
    firmware = project.sources({"a.c": source}, compiler=compiler, cflags=f"-mfloat-abi={abi}")
    report = project.run(
        "f", firmware=firmware, reference=project.model("x", "(x << 9) // 1000003 + 1")
    )
    assert all(not (file or "").startswith(("/", "..")) for _, file, _ in places(report))


@each_compiler
def test_static_functions_and_buffers(project, compiler):
    source = """\
        static unsigned key[2], offset;
        static void prepare(void) { offset = 5; }
        __attribute__((noinline)) static unsigned unmask(int n) { return key[n] ^ key[n + 1]; }
        static void f(unsigned *y) { y[0] = unmask(0) + offset; }
    """
    report = project.run(
        "f",
        ["y"],
        firmware=project.sources({"a.c": source}, compiler=compiler, cflags="-O3"),
        call={"setup": "prepare"},
        data={"x": secret(symbol="key"), "y": output()},
        reference=project.model("x", "x + 5"),
        test={"window": "a.c:unmask"},
    )
    assert {(name.partition(".")[0], *rest) for name, *rest in places(report)} == {
        ("unmask", "a.c", 3)
    }


@each_compiler
def test_a_static_name_in_two_files_needs_its_file(project, compiler):
    files = {"a.c": "static void f(void) {}\n", "b.c": f"static {UNMASK}"}
    firmware = project.sources(files, compiler=compiler)
    assert "write 'a.c:f' or 'b.c:f'" in project.refusal("f", firmware=firmware)
    assert places(project.run("b.c:f", firmware=firmware)) == {("f", "b.c", 1)}


@each_compiler
@pytest.mark.parametrize("name", ["asm/a.s", "asm/é.S"])
def test_a_local_label_without_a_type(project, compiler, name):
    files = {name: UNMASK_IN_ASSEMBLY, "asm/offset.inc": ".equ OFFSET, 4\n"}
    firmware = project.sources(files, compiler=compiler, cflags="-Werror")
    report = project.run("f", firmware=firmware, reference=project.model("x", "x"))
    assert places(report) == {("f", name, 8), ("f", name, 9)}


def test_an_edit_to_an_included_file_is_never_missed(project):
    verdicts = []
    for offset in (4, 0):
        files = {"a.s": ".global f\n" + UNMASK_IN_ASSEMBLY, "offset.inc": f".equ OFFSET, {offset}"}
        tables = {"firmware": project.sources(files), "reference": project.model("x", "x")}
        verdicts.append(project.run("f", **tables).verdict)
    assert verdicts == ["leak", "inconclusive"]


@each_compiler
def test_the_report_does_not_depend_on_the_folder(tmp_path, compiler):
    reports = []
    for folder in ("plain", "-a folder/Größe [1] #$'"):
        project = Project(tmp_path / folder)
        firmware = project.sources({"-o ü.c": f"static {UNMASK}"}, compiler=compiler)
        reports.append(project.run("f", firmware=firmware))
        assert sorted(path.name for path in project.folder.iterdir()) == ["-o ü.c", "campaign.toml"]
    assert places(reports[0]) == {("f", "-o ü.c", 1)}
    assert reports[0].as_dict() | {"run": 0} == reports[1].as_dict() | {"run": 0}


@each_compiler
@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("\nvoid f(void) { nonsense; }", ["compiling a.c failed", "a.c:2:"]),
        ("void g(void);\nvoid f(void) { g(); }", ["linking failed", "undefined"]),
        ("char big[200000];\nvoid f(int n) { big[n]++; }", ["linking failed", "RAM"]),
        ("void ff(void) {}", ["call.function: no source defines 'f'; did you mean 'ff'?"]),
    ],
    ids=["compile", "link", "fit", "symbol"],
)
def test_sources_that_do_not_build(project, compiler, source, parts):
    refusal = project.refusal("f", firmware=project.sources({"a.c": source}, compiler=compiler))
    assert all(part in refusal for part in ["campaign.toml: ", *parts]), refusal


def test_assembly_that_clang_rejects_points_to_gcc(project):
    firmware = project.sources({"a.S": ".global f\nf: nonsense r0\n"})
    assert 'compiler = "gcc"' in project.refusal("f", firmware=firmware)


def test_gcc_is_missing(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.folder))
    toolchain._driver.cache_clear()
    firmware = project.sources({"a.c": UNMASK}, compiler="gcc")
    assert "needs arm-none-eabi-gcc" in project.refusal("f", firmware=firmware)


def test_the_number_of_shares_reaches_the_firmware(project):
    source = "void f(int *y, int *x) { for (int i = 0; i < N; i++) y[0] ^= x[i]; }"
    tables = {
        "firmware": project.sources({"a.c": source}, shares_define="N"),
        "reference": project.model("x", "x"),
    }
    report = project.run("f", **tables, options={"shares": 5})
    assert (report.settings["shares"], report.checked_outputs) == (5, ("y",))


def gcc(project, *arguments):
    subprocess.run(["arm-none-eabi-gcc", "-O2", *arguments], cwd=project.folder, check=True)


THUMB = ["-mthumb", "-mcpu=cortex-m4"]
LINK = ["-nostdlib", "-Wl,-e,f", "-o", "a.elf"]


@NEEDS_GCC
@pytest.mark.parametrize("name", ["a.o", "liba.a"])
def test_objects_and_archives(project, name):
    project.write("a.c", UNMASK)
    gcc(project, *THUMB, "-g", "-mfloat-abi=hard", "-c", "a.c")
    subprocess.run(["arm-none-eabi-ar", "rcs", "liba.a", "a.o"], cwd=project.folder, check=True)
    assert places(project.run("f", firmware={"sources": name})) == {("f", "a.c", 1)}


@NEEDS_GCC
@pytest.mark.parametrize(("debug", "place"), [("-gdwarf-3", ("a.c", 2)), ("-g0", (None, None))])
def test_an_elf_linked_for_another_memory_map(project, debug, place):
    project.write("a.c", "int five = 5;\nvoid f(int *y, int *x) { y[0] = (x[0] ^ x[1]) + five; }")
    gcc(project, *THUMB, debug, *LINK, "a.c")
    report = project.run("f", firmware={"elf": "a.elf"}, reference=project.model("x", "x + 5"))
    assert places(report) == {("f", *place)}
    assert report.firmware["compiler"] is None


@NEEDS_GCC
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*THUMB, "-c", "-o", "a.elf"], "not a linked executable"),
        ([*THUMB, "-s", *LINK], "has no symbols"),
        ([*THUMB, "-mbig-endian", *LINK], "not for 32-bit little-endian Arm"),
        (["-marm", *LINK], "call.function: 'f' is not Thumb code"),
    ],
)
def test_elf_files_of_the_wrong_kind(project, flags, message):
    project.write("a.c", UNMASK)
    gcc(project, *flags, "a.c")
    assert message in project.refusal("f", firmware={"elf": "a.elf"})


@pytest.mark.parametrize("length", [0, 3, 20, 60, 1000, -100])
def test_an_elf_that_is_cut_short(project, length):
    project.write("a.elf", specimens_elf()[:length])
    refusal = project.refusal(firmware={"elf": "a.elf"})
    assert ": firmware.elf: " in refusal
    assert ("not an ELF file" if 0 <= length < 4 else "damaged or cut short") in refusal


def test_a_built_elf_gives_the_same_result_as_its_sources(project):
    campaign = shutil.copy(
        project.campaign("f", firmware=project.sources({"a.c": UNMASK})), project.folder / "a.toml"
    )
    elf = leakbench.build(campaign, project.folder / "out")
    prebuilt, built = project.run("f", firmware={"elf": elf}), leakbench.run(campaign)
    assert prebuilt.firmware["sha256"] == built.firmware["sha256"]
    assert places(prebuilt) == places(built)


@each_compiler
def test_a_window_whose_function_is_inlined_in_places_gives_a_warning(project, compiler):
    source = """
        int first(int *x) { return x[0]; }
        int (*volatile pointer)(int *) = first;
        void f(int *y, int *x) { y[0] = pointer(x); y[1] = first(x + 1); }
    """
    firmware = project.sources({"a.c": source}, compiler=compiler)
    report = project.run("f", firmware=firmware, test={"window": "first"})
    assert report.warnings == (
        "first is inlined in places, and those copies do not open the window",
    )


@each_compiler
def test_lines_of_dropped_code_do_not_cover_flash_at_address_0(project, compiler):
    unused = "void unused(volatile int *p) {\n" + "*p = 0;\n" * 40 + "}\n"
    report = project.run(
        "f",
        firmware=project.sources({"a.c": UNMASK + unused}, compiler=compiler),
        memory={"flash": {"start": 0, "size": 0x1_0000}},
    )
    assert places(report) == {("f", "a.c", 1)}


@each_compiler
def test_a_small_memcpy_is_inlined(project, compiler):
    source = "#include <string.h>\nvoid f(char *y, char *x) { memcpy(y, x, 4); }\n"
    report = project.run("f", firmware=project.sources({"f.c": source}, compiler=compiler))
    assert report.instructions == 3


@pytest.mark.parametrize("name", ["gadgets/secand-c", "mlkem/ntt"])
def test_the_linker_alone_gives_the_file_that_zig_would(name, tmp_path, monkeypatch):
    monkeypatch.setattr(BuildCache, "link", lambda *given: given[-1]())
    alone = leakbench.build(name, tmp_path).read_bytes()
    monkeypatch.setattr(toolchain, "_LLD", ["ld.lld", "--no-such-option"])
    assert leakbench.build(name, tmp_path).read_bytes() == alone
