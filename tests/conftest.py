import gc
import os
import re
import time

import pytest

# As the command does, before NumPy loads: its threads would only fight the other workers'.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)  # likewise; the libraries make each search for garbage long
os.environ.setdefault("NUMBA_OPT", "0")  # the peers' kernels are compiled longer than they run

from leakbench.capture.boards.software.board import POLL_SECONDS  # noqa: E402
from tests.project import Project  # noqa: E402

MISSING_DATA = re.compile(r"LEAKBENCH_\w+ names no folder")
"""The reason to give for skipping a test whose data is not part of the repository."""


def pytest_addoption(parser):
    parser.addoption(
        "--require-tools", action="store_true", help="fail every skip, except for missing data"
    )


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests stay, so no search for garbage need visit them


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _without_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skip((yield), collector.config)


def _without_skip(report, config):
    if config.getoption("--require-tools") and report.skipped and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not MISSING_DATA.search(reason):
            report.outcome, report.longrepr = "failed", f"--require-tools allows no skip. {reason}"
    return report


@pytest.fixture
def project(tmp_path):
    """An empty folder of a user's, to write campaigns and sources in."""
    return Project(tmp_path)


@pytest.fixture
def short_sleeps(monkeypatch):
    """The waits are for hardware to settle, which the software board does at once. Its own wait
    stays, or the library would spin until its timeout."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds == POLL_SECONDS and sleep(seconds))
