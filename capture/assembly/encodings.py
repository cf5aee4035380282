"""The instructions that a rewrite may add, by their encodings in the Armv7-M manual (DDI 0403E).

They are decoded like any other, so their text and their effects cannot disagree.
"""

import struct
from collections.abc import Iterable

from leakbench.capture.assembly.instruction import FIRST_FLOAT, SP, Instruction, decoded, mask_of

OFFSETS = range(-255, 4096)
"""What a single load or store reaches."""


def _made(*halfwords: int, condition: str = "") -> Instruction:
    return decoded(struct.pack(f"<{len(halfwords)}H", *halfwords), condition)


def move(d: int, m: int, condition: str = "") -> Instruction:
    return _made(0x4600 | d >> 3 << 7 | m << 3 | d & 7, condition=condition)


def move_float(d: int, m: int, condition: str = "") -> Instruction:
    """Between a core register and one of the FPU, either way."""
    t, s = min(d, m), max(d, m) - FIRST_FLOAT
    first, second = 0xEE00 | (d == t) << 4 | s >> 1, t << 12 | 0x0A10 | (s & 1) << 7
    return _made(first, second, condition=condition)


def constant(d: int, condition: str = "") -> Instruction:
    """0 in a core register, and 1.0 in one of the FPU, which has no immediate zero."""
    if (s := d - FIRST_FLOAT) >= 0:
        return _made(0xEEB7 | (s & 1) << 6, s >> 1 << 12 | 0x0A00, condition=condition)
    return _made(0xF04F, d << 8, condition=condition)


def or_with_itself(d: int, m: int) -> Instruction:
    return _made(0xEA40 | m, d << 8 | m)


def shift_left(d: int, m: int) -> Instruction:
    return _made(0xEA4F, d << 8 | 1 << 6 | m)


def compare(n: int, m: int | None) -> Instruction:
    """With zero if there is no `m`."""
    return _made(0xF1B0 | n, 0x0F00) if m is None else _made(0xEBB0 | n, 0x0F00 | m)


def add_bytes(d: int, m: int) -> Instruction:
    return _made(0xFA80 | m, 0xF040 | d << 8 | m)


def multiply_add(d: int, m: int) -> Instruction:
    return _made(0xFB00 | m, m << 12 | d << 8 | m)


def multiply_long(low: int, high: int, m: int, accumulate: bool) -> Instruction:
    return _made((0xFBE0 if accumulate else 0xFBA0) | m, low << 12 | high << 8 | m)


def add(d: int, n: int, amount: int, condition: str = "") -> Instruction:
    """Of up to 4095 either way. It sets no flags."""
    size = abs(amount)
    first = (0xF2A0 if amount < 0 else 0xF200) | size >> 11 << 10 | n
    return _made(first, (size >> 8 & 7) << 12 | d << 8 | size & 255, condition=condition)


def transfer(
    load: bool, t: int, n: int, offset: int, size: int = 4, condition: str = ""
) -> Instruction:
    if (s := t - FIRST_FLOAT) >= 0:
        first = 0xED00 | (offset >= 0) << 7 | (s & 1) << 6 | load << 4 | n
        return _made(first, s >> 1 << 12 | 0x0A00 | abs(offset) // 4, condition=condition)
    first = 0xF800 | size // 2 << 5 | load << 4 | n
    if offset >= 0:
        return _made(first | 0x80, t << 12 | offset, condition=condition)
    return _made(first, t << 12 | 0xC00 | -offset, condition=condition)


def store_indexed(t: int, n: int, m: int, shift: int, size: int, condition: str) -> Instruction:
    return _made(0xF800 | size // 2 << 5 | n, t << 12 | shift << 4 | m, condition=condition)


def stepping(load: bool, t: int, n: int, up: bool, condition: str = "") -> Instruction:
    """A word at `n`, which then goes up; or a word below `n`, which goes down to it."""
    return _made(0xF840 | load << 4 | n, t << 12 | (0xB04 if up else 0xD04), condition=condition)


def push(t: int, condition: str = "") -> Instruction:
    return stepping(False, t, SP, False, condition)


def pop(registers: Iterable[int], condition: str = "") -> Instruction:
    mask = mask_of(registers)
    if mask.bit_count() == 1:
        return stepping(True, mask.bit_length() - 1, SP, True, condition)
    return _made(0xE8BD, mask, condition=condition)


def exchange(m: int, link: bool = False, condition: str = "") -> Instruction:
    return _made(0x4700 | link << 7 | m << 3, condition=condition)


def branch(label: str, link: bool = False, condition: str = "") -> Instruction:
    """With a condition it takes a slot of an IT block."""
    made = _made(0xF000, 0xF800 if link else 0xB800, condition=condition)
    made.text, made.label = f"{made.text.split()[0]} {{}}", label
    return made
