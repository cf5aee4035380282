"""A finding in measured traces, where the instruction is an estimate."""

from dataclasses import dataclass

from leakbench.analysis.findings import SAMPLE, Finding
from leakbench.location import Location


@dataclass(frozen=True, kw_only=True)
class BoardFinding(Finding):
    cycle: int
    """After the trigger's rise."""
    uncertainty_cycles: int
    candidates: tuple[Location, ...]
    """The instructions within that many cycles, nearest first."""
    emulator_agrees: bool = False
    """Whether the emulator finds a leak among them; the effect and the location are then its."""

    @property
    def advice(self) -> str:
        if self.effect == SAMPLE:
            return "The emulator finds no leak near here: try --model cortex-m4-strict on it."
        return super().advice

    @property
    def placement(self) -> str:
        basis = "the emulator finds this leak there" if self.emulator_agrees else "the nearest"
        return (
            f"cycle {self.cycle:,} +/- {self.uncertainty_cycles}, which "
            f"{len(self.candidates)} instructions span; {basis}"
        )
