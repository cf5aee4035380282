"""A replaced generator behaves as the real one would."""

import pytest

import leakbench
from tests.project import COMPILERS, NEEDS_GCC, output, secret

PRELUDE = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
# The shares meet under the mask: a pass needs all its bits fresh, and the reference needs success.
GADGET = """
    void f(volatile uint32_t *y, volatile uint32_t *x)
    {{
        struct {{ uint32_t before, mask[2], after; }} m = {{ 1, {{ 0, 0 }}, 2 }};
        if (!({succeeds}) || m.before != 1 || m.after != 2) return;
        volatile uint32_t t = x[0] ^ m.mask[1];
        y[0] = t ^ x[1];
        y[1] = m.mask[1];
    }}
"""
FILL = "for (size_t i = 0; i < n; i++) ((volatile char *)p)[i] = 4;"
DECLARED = {
    "status": ("int g(uint8_t *, size_t);", "g((uint8_t *)m.mask, 8) == 0"),
    "one is success": ("int g(void *p, int n);", "g(m.mask, 8) == 1"),
    "length": ("long g(void *, size_t, unsigned flags);", "g(m.mask, 8, 0) == 8"),
    "pointer": ("void *g(void *, size_t);", "g(m.mask, 8) == m.mask"),
    "bool": ("bool g(void *, size_t);", "g(m.mask, 8)"),
    "context": ("int g(void *, unsigned char *, size_t);", "!g(&m, (uint8_t *)m.mask, 8)"),
    "length first": ("void g(void *, size_t, uint8_t *);", "(g(&m, 8, (uint8_t *)m.mask), 1)"),
    "long length": ("int g(uint8_t *, unsigned long long);", "!g((uint8_t *)m.mask, 8)"),
    "more on the stack": (
        "int g(void *ctx, uint8_t *, size_t, const char *label, size_t);",
        '!g(&m, (uint8_t *)m.mask, 8, "mask", 4)',
    ),
    "words": ("void g(uint32_t *, size_t n);", "(g(m.mask, 2), 1)"),
    "fixed length": ("void g(uint32_t out[2]);", "(g(m.mask), 1)"),
    "enum": ("enum e { BAD = 3, GOOD = 0x5a }; enum e g(void *, int);", "g(m.mask, 8) == GOOD"),
}


def run(project, files, randomness, **firmware):
    return project.run(
        "f",
        firmware=project.sources(
            {name: PRELUDE + text for name, text in files.items()}, **firmware
        ),
        randomness=randomness,
        reference=project.model("x", "x"),
        test={"model": "value"},
    )


def kinds(report):
    return [reason.kind.value for reason in report.reasons]


@pytest.mark.parametrize("shape", DECLARED)
def test_a_declared_generator_fills_its_buffer_and_succeeds(project, shape):
    declaration, succeeds = DECLARED[shape]
    report = run(project, {"a.c": declaration + GADGET.format(succeeds=succeeds)}, {"bytes": "g"})
    assert (report.verdict, report.random_bytes) == ("pass", 8)


@pytest.mark.parametrize(
    ("definition", "succeeds"),
    [
        (f"int g(void *p, size_t n) {{ {FILL} return 0x1234; }}", "g(m.mask, 8) == 0x1234"),
        (
            f"char *g(char *p, size_t n) {{ {FILL} return p + n; }}",
            "g((char *)m.mask, 8) == (char *)&m.after",
        ),
        (f"void g(uint32_t *p, size_t n) {{ {FILL} }}", "(g(m.mask, 8), 1)"),
        (f"void g(void *p) {{ size_t n = 8; {FILL} }}", "(g(m.mask), 1)"),
    ],
)
def test_the_real_function_is_asked_what_its_prototype_does_not_tell(project, definition, succeeds):
    caller = definition.partition("{")[0] + ";" + GADGET.format(succeeds=succeeds)
    report = run(project, {"a.c": caller, "b.c": definition}, {"bytes": "g"})
    assert (report.verdict, report.random_bytes, report.warnings) == ("pass", 8, ())


def test_a_guess_is_told_and_the_campaign_can_overrule_it(project):
    files = {"a.c": "int g(void *, int);" + GADGET.format(succeeds="g(m.mask, 8) == 1")}
    assert "g returns 1" in run(project, files, {"bytes": "g"}).warnings[0]
    assert run(project, files, {"bytes": "g", "returns": {"g": 1}}).warnings == ()
    assert "wrong output" in run(project, files, {"bytes": "g", "returns": {"g": -1}}).reason
    with pytest.raises(leakbench.InputError, match="'g' takes no length"):
        run(project, {"a.c": "void g(char *); void f(char *y) { g(y); }"}, {"bytes": "g"})


@pytest.mark.parametrize(
    ("declaration", "succeeds", "count"),
    [
        ("uint64_t g(void *ctx);", "(m.mask[1] = g(&m) >> 32, 1)", 8),
        ("int g(void *handle, uint32_t *out);", "g(0, &m.mask[1]) == 0", 4),
        ("struct s { uint32_t a; } g(void);", "(m.mask[1] = g().a, 1)", 4),
        ("struct s { uint32_t a, b; } g(void);", "(m.mask[1] = g().b, 1)", 8),
        ("union u { uint32_t a[3]; } g(void *ctx);", "(m.mask[1] = g(&m).a[2], 1)", 12),
        ("uint32_t g(uint32_t *state);", "(m.mask[1] = g(&m.before), 1)", 4),
        (
            "uint16_t g(void);",
            "(m.mask[0] = g()) >> 16 == 0 && (m.mask[1] = m.mask[0] | (uint32_t)g() << 16, 1)",
            4,
        ),
    ],
)
def test_words_of_any_width_and_through_a_pointer(project, declaration, succeeds, count):
    report = run(project, {"a.c": declaration + GADGET.format(succeeds=succeeds)}, {"word": "g"})
    assert (report.verdict, report.random_bytes) == ("pass", count)


@pytest.mark.parametrize(
    ("kind", "declaration", "call", "problem"),
    [
        ("word", "float g(void);", "g()", "floating-point"),
        ("bytes", "int g(double, void *, int);", "g(1, &m, 4)", "floating-point"),
        ("bytes", "struct s { int a, b; } g(void *, int);", "g(&m, 4).a", "returns a struct"),
        ("bytes", "int g(int, int, int, char *, int);", "g(1, 2, 3, 0, 4)", "on the stack"),
        ("bytes", "int g(void *, int, int, int, char *);", "g(0, 1, 2, 4, 0)", "on the stack"),
    ],
)
def test_a_signature_that_cannot_be_kept_is_refused(project, kind, declaration, call, problem):
    with pytest.raises(leakbench.InputError, match=problem):
        run(project, {"a.c": declaration + GADGET.format(succeeds=call)}, {kind: "g"})


@pytest.mark.parametrize(("bits", "told"), [({}, ["generator_ignores_number"]), ({"g": 32}, [])])
def test_a_bound_that_the_replacement_ignores_is_told(project, bits, told):
    source = "uint32_t g(uint32_t below);" + GADGET.format(succeeds="(m.mask[1] = g(2), 1)")
    assert kinds(run(project, {"a.c": source}, {"word": "g", "bits": bits})) == told


@pytest.mark.parametrize(
    ("fill", "expected", "unwritten"),
    [
        ("g(z, 8)", [], 0),
        ("g(z + 1, 4)", [], 4),
        ("g(z + 1, 5)", ["overrun"], 4),
        ("g(z - 1, 12)", ["overrun"], 0),
        ("g(z + 9, 0)", ["output_unwritten"], 8),
    ],
)
def test_what_a_generator_fills_counts_as_written(project, fill, expected, unwritten):
    source = f"""void g(void *, int);
        void f(volatile int *y, volatile int *x, int *z) {{ {fill}; y[0] = x[0]; y[1] = x[1]; }}"""
    report = project.run(
        "f",
        ["y", "x", "z"],
        data={"x": secret(), "y": output(), "z": output("u32[2]", None)},
        firmware=project.sources({"a.c": source}),
        randomness={"bytes": "g"},
        test={"model": "value"},
    )
    assert kinds(report) == expected
    assert report.coverage["unwritten"].get("z", {"bytes": 0})["bytes"] == unwritten


def test_a_narrow_word_is_extended_as_its_caller_expects(project):
    source = "signed char g(void); int f(void) { int a = g(); return a / 256; }"
    report = project.run(
        "f",
        ["x"],
        call={"returns": "y"},
        data={"x": secret(), "y": output("u32", None)},
        firmware=project.sources({"a.c": source}, cflags="-O1"),
        randomness={"word": "g"},
        reference=project.model("", "0"),
    )
    assert (report.checked_outputs, report.random_bytes) == (("y",), 1)


WHOLE_WORD = "uint32_t g(void);" + GADGET.format(succeeds="(m.mask[1] = g(), 1)")
SHORT = "uint32_t g(void) { static uint32_t s; return (s = s * 1664525 + 1013904223) >> 8; }"


@pytest.mark.parametrize(
    ("definition", "bits", "verdict", "is_told"),
    [
        (SHORT, {}, "leak", True),
        (SHORT, {"g": 32}, "pass", False),
        (SHORT.replace(" >> 8", ""), {}, "pass", False),
        ("uint32_t g(void) { static uint32_t count; return count++; }", {}, "pass", False),
        ("", {"g": 24}, "leak", False),
    ],
    ids=["narrow", "overruled", "wide", "placeholder", "stated"],
)
def test_a_word_has_no_more_bits_than_the_real_one(project, definition, bits, verdict, is_told):
    report = run(project, {"a.c": WHOLE_WORD, "b.c": definition}, {"word": "g", "bits": bits})
    assert (report.verdict, "generator_narrow" in kinds(report)) == (verdict, is_told)


def test_rand_is_never_negative(project):
    source = "int rand(void);" + GADGET.format(succeeds="rand() >= 0")
    assert run(project, {"a.c": source}, {"word": "rand"}).checked_outputs == ("y",)


@NEEDS_GCC
def test_a_clone_in_an_elf_counts_as_an_inlined_copy(project):
    source = """
        unsigned g(void) { return 4; }
        unsigned clone(void) __asm__("g.constprop.0");
        __attribute__((noipa)) unsigned clone(void) { return 4; }
        void f(volatile int *y, volatile int *x) { *y = *x ^ clone(); }
    """
    report = project.run("f", firmware={"elf": project.link(source)}, randomness={"word": "g"})
    assert (report.verdict, kinds(report).count("generator_inlined")) == ("inconclusive", 1)


INLINED = GADGET.format(succeeds="(m.mask[0] = g(), m.mask[1] = g(), 1)")
COUNTER = "uint32_t g(void) { static uint32_t state; return state = state * 5 + 1; }"


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    "definition",
    [COUNTER, "static inline __attribute__((always_inline)) uint32_t g(void) { return 4; }"],
)
def test_a_generator_is_kept_from_being_inlined(project, compiler, definition):
    source = definition + INLINED.replace("void f", "static void f")
    report = run(project, {"a.c": source + "void *use = f;"}, {"word": "g"}, compiler=compiler)
    assert (report.verdict, report.random_bytes) == ("pass", 8)
    assert kinds(report) == ["generator_kept_out_of_line"]


@NEEDS_GCC
@pytest.mark.parametrize(("function", "verdict"), [("f", "leak"), ("copy", "inconclusive")])
def test_inlined_copies_in_an_elf_explain_a_leak_and_bar_a_pass(project, function, verdict):
    copy = "void copy(volatile int *y, volatile int *x) { *y = *x ^ g(); }"
    elf = project.link(PRELUDE + COUNTER + INLINED + copy)
    tables = {"randomness": {"word": "g"}, "test": {"model": "value"}}
    report = project.run(function, firmware={"elf": elf}, **tables)
    assert report.verdict == verdict
    assert "generator_inlined" in kinds(report)


@pytest.mark.usefixtures("short_sleeps")
def test_a_board_gets_the_same_stand_in(project):
    source = "int g(void *, unsigned char *, size_t); uint64_t h(void);" + GADGET.format(
        succeeds="g(0, (uint8_t *)m.mask, 8) == 1 && (m.mask[1] ^= h() >> 32, 1)"
    )
    report = project.run(
        "f",
        firmware=project.sources({"a.c": PRELUDE + source}),
        randomness={"bytes": "g", "word": "h"},
        reference=project.model("x", "x"),
        test={"traces": 8},
        options={"target": "cw-f303", "simulate_board": True},
    )
    assert (report.checked_outputs, report.random_bytes) == (("y",), 16)
