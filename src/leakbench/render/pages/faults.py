"""report.html of a fault experiment: outcomes along the call, and over the code."""

from itertools import groupby

import numpy as np

from leakbench.render.pages.glitch_map import glitch_maps
from leakbench.render.pages.plots import Axis, Plot
from leakbench.render.pages.templates import render
from leakbench.render.wording import faults as wording
from leakbench.results.faults import FaultReport, Outcome
from leakbench.results.findings import ADVICE

COLOURS = ("#c9ced6", "#e8a33d", "#1d8a4b", "#5b7fc7", "#8a5fc0", "#d1343a")
COLUMNS = 400
MAX_FINDINGS, MAX_SITES = 500, 20_000


def render_page(report: FaultReport) -> str:
    exploited = {finding.location.function for finding in report.findings}
    ordered = sorted(report.sites, key=lambda site: site.location.function not in exploited)
    functions = [
        (name, list(sites))
        for name, sites in groupby(ordered[:MAX_SITES], lambda site: site.location.function)
    ]
    return render(
        "faults",
        report=report,
        wording=wording,
        advice=ADVICE,
        colours={each.key: COLOURS[each] for each in Outcome},
        timeline=_timeline(report) if report.sites and not report.rerun else None,
        glitch_maps=list(glitch_maps(report, COLOURS)) if report.board and report.sites else None,
        findings=report.findings[:MAX_FINDINGS],
        functions=functions,
        totals=lambda sites: {
            each.key: sum(site.counts[each.key] for site in sites) for each in Outcome
        },
        exploited=exploited,
        hidden=max(len(ordered) - MAX_SITES, 0),
    )


def _timeline(report: FaultReport) -> Plot:
    steps, outcomes = report.arrays["steps"][:, 0], report.arrays["outcomes"]
    span = int(np.ptp(steps)) + 1
    width = -(-span // COLUMNS)
    edges = steps.min() + width * np.arange(-(-span // width) + 1)
    counts = np.array(
        [np.histogram(steps, edges, weights=(outcomes == each).sum(1))[0] for each in Outcome]
    )
    tops = np.cumsum(counts, axis=0) / np.maximum(counts.sum(axis=0), 1)
    x, y = Axis("step of the call", edges[0], edges[-1], whole=True), Axis("share of runs", 0, 1)
    plot = Plot("timeline", "The share of each outcome along the call", x, y, height=160)
    for top, colour in zip(tops[::-1], COLOURS[::-1], strict=True):
        plot.stairs(edges, top, colour)
    # One exploitable run among thousands would be too thin to see.
    for start in edges[:-1][counts[Outcome.EXPLOITABLE] > 0]:
        plot.mark(start + width / 2, f"exploitable from step {start:,}")
    return plot
