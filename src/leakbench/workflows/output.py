"""An output folder tells one story: one run writes to it at a time, and its files change together.

`None` stands for no folder.
"""

from __future__ import annotations

import io
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np

from leakbench.common.errors import InputError
from leakbench.render.pages.leakage import render_html
from leakbench.results.report import Report

if TYPE_CHECKING:
    from leakbench.results.faults import FaultReport

LOCK, STAGE = ".leakbench.lock", ".leakbench.partial"
REPORT_FILES = ("report.json", "report.html", "t.npz", "faults.npz")


@contextmanager
def claimed(folder: Path | None) -> Iterator[None]:
    """Makes the folder, and refuses it to any other run meanwhile. Claims may nest."""
    if not folder:
        yield
        return
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # The system drops this lock with its process, so a kill leaves none behind.
        lock = filelock.FileLock(folder.resolve() / LOCK, blocking=False, is_singleton=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{folder}: another run is writing here; use another --out") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:  # the outermost claim
            with suppress(OSError):
                (folder / LOCK).unlink()
        lock.release()


def publish(folder: Path, files: Mapping[str, str | bytes], outdated: Iterable[str] = ()) -> None:
    """Puts `files` in the place of the `outdated` ones. The first file is the verdict.

    All are written aside first, so a failure leaves the folder as it was. The old verdict goes
    first and the new one comes last, so that not even a kill leaves one beside another run's files.
    """
    stage = folder / STAGE
    with claimed(folder), writing(folder):
        try:
            for name, content in files.items():
                (stage / name).parent.mkdir(parents=True, exist_ok=True)
                data = content.encode(errors="replace") if isinstance(content, str) else content
                (stage / name).write_bytes(data)
            for name in (*files, *outdated):
                (folder / name).unlink(missing_ok=True)
            for name in reversed(list(files)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (stage / name).replace(folder / name)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def as_json(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def write_report(report: Report | FaultReport, folder: Path | None) -> None:
    if not folder:
        return
    arrays: dict[str, Any]
    if isinstance(report, Report):
        name, arrays, page = "t.npz", dict(report.curves), render_html(report)
    else:
        from leakbench.render.pages.faults import render_page

        name, arrays, page = "faults.npz", dict(report.arrays), render_page(report)
    np.savez(packed := io.BytesIO(), **arrays)
    files = {"report.json": as_json(report.as_dict()), "report.html": page}
    publish(folder, {**files, name: packed.getvalue()}, REPORT_FILES)


@contextmanager
def writing(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from None
