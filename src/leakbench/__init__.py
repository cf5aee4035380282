"""Side-channel evaluation of masked cryptography on Cortex-M4.

The names in `__all__` are the public API. Submodules are internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from leakbench.errors import InputError, LeakbenchError, TargetError
from leakbench.location import Location

if TYPE_CHECKING:
    from leakbench.analysis.findings import Finding
    from leakbench.analysis.security import Lwe, SecurityLoss, security_loss
    from leakbench.api import build, plan, run
    from leakbench.boards.capture import CaptureStatus
    from leakbench.boards.costs import Cost, cycles
    from leakbench.boards.diagnosis import Check, doctor
    from leakbench.campaigns import bundled_campaigns
    from leakbench.faulting.api import fault
    from leakbench.faulting.result import FaultReport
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
    "FaultReport",
    "Finding",
    "GateResult",
    "InputError",
    "LeakbenchError",
    "Location",
    "Lwe",
    "OrderResult",
    "Plan",
    "Report",
    "SecurityLoss",
    "TargetError",
    "analyze",
    "build",
    "bundled_campaigns",
    "campaign_schema",
    "cycles",
    "doctor",
    "export",
    "fault",
    "gate",
    "init",
    "plan",
    "run",
    "security_loss",
    "to_lascar",
    "to_scared",
]

# Imported on first use, so that the command starts at once and can be interrupted from then on.
_MODULES = {
    "CaptureStatus": "boards.capture",
    "Check": "boards.diagnosis",
    "Cost": "boards.costs",
    "FaultReport": "faulting.result",
    "Finding": "analysis.findings",
    "GateResult": "gating.result",
    "Lwe": "analysis.security",
    "OrderResult": "report",
    "Plan": "plans",
    "Report": "report",
    "SecurityLoss": "analysis.security",
    "analyze": "stored_api",
    "build": "api",
    "bundled_campaigns": "campaigns",
    "campaign_schema": "schema",
    "cycles": "boards.costs",
    "doctor": "boards.diagnosis",
    "export": "stored_api",
    "fault": "faulting.api",
    "gate": "gating.api",
    "init": "scaffold",
    "plan": "api",
    "run": "api",
    "security_loss": "analysis.security",
    "to_lascar": "stored_api",
    "to_scared": "stored_api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'leakbench' has no attribute '{name}'")
        return getattr(importlib.import_module(f"leakbench.{_MODULES[name]}"), name)
