"""A function's parameters, from the debug information of the code that defines or declares it."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from leakbench.capture.image.cache import remembered
from leakbench.capture.image.elf import parsed
from leakbench.capture.image.names import in_full, is_spelled
from leakbench.common.errors import InputError

PROBE = "leakbench_probe"
"""A pointer to the function, which makes a compiler describe one that is only declared."""
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_ASSEMBLY = 0x8001  # DW_LANG_Mips_Assembler, which stands for any
_BOOLEAN, _FLOAT, _SIGNED = 0x02, 0x04, (0x05, 0x06)  # DW_ATE_*


class Run(Struct, frozen=True):
    """Integers of one type, side by side."""

    name: str
    type: str
    shape: tuple[int, ...] = ()
    offset: int = 0


class Parameter(Struct, frozen=True):
    name: str
    runs: tuple[Run, ...]
    """One, or one for each field of a struct."""
    by_value: bool
    is_const: bool = False
    is_sized: bool = True
    """False for a pointer to some number of them."""


class Signature(Struct, frozen=True):
    parameters: tuple[Parameter, ...]
    result: Run | None


class Operand(Struct, frozen=True):
    """A parameter or result of any type, as far as the calling convention needs it."""

    name: str
    type: str
    """As it is declared, if that is one name."""
    size: int
    is_pointer: bool
    is_const: bool
    is_float: bool
    is_struct: bool
    """Or a union."""
    is_integer: bool
    """Like the next two, of what a pointer points to."""
    is_signed: bool
    is_bool: bool
    pointee_bytes: int
    length: int | None
    """Of an array."""
    values: list[int]
    """Of an enumeration."""


class Prototype(Struct, frozen=True):
    parameters: tuple[Operand, ...]
    result: Operand | None


def prototype_in(code: bytes, function: str, source: str = "") -> Prototype | None:
    """Takes what `signature_in` does. `None` also where the debug information is damaged."""
    if not (rows := _operand_rows(code, function, source)):
        return None
    result, *parameters = (Operand(**row) if row else None for row in rows)
    return Prototype(tuple(filter(None, parameters)), result)


@remembered
def _operand_rows(code: bytes, function: str, source: str) -> list[dict[str, Any]]:
    """The result's, which is empty for void, and then each parameter's."""
    with suppress(Exception):  # the parser raises many kinds of error
        if found := _function(code, function, source):
            entry, formals = found
            result = asdict(_operand("", entry, None)) if _target(entry) else {}
            return [result, *(asdict(_operand(*formal)) for formal in formals)]
    return []


def _operand(name: str, entry: Any, length: int | None) -> Operand:
    kind = _target(entry)
    is_pointer = _tag(kind) in _POINTERS
    data = _target(kind) if is_pointer else kind
    tag, encoding = data and _tag(data), data and _number(data, "encoding")
    members = data.iter_children() if tag == "enumeration_type" else ()
    return Operand(
        name=name,
        type=name_of(_next(entry)),
        size=4 if is_pointer else _number(kind, "byte_size"),
        is_pointer=is_pointer,
        is_const=is_pointer and _points_to_const(kind),
        is_float=not is_pointer and encoding == _FLOAT,
        is_struct=not is_pointer and tag in ("structure_type", "union_type"),
        is_integer=tag == "base_type",
        is_signed=encoding in _SIGNED,
        is_bool=encoding == _BOOLEAN,
        pointee_bytes=_number(data, "byte_size") if data else 0,
        length=length,
        values=[_number(member, "const_value") for member in members],
    )


def signature_in(code: bytes, function: str, source: str = "") -> Signature | None:
    """`code` is an ELF or object file. Debug information has `x[2]` as a plain pointer, so the
    lengths come from `source`, which is preprocessed."""
    if not (found := _function(code, function, source)):
        return None
    entry, formals = found
    result = _target(entry)
    is_void = result is None or _tag(result) in _POINTERS
    parameters = tuple(_parameter(*formal) for formal in formals)
    return Signature(parameters, None if is_void else _scalar("result", result))


def _function(
    code: bytes, function: str, source: str
) -> tuple[Any, list[tuple[str, Any, int | None]]] | None:
    """Its entry, and the name, entry and length of each parameter."""
    dwarf = parsed(code).get_dwarf_info(follow_links=False)
    # An assembler describes its functions too, and knows nothing of their parameters.
    units = (unit.get_top_DIE() for unit in dwarf.iter_CUs())
    entries = [e for top in units if _number(top, "language") != _ASSEMBLY for e in _members(top)]
    defined = [
        entry
        for entry in entries
        if _tag(entry) == "subprogram" and _is_called(entry, function)
        if not {"DW_AT_declaration", "DW_AT_abstract_origin"} & entry.attributes.keys()
    ]
    if len(overloads := {in_full(_text(entry, "linkage_name")) for entry in defined} - {""}) > 1:
        choices = " or ".join(f"'{name}'" for name in sorted(overloads))
        raise InputError(f"several functions are called '{function}'; write {choices}")
    probed = [_target(_target(entry)) for entry in entries if name_of(entry) == PROBE]
    if not (found := defined + probed) or _tag(found[0]) not in ("subprogram", "subroutine_type"):
        return None
    formals = [child for child in found[0].iter_children() if _tag(child) == "formal_parameter"]
    declared = _declarators(source, name_of(found[0]) or function, len(formals))
    return found[0], [
        (name_of(formal) or name or f"arg{number}", formal, length)
        for number, (formal, (name, length)) in enumerate(zip(formals, declared, strict=True), 1)
    ]


def _members(scope: Any) -> Iterator[Any]:
    for entry in scope.iter_children():
        yield from _members(entry) if _tag(entry) == "namespace" else [entry]


def _is_called(entry: Any, function: str) -> bool:
    """gcc gives a static C++ function no linker's name."""
    if linked := _text(entry, "linkage_name"):
        return is_spelled(linked, function)
    return name_of(entry) == function.partition("(")[0].rpartition("::")[2]


def _declarators(source: str, function: str, count: int) -> list[tuple[str, int | None]]:
    """Each parameter's name, and its first length where that is a product of numbers."""
    pattern = rf"[\w*]\s*\b{re.escape(function)}\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
    for parameters in re.findall(pattern, source):
        if len(parts := parameters.split(",")) == count:
            return list(map(_declarator, parts))
    return [("", None)] * count


def _declarator(text: str) -> tuple[str, int | None]:
    head, _, rest = text.partition("[")
    name = re.search(r"\w[\s*]+([A-Za-z_]\w*)\s*$", head)
    factors = re.sub(r"\b(static|const|restrict)\b|[()\s]", "", rest.partition("]")[0]).split("*")
    numbers = [re.fullmatch(r"([1-9][0-9]*)[uUlL]*", factor) for factor in factors]
    length = math.prod(int(number[1]) for number in numbers if number) if all(numbers) else None
    return name[1] if name else "", length


def _parameter(name: str, formal: Any, length: int | None) -> Parameter:
    kind = _target(formal)
    if _tag(kind) not in _POINTERS:
        return Parameter(name, (_scalar(name, kind),), by_value=True)
    pointee, is_const = _target(kind), _points_to_const(kind)
    if pointee is None or "DW_AT_declaration" in pointee.attributes:
        return Parameter(name, (Run(name, "u8"),), False, is_const, is_sized=False)
    runs = _repeated(name, tuple(_runs(name, pointee)), [length] if length else [], pointee)
    return Parameter(name, runs, False, is_const, bool(length) or _tag(pointee) == "structure_type")


def _runs(name: str, kind: Any) -> Iterator[Run]:
    if _tag(kind) == "array_type":
        lengths = [_length(child) for child in kind.iter_children()]
        yield from _repeated(name, tuple(_runs(name, _target(kind))), lengths, _target(kind))
    elif _tag(kind) == "structure_type":
        members = [child for child in kind.iter_children() if _tag(child) == "member"]
        members = [member for member in members if "DW_AT_declaration" not in member.attributes]
        for member in members:
            if "DW_AT_bit_size" in member.attributes:
                raise _unsupported(name, "has bit fields")
            offset = _number(member, "data_member_location")
            field = f"{name}_{name_of(member) or offset}" if len(members) > 1 else name
            yield from (replace(r, offset=r.offset + offset) for r in _runs(field, _target(member)))
    elif _tag(kind) == "union_type":
        yield Run(name, "u8", (_number(kind, "byte_size"),))
    else:
        yield _scalar(name, kind)


def _repeated(
    name: str, runs: tuple[Run, ...], lengths: list[int], element: Any
) -> tuple[Run, ...]:
    if len(runs) == 1 or not lengths:
        return tuple(replace(run, shape=(*lengths, *run.shape)) for run in runs)
    return (Run(name, "u8", (*lengths, _number(element, "byte_size"))),)


def _scalar(name: str, kind: Any) -> Run:
    encoding, size = _number(kind, "encoding"), _number(kind, "byte_size")
    if _tag(kind) not in ("base_type", "enumeration_type") or encoding == _FLOAT:
        raise _unsupported(name, "is not made of integers, or is a struct passed by value")
    return Run(name, f"{'i' if encoding in _SIGNED else 'u'}{8 * size}")


def _unsupported(name: str, problem: str) -> InputError:
    return InputError(f"'{name}' {problem}; test a wrapper that takes integers and their arrays")


def _length(subrange: Any) -> int:
    return _number(subrange, "count") or _number(subrange, "upper_bound") + 1


def _points_to_const(pointer: Any) -> bool:
    kind = _next(pointer)
    while kind is not None and _tag(kind) in (*_TRANSPARENT, "array_type"):
        if _tag(kind) == "const_type":
            return True
        kind = _next(kind)
    return False


def _target(entry: Any) -> Any:
    """Its type without qualifiers and typedefs; `None` is void."""
    kind = _next(entry)
    while kind is not None and _tag(kind) in _TRANSPARENT:
        kind = _next(kind)
    return kind


def _declaring(entry: Any, attribute: str) -> Any:
    """A C++ definition leaves to its declaration what that has said."""
    while attribute not in entry.attributes and "DW_AT_specification" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_specification")
    return entry if attribute in entry.attributes else None


def _next(entry: Any) -> Any:
    owner = _declaring(entry, "DW_AT_type")
    return owner and owner.get_DIE_from_attribute("DW_AT_type")


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_").replace("class_", "structure_")


def name_of(entry: Any) -> str:
    return _text(entry, "name")


def _text(entry: Any, attribute: str) -> str:
    owner = _declaring(entry, key := f"DW_AT_{attribute}")
    return os.fsdecode(owner.attributes[key].value) if owner else ""


def _number(entry: Any, attribute: str) -> int:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return found.value if found and isinstance(found.value, int) else 0
