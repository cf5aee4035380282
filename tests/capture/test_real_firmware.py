"""What firmware does around a gadget: start-up, layouts, C++, devices, and other cores."""

import pytest

import leakbench
from tests.project import COMPILERS, NEEDS_GCC, output, secret

REGISTER = "#include <stdint.h>\n#define REG(address) (*(volatile uint32_t *)(address))\n"
COPY = "y[0] = x[0]; y[1] = x[1];"
SIGNATURE = "(volatile unsigned *y, volatile unsigned *x)"


def returns(project, expected, function="f", call=None, **tables):
    """The report of a function that must return `expected` in every trace."""
    report = project.run(
        function,
        ["x"],
        call={"returns": "y", **(call or {})},
        data={"x": secret(), "y": output("u32", None)},
        reference=project.model("", expected),
        **tables,
    )
    assert report.checked_outputs == ("y",), report.reason
    return report


def in_c(project, body, more="", **keys):
    return project.sources({"a.c": f"{REGISTER}{more}\nuint32_t f(void) {{ {body} }}"}, **keys)


CONSTRUCTORS = """
    volatile unsigned n;
    __attribute__((constructor)) static void third(void) { n = n * 10 + 3; }
    __attribute__((constructor(300))) static void second(void) { n = n * 10 + 2; }
    __attribute__((constructor(200))) static void first(void) { n = n * 10 + 1; }
    __attribute__((destructor)) static void last(void) { n = 0; }
    void prepare(void) { n = n * 10 + 4; }
"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_constructors_run_in_order_before_the_setup(project, compiler):
    firmware = in_c(project, "return n;", CONSTRUCTORS, compiler=compiler)
    returns(project, 1234, firmware=firmware, call={"setup": "prepare"})
    returns(project, 4, firmware=firmware, call={"setup": "prepare", "constructors": False})


@NEEDS_GCC
def test_an_elfs_constructors_run_and_one_that_fails_is_named(project):
    source = CONSTRUCTORS + "unsigned f(void) { return n; }"
    returns(project, 123, firmware={"elf": project.link(source)})
    source += "__attribute__((constructor)) void spi(void) { *(volatile int *)0x40003800 = 1; }"
    assert " in spi (" in project.run("f", firmware={"elf": project.link(source)}).reason


@pytest.mark.usefixtures("short_sleeps")
def test_constructors_run_on_a_board(project):
    options = {"target": "cw-f303", "simulate_board": True}
    firmware = in_c(project, "return n;", CONSTRUCTORS)
    returns(project, 123, firmware=firmware, test={"traces": 8}, options=options)


@NEEDS_GCC
@pytest.mark.parametrize(
    ("data", "bss"),
    [(0x2001_FFF0, 0x2000_0000), (0x2001_0000, 0x2001_FF00), (0x1000_0000, 0x6000_0000)],
)
def test_the_stack_finds_room_in_any_layout(project, data, bss):
    source = """
        volatile int one = 1, zeros[16];
        int f(void) { volatile int big[9000]; for (int i = 0; i < 9000; i += 7) big[i] = 9;
                      return one + zeros[15]; }
    """
    script = f"""SECTIONS {{ .text 0x08000000 : {{ *(.text*) }}
        .data {data} : AT(0x08001000) {{ *(.data*) }} .bss {bss} (NOLOAD) : {{ *(.bss*) }} }}"""
    returns(project, 1, firmware={"elf": project.link(source, script)})


@pytest.mark.parametrize("compiler", COMPILERS)
def test_sections_of_a_projects_own(project, compiler):
    more = """
        __attribute__((section(".ccmram"))) volatile int five = 5;
        __attribute__((section(".ramfunc"), noinline)) int twice(int a) { return 2 * a; }
    """
    returns(project, 12, firmware=in_c(project, "return twice(++five);", more, compiler=compiler))


CPP = f"""
    #include <cstdint>
    #include <cstring>
    #include "leakbench.h"
    namespace rng {{ std::uint64_t next(); }}
    namespace masking {{
    struct Table {{
        volatile unsigned key;
        Table() {{ key = 7; }}
        virtual ~Table() {{}}
    }} table;
    template <int N> __attribute__((noinline)) void join{SIGNATURE} {{ y[0] = x[0] ^ x[N]; }}
    void copy{SIGNATURE} {{ if (table.key == 7 && rng::next() + 1) join<1>(y, x); }}
    void copy(int) {{}}
    static void hidden{SIGNATURE} {{ {COPY} leakbench_random_word(); }}
    }}
"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_cpp_is_built_and_named_as_in_its_source(project, compiler):
    project.write("a.cpp", CPP)
    firmware = {"sources": "a.cpp", "compiler": compiler, "cflags": "-std=c99"}
    tables = {"firmware": firmware, "randomness": {"word": "rng::next"}, "test": {"model": "value"}}
    assert "'masking::copy(int)'" in project.refusal("masking::copy", **tables)
    report = project.run("masking::copy(unsigned int volatile*,unsigned int volatile*)", **tables)
    assert {finding.location.function for finding in report.findings} == {"masking::join<1>"}
    assert report.random_bytes == 8
    assert project.run("masking::hidden", **tables).verdict == "pass"


def test_a_label_that_is_called_is_a_function_and_a_loops_is_not(project):
    source = """
        .syntax unified; .thumb; .global f
        f:  push {lr}
        again: ldr r2, [r1]; ldr r3, [r1, #4]; eors r2, r3
            bl direct
            ldr r3, =pointed + 1; blx r3
            pop {pc}
        direct: nop
        inner: mvns r2, r2; bx lr
        pointed: mvns r2, r2; bx lr
    """
    report = project.run("f", firmware=project.sources({"a.S": source}), test={"model": "value"})
    places = sorted((finding.location for finding in report.findings), key=lambda at: at.address)
    assert [place.function for place in places] == ["f", "direct", "pointed"]


BIT = """
    volatile uint32_t w[2];
    #define BIT(p, n) (0x22000000 + ((uint32_t)(p) << 5 & 0x1ffffff) + 4 * (n))
"""


def test_bit_banding_at_any_width_and_with_a_bit_that_differs_by_trace(project):
    body = """
        uint32_t n = leakbench_random_word() % 64;
        REG(BIT(w, n)) = 0xff;
        if (w[n / 32] != 1u << n % 32 || w[1 - n / 32]) return 0;
        if (*(volatile int8_t *)BIT(w, n) != 1) return 0;
        w[0] = -1, *(volatile uint8_t *)BIT(w, 9) = 0xfe;
        return w[0] ^ REG(BIT(w, 9));
    """
    returns(project, 0xFFFF_FDFF, firmware=in_c(project, body, f'#include "leakbench.h"\n{BIT}'))


def test_bits_of_two_shares_meet_on_the_bus(project):
    source = f"{REGISTER}{BIT}\nvoid f{SIGNATURE} {{ REG(BIT(x, 0)); REG(BIT(x, 32)); }}"
    report = project.run("f", firmware=project.sources({"a.c": source}))
    assert "bus" in {finding.effect for finding in report.findings}


@pytest.mark.parametrize(("bit", "verdict"), [(47, "pass"), (48, "inconclusive")])
def test_coverage_follows_a_bit_to_its_buffer(project, bit, verdict):
    body = f"REG(BIT(y, 0)) = REG(BIT(x, 0)); REG(BIT(y, {bit})) = REG(BIT(x, 32));"
    firmware = project.sources({"a.c": f"{REGISTER}{BIT}\nvoid f{SIGNATURE} {{ {body} }}"})
    data = {"x": secret(), "y": output("u8[6]", None)}
    report = project.run("f", data=data, firmware=firmware, test={"model": "value"})
    assert (report.verdict, report.coverage["unread"]["x"]["ranges"]) == (verdict, [[1, 4], [5, 8]])
    assert [each["first"] for each in report.coverage["overruns"]] == [6] * (bit == 48)


@pytest.mark.parametrize(
    ("chip", "rcc", "cfgr", "flash"),
    [
        ("stm32f303", 0x4002_1000, 4, 0x4002_2000),
        ("stm32f407", 0x4002_3800, 8, 0x4002_3C00),
        ("stm32l4r5", 0x4002_1000, 8, 0x4002_2000),
    ],
)
def test_clock_set_up_ends(project, chip, rcc, cfgr, flash):
    clocks = f"""
        void clocks(void) {{
            REG(0x42000000 + 32 * {rcc & 0xFFFFF} + 4 * 16) = 1;
            while (!(REG({rcc}) & 1 << 17));
            REG({rcc}) &= ~(1 << 24);
            while (REG({rcc}) & 1 << 25);
            REG({rcc}) |= 1 << 24;
            while (!(REG({rcc}) & 1 << 25));
            *(volatile uint8_t *){flash} = 5;
            while ((REG({flash}) & 15) != 5);
            REG({rcc + cfgr}) |= 2;
        }}
    """
    firmware = in_c(project, f"return REG({rcc + cfgr});", clocks, chip=chip)
    returns(project, 0b1010, firmware=firmware, call={"setup": "clocks", "max_steps": 1000})


@pytest.mark.parametrize(
    ("chip", "last_port", "uart", "status", "data"),
    [
        ("stm32f303", 0x4800_1400, 0x4001_3800, 0x1C, 0x28),
        ("stm32f407", 0x4002_2000, 0x4000_4400, 0, 4),
        ("stm32l4r5", 0x4800_2000, 0x4000_8000, 0x1C, 0x28),
    ],
)
def test_pins_and_a_console_can_be_set_up(project, chip, last_port, uart, status, data):
    body = f"""
        REG({last_port}) |= 1;
        for (const char *c = "hello"; *c; REG({uart + data}) = *c++)
            while (!(REG({uart + status}) & 1 << 7));
        return REG({uart + status}) & 0xff;
    """
    returns(project, 0xC0, firmware=in_c(project, body, chip=chip), call={"max_steps": 1000})


def test_the_l4r5_has_640_kib_in_one_piece(project):
    firmware = in_c(
        project, "return ++big[599999];", "volatile char big[600000];", chip="stm32l4r5"
    )
    returns(project, 1, firmware=firmware)


def test_systick_and_the_cycle_counter_keep_time_together(project):
    start = """
        void start(void) {
            for (volatile int i = 0; i < 100; i++);
            REG(0xe000e014) = 999, REG(0xe000e018) = 0, REG(0xe000e010) = 5, REG(0xe0001004) = 5000;
        }
    """
    body = """
        for (int i = 0; i < 3; i++) while (!(REG(0xe000e010) & 1 << 16));
        return REG(0xe0001004) / 100 * 1000 + REG(0xe000e018) / 100;
    """
    returns(project, 80_009, firmware=in_c(project, body, start), call={"setup": "start"})


def test_special_registers_barriers_and_atomics(project):
    body = r"""
        uint32_t a, b, c;
        __asm__ volatile("msr basepri, %3; msr basepri_max, %4; msr basepri_max, %5; dmb; dsb; isb;"
                         "mrs %0, basepri; msr psp, %5; mrs %1, psp; mrs %2, control; wfi; sev;"
                         "msr control, %2; mrs r12, msp; msr msp, r12; clrex"
                         : "=&r"(a), "=&r"(b), "=&r"(c) : "r"(0x40), "r"(0x20), "r"(0x83) : "r12");
        return a << 16 | b << 8 | c | __atomic_add_fetch(&n, 3, __ATOMIC_SEQ_CST);
    """
    returns(project, 0x20_8004, firmware=in_c(project, body, "uint16_t n = 1;"))


def test_semihosting_output_is_ignored_with_a_warning_and_the_rest_stops(project):
    call = (
        'register int r0 __asm__("r0") = {}; __asm__ volatile("bkpt 0xab" : "+r"(r0)); return r0;'
    )
    report = returns(project, 0, firmware=in_c(project, call.format(5)))
    assert any("semihosting call in f (a.c" in warning for warning in report.warnings)
    report = project.run("f", firmware=in_c(project, call.format(0x18)))
    assert report.reason.startswith("semihosting other than console output")


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("cpu", "name"), [("m0plus", "M0+"), ("m3", "M3"), ("m7", "M7"), ("m33", "M33")]
)
def test_code_for_another_core_says_so(project, compiler, cpu, name):
    flags = [f"-mcpu=cortex-{cpu}", *["-mfloat-abi=soft"] * (compiler == "gcc")]
    firmware = project.sources(
        {"a.c": f"void f{SIGNATURE} {{ {COPY} }}"}, compiler=compiler, cflags=flags
    )
    (warning,) = project.run("f", firmware=firmware, test={"model": "value"}).warnings
    assert name in warning
    assert warning.endswith(": a.c")


@NEEDS_GCC
def test_a_crash_on_another_cores_instruction_says_so(project):
    source = 'void f(void) { __asm__("lda r0, [r0]"); }'
    report = project.run("f", firmware={"elf": project.link(source, cpu="cortex-m33")})
    assert report.reason.startswith("undefined instruction")
    assert "Cortex-M33" in report.warnings[0]


@NEEDS_GCC
def test_a_source_that_is_newer_than_the_elf_is_not_quoted(project):
    source = f"void f{SIGNATURE} {{ y[0] = x[0] ^ x[1]; }}"
    campaign = project.campaign("f", firmware={"elf": project.link(source)})
    assert leakbench.run(campaign).findings[0].location.source == source
    project.write("linked.c", "/* something else */")
    place = leakbench.run(campaign).findings[0].location
    assert (place.file, place.line, place.source) == ("linked.c", 1, "")
