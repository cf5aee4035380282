import pickle

import numpy as np
import pytest

from leakbench.datasets import classes
from leakbench.datasets.classes import assign_classes
from tests.datasets.common import labels, opened, refused, same, saved, texts, traces

FIRST = labels(60) == 1
PLAINTEXT, KEY = texts(60), np.where(FIRST[:, None], np.arange(16, dtype="u1"), texts(60, seed=3))


@pytest.fixture
def bare(tmp_path):
    return saved(tmp_path, traces=traces(60), plaintext=PLAINTEXT, key=KEY)


def test_two_sets_are_the_two_classes(tmp_path):
    np.save(tmp_path / "a.npy", traces(5))
    np.save(tmp_path / "b.npy", traces(7, 66, "f4"))
    with refused("has 70 samples in a trace"):
        assign_classes([opened(tmp_path / "a.npy"), opened(tmp_path / "b.npy")])
    with refused("is given as both classes"):
        assign_classes([opened(tmp_path / "a.npy")] * 2)
    first, second = assign_classes([opened(tmp_path / f"{n}.npy", trim=True) for n in "ab"])
    same(first.classes(), [True] * 5)
    same(second.classes(2), [False] * 5)
    same(first.traces.read(), traces(5)[:, :66])
    assert "differ in their type of sample" in first.warnings[0]


@pytest.mark.parametrize(
    ("first", "second", "warned"),
    [(1, 0, False), (True, False, False), (1.0, 0.0, False), (1, 2, True), (255, 0, True)],
)
def test_own_labels(tmp_path, first, second, warned):
    (found,) = assign_classes(
        [saved(tmp_path, traces=traces(60), label=np.where(FIRST, first, second))]
    )
    same(found.classes(7, 31), FIRST[7:31])
    assert bool(found.warnings) == warned


@pytest.mark.parametrize(
    "values",
    [FIRST, FIRST[None], np.where(FIRST, "Fixed", "random"), np.where(FIRST, b"A", b"B")],
)
def test_labels_from_an_array_or_its_file(bare, tmp_path, values):
    np.save(tmp_path / "labels.npy", values)
    for given in (values, tmp_path / "labels.npy"):
        same(assign_classes([bare], given)[0].classes(), FIRST)


def test_labels_may_cover_the_spare_rows(tmp_path):
    found = saved(tmp_path, traces=np.vstack([traces(58), np.zeros((2, 70))]))
    same(assign_classes([found], FIRST)[0].classes(), FIRST[:58])


@pytest.mark.parametrize(
    ("values", "rule", "message"),
    [
        (None, None, "has no labels"),
        (FIRST[1:], None, "has 59 labels, and"),
        (np.zeros(70), None, "use --transpose"),
        (
            np.arange(60) % 3,
            None,
            "have 0, 1, 2; split them with a rule such as --group 'label==0'",
        ),
        (np.where(FIRST, 1, np.nan), None, "missing or NaN"),
        (KEY, None, "has 16 values for each trace"),
        (FIRST, "key[0]==0", "--labels has no effect"),
    ],
)
def test_labels_that_do_not_fit_are_refused(bare, values, rule, message):
    with refused(message):
        assign_classes([bare], values, rule)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("key==fixed", FIRST),
        ("KEY[2:6] != fixed", ~FIRST),
        ("key==0x000102030405060708090a0b0c0d0e0f", FIRST),
        ("key[:3]=='000102'", FIRST),
        (f"plaintext[0]=={PLAINTEXT[0, 0]}", PLAINTEXT[:, 0] == PLAINTEXT[0, 0]),
        ("input[-1] >> 7", PLAINTEXT[:, 15] > 127),
        ("plaintext[0] + 200 > 300", PLAINTEXT[:, 0] > 100),
        (
            "10 <= index < 20 or not plaintext[1] & 1",
            (np.arange(60) // 10 == 1) | ~PLAINTEXT[:, 1] % 2,
        ),
        ("hw(plaintext) > 64", np.unpackbits(PLAINTEXT, 1).sum(1) > 64),
        # FIPS 197, figure 7
        ("sbox(index + 0x50) == 0xed", np.arange(60) == 3),
        ("inv_sbox(0x63) == index", np.arange(60) == 0),
    ],
)
def test_rules(bare, rule, expected):
    (found,) = assign_classes([bare], group=rule)
    same(found.classes(), expected == 1)
    same(pickle.loads(pickle.dumps(found)).classes(13, 40), expected[13:40] == 1)
    assert not found.warnings


def test_a_rule_can_split_given_labels(bare):
    same(assign_classes([bare], KEY, "label[3]==3")[0].classes(), KEY[:, 3] == 3)


def test_the_fixed_value_is_found_across_blocks(bare, monkeypatch):
    monkeypatch.setattr(classes, "SCAN_BYTES", 300)
    monkeypatch.setattr(classes, "TRACKED_VALUES", 3)
    same(assign_classes([bare], group="key==fixed")[0].classes(), FIRST)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("plaintext[0]=255", "compare with =="),
        ("plaintxt[0]==1", "did you mean 'plaintext'?"),
        ("plaintext[16]==1", "has the elements 0 to 15"),
        ("plaintext==255", "compare one, as in plaintext[0]"),
        ("plaintext>3", "choose one, as in plaintext[0]"),
        ("plaintext[0]+2", "is not true or false"),
        ("plaintext==fixed", "'fixed' means nothing"),
        ("key=='0011'", "compares 16 elements with 2"),
        ("key[0]//0==1", "divide by zero"),
        ("key.tofile('x')", "a rule cannot contain"),
        ("open(key)", "the functions are hw, sbox, inv_sbox"),
        ("-" * 3000 + "1", "--group"),
    ],
    ids=range(12),
)
def test_a_bad_rule_is_explained(bare, rule, message):
    with refused(message):
        assign_classes([bare], group=rule)
