"""What a build does for the functions in `[randomness]`: keeps calls to them, finds their
prototypes, and names those that no source defines."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from leakbench.capture.campaign.file import Campaign
from leakbench.capture.image import opaque
from leakbench.capture.image.elf import parsed
from leakbench.capture.image.names import file_and_name, is_spelled
from leakbench.capture.image.signature import PROBE, Prototype, prototype_in
from leakbench.capture.image.toolchain import CPP, ToolError
from leakbench.capture.image.units import Unit, defined_in


def keep_out_of_line(unit: Unit, replaced: Collection[str]) -> None:
    """Changes the code only if that brings back calls."""
    if unit.source.suffix != ".c" or not replaced:
        return
    text = unit.text = unit.preprocessed()
    functions = {}
    for wanted in replaced:
        file, name = file_and_name(wanted)
        if file in ("", unit.source.name) and (changed := opaque.weakened(text, name)):
            text, functions[name] = changed, wanted
    if not functions:
        return
    try:
        weak = unit.from_text(text, "weak")
    except ToolError:
        return  # inlined copies that remain are found in the debug information
    before, after = (opaque.references(x.read_bytes()) for x in (unit.object, weak.object))
    if lost := [name for name in functions if after.get(name, 0) > before.get(name, 0)]:
        unit.adopt(weak)
        unit.symbols, unit.text = defined_in(weak.object), text
        unit.weakened = [functions[name] for name in lost]


def undefined(campaign: Campaign, units: Sequence[Unit]) -> dict[str, str]:
    """Those that the harness has to supply, each with the symbol that its callers use."""
    symbols = {}
    for wanted, kind in campaign.tables.randomness.kinds.items():
        name = file_and_name(wanted)[1]
        if name.startswith("leakbench_random_") or any(unit.named(name) for unit in units):
            continue
        symbols[wanted] = next(filter(None, (_called_as(unit, wanted) for unit in units)), wanted)
        if not re.fullmatch(r"[\w.$]+", symbols[wanted]):
            raise campaign.error(f"randomness.{kind}", f"no source has '{wanted}'")
    return symbols


def prototype_of(wanted: str, units: Sequence[Unit]) -> Prototype | None:
    """From a definition in C or C++, or else from a declaration."""
    file, name = file_and_name(wanted)
    units = [unit for unit in units if file in ("", unit.source.name)]
    for unit in (unit for unit in units if unit.named(name)):
        if found := prototype_in(unit.object.read_bytes(), name, unit.text):
            return found
    for unit in units:
        if opaque.declares(unit.text, name) or _called_as(unit, name):
            probe = f"{unit.text or unit.preprocessed()}\n__typeof__({name}) *{PROBE} = {name};\n"
            with suppress(ToolError):
                code = unit.from_text(probe, "probe").object.read_bytes()
                if found := prototype_in(code, name, unit.text):
                    return found
    return None


def _called_as(unit: Unit, name: str) -> str | None:
    """The symbol by which a C++ unit calls the function."""
    if unit.source.suffix not in CPP:
        return None
    table: Any = parsed(unit.object.read_bytes()).get_section_by_name(".symtab")
    return next((s.name for s in table.iter_symbols() if is_spelled(s.name, name)), None)
