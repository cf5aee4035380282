"""The key-mismatch experiment of Montoya's thesis, chapter 7, on the bundled LAC campaigns.

Each query is a ciphertext with as many errors as the BCH code corrects, and one more bit that
depends on the secret. Whether the target arrives at the sender's session key gives that bit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.fault_table import Fault
from leakbench.capture.faults.injector import Injector
from leakbench.capture.inputs.batches import Batch
from leakbench.capture.machine import Bytes, Job, Transfer
from leakbench.common.simd import vector_path
from leakbench.configs.faults import lac
from leakbench.configs.mlkem.reference import Numbers

MESSAGE = np.array([[1] + [0] * 31])
"""Its first bit is the one that the secret decides."""
ONE = 128
"""The nearest to q/2 that survives the compression of c2."""


class Question(NamedTuple):
    """Is the key the sender's, if c1 exposes `scale` s and the first bit's copies are `probes`?"""

    scale: int
    probes: tuple[int, ...]
    if_so: "Question | tuple[int, ...]"
    if_not: "Question | tuple[int, ...]"


def _first_match(
    matches: dict[tuple[int, ...], tuple[int, ...]], otherwise: Question | tuple[int, ...]
) -> Question:
    """Tries each of the probes in turn, with a scale of q/7."""
    (probes, coefficients), *rest = matches.items()
    next_one = _first_match(dict(rest), otherwise) if rest else otherwise
    return Question(36, probes, coefficients, next_one)


# By the number of copies of a bit. Two copies expose two coefficients, a word's length apart.
QUESTIONS = {
    1: _first_match({(208,): (1,), (32,): (-1,)}, otherwise=(0,)),
    2: _first_match(
        {(32, 32): (-1, -1), (224, 208): (1, 1), (32, 208): (-1, 1), (208, 32): (1, -1)},
        otherwise=Question(
            48,
            (48, 48),
            if_so=Question(48, (192, 48), (0, -1), (-1, 0)),
            if_not=Question(48, (192, 192), Question(48, (48, 192), (0, 1), (1, 0)), (0, 0)),
        ),
    ),
}


@dataclass(frozen=True)
class Recovery:
    queries: int
    matches: int
    """Queries that gave the sender's session key."""
    right: int
    """Coefficients that agree with the campaign's key."""
    coefficients: int


class Target:
    """The campaign's function with its fixed key, for any ciphertext."""

    def __init__(self, bench: Bench, fault: int | None = None) -> None:
        """`fault` is the number of one of the campaign's faults, which then strikes every call."""
        self._emulator = Injector(bench, bench.campaign.tables.fault or Fault())
        self._space = None if fault is None else self._emulator.explore()
        self._fault = fault
        self._program = _engine.Program(self._emulator.specification, vector_path())
        self._key_address = bench.memory.addresses["key"]
        self.stimulus = bench.stimuli.prepare(_fixed_class(1), False, False)
        self.level = lac.level_of(self.stimulus.inputs["ciphertext"].astype(np.int64))
        self.secret = self.stimulus.inputs["s"][0].view(np.int8)

    def session_keys(self, ciphertexts: Numbers) -> Bytes:
        keys = np.zeros((len(ciphertexts), 32), np.uint8)
        for start in range(0, len(keys), _engine.LANES):
            rows = slice(start, start + _engine.LANES)
            inputs = self.stimulus.inputs | {"ciphertext": ciphertexts[rows].astype(np.uint8)}
            stimulus = replace(self.stimulus, batch=_fixed_class(len(keys[rows])), inputs=inputs)
            output = Transfer(False, self._key_address, keys[rows])
            self._run(self._emulator.job(stimulus, [output]))
        return keys

    def _run(self, job: Job) -> None:
        if self._space is None:
            self._program.run(job)
        else:
            runs = np.arange(len(job.traces))
            strikes = self._space.strikes(np.full_like(runs, self._fault))
            self._program.inject(job, self._space.injections(runs, strikes, runs), [])


def _fixed_class(count: int) -> Batch:
    return Batch(0, np.arange(count, dtype=np.uint64), np.ones(count, np.bool_))


def forge(level: lac.Level, question: Question, positions: NDArray[np.intp]) -> Numbers:
    """For each position w, c1 = -scale X^(N - w), so that c1 s begins with scale s[w]."""
    c1 = np.zeros((len(positions), level.degree), np.int64)
    c1[np.arange(len(positions)), -positions] = np.where(positions, -1, 1) * question.scale
    word = lac.codeword(level, MESSAGE)
    word[:, 1 : 1 + level.errors] ^= 1
    c2 = np.tile(ONE * word, (len(positions), level.copies))
    c2[:, :: level.word_bits] = question.probes
    return lac.pack(c1, c2)


def recover(target: Target) -> Recovery:
    """Sees only whether session keys match. The true key serves to score the result."""
    level, queries, matches = target.level, 0, 0
    offsets = level.word_bits * np.arange(level.copies)
    guess = np.zeros(level.degree, np.int64)
    pending: list[tuple[Question | tuple[int, ...], NDArray[np.intp]]]
    pending = [(QUESTIONS[level.copies], np.arange(level.degree - offsets[-1]))]
    while pending:
        question, positions = pending.pop()
        if not isinstance(question, Question):
            guess[positions[:, None] + offsets] = question
        elif len(positions):
            ciphertexts = forge(level, question, positions)
            expected = lac.session_key(MESSAGE.repeat(len(positions), axis=0), ciphertexts)
            same = (target.session_keys(ciphertexts) == expected).all(axis=1)
            queries, matches = queries + len(positions), matches + int(same.sum())
            pending += [(question.if_so, positions[same]), (question.if_not, positions[~same])]
    return Recovery(queries, matches, int((guess == target.secret).sum()), level.degree)
