"""What may differ between two runs with the same result: the time, the host and the versions."""

import platform
import time

import numpy as np

from leakbench.common.simd import vector_path
from leakbench.common.version import VERSION
from leakbench.results.provenance import Circumstances


def circumstances(started: float, jobs: int) -> Circumstances:
    return {
        "seconds": round(time.perf_counter() - started, 3),
        "jobs": jobs,
        "simd": vector_path(),
        "host": f"{platform.system()} {platform.machine()}",
        "versions": versions(),
    }


def versions() -> dict[str, str]:
    return {
        "leakbench": VERSION,
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
