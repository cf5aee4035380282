"""Reads a TOML file into validated tables, with messages that name the key at fault."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from leakbench.common.errors import InputError
from leakbench.common.own_code import code_stamp
from leakbench.common.store import key_of, user_store
from leakbench.common.table import AnyTable

MAX_FILE_BYTES = 8 << 20
CONFIGS = Path(__file__).parents[1].resolve() / "configs"
MAX_CACHE_BYTES = 16 << 20


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The text of a file that a person typed or saved."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None


def read(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        lines = text.split("\n")
        number = re.search(r"at line (\d+)", str(error))
        # In ASCII, which shows a no-break space or a curly quote for what it is.
        line = f": {lines[int(number[1]) - 1]!a:.100}" if number else ""
        raise InputError(f"{path}: not valid TOML: {error}{line}") from None


def validate(table: type[AnyTable], content: Any, origin: object) -> AnyTable:
    """What was valid is remembered, since to load pydantic would be a third of a short run."""
    store, key = user_store("tables", MAX_CACHE_BYTES), None
    with suppress(TypeError, ValueError, RecursionError):  # more than plain data
        key = key_of(code_stamp(), table, content, json.dumps(content))
    if key and (known := store.get(key)):
        return msgspec.json.decode(known, type=table)
    from leakbench.common.validation import validated

    made = validated(table, content, origin)
    with suppress(ValueError, msgspec.MsgspecError):  # not all of Python survives JSON
        text = msgspec.json.encode(made) if key else b""
        if key and repr(msgspec.json.decode(text, type=table)) == repr(made):
            store.put(key, text)
    return made
