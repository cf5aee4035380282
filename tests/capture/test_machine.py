"""Randomness, devices, memory and setup, and what is said when the firmware fails."""

import pytest

from tests.project import SPECIMENS, line_of, output, secret

ASSEMBLY = SPECIMENS[1]
BOARD_WORD = {"word": "board_random_word"}


@pytest.mark.parametrize(
    ("function", "cause", "marker"),
    [
        ("undefined", "undefined instruction", "UNDEFINED"),
        ("wild_read", "unmapped read at 0x60000000", "WILD READ"),
        ("writes_flash", "write to read-only memory at 0x08000000", "FLASH WRITE"),
        ("endless", "no return within the step limit of 5000", "ENDLESS"),
        ("deep_stack", "stack overflow", "DEEP STACK"),
    ],
)
def test_a_fault_names_its_cause_function_line_and_address(project, function, cause, marker):
    report = project.run(function, call={"max_steps": 5000}, memory={"stack_size": 512})
    assert (report.verdict, report.exit_status, report.tests) == ("inconclusive", 3, ())
    assert report.reason.startswith(cause)
    assert f" in {function} (" in report.reason
    assert f"{ASSEMBLY.name}:{line_of(ASSEMBLY, marker)}, 0x0800" in report.reason


def test_a_fault_in_a_setup_function(project):
    assert " in undefined (" in project.run(call={"setup": "undefined"}).reason


@pytest.mark.parametrize(("last", "verdict"), [("", "leak"), ("for (;;);", "inconclusive")])
def test_a_rare_long_trace_is_told_from_a_rare_hang(project, last, verdict):
    source = f"""
        void f(int *y, volatile int *x)
        {{
            if ((x[0] ^ x[1]) == 77) {{ for (int i = 0; i < 80000; i++) x[0]; {last} }}
        }}
    """
    report = project.run(
        "f",
        firmware=project.sources({"a.c": source}),
        call={"max_steps": 1_000_000},
        data={"x": secret(below=100, fixed=0), "y": output()},
        test={"traces": 1000},
    )
    assert report.verdict == verdict
    assert ("step limit of 1000000" in (report.reason or "")) == bool(last)


def test_warnings_about_the_firmware(project):
    assert project.run().warnings == ()
    assert project.run("clobbers").warnings == ("clobbers clobbers callee-saved registers: r4, r9",)
    assert "before its next word was ready" in project.run("hasty_rng").warnings[0]
    assert "board_random_word was never called" in project.run(randomness=BOARD_WORD).warnings[0]


def test_the_f303_has_no_rng(project):
    project.campaign()
    report = project.run("hasty_rng", firmware={"elf": "specimens.elf", "chip": "stm32f303"})
    assert report.reason.startswith("unmapped read at 0x50060808")


def test_a_replaced_function_gives_fresh_masks(project):
    tables = {"reference": project.model("x", "x"), "test": {"model": "value"}}
    report = project.run("remask", randomness=BOARD_WORD, **tables)
    assert (report.verdict, report.random_bytes, report.warnings) == ("pass", 4, ())


@pytest.mark.parametrize(("value", "verdict"), [("random", "pass"), (7, "leak")])
def test_masks_from_a_device_register(project, value, verdict):
    devices = {"trng": {"address": 0x4000_1000, "value": value}}
    assert project.run("remask", devices=devices, test={"model": "value"}).verdict == verdict


def test_a_constant_device_can_span_a_block_and_replace_the_chips_own(project):
    report = project.run(
        "read_word",
        [0x5006_0808, "x"],
        call={"returns": "y"},
        data={"x": secret(), "y": output("u32", None)},
        devices={"block": {"address": 0x5006_0000, "size": 0x1000, "value": 0xC0FFEE}},
        reference=project.model("", "0xC0FFEE"),
    )
    assert report.checked_outputs == ("y",)


def test_random_functions_that_no_source_defines_are_supplied(project):
    source = """
        unsigned randomint(void);
        void randombytes(void *, unsigned);
        void f(volatile unsigned *y, volatile unsigned *x)
        {
            unsigned a = randomint(), b[2];
            randombytes(b, 8);
            y[0] = x[0] ^ a ^ b[1];
            y[1] = x[1] ^ a ^ b[1];
        }
    """
    report = project.run(
        "f",
        firmware=project.sources({"a.c": source}),
        randomness={"word": "randomint", "bytes": "randombytes"},
        reference=project.model("x", "x"),
        test={"model": "value"},
    )
    assert (report.verdict, report.random_bytes, report.warnings) == ("pass", 12, ())


def test_extra_ram(project):
    memory = {"extra_ram": [{"start": 0x6000_0000, "size": 16}]}
    assert project.run("wild_read", memory=memory).traces == 400


def test_setup_runs_first_untraced_and_inputs_are_written_after_it(project):
    data = {"x": secret("u32[4]", None, symbol="state"), "t": {"role": "public", "type": "u32[4]"}}
    data["t"] |= {"symbol": "table", "value": 3}
    tables = {"data": data, "reference": project.model("x", "{'t': x + 3}")}
    plain = project.run("add_state_to_table", [], **tables)
    prepared = project.run("add_state_to_table", [], call={"setup": "fill_table"}, **tables)
    assert (prepared.checked_outputs, prepared.instructions) == (("t",), plain.instructions)


def test_an_output_at_a_symbol_starts_as_zeros(project):
    data = {"x": secret(), "y": output("u32[4]", None, symbol="state")}
    report = project.run("ignores", ["x"], data=data, reference=project.model("", "0"))
    assert report.checked_outputs == ("y",)
