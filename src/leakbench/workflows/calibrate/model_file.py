"""Writes a fit as a model file."""

import json
from collections.abc import Iterable

from leakbench.capture.campaign.models import Clears
from leakbench.results.calibration import CalibrationReport, FittedWeight

# The limits of a model file.
STRONGEST, MAX_NOISE = 32, 4000


def model_text(report: CalibrationReport, clears: Clears, credit: str | None = None) -> str:
    """Weights are whole numbers, so each response also carries what the rounding takes.
    `clears` are those that the fit assumed."""
    tested = {key: each for key, each in report.weights.items() if each.status != "absent"}
    present = {key: each for key, each in tested.items() if each.status == "present"}
    noise = report.noise or 0
    peaks = [each.weight for each in (present or tested).values()]
    unit = max(max(peaks) / STRONGEST, noise / MAX_NOISE)
    sizes = {key: w.weight if key in present else _at_least(w) for key, w in tested.items()}
    weights = {key: min(max(round(size / unit), 1), STRONGEST) for key, size in sizes.items()}
    lines = [
        credit
        or f"# Fitted to {report.traces:,} {report.origin} traces of "
        f"{json.dumps(report.campaign)}, "
        f"with a held-out correlation of {report.held_out_correlation:.2f}.",
        f"# One unit of weight is {unit:.3g} in those traces.",
        f"noise = {noise / unit:.1f}",
        f"pulse = {_numbers(report.pulse)}",
        *(
            f"clears.{when} = {json.dumps(latches)}"
            for when, latches in clears.dump().items()
            if latches
        ),
        "\n[weights]",
        *(
            f"{key} = {weight}" + " # unknown, so it stays tested" * (key not in present)
            for key, weight in weights.items()
        ),
        *(f"# {key} is absent" for key in report.weights if key not in tested),
        "\n[response]",
        *(
            f"{key} = {_numbers(tap / unit / weights[key] for tap in each.response)}"
            for key, each in present.items()
        ),
    ]
    return "\n".join(lines) + "\n"


def _at_least(unknown: FittedWeight) -> float:
    """The peak of an uncertain response is mostly chance, and must not drown the other effects."""
    return unknown.weight - 2 * (unknown.standard_error or 0)


def _numbers(values: Iterable[float]) -> str:
    return str([round(min(max(value, -100), 100), 2) + 0.0 for value in values])
