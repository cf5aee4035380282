"""Bytes by key in a folder that processes may share. It only saves time, so no failure is one."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

_KEY = re.compile(r"[0-9a-f]{64}(\.npz)?")


def key_of(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else ascii(part).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


def user_store(name: str, max_bytes: int) -> "Store":
    folder = os.environ.get("LEAKBENCH_CACHE") or platformdirs.user_cache_dir("leakbench")
    return Store(Path(folder, name), max_bytes)


class Store:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes

    def get(self, key: str) -> bytes | None:
        """`None` unless it is there, whole."""
        try:
            content = (self._folder / key).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self._folder / key)
        return content[32:] if content[:32] == hashlib.sha256(content[32:]).digest() else None

    def put(self, key: str, content: bytes) -> None:
        partial = self._folder / key_of(
            os.urandom(16)
        )  # named so that one left by a kill is evicted
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / ".gitignore").write_text("*\n")
            try:
                partial.write_bytes(hashlib.sha256(content).digest() + content)
                partial.replace(self._folder / key)
            finally:
                partial.unlink(missing_ok=True)
            # Keys are uniform, so this looks about once for each sixteenth of the limit.
            if int(key, 16) % self._max_bytes < 16 * len(content):
                self._evict()

    def _evict(self) -> None:
        entries = [(p.stat(), p) for p in self._folder.iterdir() if _KEY.fullmatch(p.name)]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (total := total + status.st_size) > self._max_bytes:
                path.unlink()
