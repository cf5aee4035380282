"""The campaigns of the masking library, and SecAnd in plain C beside it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import leakbench
from leakbench.capture.image.toolchain import FIRMWARE
from tests.firmware.bundled import STRICT, assert_passes, both_compilers, build, evaluate
from tests.project import NEEDS_GCC

LEFTOVERS = Path(__file__).parent / "leftovers" / "leftovers.toml"


@both_compilers
def test_secand_in_c_leaks_through_transitions(compiler):
    report = evaluate(build("gadgets/secand-c", compiler, traces=2_000))

    assert report.verdict == "leak"
    assert {finding.location.function for finding in report.findings} == {"secand"}
    assert "value" not in {finding.effect for finding in report.findings}


@both_compilers
def test_secand_in_c_is_right_as_an_algorithm(compiler):
    assert_passes(evaluate(build("gadgets/secand-c", compiler, traces=20_000, model="value")))


@pytest.mark.parametrize("name", ["gadgets/secand", "gadgets/random-mod-q", "gadgets/keccak"])
@both_compilers
def test_hardened_gadget_passes_and_leaks_with_masks_off(name, compiler):
    assert_passes(evaluate(build(name, compiler, traces=4_096, model=STRICT)))


def test_no_assembly_function_leaves_a_share_behind():
    bench = build(LEFTOVERS)
    paths = [*FIRMWARE.glob("lib/*/*.S"), *FIRMWARE.glob("examples/papers/*.S")]
    sources = "".join(path.read_text() for path in paths)
    functions = set(re.findall(r"^(?:begin_function|    combine) (\w+)", sources, re.MULTILINE))

    report = evaluate(bench)

    assert not [name for name in functions if not bench.firmware.elf.has(name)]
    assert {finding.location.function for finding in report.findings} == {"control"}


def test_nor_with_three_shares():
    report = evaluate(build(LEFTOVERS, changes={"firmware": {"defines": {"MASKED_SHARES": 3}}}))

    assert {finding.location.function for finding in report.findings} == {"control"}


@pytest.mark.parametrize("file", ["overwrites.toml", "repeats.toml"])
def test_an_output_may_hold_the_other_share_and_an_input_repeat_a_mask(file):
    report = evaluate(build(LEFTOVERS.with_name(file)))

    assert (report.verdict, report.controls["masks_off"]) == ("pass", "leak")


@NEEDS_GCC
def test_a_copy_of_the_library_needs_only_its_generator(tmp_path):
    folder = shutil.copytree(FIRMWARE / "lib" / "masked", tmp_path / "masked")
    shutil.copy(FIRMWARE / "lib" / "leakbench.h", folder)
    link = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-O2", "-nostdlib", "-r", "-o", "all.o"]

    subprocess.run([*link, *folder.glob("*.[cS]")], cwd=folder, check=True)

    missing = subprocess.check_output(["arm-none-eabi-nm", "-uj", "all.o"], cwd=folder, text=True)
    assert set(missing.split()) - {"memcpy", "memset"} == {"leakbench_random_word"}


@both_compilers
def test_a_second_generator_gets_advice(project, compiler):
    source = "unsigned leakbench_random_word(void) { return 4; }\nvoid sound(void) {}\n"
    campaign = project.campaign(firmware=project.sources({"own.c": source}, compiler=compiler))

    with pytest.raises(leakbench.InputError, match="leakbench supplies this generator"):
        leakbench.run(campaign)
