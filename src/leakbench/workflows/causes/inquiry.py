"""Runs the steps of the findings again, to learn what their two values are made of."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.capture.emulator.watch import Sighting, Term, Watcher
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.stimuli import AS_WRITTEN
from leakbench.capture.inputs.variants import Origin, Variants
from leakbench.common.errors import InputError, TargetError
from leakbench.common.workers import Workers
from leakbench.results.findings import Finding

# Bounds on the steps that are emulated over all lanes, and on the words that are kept of them.
STEPS, WORDS, MAX_LANES = 200_000_000, 2_000_000, 2048
EXECUTIONS = 4
"""Of an instruction whose finding names none, so many are looked at."""
CLEAR_T, LEAST_OF_A_CLASS = 4, 20
_NUMBERS = {name: number for number, (name, _) in enumerate(_engine.TERMS)}
_VALUE = _NUMBERS["value"]
# These terms carry what the step reads, and not what it makes.
_READ = ("operand", "latch_pair", "unexecuted", "multiplier", "read_port")
_DERIVED = ("address", "shifter", "flags")


@dataclass(frozen=True)
class Clue:
    """What is known of one finding. Nothing, if the traces that were run again missed it."""

    terms: tuple[Term, ...] = ()
    origin: Origin = field(default_factory=Origin)
    """Of the words of those terms."""
    makers: frozenset[int] = frozenset()
    """The instructions that made its two words; of a value, those that made its operands."""
    in_values: bool = False
    """For a sum, pair or triple: whether the values of its steps have every share of a secret."""
    words: frozenset[bytes] = frozenset()
    """A digest of each of its two words over all traces, if they ever differ."""
    other_bytes: bool = False
    first_column: int = 0


def inquire(
    findings: Sequence[Finding], bench: Bench, workers: Workers, tally: _engine.Tally | None
) -> list[Clue]:
    """`tally` is that of the run in which the findings have their indices, if they have any."""
    with closing(Watcher(bench)) as watcher:
        try:
            return workers.call(lambda: _Inquiry(findings, bench, watcher, tally).clues())
        # The firmware may not take the changed inputs, or memory run short. The verdict stands.
        except (TargetError, InputError):
            return [Clue()] * len(findings)


class _Inquiry:
    def __init__(
        self,
        findings: Sequence[Finding],
        bench: Bench,
        watcher: Watcher,
        tally: _engine.Tally | None,
    ) -> None:
        self._findings, self._bench, self._watcher = findings, bench, watcher
        self._is_indexed = tally is not None
        self._tally = tally or watcher.tally(bench.stimuli.assorted(_engine.LANES, *AS_WRITTEN))
        addresses = self._tally.addresses()
        self._by_address = np.argsort(addresses, kind="stable")
        self._sorted = addresses[self._by_address]

    def clues(self) -> list[Clue]:
        candidates = [(finding, self._candidates(finding)) for finding in self._findings]
        terms = {t for f, columns in candidates for at in columns for t in self._terms(f, at)}
        lanes = min(STEPS // (len(self._sorted) + 1), WORDS // (len(terms) + 1), MAX_LANES)
        lanes, stimuli, buffers = (
            max(lanes, _engine.LANES),
            self._bench.stimuli,
            self._bench.buffers,
        )
        shares = Variants(stimuli, buffers, lanes, by_element=False)
        seen = self._watcher.watch(shares.stimulus, self._tally, terms)
        through_other_bytes, clues = self._through_other_bytes(seen), []
        for finding, columns in candidates:
            found = (self._clue(finding, at, seen, shares, through_other_bytes) for at in columns)
            clues.append(max(found, key=lambda clue: len(clue.origin.secrets), default=Clue()))
        del seen
        # Elements take far more variants than shares, and so get fewer traces each.
        if not (elements := Variants(stimuli, buffers, lanes, by_element=True)).by_element:
            return clues
        seen = self._watcher.watch(
            elements.stimulus, self._tally, {t for c in clues for t in c.terms}
        )
        return [
            replace(clue, origin=clue.origin.with_elements_of(_origin(clue.terms, seen, elements)))
            if clue.terms
            else clue
            for clue in clues
        ]

    def _columns(self, address: int) -> NDArray[np.intp]:
        ends = np.array([address, address + 1], self._sorted.dtype)  # or all would be converted
        return self._by_address[slice(*np.searchsorted(self._sorted, ends))]

    def _candidates(self, finding: Finding) -> list[int]:
        if self._is_indexed:
            return [finding.max_index]
        columns = self._columns(finding.location.address).tolist() if finding.location else []
        return sorted({*columns[: EXECUTIONS // 2], *columns[-EXECUTIONS // 2 :]})

    def _terms(self, finding: Finding, column: int) -> list[Term]:
        steps = [point.index for point in finding.combines] or [column]
        wanted = [(step, term) for step in steps for term in (None, _VALUE)]
        return [*wanted, _term(finding, column), *filter(None, [self._before(finding, column)])]

    def _before(self, finding: Finding, column: int) -> Term | None:
        """The same term of the partner, where that last ran."""
        columns = self._columns(finding.partner.address) if finding.partner else np.empty(0)
        earlier = columns[: np.searchsorted(columns, column)]
        return _term(finding, int(earlier[-1])) if len(earlier) else None

    def _clue(
        self,
        finding: Finding,
        column: int,
        seen: dict[Term, Sighting],
        variants: Variants,
        through_other_bytes: set[Term],
    ) -> Clue:
        assert finding.location
        steps, term = (
            [point.index for point in finding.combines] or [column],
            _term(finding, column),
        )
        own, address = seen[term], finding.location.address
        makers = own.inputs if finding.effect == "value" else _makers(finding, address, own)
        if finding.partner and (before := self._before(finding, column)):
            makers = makers | _makers(finding, finding.partner.address, seen[before])
        words = frozenset(hashlib.sha256(word.tobytes()).digest() for word in own.words.T)
        is_seen = own.reached.any() and not finding.combines
        terms = tuple((step, term[1] if is_seen else None) for step in steps)
        return Clue(
            terms=terms,
            words=words if len(words) == 2 else frozenset(),
            origin=_origin(terms, seen, variants),
            makers=frozenset(makers),
            in_values=bool(_origin([(step, _VALUE) for step in steps], seen, variants).secrets),
            other_bytes=term in through_other_bytes,
            first_column=int(self._columns(address)[0]),
        )

    def _through_other_bytes(self, seen: dict[Term, Sighting]) -> set[Term]:
        """The bus moves whole words. These terms leak outside the bytes that were accessed."""
        narrow = {
            term: finding.max_abs_t
            for finding in self._findings
            if self._is_indexed and finding.effect == "bus" and finding.order == 1
            if (~seen[term := _term(finding, finding.max_index)].accessed[seen[term].reached]).any()
        }
        if not narrow:
            return set()
        stimuli, found = self._bench.stimuli, set[Term]()
        most = self._bench.campaign.tables.test.traces
        enough = int(most * (2 * CLEAR_T / min(narrow.values())) ** 2)
        affordable = min(STEPS // len(self._sorted), WORDS // len(narrow))
        traces = min(max(min(enough, affordable), _engine.LANES), most)
        for fixed_value in range(stimuli.fixed_values):
            batch = next(Schedule(stimuli.seed, fixed_value, most).in_order(traces))
            stimulus = stimuli.prepare(batch, *AS_WRITTEN)
            for term, each in self._watcher.watch(stimulus, self._tally, narrow).items():
                toggled, first = each.words[:, 0] ^ each.words[:, 1], batch.in_first_class
                inside, outside = (
                    _t((toggled & bits)[each.reached], first[each.reached])
                    for bits in (each.accessed, ~each.accessed)
                )
                if outside > CLEAR_T > inside:
                    found.add(term)
        return found


def _term(finding: Finding, column: int) -> Term:
    return column, _NUMBERS.get(finding.term or "")


def _origin(terms: Sequence[Term], seen: dict[Term, Sighting], variants: Variants) -> Origin:
    reached = np.all([seen[term].reached for term in terms], axis=0)
    return variants.origin(reached, np.hstack([seen[term].words for term in terms]))


def _makers(finding: Finding, address: int, sighting: Sighting) -> set[int]:
    """Of the word that the step at `address` puts into the finding's register, latch or bus."""
    writer = set(filter(None, sighting.writers[1:]))
    if finding.effect in _READ:
        return writer
    if finding.effect in _DERIVED:
        return {address, *sighting.inputs}
    return {address, *writer} if finding.effect == "bus" else {address}


def _t(words: NDArray[np.uint32], first: NDArray[np.bool_]) -> float:
    """Of their Hamming weights."""
    values = np.unpackbits(words.view(np.uint8)).reshape(-1, 32).sum(axis=1)
    classes = values[first], values[~first]
    if min(map(len, classes)) < LEAST_OF_A_CLASS:
        return 0
    error = np.sqrt(sum(each.var() / len(each) for each in classes))
    return float(abs(classes[0].mean() - classes[1].mean()) / max(error, 1e-9))
