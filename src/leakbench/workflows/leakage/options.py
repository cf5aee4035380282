"""What `run` is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from leakbench.analysis.statistics.battery import Battery
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.tables import Test
from leakbench.capture.inputs.stimuli import AS_WRITTEN, Mode
from leakbench.common.progress import Progress
from leakbench.results.judge import Purpose

if TYPE_CHECKING:
    from leakbench.analysis.statistics.pipeline import Assessment
    from leakbench.capture.emulator.acquisition import Acquisition
    from leakbench.capture.emulator.target import Check
    from leakbench.results.bench import CaptureStatus

Monitor = Callable[["CaptureStatus"], None]


class RunOptions(Struct, frozen=True, kw_only=True):
    campaign: Campaign
    jobs: int
    mode: Mode = AS_WRITTEN
    scheduler: str | None = None
    out: Path | None = None
    save: bool = False
    progress: Progress | None = None
    monitor: Monitor | None = None
    check: Check | None = None
    on_look: Callable[[Acquisition, Assessment], None] | None = None
    """Sees the emulator's t-tests as the traces grow, and may raise to give the run up."""

    @property
    def purpose(self) -> Purpose:
        if self.mode.random_vs_random:
            return Purpose.RANDOM_VS_RANDOM
        if self.mode.masks_off:
            return Purpose.MASKS_OFF
        return Purpose.KNOWN_LEAK if self.campaign.tables.test.expect == "leak" else Purpose.TEST


def battery_of(test: Test) -> Battery:
    battery = Battery(**{each.name: getattr(test, each.name) for each in fields(Battery)})
    return replace(battery, orders=sorted(set(test.orders)))
