"""Writes the assembly that holds the buffers and calls the function between the triggers."""

from collections.abc import Collection, Mapping

from leakbench.capture.campaign.chips import Chip
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.image.generators import PLAIN, Generator
from leakbench.capture.image.toolchain import TEMPLATES
from leakbench.capture.inputs.buffers import ARGUMENT_REGISTERS, Buffers, Loaded, Spot

ENTRY = "leakbench_run"
BOARD_ENTRY = "leakbench_reset"
BUFFERS = "leakbench_buffers"
GENERATORS = {"word": "leakbench_random_word", "bytes": "leakbench_random_bytes"}


def stand_ins(kinds: Mapping[str, str], generators: Mapping[str, Generator]) -> dict[str, str]:
    """The runtime's function for each replaced one, or an adapter if its signature is another."""
    return {
        name: GENERATORS[kind]
        if generators.get(name, PLAIN[kind]) == PLAIN[kind]
        else f"leakbench_adapter_{number}"
        for number, (name, kind) in enumerate(kinds.items())
    }


def write_harness(
    campaign: Campaign,
    chip: Chip,
    buffers: Buffers,
    aliases: Mapping[str, str],
    undefined: Collection[str],
    *,
    board: bool,
    generators: Mapping[str, Generator],
    constructors: bool,
) -> str:
    """`aliases` are the global names of static symbols; `undefined` the generators to add."""
    tables = campaign.tables

    def expression(spot: Spot) -> str:
        return f"{aliases.get(spot.symbol, spot.symbol) if spot.symbol else BUFFERS}+{spot.offset}"

    def operation(word: int | Spot | Loaded) -> tuple[str, str | None]:
        """A constant, and the instruction that loads the argument from there, if any does."""
        if not isinstance(word, Loaded):
            return str(word) if isinstance(word, int) else expression(word), None
        sign = "s" if word.buffer.data.dtype.kind == "i" else ""
        load = {1: f"ldr{sign}b", 2: f"ldr{sign}h", 4: "ldr"}[word.size]
        return expression(word.buffer.spot.plus(word.offset)), load

    arguments = [operation(word) for word in buffers.arguments]
    ours = stand_ins(tables.randomness.kinds, generators)
    supplied = {aliases.get(name, name): ours[name] for name in undefined}
    adapters = {
        stand_in: generators[name]._asdict()
        for name, stand_in in ours.items()
        if stand_in not in GENERATORS.values()
    }
    return TEMPLATES.render_template(
        "harness/harness.S.jinja",
        function=aliases[tables.call.function],
        setup=[aliases[name] for name in tables.call.setup],
        in_registers=arguments[:ARGUMENT_REGISTERS],
        on_stack=arguments[ARGUMENT_REGISTERS:],
        stack_bytes=buffers.stack_bytes,
        returned=buffers.returned and expression(buffers.returned.spot),
        returned_bytes=buffers.returned.packing.size if buffers.returned else 0,
        block_size=buffers.block_size,
        supplied=supplied,
        adapters=adapters,
        constructors=constructors and tables.call.constructors,
        kept=[*aliases.values(), *supplied, *adapters, *(GENERATORS.values() if board else ())],
        board=board,
        trigger_port=chip.trigger_port,
    )
