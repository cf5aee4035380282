"""The twins and the library's gadgets."""

import pytest

import leakbench
from leakbench.workflows.prove.options import ProofOptions
from leakbench.workflows.prove.proof import prove_bench
from tests.firmware.bundled import build, evaluate
from tests.firmware.test_twins import effect_of, every_pair
from tests.project import line_of
from tests.prove.specimens import prove


@every_pair
def test_a_leaky_twin_is_refuted_at_its_line(pair):
    bench = build(f"{pair}-leaky")
    source = bench.campaign.resolve(bench.campaign.tables.firmware.sources[0])
    report = prove_bench(bench, ProofOptions())

    assert report.verdict == "refuted"
    # A probe sees all bits of a word, so it may also show what cancels in the word's weight.
    (position,) = [n for n, each in enumerate(report.findings) if each.effect == effect_of(pair)]
    finding = report.findings[position]
    assert finding.location.line == line_of(source, "/* LEAKS")
    if "/* PARTNER" in source.read_text():
        assert finding.partner.line == line_of(source, "/* PARTNER")
    kind = {"value": "algorithm", "timing": "timing"}.get(finding.effect, "transition")
    assert [cause.kind for cause in report.causes if position in cause.findings] == [kind]

    key = "fixed_values" if bench.campaign.tables.data["x"].fixed_values else "fixed"
    fixed = {"data": {"x": {key: finding.fixed["x"]}}}
    shown = evaluate(build(f"{pair}-leaky", changes=fixed, traces=2_000))
    assert finding.location in [each.location for each in shown.findings]


@every_pair
def test_a_fixed_twin_is_proved(pair):
    assert prove_bench(build(f"{pair}-fixed"), ProofOptions()).verdict == "proved"


@pytest.mark.parametrize("name", ["gadgets/secand", "gadgets/random-mod-q", "mlkem/frommsg"])
def test_gadgets_are_proved(name):
    report = leakbench.prove(name)
    assert (report.verdict, report.warnings) == ("proved", ())
    assert report.sets_proved == report.sets


def test_the_decompressed_comparison_is_proved_at_full_size():
    assert leakbench.prove("mlkem/compare-bos", public="fixed").verdict == "proved"


def test_the_c_gadget_is_sound_in_its_values_alone():
    assert leakbench.prove("gadgets/secand-c").verdict == "refuted"
    assert leakbench.prove("gadgets/secand-c", model="value").verdict == "proved"


@pytest.mark.parametrize("shares", [3, 4])
@pytest.mark.parametrize(("name", "claim"), [("orders/secand", "pini"), ("orders/refresh", "sni")])
def test_gadgets_have_the_properties_of_their_papers(name, claim, shares):
    report = leakbench.prove(name, model="value", shares=shares, order=shares - 1, property=claim)
    assert report.verdict == "proved"
    assert report.sets_proved == report.sets


@pytest.mark.parametrize(("shares", "bits"), [(3, 13), (4, 3)])
def test_the_adder_is_probe_isolating(shares, bits):
    data = {name: {"bits": bits} for name in ("a", "b", "total")} | {"bits": {"value": bits}}
    bench = build("orders/secadd", changes={"data": data}, shares=shares, model="value")
    assert prove_bench(bench, ProofOptions(order=shares - 1, property="pini")).verdict == "proved"


def test_pairs_of_transitions_are_proved_only_without_the_bundled_generator():
    """Its words meet each other, and one probe then sees two masks."""
    ideal = {
        "firmware": {"defines": {"leakbench_random_word": "fresh"}},
        "randomness": {"word": "fresh"},
    }
    verdicts = [
        prove_bench(build("orders/secand", changes=each, shares=3), ProofOptions(order=2)).verdict
        for each in ({}, ideal)
    ]
    assert verdicts[0] != "proved" == verdicts[1]


def test_as_many_probes_as_shares_show_the_secret():
    report = leakbench.prove("orders/refresh", model="value", shares=3, order=3)
    assert report.verdict == "refuted"
    assert {len(finding.probes) for finding in report.findings} == {3}


@pytest.mark.parametrize("shares", [3, 4])
@pytest.mark.parametrize(("claim", "verdict"), [("ni", "proved"), ("sni", "refuted")])
def test_the_linear_refresh_is_ni_but_not_sni(project, shares, claim, verdict):
    options = {"shares": shares, "order": shares - 1, "property": claim}
    assert prove(project, "linear_refresh", options=options).verdict == verdict
