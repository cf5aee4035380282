"""The result of fitting a model to measured traces. docs/calibration.md describes each field."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from leakbench.results.report import Judged

Origin = Literal["measured", "simulated", "emulated"]


@dataclass(frozen=True)
class FittedWeight:
    """What one bit of an effect adds to a sample, in the traces' units."""

    status: Literal["present", "absent", "unknown"]
    weight: float
    """The peak of its response."""
    standard_error: float | None
    """`None` if the code never varies the effect."""
    lag: int
    """Of the peak, in cycles after the step's results."""
    response: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class CalibrationReport(Judged):
    """The verdict is "pass" if the fit holds, and "inconclusive" if it is refused."""

    origin: Origin = "measured"
    traces: int = 0
    inputs: int = 0
    sessions: int = 1
    samples_per_cycle: float | None = None
    first_sample: int | None = None
    cycles: int = 0
    held_out_correlation: float | None = None
    shuffled_correlation: float | None = None
    stretch_correlations: tuple[float, ...] = ()
    fixed_models: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, FittedWeight] = field(default_factory=dict)
    noise: float | None = None
    pulse: tuple[float, ...] = ()
    plots: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False, compare=False)
    """What only report.html needs. Internal."""

    def as_dict(self) -> dict[str, Any]:
        """The content of report.json."""
        weights = {name: asdict(weight) for name, weight in self.weights.items()}
        return self._as_dict("plots", "board") | {"weights": weights}
