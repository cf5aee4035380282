"""Leaks that fade out along the copies of one line, as a carry's do from bit to bit.

Some copy then leaks just enough to fail the confirmation, late, and no search could show it.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator

from leakbench.capture.assembly.instruction import Instruction
from leakbench.workflows.causes.places import Places
from leakbench.workflows.harden.draft import Draft
from leakbench.workflows.harden.latches import Need


def rest_of_the_series(
    draft: Draft, faint: Iterable[Need], known: Container[Need]
) -> Iterator[Need]:
    """A `faint` need at every copy of its instruction, if another copy has it too."""
    faint = [need for need in faint if len(need[0].steps) == 1]
    copies = _copies(draft, [instruction for instruction, _ in faint])
    for instruction, place in faint:
        is_result = place == instruction.steps[0].d
        series = [
            (each, d if is_result and (d := each.steps[0].d) is not None else place)
            for each in copies.get(instruction, ())
        ]
        if sum(need in known for need in series) > 1:
            yield from series


def _copies(draft: Draft, wanted: list[Instruction]) -> dict[Instruction, list[Instruction]]:
    """They are of one line of a macro, or of a loop that was unrolled."""
    macros, mnemonics = Places(draft.unchanged.bench).macros, {each.mnemonic for each in wanted}
    groups: dict[Hashable, list[Instruction]] = defaultdict(list)
    for section in {draft.section_of[each][1] for each in wanted}:
        code = list(section.instructions)
        for n, each in enumerate(code):
            if each.mnemonic in mnemonics and (at := draft.locate(each)):
                in_macros = tuple((x.file, x.line) for x in macros.lines(at.address))
                # One line of C may have many operations, so their neighbours must agree too.
                alike = at.file, at.line, *(x.mnemonic for x in code[max(n - 2, 0) : n + 2])
                groups[in_macros or alike, each.mnemonic].append(each)
    return {each: group for group in groups.values() for each in group}
