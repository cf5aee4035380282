"""Writes our dataset format, so that a kill at any moment loses nothing but the open shard."""

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import filelock
import h5py
import numpy as np
from numpy.typing import NDArray

from leakbench.common.errors import InputError
from leakbench.datasets.contents import FIXED_VALUE, REACHED, SampleMap
from leakbench.datasets.native.manifest import (
    FORMAT,
    JOURNAL,
    MANIFEST,
    VERSION,
    Entry,
    Manifest,
    checksum,
    encode,
    journal_line,
    load,
    shard_name,
    verified,
)
from leakbench.datasets.rows import Array
from leakbench.datasets.sample_maps import instructions_json

# scared keeps `samples` for the traces.
RESERVED_NAMES = ("group", "samples", FIXED_VALUE, REACHED)
LOCK = "writer.lock"
PARTIAL = "open.partial"
ELSEWHERE = "a dataset is never overwritten, so remove it or use another --out"


@dataclass(frozen=True)
class Shard:
    """Consecutive traces of one fixed value; every array has a row for each."""

    traces: Array
    """Of any integer or float type."""
    group: NDArray[np.bool_]
    index: NDArray[np.uint64]
    fixed_value: int = 0
    reached: NDArray[np.bool_] | None = None
    """`None` if every trace reached every sample."""
    buffers: Mapping[str, Array] = field(default_factory=dict)
    """Inputs before the call, and outputs after it."""
    after: Mapping[str, Array] = field(default_factory=dict)
    """The inputs that the call changed."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """JSON for the manifest, such as the retries that a capture needed."""


def check_resumable(folder: Path, provenance: Mapping[str, Any]) -> Manifest | None:
    """The manifest in `folder`, if any. Refuses a folder that another writer holds, one with
    other files, and a dataset that differs in one of the keys of `provenance`."""
    if not folder.exists():
        return None
    _check_contents(folder)
    _lock(folder).release()
    return _manifest_of_run(folder, provenance)


class DatasetWriter:
    """Starts a dataset, or continues the one that has the same `provenance` and sample map.

    `provenance` is all that decides the data, scope settings included. `circumstances`, such as
    versions, are recorded from the first attempt and never compared. Use it in a `with` block.
    """

    def __init__(
        self,
        folder: Path,
        provenance: Mapping[str, Any],
        sample_map: SampleMap | None = None,
        circumstances: Mapping[str, Any] | None = None,
    ) -> None:
        self._folder, self.traces = folder, 0
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._cannot_write(error) from None
        _check_contents(folder)
        self._lock = _lock(folder)
        try:
            self._begin(provenance, sample_map, circumstances or {})
        except BaseException:
            self._lock.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(InputError):  # the journal serves as well
                self._absorb_journal()
        finally:
            self._lock.release()

    @property
    def shards(self) -> Sequence[Entry]:
        """The entries for what is sealed, by this attempt or an earlier one. It grows."""
        shards: list[Entry] = self._manifest["shards"]
        return shards

    @property
    def complete(self) -> bool:
        return bool(self._manifest["complete"])

    def add(self, shard: Shard) -> None:
        layout, shards = _layout(shard), self._manifest["shards"]
        if self.complete:
            raise ValueError("the dataset is complete")
        if shards and any(self._manifest[key] != value for key, value in layout.items()):
            raise InputError(f"{self._folder}: holds traces or buffers of another size or type")
        if shards and shard.fixed_value < shards[-1]["fixed_value"]:
            raise ValueError("fixed values should come in ascending order")
        entry = self._seal(shard_name(len(shards)), *_image(shard)) | {
            "traces": len(shard.traces),
            "fixed_value": shard.fixed_value,
            "reached": shard.reached is not None,
            "after": sorted(shard.after),
            "notes": _as_stored(shard.notes),
        }
        if not shards:
            self._commit(**layout)
        # A manifest for each shard would take time as the square of their number.
        with self._writing():
            _write(self._folder / JOURNAL, "ab", journal_line(entry))
            _flush_folder(self._folder)
        shards.append(entry)
        self.traces += len(shard.traces)

    def finish(self) -> None:
        if not self.complete:
            self._commit(complete=True)

    def record(self, facts: Mapping[str, Any]) -> None:
        """For what a run learns about its traces besides them, such as its controls."""
        self._commit(**facts)

    def _begin(
        self,
        provenance: Mapping[str, Any],
        sample_map: SampleMap | None,
        circumstances: Mapping[str, Any],
    ) -> None:
        files = _map_files(sample_map) if sample_map else {}
        entries = {role: _entry(*file) for role, file in files.items()} or None
        found = _manifest_of_run(self._folder, provenance)
        if found and entries and found["sample_map"] and _moved(found["provenance"], provenance):
            entries["instructions"] = found["sample_map"]["instructions"]
        if found and (found["provenance"].keys(), found["sample_map"]) != (
            provenance.keys(),
            entries,
        ):
            raise InputError(f"{self._folder}: holds the traces of another run; {ELSEWHERE}")
        self._manifest: Manifest = found or {
            "format": FORMAT,
            "version": VERSION,
            "complete": False,
            "provenance": _as_stored(provenance),
            "circumstances": _as_stored(circumstances),
            "samples": None,
            "dtype": None,
            "metadata": None,
            "sample_map": entries,
            "shards": [],
        }
        self.traces = sum(entry["traces"] for entry in self.shards)
        if self.shards:
            for entry in (*(entries or {}).values(), *self.shards):
                verified(self._folder, entry)
            self._absorb_journal()  # nothing may follow a torn line
            return
        # The manifest comes first: it is what marks the folder as ours.
        self._commit()
        for name, content in files.values():
            self._seal(name, content)

    def _absorb_journal(self) -> None:
        if (self._folder / JOURNAL).exists():
            self._commit()

    def _commit(self, **changes: Any) -> None:
        self._seal(MANIFEST, encode(self._manifest | changes))
        self._manifest |= changes
        with self._writing():
            (self._folder / JOURNAL).unlink(missing_ok=True)

    def _seal(self, name: str, *pieces: bytes | memoryview) -> Entry:
        with self._writing():
            _write(self._folder / PARTIAL, "wb", *pieces)
            (self._folder / PARTIAL).replace(self._folder / name)
            _flush_folder(self._folder)
        return _entry(name, *pieces)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with suppress(OSError):
                (self._folder / PARTIAL).unlink()
            raise self._cannot_write(error, "; the same command resumes from there") from None

    def _cannot_write(self, error: OSError, advice: str = "") -> InputError:
        kept = f", with {self.traces:,} traces saved" if advice else ""
        return InputError(f"cannot write to {self._folder}: {error.strerror}{kept}{advice}")


def _check_contents(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file, where the dataset's folder should be")
    names = {path.name for path in folder.iterdir()} - {LOCK, PARTIAL}
    if names and MANIFEST not in names:
        raise InputError(f"{folder}: has files but no {MANIFEST}; {ELSEWHERE}")


def _lock(folder: Path) -> filelock.BaseFileLock:
    """The system drops this lock with its process, so a kill leaves none behind."""
    lock = filelock.FileLock(folder / LOCK, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is writing this dataset") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return lock


def _manifest_of_run(folder: Path, provenance: Mapping[str, Any]) -> Manifest | None:
    if not (folder / MANIFEST).exists():
        return None
    manifest = load(folder)
    for key, value in _as_stored(provenance).items():
        if where := _difference(key, manifest["provenance"].get(key), value):
            raise InputError(f"{folder}: holds a run that differs in {where}; {ELSEWHERE}")
    return manifest


def _moved(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether the sources have other paths, as the bundled ones have since version 0.1."""
    old, new = (p.get("tables", {}).get("firmware", {}).get("sources") for p in (stored, wanted))
    return bool(old != new)


def _difference(name: str, stored: Any, wanted: Any) -> str | None:
    if name == "tables.firmware.sources":
        return None  # the hash of the firmware stands for them, wherever they lie
    if isinstance(stored, dict) and isinstance(wanted, dict):
        keys = stored | wanted
        found = (_difference(f"{name}.{key}", stored.get(key), wanted.get(key)) for key in keys)
        return next(filter(None, found), None)
    return name if stored != wanted else None


def _as_stored(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(dict(mapping), allow_nan=False)))


def _entry(name: str, *pieces: bytes | memoryview) -> Entry:
    return {"file": name, "bytes": sum(map(len, pieces)), "xxh128": checksum(*pieces)}


def _map_files(sample_map: SampleMap) -> dict[str, tuple[str, bytes]]:
    np.save(addresses := io.BytesIO(), sample_map.addresses.astype("<u4"))
    return {
        "addresses": ("sample_addresses.npy", addresses.getvalue()),
        "instructions": ("instructions.json", instructions_json(sample_map)),
    }


def _metadata(shard: Shard) -> dict[str, Array]:
    return {"group": shard.group.astype(np.uint8)[:, None], **shard.buffers}


def _layout(shard: Shard) -> dict[str, Any]:
    """What all shards of a dataset have in common."""
    tables = (shard.traces, *_metadata(shard).values(), *shard.after.values())
    if any(table.ndim != 2 or not table.size or len(table) != len(shard.index) for table in tables):
        raise ValueError("every array of a shard should have a row for each trace")
    if shard.traces.dtype.kind not in "iuf" or shard.buffers.keys() & set(RESERVED_NAMES):
        raise ValueError("a shard's samples should be numbers, and its names not reserved")
    return {
        "samples": shard.traces.shape[1],
        "dtype": shard.traces.dtype.str,
        "metadata": {
            name: {"dtype": table.dtype.str, "width": table.shape[1]}
            for name, table in _metadata(shard).items()
        },
    }


def _image(shard: Shard) -> tuple[bytes | memoryview, ...]:
    """The pieces of its file. That is built in memory, because HDF5 cannot close one cleanly on a
    full disk, but without the samples: they get their place last, and are never copied to it."""
    image, samples = io.BytesIO(), np.ascontiguousarray(shard.traces).view(np.uint8).ravel().data
    with h5py.File(image, "w", alignment_threshold=1, alignment_interval=64) as file:
        traces = file.create_dataset("traces", shard.traces.shape, shard.traces.dtype)
        file["index"] = shard.index.astype("<u8")
        file["fixed_value"] = np.full(len(shard.traces), shard.fixed_value, np.uint8)
        file.create_group("metadata").update(_metadata(shard))
        file.create_group("after").update(shard.after)
        if shard.reached is not None:
            file["reached"] = np.packbits(shard.reached, axis=1)
        traces[0, 0] = 0
        start = traces.id.get_offset()
    return image.getbuffer()[:start], samples, image.getbuffer()[start + len(samples) :]


def _write(path: Path, mode: str, *pieces: bytes | memoryview) -> None:
    with path.open(mode) as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def _flush_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
