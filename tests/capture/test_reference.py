"""Inputs and expected outputs from Python functions and vector files."""

import json

import pytest

from tests.project import output, secret

PLAIN = {"x": secret("u8[4]", None), "y": output("u8[4]", None)}
COPY = ("copy", ["y", "x", 4])


def test_a_wrong_output_in_a_single_trace_leaves_no_verdict(project):
    data = {"x": secret(below=3000, fixed=0), "y": output()}
    report = project.run(
        data=data, reference=project.model("x", "x + (x == 1234)"), test={"traces": 40_000}
    )
    assert (report.verdict, report.exit_status) == ("inconclusive", 3)
    assert report.reason.startswith("wrong output: y[0] is 1234 and should be 1235, in trace ")


@pytest.mark.parametrize("result", ["x", "x[:, 0]", "x.tolist()", "{'y': x}", "x - 2**32"])
def test_the_forms_of_a_result(project, result):
    report = project.run(reference=project.model("x", result))
    assert (report.verdict, report.checked_outputs) == ("pass", ("y",))


def test_inputs_can_follow_from_the_secret_and_the_class(project):
    """The second buffer is the secret plus noise in one class, and all sevens in the other."""
    project.write(
        "make.py",
        """
        import numpy as np
        def inputs(x, is_fixed, draw):
            return {"c": np.where(is_fixed[:, None], x + draw(4, 3), 7), "p": [1, 2, 3, 4]}
        def outputs(x, c, p):
            is_fixed = (x == 100).all(axis=1)
            assert np.isin(c[is_fixed], [100, 101, 102]).all() and (c[~is_fixed] == 7).all()
            assert is_fixed.sum() < 30 or len(np.unique(c[is_fixed])) == 3
            assert (p == [1, 2, 3, 4]).all()
            return c
        """,
    )
    public = {"role": "public", "type": "u8[4]"}
    data = PLAIN | {"x": secret("u8[4]", fixed=100), "c": public, "p": public}
    reference = {"inputs": "make.py:inputs", "outputs": "make.py:outputs"}
    report = project.run("copy", ["y", "c", 4], data=data, reference=reference)
    assert (report.verdict, report.checked_outputs) == ("leak", ("y",))


@pytest.mark.parametrize("seed", [None, 0])
def test_inputs_with_random_numbers_of_their_own_are_refused(project, seed):
    noise = f"np.random.default_rng({seed}).integers(1 << 32, size=x.shape)"
    reference = {"inputs": project.model("x", f"{{'x': {noise}}}")["outputs"]}
    refusal = project.refusal(reference=reference)
    assert "reference.inputs: gives another x when a trace is run again" in refusal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def model(x) return x", "model.py: SyntaxError: "),
        ("import no_such_module", "model.py:1: ModuleNotFoundError: "),
        ("import sys\nsys.exit(0)", "model.py:2: SystemExit: 0"),
        ("def modell(x): return x", "model.py has no function 'model'; did you mean 'modell'?"),
        ("def model(x):\n  return 1 // 0", "model.py:2: ZeroDivisionError: "),
        ("def model(xs): return xs", "the parameter 'xs' is no input; did you mean 'x'?"),
        ("def model(x): return x / 1", "returned float64 for 'y', not integers"),
        ("def model(x): pass", "returned object for 'y', not integers"),
        ("def model(x): return {}", "returned no buffer"),
        ("def model(x): return {'z': x}", "returned 'z', which is not one of x, y"),
        ("def model(x): return x.repeat(2, 1)", "returned the shape (1, 2) for 'y', not (1, 1)"),
    ],
)
def test_a_faulty_function_is_bad_input(project, text, message):
    project.write("model.py", text)
    refusal = project.refusal(reference={"outputs": "model.py:model"})
    assert ": reference.outputs: " in refusal
    assert message in refusal


def test_references_that_cannot_be_found(project):
    assert "like 'model.py:function'" in project.refusal(reference={"outputs": "model.py"})
    assert "reference.inputs: no file" in project.refusal(reference={"inputs": "model.py:f"})
    assert ": reference.vectors: " in project.refusal(reference={"vectors": "v.json"})


def test_each_campaign_imports_its_own_neighbours(project):
    for folder, mask in (("a", 0), ("b", 1)):
        project.write(f"{folder}/neighbour.py", f"MASK = {mask}")
        project.write(f"{folder}/m.py", "from neighbour import MASK\nf = lambda x: x ^ MASK")
    reports = [project.run(reference={"outputs": f"{folder}/m.py:f"}) for folder in "ab"]
    assert [report.verdict for report in reports] == ["pass", "inconclusive"]


def test_an_edit_counts_at_once_and_windows_line_ends_are_fine(project):
    verdicts = []
    for mask in (0, 1):
        project.write("m.PY", f"def f(x):\r\n\treturn x ^ {mask}\r\n".encode("utf-8-sig"))
        verdicts.append(project.run(reference={"outputs": "m.PY:f"}).verdict)
    assert verdicts == ["pass", "inconclusive"]


def vectors(project, content):
    project.write("v.json", content if isinstance(content, str) else json.dumps(content))
    return {"data": PLAIN, "reference": {"vectors": "v.json"}}


def records(*pairs):
    return [{"x": x, "y": y} for x, y in pairs]


def test_vectors_give_each_class_its_inputs_and_outputs(project):
    content = {
        "fixed": records((0, "00000000")),
        "random": records(("0102FFfe", [1, 2, 255, 254]), ([9, 9.0, 9, 9], 9)),
    }
    report = project.run(*COPY, **vectors(project, content))
    assert (report.verdict, report.fixed_values, report.checked_outputs) == ("leak", 1, ("y",))


def test_every_record_is_used(project):
    content = {"fixed": records((0, 0)), "random": records((1, 1), (2, 2), (3, 4))}
    assert "y[0] is 3 and should be 4" in project.run(*COPY, **vectors(project, content)).reason


def test_classes_that_differ_by_constants_have_a_finite_t(project):
    content = {"fixed": records((0, 0)), "random": records((1, 1))}
    report = project.run(*COPY, **vectors(project, content), options={"out": project.folder})
    written = json.loads((project.folder / "report.json").read_text())
    assert written["tests"][0]["max_abs_t"] == report.tests[0].max_abs_t == 1e9


def test_vectors_whose_classes_are_the_same_give_no_pass(project):
    content = {"fixed": records((1, 1)), "random": records((1, 1))}
    assert project.run(*COPY, **vectors(project, content)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"fixed": [],}', "not valid JSON: "),
        ('{"fixed": [{"x": 1, "x": 2}], "random": []}', "the key 'x' appears twice"),
        ([], 'should be {"fixed": [...], "random": [...]}'),
        ({"fixed": [], "random": [{"x": 0}]}, "fixed should be a list of records"),
        ({"fixed": [{"xx": 0}], "random": []}, "there is no [data.xx]; did you mean 'x'?"),
        ({"fixed": [{"x": 0}, {"y": 0}], "random": []}, "fixed[1] should name the same buffers"),
        ({"fixed": [{"x": 0}], "random": [{"y": 0}]}, "records name different buffers"),
        ({"fixed": [{"x": 0}], "random": [{"x": 256}]}, "random[0].x: 256 is outside 0..255"),
        ({"fixed": [{"x": None}], "random": []}, "fixed[0].x: None is not an integer"),
    ],
)
def test_bad_vectors(project, content, message):
    refusal = project.refusal(*COPY, **vectors(project, content))
    assert "reference.vectors: v.json: " in refusal
    assert message in refusal


def test_a_fixed_value_that_vectors_would_replace_is_refused(project):
    tables = vectors(project, {"fixed": [{"x": 0}], "random": [{"x": 1}]})
    tables["data"] = PLAIN | {"x": secret("u8[4]", None, fixed=5)}
    assert "data.x.fixed has no effect" in project.refusal(*COPY, **tables)
