"""Turns leaks of the machine code into changes of a draft.

A place where shares meet gets the cheapest remedy first, and the next one if it still leaks: a
wipe; then a wipe with zeros; then none. A transfer of several words is split to make room.
"""

from collections import defaultdict
from collections.abc import Sequence

from leakbench.capture.assembly.instruction import Instruction, decoded, length_of
from leakbench.common.workers import Workers
from leakbench.results.hardening import Note
from leakbench.workflows.harden import latches, rewrites
from leakbench.workflows.harden.dataflow import Dataflow
from leakbench.workflows.harden.draft import Draft, Linked
from leakbench.workflows.harden.latches import CELL, PORT, Need
from leakbench.workflows.harden.leftovers import Leftovers
from leakbench.workflows.harden.measure import Leak
from leakbench.workflows.harden.series import rest_of_the_series
from leakbench.workflows.harden.wipes import EARLY_PORT, Wiper, is_store_first

Replacements = dict[Instruction, rewrites.Replacement]


class Repairs:
    """For one compilation of the sources."""

    def __init__(self, draft: Draft, workers: Workers) -> None:
        self._draft, self._dataflow = draft, Dataflow(draft, workers)
        self._leftovers = Leftovers(draft, self._dataflow, workers)
        self._needs: dict[Need, bool] = {}
        """Each with whether it took many traces to find."""
        self._zeroed: set[Instruction] = set()
        self._futile: set[Need] = set()
        self._exposed: list[Need] = []
        self._guarded: dict[Instruction, int] = defaultdict(int)
        self.restructurings = 0

    @property
    def notes(self) -> list[Note]:
        zeroed = self._draft.lines_of(each for each, _ in self._needs if each in self._zeroed)
        return [*self._leftovers.notes, *[Note("balanced", lines=zeroed)] * bool(zeroed)]

    def link(self) -> Linked:
        draft, dataflow, returns = self._draft, self._dataflow, self._leftovers.returns
        if self._needs or draft.rewritten or returns or draft.layout:
            needs = defaultdict(set)
            for instruction, place in [*self._needs, *self._leftovers.needs()]:
                needs[instruction].add(place)
            wiper = Wiper(
                dataflow.flow, needs, dataflow.unknown, returns, self._zeroed, dataflow.scratch
            )
            draft.lay_out(wiper.with_wipes)
            self._exposed = wiper.exposed
        return draft.link()

    def clear_for_the_caller(self, linked: Linked) -> bool:
        return self._leftovers.clear(linked)

    def doubt(self) -> bool:
        """Takes out the wipes that one in another block may have made needless."""
        doubted = [need for need in self._exposed if self._needs.get(need) is False]
        for need in doubted:
            self._needs.pop(need, None)
        return bool(doubted)

    def learn(self, linked: Linked, leaks: Sequence[Leak], are_faint: bool) -> bool:
        """Returns whether anything changed."""
        if not leaks:
            return False
        self._dataflow.survey(linked)
        before = set(self._needs), set(self._zeroed)
        new, persistent, within = list[Need](), dict[Need, bool](), list[tuple[Need, int]]()
        for leak in leaks:
            need, is_in_a_wipe = _need_of(linked, leak)
            if need and need not in self._futile:
                if leak.part % len(need[0].steps) and not is_in_a_wipe:
                    within.append((need, leak.part))
                elif is_in_a_wipe or need in self._needs:
                    persistent[need] = persistent.get(need, False) or leak.is_certain
                else:
                    new.append(need)
        replacements = self._replacements(new, [*persistent, *(need for need, _ in within)])
        replacements |= self._around_foreign_code(linked, leaks)
        self._needs |= dict.fromkeys(new, are_faint)
        if are_faint and new:
            series = set(rest_of_the_series(self._draft, new, self._needs)) - self._futile
            self._needs |= dict.fromkeys(series, True)
        if self._restructure(replacements):
            for (burst, place), part in within if are_faint else ():
                self._needs |= {
                    (x, place): True for x in _word(burst, part, replacements.get(burst))
                }
            return True
        for need, is_certain in persistent.items():
            if need[0] not in before[1]:
                self._zeroed.add(need[0])
            elif is_certain:  # it has another cause, so the wipe goes again
                self._futile.add(need)
                self._needs.pop(need, None)
        return (set(self._needs), self._zeroed) != before

    def _replacements(self, new: list[Need], persistent: list[Need]) -> Replacements:
        found = {burst: rewrites.split(burst) for burst, _ in persistent if len(burst.steps) > 1}
        flow, unknown = self._dataflow.flow, self._dataflow.unknown
        for each, place in new:
            if len(each.steps) == 1 and isinstance(place, int) and each.reads >> place & 1:
                found[each] = rewrites.through_another_register(
                    each, ~flow.live_before(each), ~unknown.get(each, -1), flow.live_after(each)
                )
        return found

    def _around_foreign_code(self, linked: Linked, leaks: Sequence[Leak]) -> Replacements:
        """At every call of it, as which of them takes the leaking path may depend on its state."""
        handled: dict[str | Instruction, int] = defaultdict(int)
        for leak in leaks:
            if leak.address not in linked.at and (call := _call_into(linked, leak)):
                foreign = _foreign(linked, leak)
                handled[call.label or call] |= foreign.reads | foreign.writes
        replacements = {}
        for call, varying in self._dataflow.varying.items():
            if call.is_call and (registers := handled.get(call.label or call)):
                registers &= varying & ~self._guarded[call]
                self._guarded[call] |= registers
                replacements[call] = rewrites.to_own_library(call) or rewrites.guarded(
                    call, registers, self._dataflow.flow.live_before(call)
                )
        return replacements

    def _restructure(self, replacements: Replacements) -> bool:
        made = {old: new for old, new in replacements.items() if new}
        for old, new in made.items():
            self._draft.substitute(old, new)
        if made:
            self.restructurings += 1
            self._dataflow.outdate()
            # Other instructions now follow each other, and the next run says which still meet.
            self._needs = {
                moved: is_faint
                for need, is_faint in self._needs.items()
                if is_faint
                for moved in _inherited(need, made.get(need[0]))
            }
        return bool(made)


def _inherited(need: Need, parts: rewrites.Replacement) -> list[Need]:
    """So that a faint leak need not be found twice."""
    old, place = need
    if not parts or old in parts:
        return [need]
    if len(old.steps) > 1:
        return [(part, place) for part in _word(old, 0, parts)]
    if isinstance(place, int):
        return [(part, place) for part in parts if part.steps[0].d == place]
    return [(part, place) for part in parts if not part.comment]


def _word(burst: Instruction, part: int, parts: rewrites.Replacement) -> list[Instruction]:
    """The transfer that took the place of one step."""
    step = burst.steps[part % len(burst.steps)]
    transfers = (each for each in parts or () if each.steps[0].action == step.action)
    return [each for each in transfers if (each.steps[0].b, each.steps[0].d) == (step.b, step.d)]


def _need_of(linked: Linked, leak: Leak) -> tuple[Need | None, bool]:
    """With whether it is the wipe for that need that leaks."""
    if leak.term is None:
        return None, False
    if leak.address not in linked.at:
        place = latches.met_by(leak.term, _foreign(linked, leak).steps[0])
        call = _call_into(linked, leak)
        return (call, place) if call and isinstance(place, str) and place != CELL else None, False
    instruction = linked.at[leak.address]
    step, owner = (
        instruction.steps[leak.part % len(instruction.steps)],
        instruction.owner or instruction,
    )
    place = latches.met_by(leak.term, step)
    if place is None:
        return None, False
    if not instruction.is_auxiliary:
        return (owner, place), False
    if place == PORT:
        return (owner, EARLY_PORT), False
    return (owner, place), not is_store_first(instruction) or place in (CELL, latches.B)


def _foreign(linked: Linked, leak: Leak) -> Instruction:
    code = linked.bench.firmware.elf.bytes_at(leak.address, 4)
    return decoded(code[: length_of(code)])


def _call_into(linked: Linked, leak: Leak) -> Instruction | None:
    """The last call that own code made on the way to a leak in other code."""
    return next((linked.at[caller] for caller in leak.callers if caller in linked.at), None)
