"""What makes a finding the same one after an edit or a new build."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import compress, product
from pathlib import PurePosixPath

from leakbench.common.location import Location
from leakbench.common.text import one_line
from leakbench.common.validation import validated
from leakbench.results.baseline import Entry
from leakbench.results.findings import FaultFinding, Finding

NEIGHBOURS = 2
MAX_SIZE = 1000.0
"""Stands for an infinite effect, whatever the number of traces."""
_BRANCH = r"(bl?|b(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)|cbn?z|adr)"
# Which of the three signs two findings share, the surest match first.
_SHARED_SIGNS = sorted(product((True, False), repeat=3), key=sum, reverse=True)[:-1]
Sized = tuple[float, int]
"""The logarithm of a finding's size, and its position."""


def function_name(symbol: str | None) -> str:
    """Without the suffix of a copy that the compiler specialised, such as f.constprop.0."""
    return one_line(symbol or "").partition(".")[0]


def describe(
    finding: Finding | FaultFinding,
    traces: int | None,
    traced: Sequence[int],
    locate: Callable[[int], Location],
) -> Entry:
    """`traced` has the addresses of all traced instructions, ascending."""
    place = finding.location
    assert place
    position = bisect_left(traced, place.address)
    around = map(locate, traced[max(position - NEIGHBOURS, 0) : position + NEIGHBOURS + 1])
    context = [
        f"[{_mnemonic(near)}]" if near.address == place.address else _mnemonic(near)
        for near in around
        if near.function == place.function
    ]
    # An exploitable fault has no traces, and no degrees.
    size = min(2 * finding.max_abs_t / math.sqrt(traces), MAX_SIZE) if traces else 1
    return validated(
        Entry,
        {
            "function": function_name(place.function),
            "effect": finding.effect,
            "order": finding.order,
            "variate": finding.variate,
            "file": one_line(PurePosixPath(place.file or "").name),
            "source": _statement(place),
            "instruction": _instruction(place),
            "with": _instruction(finding.partner) if finding.partner else "",
            "context": " ".join(context),
            "size": float(f"{size:.3g}"),
        },
        "entry",
    )


def match(
    found: Sequence[Entry], accepted: Sequence[Entry], functions: Collection[str]
) -> dict[int, int]:
    """Positions in `found` to positions in `accepted`, one to one, so a second leak is left over.

    `functions` are those traced now. The findings of any other, which was renamed or inlined,
    may turn up anywhere.
    """
    pairs: dict[int, int] = {}
    new_signs, old_signs = (list(map(_signs, entries)) for entries in (found, accepted))
    for at_home, shared in product((True, False), _SHARED_SIGNS):
        taken = set(pairs.values())
        groups: dict[object, tuple[list[Sized], list[Sized]]] = defaultdict(lambda: ([], []))
        news = (p for p in range(len(found)) if p not in pairs)
        olds = (
            position
            for position, entry in enumerate(accepted)
            if position not in taken and (at_home or entry.function not in functions)
        )
        sides = ((found, new_signs, news), (accepted, old_signs, olds))
        for side, (entries, signs, positions) in enumerate(sides):
            for position in positions:
                entry, key = entries[position], tuple(compress(signs[position], shared))
                if all(key):
                    group = at_home and entry.function, entry.effect, entry.order, entry.variate
                    groups[group, key][side].append((math.log(entry.size), position))
        for new, old in groups.values():
            if len(new) <= len(old):
                pairs.update(_nearest(new, old))
            else:
                pairs.update((a, b) for b, a in _nearest(old, new))
    return pairs


def with_reasons(
    found: Sequence[Entry], accepted: Sequence[Entry], pairs: Mapping[int, int]
) -> list[Entry]:
    return [
        entry.changed(reason=accepted[pairs[new]].reason) if new in pairs else entry
        for new, entry in enumerate(found)
    ]


def _signs(entry: Entry) -> tuple[object, ...]:
    """Any one will do: an edit may rename variables, or the compiler change registers."""
    return (
        entry.source.replace(" ", ""),
        (entry.instruction, entry.partner),
        (entry.context, *entry.partner.split()[:1]),
    )


def _nearest(few: list[Sized], many: list[Sized]) -> Iterator[tuple[int, int]]:
    """The position of each of the `few`, the largest first, with that of the nearest in size."""
    many = sorted(many)
    for size, position in sorted(few, key=lambda each: -each[0]):
        at = bisect_left(many, (size, 0))
        if at == len(many) or (at and size - many[at - 1][0] < many[at][0] - size):
            at = bisect_left(many, (many[at - 1][0], 0))
        yield position, many.pop(at)[1]


def _statement(place: Location) -> str:
    text = re.sub(r"/\*.*?(\*/|$)|//.*", " ", place.source)
    is_assembly = (place.file or "").lower().endswith((".s", ".inc"))
    return one_line(text.partition("@")[0] if is_assembly else text, limit=200)


def _mnemonic(place: Location) -> str:
    return place.instruction.partition(" ")[0].removesuffix(".w")


def _instruction(place: Location) -> str:
    """Without what depends on addresses."""
    mnemonic, operands = _mnemonic(place), place.instruction.partition(" ")[2]
    if re.fullmatch(_BRANCH, mnemonic) or "[pc" in operands:
        operands = re.sub(r"#-?\w+", "...", operands)
    return f"{mnemonic} {operands}".strip()
