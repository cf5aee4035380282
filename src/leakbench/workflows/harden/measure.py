"""What the search asks the emulator: which terms leak, and which instructions' data varies."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.analysis.statistics.pipeline import Assessment
from leakbench.analysis.statistics.terms import Peak, Test
from leakbench.capture.assembly.instruction import Instruction
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.models import Model
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.common.workers import Workers
from leakbench.results.findings import Finding
from leakbench.results.proofs import Probe, ProofReport
from leakbench.workflows.harden.latches import KEYS

# The classes get 512 and 513 traces, so their means are hardly ever equal unless nothing varies.
SURVEY_TRACES = 1025
MOST_STEPS = 32
ANY_DIFFERENCE = 1e-9
RAISED_T, CHANCE_OF_RAISED_T = 3, 0.0027
CHANCE_OF_SO_MANY, LEAST_EXCESS, LEAST_PEAK = 1e-5, 8, 4
LEAST_SURPRISE, SURPRISE_OF_A_SUSPECT = 4.5, 19
"""In each of two runs, and in both together."""


class Leak(NamedTuple):
    address: int
    term: str | None
    """`None` for the sum of the step's terms."""
    callers: tuple[int, ...] = ()
    is_certain: bool = True
    part: int = 0
    """Which word of a transfer of several, if that is known."""

    @property
    def key(self) -> str | None:
        """Which weighs its term in a model."""
        return KEYS.get(self.term or "")


class Lookout:
    """Reads the leaks of one compilation off its runs.

    A term that is raised in two long runs is a suspect, as chance hardly raises the same one twice.
    More traces would show it, so to repair it now saves a confirmation that fails.
    """

    def __init__(self) -> None:
        self._surprises: dict[int, dict[Hashable, float]] = {}
        """By seed, those of the terms that were raised when that run was last looked at."""

    def leaks(
        self,
        acquisition: Acquisition,
        assessment: Assessment,
        own_code: Mapping[int, Instruction],
        with_suspects: bool,
    ) -> list[Leak]:
        """Only those outside `own_code` get their callers."""
        certain = [peak for score in assessment.terms for peak in score.peaks]
        suspects = self._suspects(acquisition, certain, own_code) if with_suspects else ()
        peaks = dict.fromkeys(suspects, False) | dict.fromkeys(certain, True)
        columns = [peak.column for peak in peaks if peak.address not in own_code]
        explained, addresses = acquisition.explain(columns), acquisition.tally.addresses()
        return [
            Leak(
                peak.address,
                None if peak.term is None else _engine.TERMS[peak.term][0],
                tuple(explained.get((peak.column, None), (None, []))[1]),
                is_certain,
                _part(addresses, peak.column),
            )
            for peak, is_certain in sorted(peaks.items(), key=lambda item: item[0].column)
        ]

    def _suspects(
        self, acquisition: Acquisition, certain: list[Peak], own_code: Mapping[int, Instruction]
    ) -> Iterator[Peak]:
        """Also the raised terms of an instruction that leaks in its sum alone."""
        only_summed = {peak.address for peak in certain if peak.term is None}
        only_summed -= {peak.address for peak in certain if peak.term is not None}
        known, seed = {(p.address, p.term) for p in certain}, acquisition.bench.stimuli.seed
        others = [each for other, each in self._surprises.items() if other != seed]
        self._surprises[seed] = surprises = dict[Hashable, float]()
        for peak, surprise in _raised(acquisition):
            at = own_code.get(peak.address)
            key = ((at.owner or at, at.is_auxiliary) if at else peak.address), peak.term
            before = max((each.get(key, -math.inf) for each in others), default=-math.inf)
            surprises[key] = max(surprise, surprises.get(key, 0))
            is_suspect = peak.address in only_summed or before + surprise >= SURPRISE_OF_A_SUSPECT
            if (is_known := (peak.address, peak.term) in known) or is_suspect:
                for each in (*others, surprises):  # they say nothing of the code after its repair
                    each.pop(key, None)
            if is_suspect and not is_known:
                yield peak


def leaks_of_proof(proof: ProofReport) -> list[Leak]:
    """A transition that is undecided is wiped too, which leaves two values that may be simpler."""
    open_probes = (p for each in proof.undecided for p in each.probes if p.effect != "value")
    return _located(proof.findings) + _located(open_probes, is_certain=False)


def _located(findings: Iterable[Finding | Probe], is_certain: bool = True) -> list[Leak]:
    return [
        Leak(place.address, each.term, tuple(x.address for x in each.callers), is_certain)
        for each in findings
        if (place := each.location) and each.term in KEYS
    ]


def _part(addresses: NDArray[Any], column: int) -> int:
    """The steps of one instruction have neighbouring columns."""
    before = addresses[max(column - MOST_STEPS, 0) : column + 1][::-1]
    return max(int(np.cumprod(before == before[:1]).sum()) - 1, 0)


def _raised(acquisition: Acquisition) -> Iterator[tuple[Peak, float]]:
    """Terms with a high |t|, or a raised one in too many of their executions. Each comes with its
    surprise: minus the logarithm of the chance of that, if it did not leak."""
    public = acquisition.disclosures()
    for number in range(len(acquisition.schedules)):
        test = Test((2 * number, 2 * number + 1), 1, False, 100, public)
        every = _evaluated(acquisition, test, ANY_DIFFERENCE).peaks
        executions = {(address, term): count for address, _, term, _, count in every}
        for peak in map(Peak._make, _evaluated(acquisition, test, RAISED_T).peaks):
            if peak.term is None or not (count := executions.get((peak.address, peak.term))):
                continue  # a sum, or a time
            surprise = -math.log(count * math.erfc(min(abs(peak.t), 30) / math.sqrt(2)))
            usual, seen = CHANCE_OF_RAISED_T * count, peak.exceeding
            # Chernoff's bound. It is no measure of the surprise, as executions that share a mask
            # rise together. So it does not count for a value, whose repair starts all over.
            is_rare = seen - usual + seen * math.log(usual / seen) < math.log(CHANCE_OF_SO_MANY)
            stands_out = is_rare and seen > LEAST_EXCESS * usual and abs(peak.t) > LEAST_PEAK
            if stands_out and _engine.TERMS[peak.term][1] != "value":
                surprise = max(surprise, SURPRISE_OF_A_SUSPECT / 2)
            if surprise > LEAST_SURPRISE:
                yield peak, surprise


def survey(bench: Bench, workers: Workers) -> dict[int, bool]:
    """For each traced instruction, whether a value that it writes or stores differs by trace."""
    bench = replace(bench, model=Model(weights={"value": 1}))
    with closing(Acquisition(bench, workers, SURVEY_TRACES, 1, False, True)) as acquisition:
        acquisition.run()
        evaluation = _evaluated(acquisition, Test((0, 1), 1, False, 16, []), ANY_DIFFERENCE)
        traced = set(acquisition.tally.addresses().tolist()) - set(evaluation.untested)
    varying = {peak[0] for peak in evaluation.peaks}
    return {address: address in varying for address in traced}


def _evaluated(acquisition: Acquisition, test: Test, threshold: float) -> _engine.Evaluation:
    return acquisition.workers.call(lambda: acquisition.tally.evaluate(test, threshold, [(0, 1)]))
