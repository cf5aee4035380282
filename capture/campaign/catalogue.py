"""Finds campaigns: a file, a folder of them, or bundled ones by name."""

import glob
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from leakbench.capture.campaign.tables import Tables
from leakbench.common import toml_file
from leakbench.common.errors import InputError, suggest
from leakbench.common.paths import StrPath
from leakbench.common.table import keys_of
from leakbench.common.toml_file import CONFIGS


def bundled_campaigns() -> dict[str, str]:
    """The name and description of each campaign that comes with leakbench."""
    return {name: toml_file.read(path)["description"] for name, path in bundled_files().items()}


def find(wanted: StrPath) -> dict[str, Path]:
    """The files that `wanted` stands for, by their names in reports."""
    path, name = Path(wanted), os.fspath(wanted)
    try:
        if path.is_file():
            return {path.stem: path}
        # A user's folder is never passed over for a bundled family of the same name.
        if name and path.is_dir():
            return _in_folder(path)
    except OSError as error:
        raise InputError(f"{wanted}: {error.strerror}") from None
    bundled, plain = bundled_files(), path.as_posix()
    found = {key: file for key, file in bundled.items() if plain in (key, key.partition("/")[0])}
    if found:
        return found
    hint = suggest(name, [*bundled, *map(str, path.parent.glob("*.toml"))])
    raise InputError(f"{wanted}: no such file, folder or bundled campaign{hint}")


def find_one(campaign: StrPath) -> tuple[str, Path]:
    found = find(campaign)
    if len(found) > 1:
        raise InputError(f"{campaign}: stands for {len(found)} campaigns; name one")
    return found.popitem()


@cache
def bundled_files() -> Mapping[str, Path]:
    files = sorted(name.split(os.sep) for name in glob.glob("*/*.toml", root_dir=CONFIGS))  # noqa: PTH206, PTH207
    return {
        f"{family}/{file.removesuffix('.toml')}": CONFIGS.joinpath(family, file)
        for family, file in files
        if family not in ("bases", "boards", "chips", "models")
    }


def _in_folder(folder: Path) -> dict[str, Path]:
    found = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in name.parts)
        if path.suffix.lower() == ".toml" and not hidden and may_be_a_campaign(path):
            found[name.with_suffix("").as_posix()] = path
    if not found:
        raise InputError(f"{folder}: this folder has no campaign file (*.toml)")
    return found


def may_be_a_campaign(path: Path) -> bool:
    """Model files and other programs' settings are not, nor is a file that says that it is
    partial. A broken file must not be skipped."""
    try:
        content = toml_file.read(path)
    except InputError:
        return True
    if content.get("partial") is True:
        return False
    telling = {"extends", *keys_of(Tables)} - {"description", "test"}
    if not content or any(key.lower() in telling for key in content):
        return True
    # A file that only changes [test] has nothing but `extends` to tell by, misspelt or misplaced.
    test = content.get("test")
    keys = [*content, *(test if isinstance(test, dict) else ())]
    return bool(content.keys() & {"description", "test", "remove"} and suggest("extends", keys))
