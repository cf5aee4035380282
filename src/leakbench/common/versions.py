"""The versions of installed packages."""

import os
import sys
from contextlib import suppress
from functools import cache


@cache
def installed_version(package: str) -> str:
    """A wheel leaves it in a folder's name. `importlib.metadata` is slow to import."""
    start, end = f"{package}-", ".dist-info"
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder):  # noqa: PTH208
                if name.startswith(start) and name.endswith(end):
                    return name.removeprefix(start).removesuffix(end)
    from importlib.metadata import version

    return version(package)
