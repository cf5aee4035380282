"""Exit statuses, what remains, and the output folder."""

import json

import pytest

import leakbench
from benchmarks.harden_circuits import Pack, flawed_lines
from tests.harden.campaigns import TRACES
from tests.leakbench.test_docs import DOCS, words_in_code
from tests.project import NEEDS_GCC, line_of

COPY = "void f(volatile int *y, const volatile int *x) { y[0] = x[0]; y[1] = x[1]; }\n"


def harden(project, files, function="f", options=None, **tables):
    campaign = project.campaign(function, firmware=project.sources(files), **tables)
    return leakbench.harden(campaign, project.folder / "out", jobs=1, **options or {})


def test_the_folder_runs_from_anywhere_and_the_sources_stay(project):
    project.write("my project/src/é.c", COPY)
    campaign = project.campaign(
        "f",
        file="my project/c.toml",
        firmware={"sources": "src/é.c"},
        reference={"outputs": "../" + project.model("x", "x")["outputs"]},
    )
    before = {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    done = project.command("harden", campaign, "--jobs", "1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "HARDENED" in done.stdout
    assert all(path.read_bytes() == content for path, content in before.items())
    out = project.folder / "results/c-hardened"
    report = json.loads((out / "report.json").read_text())
    assert 0 < report["cycles_before"] < report["cycles"]
    (file,) = report["files"]
    lines, page = (out / "é.s").read_text().split("\n"), (out / "report.html").read_text()
    assert all(change["reason"] in lines[change["line"] - 1] for change in file["changes"])
    own = report.keys() - leakbench.run(campaign, jobs=1).as_dict().keys()
    assert {*own, *file, *file["changes"][0]} <= words_in_code((DOCS / "harden.md").read_text())
    assert page.count("<ins>") == len(file["changes"]) > 0
    assert leakbench.run(out / "campaign.toml", jobs=1).checked_outputs == ("y",)


@pytest.mark.parametrize(
    ("compiler", "seed"), [("clang", 209), pytest.param("gcc", 5, marks=NEEDS_GCC)]
)
def test_an_unsound_line_is_named(tmp_path, compiler, seed):
    campaign = Pack(range(seed, seed + 1), compiler=compiler, is_flawed=True).write(tmp_path)
    report = leakbench.harden(campaign, tmp_path / "out", traces=TRACES, jobs=1)
    assert report.exit_status == 1
    places = {(cause.kind, cause.location.file, cause.location.line) for cause in report.causes}
    assert places == {("algorithm", "circuits.c", line) for line in flawed_lines(tmp_path)}


@pytest.mark.parametrize("model", ["cortex-m4", "timing"])
def test_a_branch_on_the_secret_is_named(project, model):
    source = """
        .syntax unified
        .global f
        .type f, %function
    f:  ldr r2, [r1]
        ldr r3, [r1, #4]
        eors r2, r3
        bmi 1f  @ here
        nop
        nop
        nop
    1:  bx lr
    """
    report = harden(project, {"f.s": source}, options={"model": model})
    assert report.exit_status == 1
    places = {(c.location.file, c.location.line) for c in report.causes if c.kind == "timing"}
    assert places == {("f.s", line_of(project.folder / "f.s", "here"))}


def test_code_that_cannot_be_rewritten_is_named(project):
    source = ".syntax unified\n.global f\nf: mov r3, pc\nldm r1, {r2, r3}\nbx lr\n"
    report = harden(project, {"f.s": source})
    assert (report.exit_status, report.files) == (1, ())
    assert report.notes == (
        "f.s cannot be rewritten, as 'mov r3, pc' depends on where the code lies",
    )


def test_a_result_that_depends_on_the_layout_is_no_pass(project):
    source = """
        .syntax unified
        .global f
        .type f, %function
    f:  ldr r2, [r1]
        ldr r2, [r1, #4]
        ldr r2, =f
        ldr r3, =1f
        subs r3, r2
        str r3, [r0]
    1:  bx lr
    """
    report = harden(project, {"f.s": source})
    assert report.exit_status == 3
    assert "gives another y[0] than the original" in report.reason


def test_a_crash_gives_a_report(project):
    report = harden(project, {"f.c": "void f(void) { *(volatile int *)0x70000000 = 1; }"})
    assert report.exit_status == 3
    assert "f.c:1" in json.loads((project.folder / "out/report.json").read_text())["reason"]


def test_files_of_the_users_are_never_replaced(project):
    own = project.write("out/f.s", "@ mine\n")
    with pytest.raises(leakbench.InputError, match="could replace this file"):
        harden(project, {"f.c": COPY})
    assert own.read_text() == "@ mine\n"


def test_a_second_run_replaces_the_first(project):
    assert harden(project, {"f.c": COPY}).verdict == "pass"
    assert harden(project, {"g.c": COPY}).verdict == "pass"
    assert [path.name for path in project.folder.glob("out/*.s")] == ["g.s"]


def test_flags_from_compile_commands(project):
    project.write("src/config.h", "#define LAST 1\n")
    project.write("src/f.c", COPY.replace("[1]", "[LAST]"))
    command = "clang -Os -std=c11 -include config.h -c f.c"
    entry = {"directory": str(project.folder / "src"), "file": "f.c", "command": command}
    project.write("build/compile_commands.json", json.dumps([entry]))
    campaign = project.campaign("f", firmware={"sources": "src/f.c", "compile_commands": "build"})
    assert leakbench.harden(campaign, project.folder / "out", jobs=1).verdict == "pass"


def test_an_elf_is_refused(project):
    with pytest.raises(leakbench.InputError, match="harden rewrites sources"):
        leakbench.harden(project.campaign(), project.folder / "out")
