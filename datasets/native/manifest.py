"""The manifest of our dataset format, and the checksums that it keeps."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from leakbench.common.errors import InputError
from leakbench.datasets.rows import Mapped, reading, spans

FORMAT = "leakbench-dataset"
VERSION = 1
MANIFEST = "manifest.json"
JOURNAL = "shards.journal"
NO_PASS, CONTROLS = "no_pass", "controls"
Manifest = dict[str, Any]
Entry = dict[str, Any]
"""A sealed file: at least its name, size and checksum."""


def checksum(*pieces: bytes | memoryview) -> str:
    """XXH3 runs at memory speed, and the aim is to notice damage, not forgery."""
    digest = xxhash.xxh3_128()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def encode(manifest: Manifest) -> bytes:
    sealed = {**manifest, "xxh128": _own_checksum(manifest)}
    return (json.dumps(sealed, indent=1) + "\n").encode()


def journal_line(entry: Entry) -> bytes:
    text = json.dumps(entry).encode()
    return b"%s %s\n" % (checksum(text).encode(), text)


def shard_name(number: int) -> str:
    return f"{number:06}.h5"


def load(folder: Path) -> Manifest:
    """With the shards that only the journal lists so far."""
    path = folder / MANIFEST
    with reading(path, "a dataset's manifest"):
        manifest: Manifest = json.loads(path.read_bytes())
        if manifest.get("format") != FORMAT:
            raise InputError(f"{path}: is not the manifest of a leakbench dataset")
        if manifest["version"] != VERSION:
            raise InputError(
                f"{path}: has format version {manifest['version']}, and this leakbench reads "
                f"version {VERSION}"
            )
        if manifest.pop("xxh128") != _own_checksum(manifest):
            raise InputError(f"{path}: the checksum is wrong, so the file is damaged or edited")
        if not manifest["complete"]:
            _add_journal(folder / JOURNAL, manifest["shards"])
    return manifest


def _add_journal(path: Path, shards: list[Entry]) -> None:
    """A kill can tear its last line, or leave lines that the manifest has taken over."""
    try:
        lines = path.read_bytes().splitlines()
    except FileNotFoundError:
        return
    for number, line in enumerate(lines, 1):
        digest, _, text = line.partition(b" ")
        if digest == checksum(text).encode():
            if (entry := json.loads(text))["file"] == shard_name(len(shards)):
                shards.append(entry)
        elif number < len(lines):
            raise InputError(f"{path}: the checksum of line {number} is wrong, so it is damaged")


def located(folder: Path, entry: Entry) -> Path:
    """The file, which is there and has its size."""
    path = folder / Path(entry["file"]).name
    if not path.is_file():
        raise InputError(f"{path}: this part of the dataset is missing")
    if (size := path.stat().st_size) != entry["bytes"]:
        raise InputError(f"{path}: has {size:,} bytes, not {entry['bytes']:,}, so it is damaged")
    return path


def verified(folder: Path, entry: Entry) -> Path:
    path, digest = located(folder, entry), xxhash.xxh3_128()
    content = Mapped(path, 0, (entry["bytes"], 1), np.dtype(np.uint8))
    for span in spans(entry["bytes"], 1):
        digest.update(content.read(slice(*span)).data)
    if digest.hexdigest() != entry["xxh128"]:
        raise InputError(f"{path}: the checksum is wrong, so the file is damaged")
    return path


def _own_checksum(manifest: Manifest) -> str:
    return checksum(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode())
