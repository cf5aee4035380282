"""Clears what the function under test leaves for its caller: registers, latches and its stack."""

from collections.abc import Iterator

from leakbench.capture.assembly.flow import RESULTS
from leakbench.capture.assembly.instruction import FIRST_FLOAT, LR, Instruction, members, name_of
from leakbench.common.workers import Workers
from leakbench.results.hardening import Note
from leakbench.workflows.harden import latches, rewrites, variation
from leakbench.workflows.harden.dataflow import Dataflow
from leakbench.workflows.harden.draft import Draft, Linked
from leakbench.workflows.harden.latches import Need, Place
from leakbench.workflows.harden.outputs import left_on_the_stack

_NOT_RESTORED = 0b1111 | 1 << 12 | 1 << LR | 0xFFFF << FIRST_FLOAT


class Leftovers:
    def __init__(self, draft: Draft, dataflow: Dataflow, workers: Workers) -> None:
        self._draft, self._dataflow, self._workers = draft, dataflow, workers
        self.returns: set[Instruction] = set()
        self.notes: list[Note] = []
        weights = draft.original.model.weights
        reads_latches = {"latch_pair", "unexecuted"} & weights.keys()
        self._transitions = {*weights, *["operand"] * bool(reads_latches)} - {"value"}

    def clear(self, linked: Linked) -> bool:
        """Makes room before each return, and clears the stack there. Returns whether it had to.

        A second call finds what changes since the first have left."""
        dataflow, draft = self._dataflow, self._draft
        if not (first := dataflow.entry) or not self._transitions:
            return False
        dataflow.survey(linked)
        stack, before = left_on_the_stack(linked.bench, self._workers), len(self.returns)
        self.notes, kept = [], 0
        for last in [each for each in dataflow.flow.exits[first] if each in dataflow.varying]:
            state = dataflow.varying_at_exit(last)
            kept |= state & 0b11
            if last in self.returns or not (stack or self._places(state, dataflow.results)):
                continue
            is_compiled = dataflow.flow.listing_of[last].is_compiled
            if not (parts := rewrites.ending_in_bx_lr(last, self._may_call, is_compiled)):
                self.notes.append(Note("not cleared", last.assembly, draft.lines_of([last])))
                continue
            self.returns.add(parts[-1])
            if parts != [last]:
                draft.substitute(last, parts)
        if kept and dataflow.results == RESULTS and not draft.original.buffers.returned:
            self.notes.append(Note("result kept", " and ".join(map(name_of, members(kept)))))
        if len(self.returns) > before:
            dataflow.outdate()
        return self._clear_stack(stack) or len(self.returns) > before

    @property
    def _may_call(self) -> bool:
        """A tail call can become a call unless it passes on arguments on the stack."""
        return not self._draft.original.buffers.stack_bytes

    def _clear_stack(self, offsets: list[int]) -> bool:
        flow, changed = self._dataflow.flow, False
        for last in [each for each in flow.listing_of if each in self.returns and offsets]:
            label = flow.listing_of[last].new_label()
            if clearing := rewrites.stack_clearing(offsets, ~flow.live_before(last), label):
                self._draft.substitute(last, [*clearing, last])
                changed = True
            else:
                self.notes.append(Note("not cleared", last.assembly, self._draft.lines_of([last])))
        if changed:
            self._dataflow.outdate()
        return changed

    def needs(self) -> Iterator[Need]:
        for last in self.returns:
            state, live = self._dataflow.varying.get(last, 0), self._dataflow.flow.live_before(last)
            yield from ((last, place) for place in self._places(state, live))

    def _places(self, state: int, live: int) -> list[Place]:
        """Those that the model can see."""
        seen = (x for x in variation.latches_in(state) if latches.key_of(x) in self._transitions)
        return [*members(state & ~live & _NOT_RESTORED), *seen]
