"""No edit of a campaign that may test less passes, and harmless ones do."""

import copy
import re
from dataclasses import replace

import msgspec
import pytest

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.tables import Call
from leakbench.workflows.gate.experiment import experiment_of
from leakbench.workflows.loading import load
from tests.gating.repository import Repository
from tests.project import output, secret

SOURCE = """
    #ifndef STEP
    #define STEP 1
    #endif
    volatile unsigned mode;
    void fast(void) { mode = 1; }
    void slow(void) { mode = 2; }
    void f(volatile unsigned *y, volatile unsigned *x, int n, volatile unsigned *p)
    {
        for (int i = 0; i < 8; i++)
            y[i] = x[i];
        for (int i = 0; i < n; i += STEP)
            mode = p[0] + p[1] + mode;
    }
"""
REFERENCE = "def make(p, draw):\n    return {'p': p ^ 5}\n"
TABLES = {
    "firmware": {"sources": ["f.c"]},
    "call": {"function": "f", "args": ["y", "x", 4, "pair"], "setup": "fast"},
    "data": {
        "x": secret("u32[4]", fixed_values=[0, "random"]),
        "y": output("u32[4]"),
        "p": {"role": "public", "type": "u32", "value": 3, "struct": "pair"},
        "q": {"role": "random", "type": "u32", "struct": "pair"},
    },
    "devices": {"status": {"address": 0x4000_0000, "value": "random"}},
    "reference": {"inputs": "r.py:make"},
    "test": {"model": "value", "traces": 400},
}


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    repo = Repository(tmp_path_factory.mktemp("experiment"))
    edited(repo, {})
    repo.accept()
    return repo


def edited(repo, edits, rename=()):
    """`edits` are by dotted key or by file, and `rename` has the old and new of each word."""
    files, tables = {"f.c": SOURCE, "r.py": REFERENCE}, copy.deepcopy(TABLES)
    for key, value in edits.items():
        table, (*path, last) = (files, [key]) if key in files else (tables, key.split("."))
        for name in path:
            table = table.setdefault(name, {})
        table[last] = value
    paths = [repo.write(name, text) for name, text in files.items()]
    for path in (*paths, repo.campaign(**tables)):
        for old, new in rename:
            path.write_text(re.sub(rf"\b{old}\b", new, path.read_text()))
    return repo


@pytest.mark.parametrize(
    ("edits", "key"),
    [
        ({"call.args": ["y", "x", 3, "pair"]}, "call.args[2].integer is 3, and was 4"),
        ({"call.setup": "slow"}, "call.setup[0] is slow, and was fast"),
        ({"call.setup": None}, "call.setup[0] is not set"),
        ({"data.x.fixed_values": [0, 0]}, "data.x.fixed_values[1] is 0, and was random"),
        ({"data.x.layout": "interleaved"}, "data.x.layout.block"),
        ({"data.x.sharing": {"mod": 2**32}}, "data.x.sharing.mod"),
        ({"data.p.value": 0}, "data.p.value"),
        ({"data.q.role": "public"}, "data.q.role"),
        ({"data.q.below": 2}, "data.q.below"),
        (
            {"data": {name: TABLES["data"][name] for name in "xyqp"}},
            "data.p.offset is 4, and was 0",
        ),
        ({"firmware.defines": {"STEP": 2}}, "firmware.defines.STEP"),
        ({"firmware.cflags": "-O2 -D STEP=2"}, "firmware.macro_flags"),
        ({"devices.status.value": 0}, "devices.0x40000000.value"),
        ({"test.variance": "scalib"}, "test.variance"),
        ({"r.py": REFERENCE.replace("p ^ 5", "p & 0")}, "reference.inputs has changed"),
        ({"reference.inputs": None}, "reference.inputs is not set"),
    ],
)
def test_an_edit_that_may_test_less_is_named(accepted, edits, key):
    edited(accepted, edits)
    (campaign,) = accepted.gate(jobs=1).campaigns
    assert campaign.status == "regression", campaign.reason
    assert any(c.kind == "weaker" and key in c.message for c in campaign.changes), campaign.changes


@pytest.mark.parametrize(
    ("edits", "rename"),
    [
        ({}, [("x", "key"), ("y", "out"), ("p", "nonce"), ("pair", "both"), ("status", "flag")]),
        ({}, [("f", "g"), ("fast", "prepare"), ("make", "inputs")]),
        ({"data.x.type": " u32[ 4 ]", "data.x.fixed_values": [[0] * 4, "random", 7]}, ()),
        ({"data.p.value": "03000000", "data.y.layout": "consecutive", "call.max_steps": 999}, ()),
        ({"firmware.cflags": "-O1", "memory.stack_size": 4096, "test.seed": 9}, ()),
        ({"firmware.defines": {"UNUSED": 1}}, ()),
        ({"r.py": "def make(p):\n    return dict(p=(p | 5) - (p & 5))\n"}, ()),
    ],
)
def test_a_harmless_edit_passes(accepted, edits, rename):
    edited(accepted, edits, rename)
    if ("f", "g") in rename:
        accepted.edit("campaign.toml", "g.c", "f.c")
    assert accepted.outcome(jobs=1) == (0, [])


def test_a_campaign_may_be_split_and_an_edit_of_its_base_counts(accepted):
    path = edited(accepted, {}).folder / "campaign.toml"
    base = accepted.write(
        ".bases/base.toml", path.read_text().replace('"f.c', '"../f.c').replace('"r.py', '"../r.py')
    )
    path.write_text('extends = ".bases/base.toml"')
    (campaign,) = accepted.gate(jobs=1).campaigns
    assert (campaign.status, campaign.notes) == ("pass", ())
    base.write_text(base.read_text().replace('"x", 4', '"x", 2'))
    assert accepted.outcome(jobs=1) == (1, ["weaker"] * 2)  # the argument, and the bytes unread


def test_a_key_that_the_gate_does_not_know_is_recorded(accepted):
    class Later(Call):
        rounds: int = 12

    bench = Bench.of(load(edited(accepted, {}).folder / "campaign.toml"))
    tables = bench.campaign.tables

    def keys(table):
        return msgspec.structs.asdict(table)

    class Tables(type(tables), kw_only=True):
        call: Later

    later = Tables(**{**keys(tables), "call": Later(**keys(tables.call), rounds=2)})
    bench = replace(bench, campaign=replace(bench.campaign, tables=later))
    assert experiment_of(bench, str)["call.rounds"] == "2"


def test_edited_vectors_count_but_not_their_layout(repo):
    def vectors(text):
        repo.write("v.json", text)
        repo.campaign(reference={"vectors": "v.json"})
        return repo

    vectors('{"fixed": [{"x": 0}], "random": [{"x": 255}, {"x": 65535}]}').accept()
    assert vectors('{"random":[{"x":255},{"x":65535}],\n"fixed":[{"x":0}]}').outcome() == (0, [])
    assert vectors('{"fixed": [{"x": 0}], "random": [{"x": 255}]}').outcome() == (1, ["weaker"])


def test_a_record_of_version_1_notices_a_much_shorter_call(repo):
    edited(repo, {"call.args": ["y", "x", 64, "pair"]}).accept()
    text = repo.baseline.read_text().partition("[campaigns.campaign.experiment]")[0]
    repo.baseline.write_text(text.replace("version = 2", "version = 1"))
    assert repo.outcome() == (0, [])
    assert edited(repo, {"call.args": ["y", "x", 16, "pair"]}).outcome() == (1, ["weaker"])
