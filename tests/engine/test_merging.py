"""Tallies from several processes add up to the tally of one."""

import numpy as np
import pytest

from tests.engine import operands
from tests.engine.bench import assemble, load, make_job, new_tally
from tests.engine.programs import PARTING
from tests.engine.test_statistics import UNSCALED, Comparison, fold


def outcome(tally, order):
    test = Comparison(order, min_traces=10)
    found = tally.evaluate(test, 1.0, UNSCALED)
    addresses = tally.addresses().tolist()
    return addresses, tally.comparisons(test), found.curve.tolist(), found.peaks, found.untested


@pytest.mark.parametrize("name", PARTING)
def test_merged_parts_equal_the_whole(name):
    program, rng = load(assemble(PARTING[name]), noise=[-900, 0, 7]), np.random.default_rng(4)
    whole, merged = new_tally(2, 3), new_tally(2, 3)
    for number, (group, count) in enumerate([(1, 3), (0, 60), (1, 90), (0, 25)]):
        job = make_job(operands.integers(rng, (count, 4)), first=100 * number)
        program.fold(job, whole, group)
        program.fold(job, part := new_tally(2, 3), group)
        merged.merge(part.to_bytes())
    for order in (1, 2, 3):
        assert outcome(merged, order) == outcome(whole, order)


def test_sums_grow_past_their_packed_form():
    program = load(assemble("mvn r0, r0; bx lr"))
    tally = fold(program, [make_job([[0], [1]]), make_job([[1], [3]])])
    for _ in range(28):
        tally.merge(tally.to_bytes())
    # The weights are 32 and 31 against 31 and 30, with 2^29 traces a class.
    peaks = tally.evaluate(Comparison(), 1.0, UNSCALED).peaks
    assert [t for _, _, term, t, _ in peaks if term == 0] == [pytest.approx(2**15)]


@pytest.mark.parametrize(
    ("source", "classes", "order"), [("adds", 2, 1), ("add", 1, 1), ("add", 2, 2)]
)
def test_other_sums_are_refused(source, classes, order):
    job = make_job([[1], [2]])
    ours = fold(load(assemble("add r0, #1; bx lr")), [job] * 2)
    theirs = fold(load(assemble(f"{source} r0, #1; bx lr")), [job] * classes, order)
    with pytest.raises(ValueError, match="another campaign"):
        ours.merge(theirs.to_bytes())
