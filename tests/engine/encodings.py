"""Every instruction's encodings, as bit patterns after chapter A7 of the Armv7-M manual.

A letter is a random field. Four bits of `d`, `e`, `a`, `t`, `u`, `n` or `m` name a core register
other than sp and pc; eight bits name one twice. A condition leaves out what is UNPREDICTABLE.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple


class Form(NamedTuple):
    pattern: str
    allowed: Callable = lambda fields: True

    def draw(self, rng):
        """The bytes of a random encoding."""
        pattern = self.pattern.replace(" ", "")
        assert len(pattern) in (16, 32), self.pattern
        letters = sorted(set(pattern) - set("01"))
        while True:
            fields = {letter: _field(rng, letter, pattern.count(letter)) for letter in letters}
            if self.allowed(SimpleNamespace(**fields)):
                break
        value = 0
        for position, letter in enumerate(reversed(pattern)):
            if letter in fields:
                fields[letter], bit = divmod(fields[letter], 2)
            else:
                bit = int(letter)
            value |= bit << position
        halves = [value] if len(pattern) == 16 else divmod(value, 1 << 16)
        return b"".join(half.to_bytes(2, "little") for half in halves)


def _field(rng, letter, width):
    if letter in "deatunm" and width in (4, 8):
        number = int(rng.choice([*range(13), 14]))
        return number if width == 4 else number * 0x11
    if width > 2 and rng.random() < 0.2:
        return int(rng.choice([0, 1, (1 << width) - 1]))
    return int(rng.integers(1 << width))


def _forms(*patterns, allowed=lambda fields: True):
    return [Form(pattern, allowed) for pattern in patterns]


def _is_modified_immediate(f):
    return f.i not in (0x100, 0x200, 0x300)


def _distinct(*registers):
    return len(set(registers)) == len(registers)


def _lists_without_base(f):
    return f.r.bit_count() > 1 and not f.r >> min(f.n, 13) & 1


def _fits_singles(f):
    return 0 < f.c <= 32 - (f.v << 1 | f.x)


_OPERATIONS = ["0000", "0001", "0010", "0011", "0100", "1000", "1010", "1011", "1101", "1110"]
_COMPARISONS = ["0000", "0100", "1000", "1101"]
# The sign, size and direction of strb, strh, str, ldrb, ldrh, ldr, ldrsb and ldrsh.
_SINGLES = [("0", kind) for kind in ["000", "010", "100", "001", "011", "101"]]
_SINGLES += [("1", "001"), ("1", "011")]

ARITHMETIC = {
    "narrow shifts and sums": _forms(
        *(f"000{kind} iiiii mmm ddd" for kind in ["00", "01", "10"]),
        *(f"00011{kind:02b} mmm nnn ddd" for kind in range(4)),
        *(f"001{kind:02b} ddd iiiiiiii" for kind in range(4)),
    ),
    "narrow data processing": _forms(*(f"010000 {kind:04b} mmm ddd" for kind in range(16))),
    "narrow high registers": [
        *_forms("01000100 d mmmm ddd", "01000110 d mmmm ddd"),
        *_forms("01000100 d 1111 ddd", "01000110 d 1111 ddd", "01000110 d 1101 ddd"),
        Form("01000101 n mmmm nnn", lambda f: max(f.n, f.m) > 7),
    ],
    "narrow addresses": _forms("10100 ddd iiiiiiii", "10101 ddd iiiiiiii", "10110000 s iiiiiii"),
    "narrow extends and reversals": _forms(
        *(f"10110010 {kind:02b} mmm ddd" for kind in range(4)),
        *(f"10111010 {kind} mmm ddd" for kind in ["00", "01", "11"]),
    ),
    "modified immediates": _forms(
        *(f"11110 i 0 {kind} s nnnn 0 iii dddd iiiiiiii" for kind in _OPERATIONS),
        *(f"11110 i 0 {kind} 1 nnnn 0 iii 1111 iiiiiiii" for kind in _COMPARISONS),
        "11110 i 0 001k s 1111 0 iii dddd iiiiiiii",
        "11110 0 0 001k 1 1111 0 0ii dddd iiiiiii1",
        "11110 i 0 1101 s 1101 0 iii dddd iiiiiiii",
        allowed=_is_modified_immediate,
    ),
    "shifted registers": _forms(
        *(f"1110101 {kind} s nnnn 0 iii dddd ii kk mmmm" for kind in _OPERATIONS),
        *(f"1110101 {kind} 1 nnnn 0 iii 1111 ii kk mmmm" for kind in _COMPARISONS),
        *(f"1110101 001x s 1111 0 iii dddd ii {kind:02b} mmmm" for kind in range(4)),
        "1110101 001x s 1111 0 000 dddd 00 kk mmmm",
        "1110101 1000 s 1101 0 iii dddd ii kk mmmm",
    ),
    "plain immediates": _forms(
        "11110 i 100000 nnnn 0 iii dddd iiiiiiii",
        "11110 i 101010 nnnn 0 iii dddd iiiiiiii",
        "11110 i 100000 1111 0 iii dddd iiiiiiii",
        "11110 i 101010 1111 0 iii dddd iiiiiiii",
        "11110 i 100100 iiii 0 iii dddd iiiiiiii",
        "11110 i 101100 iiii 0 iii dddd iiiiiiii",
    ),
    "bit fields": [
        Form("111100 11 0100 nnnn 0 iii dddd ii 0 wwwww", lambda f: f.i + f.w < 32),
        Form("111100 11 1100 nnnn 0 iii dddd ii 0 wwwww", lambda f: f.i + f.w < 32),
        Form("111100 11 0110 nnnn 0 iii dddd ii 0 wwwww", lambda f: f.i <= f.w),
        Form("111100 11 0110 1111 0 iii dddd ii 0 wwwww", lambda f: f.i <= f.w),
    ],
    "shifts by a register": _forms(
        *(f"111110100 {kind:03b} nnnn 1111 dddd 0000 mmmm" for kind in range(8))
    ),
    "wide extends": _forms(
        *(f"111110100 {kind:03b} nnnn 1111 dddd 10rr mmmm" for kind in range(6)),
        *(f"111110100 {kind:03b} 1111 1111 dddd 10rr mmmm" for kind in range(6)),
    ),
    "reversals, packing and selection": _forms(
        *(f"111110101001 mmmm 1111 dddd 10{kind:02b} mmmm" for kind in range(4)),
        "111110101011 mmmm 1111 dddd 1000 mmmm",
        "111110101010 nnnn 1111 dddd 1000 mmmm",
        *(f"111010101100 nnnn 0 iii dddd ii {top}0 mmmm" for top in "01"),
    ),
    "parallel sums": _forms(
        *(
            f"111110101 {parts} nnnn 1111 dddd 0{unsigned}{overflow} mmmm"
            for parts in ["000", "001", "010", "100", "101", "110"]
            for unsigned in "01"
            for overflow in ["00", "01", "10"]
        )
    ),
    "saturation": [
        *_forms(*(f"111110101000 nnnn 1111 dddd 10{kind:02b} mmmm" for kind in range(4))),
        *_forms(*(f"111100 11 {kind}000 nnnn 0 iii dddd ii 0 wwwww" for kind in "01")),
        *_forms(*(f"111100 11 {kind}010 nnnn 0 000 dddd 00 00 wwww" for kind in "01")),
        Form("111100 11 k010 nnnn 0 iii dddd ii 0 wwwww", lambda f: f.i > 0),
    ],
    "multiplies": _forms(
        *(
            f"111110110 {kind} nnnn {accumulator} dddd 00{variant} mmmm"
            for kind, variant in [("000", "00"), ("001", "kk"), ("111", "00")]
            + [(kind, "0k") for kind in ["010", "011", "100", "101"]]
            for accumulator in ["aaaa", "1111"]
        ),
        "111110110 000 nnnn aaaa dddd 0001 mmmm",
        "111110110 110 nnnn aaaa dddd 000k mmmm",
    ),
    "long multiplies": _forms(
        *(f"111110111 {kind:02b}0 nnnn dddd eeee 0000 mmmm" for kind in range(4)),
        "111110111 100 nnnn dddd eeee 10kk mmmm",
        "111110111 100 nnnn dddd eeee 110k mmmm",
        "111110111 101 nnnn dddd eeee 110k mmmm",
        "111110111 110 nnnn dddd eeee 0110 mmmm",
        allowed=lambda f: f.d != f.e,
    ),
    "divides": _forms(*(f"111110111 0{kind}1 nnnn 1111 dddd 1111 mmmm" for kind in "01")),
    "status register": _forms(
        "111100111110 1111 1000 dddd 00000000",
        *(f"111100111000 nnnn 1000 {mask}00 00000000" for mask in ["01", "10", "11"]),
    ),
    "hints and barriers": _forms(
        "10111111 0000 0000",
        "111100111010 1111 1000 0000 00000000",
        *(f"111100111011 1111 1000 1111 {kind} 1111" for kind in ["0100", "0101", "0110"]),
        "1111100 k 1001 nnnn 1111 iiiiiiiiiiii",
        "1111100 k 0001 nnnn 1111 000000 ii mmmm",
    ),
}

FLOAT = {
    "float moves": [
        *_forms("11101110 000 k vvvv tttt 1010 v001 0000"),
        *_forms("11101110 00x k vvvv tttt 1011 0001 0000"),
        Form("11101100 010 k uuuu tttt 1010 00x1 vvvv", lambda f: f.t != f.u and f.v + f.x < 16),
        Form("11101100 010 k uuuu tttt 1011 0001 vvvv", lambda f: f.t != f.u),
        *_forms("11101110 1v11 iiii vvvv 1010 0000 iiii"),
        *_forms("11101110 1v11 0000 vvvv 1010 01w0 wwww"),
        *_forms("11101110 1111 0001 tttt 1010 0001 0000"),
        *_forms("11101110 1111 0001 1111 1010 0001 0000"),
    ],
    "float arithmetic": _forms(
        *(
            f"11101110 {high}v{low} xxxx vvvv 1010 x{variant}w0 wwww"
            for high, low in [(0, "00"), (0, "01"), (0, "10"), (0, "11"), (1, "01"), (1, "10")]
            for variant in "01"
        ),
        "11101110 1v00 xxxx vvvv 1010 x0w0 wwww",
        "11101110 1v11 0000 vvvv 1010 11w0 wwww",
        *(f"11101110 1v11 0001 vvvv 1010 {root}1w0 wwww" for root in "01"),
        "11101110 1v11 0100 vvvv 1010 k1w0 wwww",
        "11101110 1v11 0101 vvvv 1010 k100 0000",
    ),
    "float conversions": _forms(
        *(f"11101110 1v11 001{narrows} vvvv 1010 k1w0 wwww" for narrows in "01"),
        *(f"11101110 1v11 1000 vvvv 1010 {signed}1w0 wwww" for signed in "01"),
        *(f"11101110 1v11 110k vvvv 1010 {truncates}1w0 wwww" for truncates in "01"),
        *(f"11101110 1v11 1{direction}1k vvvv 1010 11i0 iiii" for direction in "01"),
        *(f"11101110 1v11 1{direction}1k vvvv 1010 01i0 0iii" for direction in "01"),
    ),
}

SINGLE_TRANSFERS = {
    "narrow loads and stores": _forms(
        *(f"{kind}k iiiii nnn ttt" for kind in ["0110", "0111", "1000"]),
        "1001k ttt iiiiiiii",
    ),
    "narrow indexed loads and stores": _forms(
        *(f"0101 {kind:03b} mmm nnn ttt" for kind in range(8)), allowed=lambda f: f.n != f.m
    ),
    "loads and stores with an offset": _forms(
        *(f"1111100 {sign} 1{kind} nnnn tttt iiiiiiiiiiii" for sign, kind in _SINGLES),
        *(f"1111100 {sign} 0{kind} nnnn tttt 11k0 iiiiiiii" for sign, kind in _SINGLES),
    ),
    "loads and stores with write-back": _forms(
        *(f"1111100 {sign} 0{kind} nnnn tttt 1pk1 iiiiiiii" for sign, kind in _SINGLES),
        allowed=lambda f: f.n != f.t,
    ),
    "indexed loads and stores": _forms(
        *(f"1111100 {sign} 0{kind} nnnn tttt 000000 ii mmmm" for sign, kind in _SINGLES),
        allowed=lambda f: f.n != f.m,
    ),
}

ALIGNED_TRANSFERS = {
    "literal loads": [
        *_forms("01001 ttt iiiiiiii", "11101101 kv01 1111 vvvv 1010 iiiiiiii"),
        *_forms(*(f"1111100 {s} k{kind} 1111 tttt 00iiiiiiiiii" for s, kind in _SINGLES[3:])),
        *_forms("11101101 k001 1111 vvvv 1011 iiiiiiii"),
    ],
    "register lists": [
        Form("11001 nnn rrrrrrrr", lambda f: f.r > 0),
        Form("11000 nnn rrrrrrrr", lambda f: f.r > 0 and (f.r & (2 << f.n) - 1 <= 1 << f.n)),
        Form("1011010 rrrrrrrrr", lambda f: f.r > 0),
        Form("1011110 0rrrrrrrr", lambda f: f.r > 0),
        *(
            form
            for mode in ["01", "10"]
            for form in [
                Form(f"1110100 {mode} 01k nnnn 0r0rrrrrrrrrrrrr", _lists_without_base),
                Form(f"1110100 {mode} 00k nnnn 0r0rrrrrrrrrrrrr", lambda f: f.r.bit_count() > 1),
                Form(f"1110100 {mode} 01k 1101 0r0rrrrrrrrrrrrr", lambda f: f.r.bit_count() > 1),
            ]
        ),
    ],
    "pairs and stack slots": [
        Form("1110100 1 k10x nnnn tttt uuuu iiiiiiii", lambda f: f.t != f.u),
        Form("1110100 p k110 nnnn tttt uuuu iiiiiiii", lambda f: _distinct(f.n, f.t, f.u)),
        Form("1110100 p k111 nnnn tttt uuuu iiiiiiii", lambda f: _distinct(f.n, f.t, f.u)),
        Form("1110100 p k11x 1101 tttt uuuu 000iiiii", lambda f: f.t != f.u),
        Form("11111000 010x 1101 tttt 1pk1 00iiii00"),
    ],
    "float loads and stores": [
        *_forms("11101101 kv0x nnnn vvvv 1010 iiiiiiii", "11101101 k00x nnnn vvvv 1011 iiiiiiii"),
        *_forms(
            "11101100 1xwk nnnn vvvv 1010 00cccccc",
            "11101101 0x1k nnnn vvvv 1010 00cccccc",
            "11101101 0x10 1101 vvvv 1010 00cccccc",
            "11101100 1x11 1101 vvvv 1010 00cccccc",
            allowed=_fits_singles,
        ),
        *_forms(
            "11101100 10wk nnnn vvvv 1011 00ccccc0",
            "11101101 001k nnnn vvvv 1011 00ccccc0",
            allowed=lambda f: 0 < f.c <= 16 - f.v,
        ),
    ],
}

FAMILIES = ARITHMETIC | FLOAT | SINGLE_TRANSFERS | ALIGNED_TRANSFERS


def it_instruction(rng, slots):
    mask = (rng.integers(1 << (slots - 1)) << 1 | 1) << (4 - slots)
    return bytes([rng.integers(14) << 4 | mask, 0xBF])


def fits_it_block(encoding):
    """A narrow `movs` between registers is UNPREDICTABLE there."""
    return len(encoding) == 4 or int.from_bytes(encoding, "little") >= 0x40
