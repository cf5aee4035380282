"""Side-channel evaluation of masked cryptography on Cortex-M4.

The names in `__all__` are the public API. Submodules are internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from leakbench.errors import InputError, LeakbenchError, TargetError
from leakbench.location import Location

if TYPE_CHECKING:
    from leakbench.analysis.findings import Finding
    from leakbench.api import build, plan, run
    from leakbench.boards.capture import CaptureStatus
    from leakbench.boards.costs import Cost, cycles
    from leakbench.boards.diagnosis import Check, doctor
    from leakbench.campaigns import bundled_campaigns
    from leakbench.gating.api import gate
    from leakbench.gating.result import GateResult
    from leakbench.plans import Plan
    from leakbench.report import OrderResult, Report
    from leakbench.scaffold import init
    from leakbench.schema import campaign_schema
    from leakbench.stored_api import analyze, export, to_lascar, to_scared

__all__ = [
    "CaptureStatus",
    "Check",
    "Cost",
    "Finding",
    "GateResult",
    "InputError",
    "LeakbenchError",
    "Location",
    "OrderResult",
    "Plan",
    "Report",
    "TargetError",
    "analyze",
    "build",
    "bundled_campaigns",
    "campaign_schema",
    "cycles",
    "doctor",
    "export",
    "gate",
    "init",
    "plan",
    "run",
    "to_lascar",
    "to_scared",
]

# Imported on first use, so that the command starts at once and can be interrupted from then on.
_MODULES = {
    "CaptureStatus": "boards.capture",
    "Check": "boards.diagnosis",
    "Cost": "boards.costs",
    "Finding": "analysis.findings",
    "GateResult": "gating.result",
    "OrderResult": "report",
    "Plan": "plans",
    "Report": "report",
    "analyze": "stored_api",
    "build": "api",
    "bundled_campaigns": "campaigns",
    "campaign_schema": "schema",
    "cycles": "boards.costs",
    "doctor": "boards.diagnosis",
    "export": "stored_api",
    "gate": "gating.api",
    "init": "scaffold",
    "plan": "api",
    "run": "api",
    "to_lascar": "stored_api",
    "to_scared": "stored_api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'leakbench' has no attribute '{name}'")
        return getattr(importlib.import_module(f"leakbench.{_MODULES[name]}"), name)
