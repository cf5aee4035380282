"""How control flows through all listings together, and which registers are in use on the way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from leakbench.capture.assembly.instruction import FLAGS, GE, LR, SP, Instruction, mask_of
from leakbench.capture.assembly.listing import Align, Label, Listing

EVERYTHING = (1 << 48) - 1 | 1 << GE | FLAGS
ARGUMENTS = mask_of([0, 1, 2, 3, *range(16, 32)])
PRESERVED = mask_of([*range(4, 12), SP, *range(32, 48)])
RESULTS = mask_of([0, 1, *range(16, 24)])
_RUNTIME_RESULTS = mask_of([2, 3]) | FLAGS  # of __aeabi_ldivmod, __aeabi_cdcmple and their kin
_ARGUMENTS_OF = {"leakbench_random_word": 0, "leakbench_random_bytes": 0b11}

Results = Mapping[tuple[Listing, str], int]


class Flow:
    """Calls between the listings are followed, so a private calling convention is kept too.

    `results` has functions that are called from outside, and the registers that they return.
    """

    def __init__(self, listings: Sequence[Listing], results: Results) -> None:
        self.listing_of: dict[Instruction, Listing] = {}
        self.following: dict[Instruction, Instruction] = {}
        self._own: dict[Listing, dict[str, Instruction]] = {}
        self._global: dict[str, Instruction] = {}
        self._entered: dict[Instruction, int] = {}
        """Where unknown code may call, and the registers that it then expects."""
        self._computed: dict[Instruction, list[Instruction]] = {}
        self._landings: list[Instruction] = []
        """Where any return may go, as a person can put such a label's address in lr."""
        for listing in listings:
            self._own[listing] = {}
            self._read(listing, results)
        self.targets = {self.target(each) for each in self.listing_of} | set(self._entered)
        """Where control may arrive other than by falling through."""
        for listing in listings:
            called = {name for home, name in results if home is listing}
            for name in listing.address_taken | {*listing.exports.values()} | called:
                self.targets.add(entry := self.find(listing, name))
                if entry and not name.startswith(".L"):  # which would be a case of a jump table
                    self._entered.setdefault(
                        entry, PRESERVED | results.get((listing, name), RESULTS)
                    )
        self.callers: dict[Instruction, list[Instruction]] = defaultdict(list)
        for each in self.listing_of:
            self.targets.update(self._cases(each))
            if each.is_call and (callee := self.target(each)):
                self.callers[callee].append(each)
        self.exits = {entry: self._exits(entry) for entry in {*self.callers, *self._entered}}
        self._live = self._liveness()

    def _read(self, listing: Listing, results: Results) -> None:
        for section in listing.code:
            labels, previous = list[Label](), None
            for item in section.items:
                if isinstance(item, Label):
                    labels.append(item)
                elif isinstance(item, Instruction):
                    self.listing_of[item] = listing
                    if previous:
                        self.following[previous] = item
                    for label in labels:
                        self._name(
                            listing, label, item, results.get((listing, label.name), RESULTS)
                        )
                    labels, previous = [], item
                elif not isinstance(item, Align) and item.size:
                    labels, previous = [], None
            local = (x.name for x in section.items if isinstance(x, Label) and not x.is_symbol)
            own = self._own[listing]
            cases = [own[name] for name in local if name in listing.address_taken and name in own]
            self._landings += cases * (not listing.is_compiled)
            for each in section.instructions if cases else ():
                if each.leaves and not (each.is_call or each.is_return or each.label):
                    self._computed[each] = cases

    def _name(self, listing: Listing, label: Label, place: Instruction, results: int) -> None:
        if label.binding != "weak":
            self._own[listing][label.name] = place
        if label.binding:
            if label.binding == "global" or label.name not in self._global:
                self._global[label.name] = place
            results |= _RUNTIME_RESULTS * label.name.startswith("__aeabi")
            self._entered[place] = self._entered.get(place, 0) | PRESERVED | results

    def find(self, listing: Listing | None, name: str) -> Instruction | None:
        own = self._own[listing].get(name) if listing else None
        return own or self._global.get(name)

    def target(self, instruction: Instruction) -> Instruction | None:
        """Of a branch or a call, if it is in a listing."""
        if instruction.label and instruction.steps[0].action == "branch":
            return self.find(self.listing_of[instruction], instruction.label)
        return None

    def _cases(self, instruction: Instruction) -> list[Instruction]:
        """A jump through a table of addresses may go to any label of its section that has one."""
        own = self._own[self.listing_of[instruction]]
        return [own[case] for case in instruction.cases] or self._computed.get(instruction, [])

    def successors(self, instruction: Instruction) -> Iterator[Instruction]:
        """Within its function: a call leads to the instruction after it."""
        goes_on = not instruction.leaves or instruction.is_call or instruction.steps[0].conditional
        if goes_on and instruction in self.following:
            yield self.following[instruction]
        if not instruction.is_call and (target := self.target(instruction)):
            yield target
        yield from self._cases(instruction)

    def _exits(self, entry: Instruction) -> list[Instruction]:
        """Its returns, and its jumps to code that no listing has or names."""
        seen, pending, found = {entry}, [entry], []
        for each in pending:
            if each.leaves and not (each.is_call or self._cases(each) or self.target(each)):
                found.append(each)
            for successor in self.successors(each):
                if successor not in seen:
                    seen.add(successor)
                    pending.append(successor)
        return found

    def live_before(self, instruction: Instruction) -> int:
        """The registers and flags whose content may still be used."""
        return self._live[instruction]

    def live_after(self, instruction: Instruction) -> int:
        following = self.following.get(instruction)
        return self._live[following] if following else EVERYTHING

    def _liveness(self) -> dict[Instruction, int]:
        """live = used | (what is live at any of `sources`) & ~replaced."""
        sources = {each: list(self.successors(each)) for each in self.listing_of}
        used = {each: each.reads for each in sources}
        replaced = {each: 0 if each.steps[0].conditional else each.writes for each in sources}
        returns = set()
        for entry, exits in self.exits.items():
            sites = [self.following.get(call) for call in self.callers.get(entry, ())]
            # If data follows a call, the callee steps over it to some place.
            expected = self._entered.get(entry, 0) if all(sites) else EVERYTHING
            for each in exits:
                sources[each] += [*filter(None, sites), *self._landings]
                used[each] |= expected & ~replaced[each]
                returns.add(each)
        for each in sources:
            callee = self.target(each) if each.is_call else None
            if callee and each.condition:
                sources[each].append(callee)
            elif callee:
                # What the callee leaves alone is live at its returns, unless it ends elsewhere.
                ends_here = all(last.is_return for last in self.exits[callee])
                sources[each] = [callee] if ends_here else [callee, *sources[each]]
            elif each.is_call:
                keeps_convention = self.listing_of[each].is_compiled or each.label in _ARGUMENTS_OF
                arguments = _ARGUMENTS_OF.get(each.label or "", ARGUMENTS)
                used[each] |= arguments | 1 << SP if keeps_convention else EVERYTHING & ~(1 << LR)
                replaced[each] |= (EVERYTHING & ~PRESERVED) * (not each.condition)
            elif self._is_unknown(each, returns):
                used[each] = EVERYTHING
        return _backwards(sources, used, replaced)

    def _is_unknown(self, each: Instruction, returns: set[Instruction]) -> bool:
        if each.steps[0].action == "unknown" or not (each.leaves or each in self.following):
            return True
        is_known = each.cases or self.target(each) or (each.is_return and each in returns)
        return each.leaves and not is_known


def _backwards(
    sources: dict[Instruction, list[Instruction]],
    used: dict[Instruction, int],
    replaced: dict[Instruction, int],
) -> dict[Instruction, int]:
    dependants = defaultdict(list)
    for each, others in sources.items():
        for other in others:
            dependants[other].append(each)
    live, pending = dict.fromkeys(sources, 0), dict.fromkeys(sources)
    while pending:
        each, after = pending.popitem()[0], 0
        for other in sources[each]:
            after |= live[other]
        if (new := used[each] | after & ~replaced[each]) != live[each]:
            live[each] = new
            pending |= dict.fromkeys(dependants[each])
    return live
