"""report.html of a calibration: measured against predicted, and each effect's response."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.common.response import LEAD, TAPS
from leakbench.render.pages.plots import COLOURS, Axis, Plot
from leakbench.render.pages.templates import render
from leakbench.render.wording import calibration as wording
from leakbench.results.calibration import CalibrationReport

ZOOM_STEPS = 10_000


def render_calibration(report: CalibrationReport) -> str:
    curves = report.plots
    return render(
        "calibration",
        report=report,
        wording=wording,
        trace=_trace(curves) if curves else None,
        correlations=_correlations(curves["correlations"]) if curves else None,
        responses=_responses(report),
    )


def _cycles(count: int) -> Axis:
    return Axis("cycle", 0, max(count - 1, 1), whole=True)


def _trace(curves: Mapping[str, NDArray[Any]]) -> Plot:
    both = {name: curves[name] for name in ("measured", "predicted")}
    top = float(np.abs(list(both.values())).max()) or 1.0
    x, y = _cycles(len(curves["measured"])), Axis("less the mean trace", -top, top)
    plot = Plot("trace", "One measured trace and its prediction", x, y)
    for name, values in both.items():
        plot.curve(values, name, top / ZOOM_STEPS)
    return plot


def _correlations(values: NDArray[Any]) -> Plot:
    x, y = _cycles(len(values)), Axis("r", -1, 1)
    plot = Plot("correlation", "The correlation in each cycle", x, y, height=160)
    plot.curve(values, "held out", 1 / ZOOM_STEPS)
    return plot


def _responses(report: CalibrationReport) -> list[Plot]:
    """Strongest first, and as many to a plot as there are colours."""
    present = [item for item in report.weights.items() if item[1].status == "present"]
    present.sort(key=lambda item: -item[1].weight)
    x, plots = Axis("cycles after the step", -LEAD, TAPS - 1 - LEAD, whole=True), []
    for start in range(0, len(present), len(COLOURS)):
        group = present[start : start + len(COLOURS)]
        taps = np.array([weight.response for _, weight in group])
        y = Axis("for one bit", min(float(taps.min()), 0), float(taps.max()))
        plots.append(Plot(f"response-{start}", "Responses", x, y, width=600, height=160))
        for (name, weight), colour in zip(group, COLOURS, strict=False):
            plots[-1].line(np.arange(TAPS) - LEAD, weight.response, name, colour)
    return plots
