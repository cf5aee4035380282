"""Our dataset format: a manifest and sealed HDF5 shards. docs/datasets.md defines it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from leakbench.errors import InputError

FORMAT = "leakbench-dataset"
VERSION = 1
MANIFEST = "manifest.json"
SAMPLE_ADDRESSES = "sample_addresses.npy"
# `group` is ours, and scared keeps `samples` for the traces.
RESERVED_NAMES = ("group", "samples")


@dataclass(frozen=True)
class Shard:
    """Consecutive traces of one fixed value; every array has a row for each."""

    traces: NDArray[np.int16]
    group: NDArray[np.bool_]
    index: NDArray[np.uint64]
    fixed_value: int
    reached: NDArray[np.bool_] | None
    """`None` if every trace reached every sample."""
    buffers: Mapping[str, NDArray[np.uint8]]
    """Inputs before the call, and outputs after it."""
    after: Mapping[str, NDArray[np.uint8]]
    """The inputs that the call changed."""


class DatasetWriter:
    """The manifest lists only sealed files, so a kill loses nothing but the open shard."""

    def __init__(
        self,
        folder: Path,
        provenance: Mapping[str, Any],
        addresses: NDArray[np.uint32],
        instructions: Any,
    ) -> None:
        folder.mkdir(parents=True)
        self._folder = folder

        def write_addresses(path: Path) -> None:
            with path.open("wb") as file:
                np.save(file, addresses)

        self._manifest: dict[str, Any] = {
            "format": FORMAT,
            "version": VERSION,
            "complete": False,
            "provenance": provenance,
            "samples": len(addresses),
            "sample_addresses": self._seal(SAMPLE_ADDRESSES, write_addresses),
            "shards": [],
            "instructions": instructions,
        }
        self._write_manifest()

    def add(self, shard: Shard) -> None:
        shards = self._manifest["shards"]
        entry = self._seal(f"{len(shards):06}.h5", lambda path: _write_shard(path, shard))
        shards.append({**entry, "traces": len(shard.traces), "fixed_value": shard.fixed_value})
        self._write_manifest()

    def finish(self) -> None:
        self._manifest["complete"] = True
        self._write_manifest()

    def _write_manifest(self) -> None:
        text = json.dumps(self._manifest, indent=1) + "\n"
        self._seal(MANIFEST, lambda path: path.write_text(text))

    def _seal(self, name: str, write: Callable[[Path], object]) -> dict[str, str]:
        partial = self._folder / f"{name}.partial"
        write(partial)
        _flush(partial)
        digest = _digest(partial)
        partial.replace(self._folder / name)
        _flush(self._folder)
        return {"file": name, "sha256": digest}


class Dataset:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self.manifest = json.loads((folder / MANIFEST).read_bytes())
            found = self.manifest["format"], self.manifest["version"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{folder}: has no readable {MANIFEST} ({error})") from None
        if found != (FORMAT, VERSION):
            raise InputError(f"{folder}: this leakbench reads {FORMAT} {VERSION}, not {found}")

    def sample_addresses(self) -> NDArray[np.uint32]:
        return np.asarray(np.load(self._verified(self.manifest["sample_addresses"])))

    def shards(self) -> Iterator[Shard]:
        for entry in self.manifest["shards"]:
            with h5py.File(self._verified(entry)) as file:
                traces, buffers = file["traces"][:], {k: v[:] for k, v in file["metadata"].items()}
                packed = file.get("reached")
                yield Shard(
                    traces=traces,
                    group=buffers.pop("group")[:, 0] == 1,
                    index=file["index"][:],
                    fixed_value=entry["fixed_value"],
                    reached=packed and np.unpackbits(packed, 1, traces.shape[1]).astype(bool),
                    buffers=buffers,
                    after={name: rows[:] for name, rows in file["after"].items()},
                )

    def _verified(self, entry: Mapping[str, str]) -> Path:
        path = self._folder / Path(entry["file"]).name
        if not path.is_file():
            raise InputError(f"{path}: this part of the dataset is missing")
        if _digest(path) != entry["sha256"]:
            raise InputError(f"{path}: the checksum is wrong, so the file is damaged")
        return path


def _write_shard(path: Path, shard: Shard) -> None:
    with h5py.File(path, "w") as file:
        file["traces"], file["index"] = shard.traces, shard.index
        file["fixed_value"] = np.full(len(shard.traces), shard.fixed_value, np.uint8)
        file["metadata/group"] = shard.group.astype(np.uint8)[:, None]
        file["metadata"].update(shard.buffers)
        file.create_group("after").update(shard.after)
        if shard.reached is not None:
            file["reached"] = np.packbits(shard.reached, axis=1)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
