"""report.html: one file that needs no network and no script."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from leakbench.report import OrderResult, Report
from leakbench.wording import facts, format_t, headline

WIDTH, HEIGHT = 1000, 240
MAX_FINDINGS = 500


@dataclass(frozen=True)
class Chart:
    """A t-curve in the coordinates of its picture. Values off the scale lie on its edge."""

    test: OrderResult
    curves: list[NDArray[Any]]
    limit: float

    @property
    def columns(self) -> int:
        return len(self.curves[0])

    def x(self, column: float) -> float:
        return round(WIDTH * (column + 0.5) / self.columns, 1)

    def y(self, t: float) -> float:
        return round(HEIGHT / 2 * (1 - max(-1, min(1, t / self.limit))), 1)

    def points(self, curve: NDArray[Any]) -> str:
        """The lowest and highest t under each pixel, so that no peak is lost."""
        starts = np.arange(0, self.columns, math.ceil(self.columns / WIDTH))
        lows, highs = np.minimum.reduceat(curve, starts), np.maximum.reduceat(curve, starts)
        pixels = zip(starts.tolist(), lows.tolist(), highs.tolist(), strict=True)
        return " ".join(
            f"{self.x(at)},{self.y(low)} {self.x(at)},{self.y(high)}" for at, low, high in pixels
        )


def _chart(report: Report, test: OrderResult) -> Chart:
    curves = [
        curve for name, curve in report.curves.items() if name.startswith(f"order{test.order}")
    ]
    highest = max(float(np.abs(curve).max()) for curve in curves)
    return Chart(
        test, curves, math.ceil(min(max(highest, test.threshold), 12 * test.threshold) * 1.15)
    )


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.jinja").render(
        report=report,
        headline=headline(report),
        facts=facts(report),
        charts=[_chart(report, test) for test in report.tests if report.samples],
        findings=report.findings[:MAX_FINDINGS],
        format_t=format_t,
        width=WIDTH,
        height=HEIGHT,
    )
