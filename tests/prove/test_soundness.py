"""No proof where a test finds a leak or gives no verdict, and no refutation of sound code."""

from dataclasses import replace

import pytest

import leakbench
from leakbench.capture.inputs import sharing
from leakbench.results.reasons import Gap
from leakbench.workflows.prove import proof
from tests.capture.test_generators import DECLARED, GADGET, PRELUDE
from tests.project import XOR, output, secret
from tests.prove.specimens import campaign, effects_at, kinds, prove

UNSHARED = {"x": secret(sharing=None), "y": output(sharing=None)}


def test_a_leak_for_one_secret_in_16_million_passes_the_test_and_is_not_proved(project):
    path = campaign(project, "rare", data={"x": secret(bits=24), "y": output()})
    assert leakbench.run(path, traces=20_000, jobs=1).verdict == "pass"
    assert leakbench.prove(path).verdict != "proved"

    shown = campaign(project, "rare", data={"x": secret(bits=24, fixed=0xC0FFEE), "y": output()})
    assert leakbench.run(shown, jobs=1).verdict == "leak"
    assert leakbench.prove(shown).findings[0].fixed == {"x": [0xC0FFEE]}


@pytest.mark.parametrize(
    ("function", "model", "marker", "effect"),
    [
        ("overwrites_in_a_device", "cortex-m4", "IN A DEVICE", "memory"),
        ("reads_back_from_a_device", "value", "READ BACK", "value"),
        ("unmasks_through_aliases", "value", "ONE BIT", "value"),
        ("overwrites_through_an_alias", "cortex-m4", "THROUGH AN ALIAS", "memory"),
    ],
)
def test_shares_meet_in_devices_and_through_bit_bands(project, function, model, marker, effect):
    assert effect in effects_at(prove(project, function, model), marker)


@pytest.mark.parametrize("function", ["steady_conditions", "mixes_other_bits_through_aliases"])
def test_sound_code_is_proved(project, function):
    assert prove(project, function).verdict == "proved"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("branches_on_each_share", "a branch, jump or conditional access depends"),
        ("divides_each_share", "a division's cycles"),
        ("uses_floating_point", "does not cover this instruction"),
    ],
)
def test_what_the_prover_cannot_follow_is_undecided(project, function, reason):
    report = prove(project, function)
    assert (report.verdict, report.exit_status) == ("undecided", 3)
    assert reason in report.reason


@pytest.mark.parametrize(
    ("function", "kind"), [("skips_a_share", "share_unread"), ("overruns", "overrun")]
)
def test_no_proof_where_a_test_gives_no_verdict(project, function, kind):
    report = prove(project, function)
    assert (report.verdict, kinds(report)[0]) == ("undecided", kind)


def test_no_proof_of_wrong_outputs(project):
    report = prove(project, "linear_refresh", reference=project.model("x", "x ^ 1"))
    assert report.verdict == "undecided"
    assert "wrong output" in report.reason


def test_no_proof_against_the_short_test(project, monkeypatch):
    trial = proof._trial
    monkeypatch.setattr(proof, "_trial", lambda bench: replace(trial(bench), verdict="leak"))
    assert kinds(prove(project, "linear_refresh")) == [Gap.PROOF_CONTRADICTED]


def test_no_proof_of_shares_that_are_not_what_the_prover_takes_them_for(project, monkeypatch):
    split = sharing.split

    def complemented(data, values, masks):
        first, *others = split(data, values, masks)
        return [first ^ 1, *others]

    monkeypatch.setattr(sharing, "split", complemented)
    assert kinds(prove(project, "linear_refresh"))[0] == Gap.BUFFER_NOT_PROVABLE


@pytest.mark.parametrize("limit", [{"time_limit": 1e-9}, {"memory_limit": 1}])
def test_a_limit_ends_undecided(limit):
    report = leakbench.prove("mlkem/select", **limit)
    assert report.verdict == "undecided"
    assert f"--{next(iter(limit)).replace('_', '-')}" in report.reason


def test_an_output_that_is_declared_public_refutes_nothing(project):
    data = {"x": secret(), "y": output(public=True)}
    report = leakbench.prove(project.campaign("publishes", data=data))
    assert report.verdict == "undecided"
    assert {each.obstacle for each in report.undecided} == {"declared"}


@pytest.mark.parametrize(
    ("function", "verdict"),
    [("selects", "proved"), ("looks_up", "refuted"), ("looks_up_under_a_mask", "undecided")],
)
def test_the_timing_model_allows_no_dependence(project, function, verdict):
    path = campaign(project, function, "timing", data=UNSHARED)
    assert leakbench.prove(path).verdict == verdict
    assert leakbench.run(path, jobs=1).verdict == ("pass" if verdict == "proved" else "leak")


def prove_c(project, source, **tables):
    firmware = project.sources({"a.c": PRELUDE + source})
    path = project.campaign("f", firmware=firmware, test={"model": "value"}, **tables)
    return leakbench.prove(path)


@pytest.mark.parametrize("shape", ["length", "pointer", "length first", "words"])
def test_replaced_generators_keep_their_signatures(project, shape):
    declaration, succeeds = DECLARED[shape]
    source = declaration + GADGET.format(succeeds=succeeds)
    assert prove_c(project, source, randomness={"bytes": "g"}).verdict == "proved"


@pytest.mark.parametrize(
    ("declaration", "mask", "verdict"),
    [
        ("uint64_t g(void);", "g() >> 32", "proved"),
        ("uint16_t g(void);", "g()", "refuted"),
        ("int16_t g(void);", "g()", "refuted"),
    ],
)
def test_a_generator_gives_only_as_many_bits_as_its_type(project, declaration, mask, verdict):
    source = declaration + GADGET.format(succeeds=f"(m.mask[1] = {mask}, 1)")
    assert prove_c(project, source, randomness={"word": "g"}).verdict == verdict


MASKED_BY_K = """
    void f(volatile uint32_t *y, volatile uint32_t *x, uint32_t *k)
    {
        volatile uint32_t t = x[0] ^ *k;
        y[0] = t ^ x[1];
        y[1] = *k;
    }
"""


@pytest.mark.parametrize(("role", "verdict"), [("random", "proved"), ("known", "refuted")])
def test_a_known_input_is_no_mask(project, role, verdict):
    data = {"x": secret(), "y": output(), "k": {"role": role, "type": "u32"}}
    report = prove_c(project, MASKED_BY_K, data=data, call={"args": ["y", "x", "k"]})
    assert report.verdict == verdict


def test_a_mask_that_the_reference_makes_is_not_taken_for_uniform(project):
    project.write("make.py", "inputs = lambda k: {'k': k | (k == 0)}\n")
    report = prove_c(
        project,
        MASKED_BY_K,
        data={"x": secret(), "y": output(), "k": {"role": "random", "type": "u32"}},
        call={"args": ["y", "x", "k"]},
        reference={"inputs": "make.py:inputs"},
    )
    assert report.verdict != "proved"


def test_the_shares_of_a_public_value_are_not_held_fixed(project):
    source = """
        void f(volatile uint32_t *y, volatile uint32_t *x, volatile uint32_t *k)
        {
            volatile uint32_t open = -((k[0] & 0xffff) == 0x1234), low = x[0] & open & 1;
            y[0] = low ^ (x[1] & open & 1);
            y[1] = k[1];
        }
    """
    k = {"role": "public", "type": "u32", "sharing": XOR, "value": 5}
    data = {"x": secret(), "y": output(), "k": k}
    assert prove_c(project, source, data=data, call={"args": ["y", "x", "k"]}).verdict != "proved"


@pytest.mark.parametrize("claim", ["sni", "pini"])
@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({}, "needs a shared output"),
        ({"y": output(sharing=None)}, "needs a shared output"),
        ({"y": output()}, "never written"),
    ],
)
def test_a_claim_about_outputs_needs_them(project, claim, outputs, message):
    call = {"args": ["y" if outputs else 0, "x"]}
    data = {"x": secret(), **outputs}
    with pytest.raises(leakbench.InputError, match=message):
        prove(project, "steady_conditions", options={"property": claim}, data=data, call=call)


RETRY = "do r = R & 0xffffff; while (r >= 0xffffff);"
RNG = "(*(volatile uint32_t *)0x50060808)"
FLAWED_MASKS = {
    "never zero": "m = R; m += m == 0;",
    "of even weight": "r = R; m = r ^ (r >> 1 | r << 31);",
    "zero after four rejections": "int n = 0; m = R; while ((R & 4095) >= 4000 && ++n < 4);"
    "if (n == 4) m = 0;",
    "cleared by a rejection": "static volatile uint32_t keep = ~0u;"
    "while ((R & 0xffffff) >= 0xffffff) keep = 0; m = R & keep;",
    "the accepted word": "do m = R; while ((m & 0xffffff) >= 0xffffff);",
    "the clock": "*(volatile uint32_t *)0xe0001004 = 0; m = *(volatile uint32_t *)0xe0001004;",
}
MASKED_BY_M = """
    #include "leakbench.h"
    #define R leakbench_random_word()
    void f(volatile uint32_t *y, volatile uint32_t *x)
    {{
        uint32_t m, r = 0;
        {}
        volatile uint32_t t = x[0] ^ m;
        y[0] = t ^ x[1];
        y[1] = m + 0 * r;
    }}
"""


@pytest.mark.parametrize("draw", FLAWED_MASKS.values(), ids=FLAWED_MASKS)
def test_a_mask_that_is_not_quite_uniform_is_not_proved(project, draw):
    report = prove_c(project, MASKED_BY_M.format(draw))
    assert report.verdict != "proved"
    assert Gap.PROOF_CONTRADICTED not in kinds(report)


def test_after_a_retry_the_generator_does_not_time_the_rng(project):
    assert prove_c(project, MASKED_BY_M.format(f"{RETRY} m = R;")).verdict == "proved"

    report = prove_c(project, MASKED_BY_M.format(f"{RETRY} R; m = {RNG};"))
    assert report.reasons[0].facts["obstacle"] == "clock"
