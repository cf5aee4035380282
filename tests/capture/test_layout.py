"""Each layout is what C code with the matching declaration reads."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import leakbench
from leakbench.capture.campaign.data_table import Data
from leakbench.capture.inputs.layout import Packing
from leakbench.common.validation import validated
from tests.project import XOR, Project, output, secret

SOURCE = """
#include <stdint.h>
#define EACH(n) for (int i = 0; i < (n); i++)

void consecutive(uint16_t *y, int16_t x[3][4]) { EACH(4) y[i] = x[0][i] + x[1][i] + x[2][i]; }
void interleaved(uint16_t *y, int16_t x[4][3]) { EACH(4) y[i] = x[i][0] + x[i][1] + x[i][2]; }
void padded(uint16_t *y, int16_t x[3][10]) { EACH(4) y[i] = x[0][i] + x[1][i] + x[2][i]; }
void strided(uint16_t *y, int16_t x[3][4][2])
{
    EACH(4) y[i] = x[0][i][0] + x[1][i][0] + x[2][i][0];
}
void blocks(uint16_t *y, int16_t x[2][3][2])
{
    EACH(4) y[i] = x[i / 2][0][i % 2] + x[i / 2][1][i % 2] + x[i / 2][2][i % 2];
}
void spaced_blocks(uint16_t *y, int16_t x[2][4][2])
{
    EACH(4) y[i] = x[i / 2][0][i % 2] + x[i / 2][1][i % 2] + x[i / 2][2][i % 2];
}
void separate(uint16_t *y, int16_t *c, int16_t *a, int16_t *b)
{
    EACH(4) y[i] = a[i] + b[i] + c[i];
}

void planes(uint8_t *y, uint32_t x[2][2][3])
{
    EACH(64) for (int bit = 0; bit < 3; bit++)
        y[i] |= ((x[0][i / 32][bit] ^ x[1][i / 32][bit]) >> i % 32 & 1) << bit;
}
void interleaved_planes(uint8_t *y, uint32_t x[2][3][2])
{
    EACH(64) for (int bit = 0; bit < 3; bit++)
        y[i] |= ((x[i / 32][bit][0] ^ x[i / 32][bit][1]) >> i % 32 & 1) << bit;
}

void twelve_bits(uint16_t *y, uint8_t x[2][6])
{
    EACH(4) for (int s = 0; s < 2; s++) {
        const uint8_t *p = x[s] + i / 2 * 3;
        y[i] += i % 2 ? p[1] >> 4 | p[2] << 4 : p[0] | (p[1] & 15) << 8;
    }
}
#define LEFT(w, n) ((w) << (n) | (w) >> (32 - (n)))
void rotated(uint32_t *y, uint32_t x[3]) { *y = x[0] ^ LEFT(x[1], 5) ^ LEFT(x[2], 10); }
void counted(uint32_t *y, uint32_t *x, int n, int order) { EACH(n) *y ^= x[i]; *y += order; }

struct context { uint8_t tag; uint32_t key[2]; uint16_t gap[3]; uint16_t result; };
void fields(struct context *s) { s->result = s->tag + (s->key[0] ^ s->key[1]); }

struct { uint16_t left, right; } pairs[4];
void swap_pairs(void)
{
    EACH(4) {
        uint16_t left = pairs[i].left;
        pairs[i].left = pairs[i].right;
        pairs[i].right = left;
    }
}
void negate(uint32_t x[2]) { x[1] = ~x[1]; }
void widen(int32_t *y, int16_t *x) { EACH(4) y[i] = x[i]; }
"""


@cache
def elf():
    with TemporaryDirectory() as folder:
        project = Project(Path(folder))
        firmware = project.sources({"a.c": SOURCE}, cflags="-fno-function-sections")
        return leakbench.build(project.campaign("negate", firmware=firmware), folder).read_bytes()


@pytest.fixture
def checked(project):
    """Runs a function, and returns the buffers that were right in every trace."""

    def run(function, args, data, parameters, result):
        firmware = {"elf": project.write("a.elf", elf())}
        reference = project.model(parameters, result)
        report = project.run(function, args, data=data, firmware=firmware, reference=reference)
        assert report.traces, report.reason
        return report.checked_outputs

    return run


@pytest.mark.parametrize(
    ("function", "layout"),
    [
        ("consecutive", None),
        ("interleaved", "interleaved"),
        ("padded", {"share_stride": 20}),
        ("strided", {"stride": 4}),
        ("blocks", {"block": 2}),
        ("spaced_blocks", {"block": 2, "block_stride": 16}),
    ],
)
def test_arithmetic_shares(checked, function, layout):
    x = secret("i16[4]", {"mod": 3329, "shares": 3}, layout=layout)
    data = {"x": x, "y": output("u16[4]", {"mod": 3329, "shares": 1})}
    assert checked(function, ["y", "x"], data, "x", "x") == ("y",)


def test_shares_in_separate_arguments(checked):
    x = secret("i16[4]", {"mod": 3329, "shares": 3})
    data = {"x": x, "y": output("u16[4]", {"mod": 3329, "shares": 1})}
    args = ["y", *({"data": "x", "share": share} for share in (2, 0, 1))]
    assert checked("separate", args, data, "x", "x") == ("y",)


@pytest.mark.parametrize(
    ("function", "layout"),
    [("planes", "bit_planes"), ("interleaved_planes", {"bit_planes": True, "block": 1})],
)
def test_bit_planes(checked, function, layout):
    data = {"x": secret("u32[64]", bits=3, layout=layout), "y": output("u8[64]", None)}
    assert checked(function, ["y", "x"], data, "x", "x") == ("y",)


def test_packed_fields_are_in_the_order_of_ml_kem(checked):
    x = secret("i16[4]", {"mod": 3329}, layout="packed")
    data = {"x": x, "y": output("u16[4]", {"mod": 3329, "shares": 1})}
    assert checked("twelve_bits", ["y", "x"], data, "x", "x") == ("y",)


@pytest.mark.parametrize("rotate", [5, [0, 5, -22]], ids=str)
def test_rotated_shares(checked, rotate):
    x = secret("i32", {"xor": True, "shares": 3}, layout={"rotate": rotate})
    assert checked("rotated", ["y", "x"], {"x": x, "y": output("i32", None)}, "x", "x") == ("y",)


@pytest.mark.parametrize("shares", [2, 5])
def test_the_number_of_shares_as_an_argument(project, shares):
    report = project.run(
        "counted",
        ["y", "x", {"shares_of": "x"}, {"order_of": "x"}],
        data={"x": secret(), "y": output("u32", None)},
        firmware={"elf": project.write("a.elf", elf())},
        reference=project.model("x", f"x + {shares - 1}"),
        options={"shares": shares},
    )
    assert (report.checked_outputs, report.settings["shares"]) == (("y",), shares)


@pytest.mark.parametrize(
    ("type", "bits", "layout"),
    [
        ("u16[5]", 12, {"packed": True}),
        ("i64[3]", 33, {"packed": 47, "block": 6}),
        ("u8[24]", 1, {"packed": True, "block": 1}),
        ("u64[2]", 64, {"rotate": [1, -1, 63], "stride": 11}),
        ("i8[16]", 3, {"rotate": 3, "bit_planes": True}),
    ],
    ids=str,
)
def test_each_bit_is_packed_at_its_place(type, bits, layout):
    keys = secret(type, {"xor": True, "shares": 3}, bits=bits, layout=layout)
    packing = Packing(data := validated(Data, keys, "data"))
    shares = np.random.default_rng(1).integers(0, 1 << bits, (3, 4, data.count), np.uint64)
    rows, expected = packing.pack(list(shares)), np.zeros((4, 8 * packing.size), np.uint8)
    for (share, element, bit), place in np.ndenumerate(packing.places()):
        expected[:, place] = shares[share, :, element] >> np.uint64(bit) & np.uint64(1)
    assert np.array_equal(np.unpackbits(rows, axis=1, bitorder="little"), expected)
    assert np.array_equal(packing.unpack(rows), shares)


def test_coverage_matches_the_bytes_of_rotated_shares():
    packing = Packing(validated(Data, secret(layout={"rotate": 8}), "data"))
    read = packing.by_share(np.isin(np.arange(8), [0, 7]))
    assert read.tolist() == [[True, False, False, False]] * 2


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"packed": 12}, "16 bits in u16 cannot be packed in 12"),
        ({"packed": 0}, "should be true, or the bits"),
        ({"packed": True, "rotate": 1}, "packed excludes"),
        ({"rotate": [1, 2, 3]}, "3 numbers, for 2 shares"),
        ({"rotate": "5"}, "should be a number of bits"),
    ],
)
def test_a_layout_that_cannot_be(project, layout, message):
    assert message in project.refusal(data={"x": secret("u16", layout=layout), "y": output()})


@pytest.mark.parametrize(
    ("layout", "first", "second"), [({"packed": 4}, 4, 20), ({"rotate": 5}, 16, 59)], ids=str
)
@pytest.mark.usefixtures("short_sleeps")
def test_the_prover_causes_and_a_board_take_the_layout(project, layout, first, second):
    """`first` and `second` are where the two shares of x[1] have their lowest bit."""
    source = """
        #define BIT(n) ({ volatile int bit = x[(n) / 8] >> (n) % 8 & 1; bit; })
        void f(int *y, volatile unsigned char *x) { *y = BIT(FIRST) ^ BIT(SECOND); }
    """
    x = secret("u16[2]", bits=4, layout=layout | {"share_stride": 2 if "packed" in layout else 4})
    tables = {
        "data": {"x": x, "y": output("u32", None)},
        "firmware": project.sources({"a.c": source}, defines={"FIRST": first, "SECOND": second}),
    }
    campaign = project.campaign("f", **tables, test={"model": "value"})
    assert leakbench.prove(campaign).verdict == "refuted"
    assert leakbench.prove(campaign, defines={"SECOND": second + 1}).verdict == "proved"
    board = {"target": "cw-f303", "simulate_board": True, "traces": 8}
    report = project.run("f", **tables, reference=project.model("x", "x[:, 1:] & 1"), options=board)
    assert report.checked_outputs == ("y",)


@pytest.mark.parametrize(
    "layout", ["interleaved", "bit_planes", "packed", {"stride": 3}, {"rotate": 3}], ids=str
)
@pytest.mark.parametrize("sharing", [XOR, {"mod": 251}, {"mod": 256, "shares": 4}])
def test_outputs_are_read_as_inputs_are_written(project, layout, sharing):
    keys = {"type": "u8[16]", "sharing": sharing, "layout": layout}
    data = {"x": secret(**keys), "y": output(**keys, in_place="x")}
    report = project.run("ignores", ["x"], data=data, reference=project.model("x", "x"))
    assert report.checked_outputs == ("y",)


def test_the_fields_of_a_struct_are_aligned_as_in_c_or_placed_by_offset(checked):
    data = {
        "tag": {"role": "random", "type": "u8", "struct": "s"},
        "key": secret(struct="s"),
        "result": output("u16", None, struct="s", offset=18),
    }
    assert checked("fields", ["s"], data, "tag, key", "tag + key") == ("result",)


def test_strided_buffers_share_one_global(checked):
    keys = {"type": "u16[4]", "sharing": None, "symbol": "pairs", "layout": {"stride": 4}}
    data = {"a": secret(**keys), "b": {"role": "public", **keys, "offset": 2}}
    assert checked("swap_pairs", [], data, "a, b", "{'a': b, 'b': a}") == ("a", "b")


def test_an_input_can_be_checked_after_the_call(checked):
    assert checked("negate", ["x"], {"x": secret()}, "x", "{'x': ~x}") == ("x",)


@pytest.mark.parametrize("keys", [{}, {"below": 3329}, {"bits": 12}], ids=str)
def test_a_reference_sees_the_numbers_that_c_sees(checked, keys):
    data = {"x": secret("i16[4]", None, **keys), "y": output("i32[4]", None)}
    assert checked("widen", ["y", "x"], data, "x", "x") == ("y",)
