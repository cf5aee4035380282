"""Runs a compiler or a linker, and leaves none of its processes behind."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

from leakbench.common.errors import InputError

TIME_LIMIT_SECONDS = 600
LOOKS_A_SECOND = 20


def run_tool(
    command: Sequence[str], activity: str, folder: Path, environment: Mapping[str, str], stop: Event
) -> str | None:
    """Its messages if it fails. Another thread may `stop` it."""
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{activity} failed: {error}") from None
    with process:
        try:
            for _ in range(TIME_LIMIT_SECONDS * LOOKS_A_SECOND):
                if stop.is_set():
                    raise InputError(f"{activity} was stopped")
                with suppress(subprocess.TimeoutExpired):
                    errors = process.communicate(timeout=1 / LOOKS_A_SECOND)[1]
                    return errors if process.returncode else None
            raise InputError(f"{activity} took over {TIME_LIMIT_SECONDS} seconds")
        finally:
            if process.returncode is None:
                _kill(process.pid)


def _kill(driver: int) -> None:
    """With its children, as the driver only starts the real compiler."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(driver)
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()
