"""A build is taken from the cache only if nothing that went into it has changed."""

import subprocess

import pytest

import leakbench
from leakbench.capture.image.elf import Elf
from leakbench.capture.image.toolchain import Toolchain
from leakbench.common.store import Store, key_of
from tests.project import COMPILERS

FILES = {
    "f.c": """
        #include "outer.h"
        #if __has_include("optional.h")
        #include "optional.h"
        #endif
        int g(void);
        void f(int *y) { *y = VALUE + EXTRA + g(); }
    """,
    "g.S": '.syntax unified\n.thumb\n.global g\n.thumb_func\ng:\n#include "body.inc"\nbx lr\n',
    "body.inc": "movs r0, #1\n",
    "second/outer.h": "#define NAME <deep/inner.h>\n#include NAME\n",
    "second/deep/inner.h": "#define VALUE 1\n",
    "first/unrelated.h": "",
}
EDITS = {
    "a header of a computed name": {"second/deep/inner.h": "#define VALUE 2\n"},
    "a header earlier on the path": {"first/deep/inner.h": "#define VALUE 3\n"},
    "a header beside the source": {"outer.h": "#define VALUE 4\n"},
    "a header that was absent": {"first/optional.h": "#undef VALUE\n#define VALUE 5\n"},
    "included assembly": {"body.inc": "movs r0, #2\n"},
}


@pytest.fixture(params=COMPILERS)
def build(request, project, monkeypatch, tmp_path_factory):
    # One for each worker: another's copy of an object would name another scratch folder.
    monkeypatch.setenv("LEAKBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))

    def digest(files=FILES, extra=0, **defines):
        keys = {"include": ["first", "second"], "defines": {"EXTRA": extra, **defines}}
        firmware = project.sources(files, compiler=request.param, **keys)
        firmware["sources"] = ["f.c", "g.S"]
        campaign = project.campaign("f", firmware=firmware)
        return Elf.read(leakbench.build(campaign, project.folder / "out")).digest()

    return digest


def test_an_unchanged_build_starts_no_tool(build, monkeypatch):
    first = build()
    monkeypatch.setattr(Toolchain, "_run", lambda *_: pytest.fail("a tool ran"))
    assert build({"notes.txt": "a new file"}) == first


def test_every_edit_gives_new_firmware(build):
    digests = [build(), *map(build, EDITS.values()), build({}, extra=9)]
    assert len(set(digests)) == len(digests)


def test_a_macro_that_no_file_names_starts_no_tool(build, monkeypatch):
    first = build()
    monkeypatch.setattr(Toolchain, "_run", lambda *_: pytest.fail("a tool ran"))
    assert build(QUITE_UNUSED=1) == first


@pytest.mark.parametrize(
    ("text", "through"),
    [
        ("#define JOIN(a, b) a##b\n#define VALUE JOIN(HID, DEN)\n", {}),
        ("#define VALUE HID\\\nDEN\n", {}),
        ("#define JOIN(a, b) a%:%:b\n#define VALUE JOIN(HID, DEN)\n", {}),
        ("", {"VALUE": "HIDDEN"}),
        ("", {"VALUE": "HID##DEN"}),
    ],
)
def test_a_macro_counts_however_it_is_named(build, text, through):
    files = FILES | {"second/deep/inner.h": text}
    assert build(files, **through, HIDDEN=1) != build({}, **through, HIDDEN=2)


def test_only_the_compilers_stdint_is_trusted_to_join_nothing_but_suffixes(build):
    own = {"first/stdint.h": "#define JOIN(a, b) a##b\n"}
    files = FILES | {"second/deep/inner.h": "#include <stdint.h>\n#define VALUE UINT8_C(1) + X\n"}
    suffixed = [build(files, X="UINT32_C(ODD)", ODDU=n, ODDUL=n) for n in (1, 2)]
    assert suffixed[0] != suffixed[1]
    own["second/deep/inner.h"] = "#include <stdint.h>\n#define VALUE JOIN(HID, DEN)\n"
    assert build(own, HIDDEN=1) != build({}, HIDDEN=2)


@pytest.mark.parametrize(
    ("text", "through"),
    [
        ("#define HAS __has_include\n#if HAS(<late.h>)", {}),
        ("#define HAS \\\n __has_include\n#if HAS(<late.h>)", {}),
        ("#define HAS(name) __has_include(<name.h>)\n#if HAS(late)", {}),
        ("#if HAS", {"HAS": "__has_include(<late.h>)"}),
    ],
)
def test_a_header_that_a_macro_asks_for(build, text, through):
    choice = f"{text}\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n"
    first = build(FILES | {"second/deep/inner.h": choice}, **through)
    assert build({"first/late.h": ""}, **through) != first


@pytest.mark.parametrize("build", COMPILERS[1:], indirect=True)
def test_the_time_in_a_flag_is_never_remembered(build, monkeypatch):
    digests = []
    for epoch in ("1", "2"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        digests.append(build(extra="__TIME__[7]"))
    assert digests[0] != digests[1]


@pytest.mark.parametrize("build", COMPILERS[1:], indirect=True)
def test_a_precompiled_header_does_not_hide_an_edit(build, project):
    flags = "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -g -ffreestanding"
    command = ["arm-none-eabi-gcc", *flags.split(), "-fbuiltin", "second/outer.h"]
    digests = []
    for value in (1, 2):
        project.sources(FILES | {"second/outer.h": f"#define VALUE {value}\n"})
        subprocess.run(command, cwd=project.folder, check=True)
        digests.append(build({}))
    assert digests[0] != digests[1]


def test_macros_that_choose_headers_are_each_remembered(build, monkeypatch):
    choice = '#if EXTRA\n#include "unrelated.h"\n#endif\n#define VALUE 1\n'
    digests = [build(FILES | {"second/deep/inner.h": choice}), build({}, extra=1)]
    monkeypatch.setattr(Toolchain, "_run", lambda *_: pytest.fail("a tool ran"))
    assert [build({}), build({}, extra=1)] == digests


def test_a_file_that_only_the_assembler_reads(build):
    first = build(FILES | {"body.inc": '.include "more.s"\n', "more.s": "movs r0, #1\n"})
    assert build({"more.s": "movs r0, #2\n"}) != first


def test_a_directive_that_a_macro_spells(build):
    text = '#define DO(word) "." #word\n#define VALUE ({ __asm__(DO(incbin) " \\"data\\""); 1; })\n'
    first = build(FILES | {"second/deep/inner.h": text, "data": "aa"})
    assert build({"data": "bb"}) != first


def test_a_damaged_entry_is_a_miss_and_old_ones_go(tmp_path):
    store, keys = Store(tmp_path, 4000), [key_of(number) for number in range(20)]
    for key in keys:
        store.put(key, bytes(900))
    assert sum(store.get(key) is not None for key in keys) == 4
    store.put(keys[0], b"whole")
    assert store.get(keys[0]) == b"whole"
    (tmp_path / keys[0]).write_bytes((tmp_path / keys[0]).read_bytes()[:-1])
    assert store.get(keys[0]) is None
