"""Replaces an instruction by several that do the same, where a wipe before it is not enough.

Each function returns the replacement, or `None` if it has none.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from leakbench.capture.assembly import encodings as make
from leakbench.capture.assembly.instruction import (
    FIRST_FLOAT,
    FLAGS,
    LR,
    PC,
    SP,
    Instruction,
    mask_of,
    members,
    name_of,
)
from leakbench.capture.assembly.listing import Item, Label
from leakbench.render.wording import hardening as wording

Replacement = list[Instruction] | None

_CALLEE_SAVED = mask_of(range(4, 12))
_LONGEST_STEP, _MOST_SINGLE_STORES, _BYTES_A_TURN = 4092, 64, 32
_TAKE_NO_STACK_ARGUMENTS = ("leakbench_random_", "__aeabi_")


def explained(instructions: list[Instruction], comment: str) -> list[Instruction]:
    for each in instructions:
        each.comment = comment
    return instructions


def split(burst: Instruction) -> Replacement:
    """One transfer for each word. Loads that follow each other overlap, so this costs little."""
    head, condition = burst.steps[0], burst.condition
    if burst.mnemonic == "vmov":
        moves = [make.move_float(step.d or 0, step.b or 0, condition) for step in burst.steps]
        return explained(moves, wording.SPLIT.format(burst.assembly))
    is_load, base, size = head.action == "load", head.a, 4 * len(burst.steps)
    registers = [r for step in burst.steps if (r := step.d if is_load else step.b) is not None]
    if base is None or base == PC:
        return None
    advance = 0 if head.e is None else head.advance
    # The base goes down first and up last, so that an interrupt finds no data below sp.
    first, returns = head.offset - min(advance, 0), advance > 0 and PC in registers
    words = sorted(enumerate(registers), key=lambda word: is_load and word[1] in (base, PC))
    reach = make.OFFSETS if registers[0] < FIRST_FLOAT else range(-1020, 1024)
    if first not in reach or first + size - 4 not in reach:
        return None
    parts = [make.transfer(is_load, r, base, first + 4 * n, 4, condition) for n, r in words]
    if returns:
        last = make.stepping(True, PC, base, True, condition)
        parts[-1:] = [make.add(base, base, advance - 4, condition), last]
    elif advance:
        parts.insert(len(parts) * (advance > 0), make.add(base, base, advance, condition))
    if any(part.leaves for part in parts[:-1]):
        return None
    return explained(parts, wording.SPLIT.format(burst.assembly))


def through_another_register(
    instruction: Instruction, dead: int, public: int, live_after: int
) -> Replacement:
    """For a result that replaces one of its own operands, which therefore cannot be wiped."""
    (step, *more), condition = instruction.steps, instruction.condition
    d, (mnemonic, _, operands) = step.d, instruction.text.partition(" ")
    keeps_a_part = instruction.mnemonic in ("bfi", "bfc", "movt")
    if more or keeps_a_part or step.e is not None or d is None or d in (SP, PC) or d >= FIRST_FLOAT:
        return None
    general = mask_of([*range(13), LR]) & ~instruction.reads
    borrows = not dead & general
    choice = public & general * (not instruction.reads >> SP & 1) if borrows else dead & general
    if (spare := next(members(choice), None)) is None:
        return None
    rest = operands.partition(",")[2]
    if not re.search(rf"\b{name_of(d)}\b", rest):
        rest = f" {name_of(d)},{rest}"
    if instruction.mnemonic == "muls":  # only without flags has it three registers
        if live_after & instruction.writes & FLAGS:
            return None
        mnemonic = "mul"
    text = f"{mnemonic} {name_of(spare)},{rest}"
    steps = (step._replace(d=spare, writes=step.writes & ~(1 << d) | 1 << spare),)
    parts = [replace(instruction, text=text, steps=steps, length=4)]
    parts += explained([make.move(d, spare, condition)], wording.COPY.format(instruction.assembly))
    if not borrows:
        return parts
    around = [make.push(spare), make.pop([spare])]
    save, restore = explained(around, wording.BORROW.format(instruction.assembly))
    return [save, *parts, restore]


def guarded(call: Instruction, registers: int, live: int) -> Replacement:
    """Code that cannot be rewritten finds zeros in `registers`. Live ones wait on the stack."""
    may_push = (call.label or "").startswith(_TAKE_NO_STACK_ARGUMENTS)
    saved = list(members(registers & live & _CALLEE_SAVED * may_push))
    zeroed = [*saved, *members(registers & ~live & mask_of(range(13)))]
    if call.condition or not zeroed:
        return None
    padding = len(saved) % 2  # the stack stays aligned to eight bytes
    before = [
        *map(make.push, saved),
        *[make.add(SP, SP, -4)] * padding,
        *map(make.constant, zeroed),
    ]
    after = [*[make.add(SP, SP, 4)] * padding, *(make.pop([each]) for each in reversed(saved))]
    explained(before + after, wording.GUARD.format(call.label or "the callee"))
    return [*before, call, *after]


def to_own_library(call: Instruction) -> Replacement:
    """Clang's support library copies memory with code of its own; the C library's has a source."""
    if not (name := re.fullmatch(r"__aeabi_(memcpy|memmove)[48]?", call.label or "")):
        return None
    return explained([replace(call, label=name[1])], wording.RETARGET.format(call.label))


def ending_in_bx_lr(last: Instruction, may_call: bool, is_compiled: bool) -> Replacement:
    """A way out of a function, with room before it. `may_call`: it has no stack arguments.

    A compiler's jump through a register is a tail call. A person's may be a return."""
    head, condition = last.steps[0], last.condition
    if last.is_return and head.action == "jump":
        return [last]
    if last.is_return and (head.offset, head.advance) == (0, 4 * len(last.steps)):
        registers = [LR if step.d == PC else step.d or 0 for step in last.steps]
        parts = [make.pop(registers, condition)]
    elif (
        (last.label or (is_compiled and last.mnemonic == "bx"))
        and may_call
        and not head.conditional
    ):
        call = make.branch(last.label, True) if last.label else make.exchange(head.b or 0, True)
        parts = [make.push(LR), make.add(SP, SP, -4), call, make.add(SP, SP, 4), make.pop([LR])]
    else:
        return None
    return explained([*parts, make.exchange(LR, condition=condition)], wording.RETURN)


def stack_clearing(offsets: list[int], dead: int, label: str) -> list[Item]:
    """Overwrites these words below sp: each by itself if they are few, and else all in a loop."""
    cursor, end, lowest = 2, 3, min(offsets)

    def store(base: int, places: Iterable[int]) -> list[Instruction]:
        return [make.transfer(False, SP, base, at) for at in places]

    def point_at(offset: int) -> list[Instruction]:
        steps = (max(rest, -_LONGEST_STEP) for rest in range(offset, 0, _LONGEST_STEP))
        return [make.add(cursor, cursor if n else SP, step) for n, step in enumerate(steps)]

    if lowest in make.OFFSETS:
        return [*explained(store(SP, offsets), wording.STACK)]
    if ~dead & (mask_of([cursor, end]) | FLAGS):
        return []
    if len(offsets) <= _MOST_SINGLE_STORES:
        code = []
        for _, near in groupby(sorted(offsets), lambda at: (at - lowest) // _LONGEST_STEP):
            first, *others = near
            code += point_at(first) + store(cursor, (at - first for at in (first, *others)))
        return [*explained(code, wording.STACK)]
    start = [make.move(end, SP), *point_at(lowest - lowest % _BYTES_A_TURN)]
    loop = [*store(cursor, range(0, _BYTES_A_TURN, 4)), make.add(cursor, cursor, _BYTES_A_TURN)]
    loop += [make.compare(cursor, end), make.branch(label, condition="ne")]
    return [*explained(start, wording.STACK), Label(label), *explained(loop, wording.STACK)]
