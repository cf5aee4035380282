"""Runs given inputs on the emulator, and keeps each effect of each step apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.models import Model
from leakbench.capture.emulator.footprint import room_for_sums
from leakbench.capture.emulator.target import Emulator
from leakbench.capture.inputs.stimuli import Stimulus

EFFECTS = tuple(dict.fromkeys(key for _, key in _engine.TERMS if key != "timing"))
"""The keys that a model file can weigh."""
NOT_REACHED = 2**32 - 1


@dataclass(frozen=True)
class Items:
    bits: NDArray[np.uint8]
    """By step, trace and one of `EFFECTS`."""
    cycles: NDArray[np.uint32]
    """By step and trace: when its results show, or `NOT_REACHED`."""

    @cached_property
    def reached(self) -> NDArray[np.bool_]:
        return np.asarray(self.cycles != NOT_REACHED)


class Itemiser(Emulator):
    """Has every effect, whatever the campaign's model weighs."""

    def __init__(self, bench: Bench, masks_off: bool = False) -> None:
        every = Model(weights=dict.fromkeys(EFFECTS, 1), clears=bench.model.clears)
        super().__init__(replace(bench, model=every), masks_off, False)

    def survey(self, stimulus: Stimulus) -> _engine.Tally:
        """Gives a column to each step that any of these traces takes."""
        tally = _engine.Tally(1, 1, room_for_sums(self.bench, 1))
        with self.faults_described():
            self.program.fold(self.job(stimulus, []), tally, 0)
        return tally

    def itemise(self, stimulus: Stimulus, tally: _engine.Tally, columns: Sequence[int]) -> Items:
        """The tally has seen these traces, and `columns` ascend."""
        slots = [EFFECTS.index(key) if key in EFFECTS else None for _, key in _engine.TERMS]
        with self.faults_described():
            return Items(*self.program.itemise(self.job(stimulus, []), tally, columns, slots))


def responses_of(model: Model) -> NDArray[np.float64]:
    """The power of one bit, by tap and one of `EFFECTS`."""
    return np.array([np.multiply(model.shape(key), model.weights.get(key, 0)) for key in EFFECTS]).T
