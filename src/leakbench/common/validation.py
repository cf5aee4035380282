"""Has pydantic check content against a `Table`, with messages that name the key at fault."""

import re
from functools import cache, partial
from typing import Annotated, Any, cast

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from leakbench.common.errors import InputError, suggest
from leakbench.common.table import After, AnyTable, Before, Table, default_of, keys_of

_adapter: Any = cache(TypeAdapter)


def validated(table: type[AnyTable], content: Any, origin: object) -> AnyTable:
    try:
        return cast(AnyTable, _adapter(table).validate_python(content))
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors()[:5])
        raise InputError("\n".join(f"{origin}: {problem}" for problem in problems)) from None


@cache
def as_model(table: type[Table]) -> Any:
    fields: dict[str, Any] = {
        key.name: (key.type, Field(... if key.required else default_of(key), alias=name))
        for name, key in keys_of(table).items()
    }
    config = ConfigDict(strict=True, defer_build=True)
    model = create_model(table.__name__, __config__=config, __doc__=table.__doc__, **fields)
    return Annotated[model, Before(partial(_known_keys, table)), After(partial(_checked, table))]


def _known_keys(table: type[Table], value: Any) -> Any:
    value, known = table.expand(value), keys_of(table)
    for key in value if isinstance(value, dict) else ():
        if key not in known:
            hint = suggest(key, known) or f"; the keys here are {', '.join(known)}"
            raise ValueError(f"unknown key '{key}'{hint}")
    return value


def _checked(table: type[Table], model: BaseModel) -> Table:
    values = {name: value for name, value in model if name in model.model_fields_set}
    made = table(**values, given=tuple(values))
    for name in (name for kind in reversed(table.__mro__) for name in vars(kind)):
        if name.startswith("_check_"):
            getattr(made, name)()
    return made


def _describe(problem: Any) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    key = "".join(parts).removeprefix(".").removesuffix(".[key]")
    found = f"{problem['input']!r:.60}"
    match problem["type"]:
        case "missing":
            message = "missing"
        case "value_error":
            message = str(problem["ctx"]["error"])
        case "model_type" | "dict_type":
            message = f"should be a table, not {found}"
        case "literal_error":
            expected = problem["ctx"]["expected"]
            hint = suggest(str(problem["input"]), re.findall(r"'(.*?)'", expected))
            message = f"should be {expected}, not {found}{hint}"
        case "string_pattern_mismatch":
            message = f"should be a name or a path, not {found}"
        case _:
            message = f"{problem['msg'].removeprefix('Input ')}, not {found}"
    return f"{key}: {message}" if key else message
