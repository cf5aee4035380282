"""Chooses the reader for a path."""

from pathlib import Path

from leakbench.datasets import npy, store
from leakbench.datasets.contents import Contents, ReadOptions
from leakbench.errors import InputError


def read_contents(path: Path, options: ReadOptions) -> Contents:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return store.read(path)
    return npy.read(path, options)
