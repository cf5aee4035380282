"""What `fault` is asked for."""

from dataclasses import dataclass
from pathlib import Path

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.fault_table import Fault
from leakbench.capture.campaign.file import Campaign
from leakbench.common.progress import Progress
from leakbench.results.faults import FaultReport
from leakbench.workflows.provenance import firmware_of


@dataclass(frozen=True, kw_only=True)
class FaultOptions:
    campaign: Campaign
    jobs: int
    only: str | None = None
    out: Path | None = None
    progress: Progress | None = None

    @property
    def table(self) -> Fault:
        return self.campaign.tables.fault or Fault()

    def blank_report(self, bench: Bench) -> FaultReport:
        tables = self.campaign.tables
        settings = {"call": tables.call.function, "seed": tables.test.seed}
        return FaultReport(
            campaign=self.campaign.name,
            settings=settings | self.table.dump() | {"repeats": self.table.repeats or 1},
            firmware=firmware_of(bench),
        )
