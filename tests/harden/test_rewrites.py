"""No rewrite changes a result, wherever it is made. These tests make all of them, everywhere."""

import re
from pathlib import Path

import pytest

from leakbench.capture.assembly.instruction import members
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.common.workers import Workers
from leakbench.workflows.harden import latches, outputs, rewrites
from leakbench.workflows.harden.dataflow import Dataflow
from leakbench.workflows.harden.draft import Draft
from leakbench.workflows.harden.wipes import Wiper
from leakbench.workflows.loading import load
from tests.harden.campaigns import awkward
from tests.project import NEEDS_GCC, output, secret

PROGRAMS = Path(__file__).parents[1] / "engine" / "compiled.c"


def restructure(draft, dataflow):
    flow, unknown = dataflow.flow, dataflow.unknown
    for each in list(flow.listing_of):
        step, live = each.steps[0], flow.live_before(each)
        if len(each.steps) > 1:
            parts = rewrites.split(each)
        elif step.d is not None and each.reads >> step.d & 1:
            public = ~unknown.get(each, -1)
            parts = rewrites.through_another_register(each, ~live, public, flow.live_after(each))
        else:
            continue
        if parts:
            draft.substitute(each, parts)
    dataflow.outdate()


def wipe(draft, dataflow):
    flow = dataflow.flow
    needs = {
        each: {*latches.driven_by(each), *members(each.writes & 0x5FFF), latches.CELL, latches.PORT}
        for each in flow.listing_of
    }
    zeroed = set(list(needs)[::5])
    wiper = Wiper(flow, needs, dataflow.unknown, set(), zeroed, dataflow.scratch)
    draft.lay_out(wiper.with_wipes)


def check_everything_at_once(campaign, scratch):
    scratch.mkdir()
    draft = Draft(load(campaign, traces=64), scratch)
    assert not any(source.problem for source in draft.sources)
    with Workers(1) as workers:
        dataflow = Dataflow(draft, workers)
        dataflow.survey(draft.unchanged)
        restructure(draft, dataflow)
        wipe(draft, dataflow)
        linked = draft.link()
        assert len(linked.at) > 3 * len(draft.unchanged.at)
        run = Acquisition(linked.bench, workers, 64, 1)
        run.check = outputs.Comparison(draft.original, linked.bench)
        run.run()
        assert run.check.traces == 128
    return [each.text.split()[0] for each in linked.at.values()]


@pytest.mark.parametrize(
    ("compiler", "level"),
    [("clang", "-O2"), *(pytest.param("gcc", x, marks=NEEDS_GCC) for x in ("-O0", "-Os"))],
)
def test_compiled_programs(project, compiler, level):
    names = re.findall(r"^PROGRAM\((\w+)\)", PROGRAMS.read_text(), re.MULTILINE)
    calls = "".join(f"{name}(in, out + {32 * n});" for n, name in enumerate(names))
    source = f'#include "{PROGRAMS}"\nvoid all(uint32_t *out, const uint32_t *in) {{ {calls} }}'
    campaign = project.campaign(
        "all",
        firmware=project.sources({"all.c": source}, compiler=compiler, cflags=level),
        data={"x": secret("u32[16]", None), "y": output(f"u32[{32 * len(names)}]", None)},
    )
    check_everything_at_once(campaign, project.folder / "scratch")


@pytest.mark.parametrize(
    ("compiler", "selector"), [("clang", 0), pytest.param("gcc", 1, marks=NEEDS_GCC)]
)
def test_awkward_assembly(project, compiler, selector):
    campaign = awkward(project, compiler, selector)
    mnemonics = check_everything_at_once(campaign, project.folder / "scratch")
    assert {"tbh", "cbnz"} <= set(mnemonics)
