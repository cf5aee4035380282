"""A TOML table as a class. pydantic validates it, but is imported only when there is need."""

import importlib
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import Annotated, Any, Self, TypeVar, dataclass_transform

import numpy as np
from msgspec import Struct, field, structs

Item = TypeVar("Item")


class _Mark:
    """In an annotation, stands for what pydantic has under `name` (annotated-types' protocol)."""

    __is_annotated_types_grouped_metadata__ = True

    def __init__(self, name: str, *arguments: object, **named: object) -> None:
        self._name, self._arguments, self._named = name, arguments, named

    def __iter__(self) -> Iterator[object]:
        make = getattr(importlib.import_module("pydantic"), self._name)
        made = make(*self._arguments, **self._named)
        yield from getattr(made, "metadata", [made])


Limits, Before = partial(_Mark, "Field"), partial(_Mark, "BeforeValidator")
After, Plain = partial(_Mark, "AfterValidator"), partial(_Mark, "PlainValidator")


def whole(value: Any) -> Any:
    """Let `1e5` or a NumPy integer stand for an integer, but no float that has lost digits."""
    exact = isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53
    return int(value) if exact or isinstance(value, np.integer) else value


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Whole = Annotated[int, Before(whole)]
OneOrMore = Annotated[list[Item], Before(listed)]
NotEmpty = Annotated[list[Item], Limits(min_length=1), Before(listed)]


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Table(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """Takes no unknown key and converts no type. Its methods that are named `_check_...` then run
    in their order, and raise `ValueError` if the keys do not fit together."""

    given: tuple[str, ...] = ()
    """The fields that the file did not leave to their defaults. Equal tables may differ in it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """The table that a shorthand stands for."""
        return value

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: Any) -> Any:
        from leakbench.common.validation import as_model

        return handler.generate_schema(as_model(cls))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.dump() == other.dump()

    def __hash__(self) -> int:
        return hash(tuple(self.dump().values()))

    def changed(self, /, **keys: Any) -> Self:
        """A copy, which is not validated."""
        return structs.replace(self, **keys, given=tuple(dict.fromkeys([*self.given, *keys])))

    def dump(self, *only: str, without: Collection[str] = ()) -> dict[str, Any]:
        """Every key, or `only` those, as a file would have it."""
        keys = _dumped(self, lambda *_: True)
        return {k: v for k, v in keys.items() if k in (only or keys) and k not in without}

    def dump_given(self) -> dict[str, Any]:
        return dict(_dumped(self, lambda table, key: key.name in table.given))

    def dump_unusual(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        return dict(_dumped(self, lambda table, key: getattr(table, key.name) != default_of(key)))


AnyTable = TypeVar("AnyTable", bound=Table)


@cache
def keys_of(table: type[Table]) -> dict[str, structs.FieldInfo]:
    """By their names in a file."""
    return {key.encode_name: key for key in structs.fields(table) if key.name != "given"}


def default_of(key: structs.FieldInfo) -> Any:
    return key.default_factory() if callable(key.default_factory) else key.default


def _dumped(value: Any, is_kept: Callable[[Table, structs.FieldInfo], bool]) -> Any:
    if isinstance(table := value, Table):
        keys = keys_of(type(table)).items()
        value = {name: getattr(table, key.name) for name, key in keys if is_kept(table, key)}
    if isinstance(value, dict):
        return {key: _dumped(inner, is_kept) for key, inner in value.items()}
    return [_dumped(inner, is_kept) for inner in value] if isinstance(value, list) else value
