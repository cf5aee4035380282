"""A campaign: its tables, and the file that its paths are relative to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakbench.capture import toml_file
from leakbench.capture.tables import Tables, Test
from leakbench.errors import InputError


@dataclass(frozen=True)
class Campaign:
    name: str
    path: Path
    tables: Tables

    @classmethod
    def load(
        cls, name: str, path: Path, test: Mapping[str, Any] | None = None, shares: int | None = None
    ) -> "Campaign":
        """Read the file. `test` replaces keys of `[test]`, and `shares` every share count."""
        content = toml_file.read(path)
        tables = toml_file.validate(Tables, content, path)
        if not test and shares is None:
            return cls(name, path, tables)
        toml_file.validate(Test, dict(test or {}), "option")
        content["test"] = {**content.get("test", {}), **(test or {})}
        for key, data in tables.data.items():
            if shares is not None and data.shares not in (1, shares):
                if not tables.firmware.shares_define:
                    raise InputError(
                        f"{path}: the firmware has {data.shares} shares; to change that, "
                        "[firmware] shares_define must name the macro that sets their number"
                    )
                content["data"][key]["sharing"]["shares"] = shares
        return cls(name, path, toml_file.validate(Tables, content, path))

    @property
    def folder(self) -> Path:
        return Path(os.path.normpath(self.path.absolute().parent))

    def resolve(self, path: str) -> Path:
        return Path(os.path.normpath(self.folder / os.path.expanduser(path)))  # noqa: PTH111

    def error(self, key: str, message: object) -> InputError:
        return InputError(f"{self.path}: {key}: {message}")
