"""Outputs that no reference gives are checked against the emulator, which draws the same masks."""

from dataclasses import replace

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.tables import Randomness
from leakbench.capture.emulator.target import Emulator
from leakbench.capture.inputs.batches import Batch
from leakbench.capture.machine import Bytes


def emulated_outputs(
    bench: Bench, batch: Batch, names: list[str], modes: tuple[bool, bool] = (False, False)
) -> dict[str, Bytes]:
    """`modes` are masks off, and random against random."""
    if not names:
        return {}
    outputs = Emulator(as_on_a_board(bench), *modes).outputs(batch, names)
    return {name: outputs[name] for name in names}


def as_on_a_board(bench: Bench) -> Bench:
    """In a board's firmware, the replaced functions already jump to the generator."""
    tables = bench.campaign.tables.changed(randomness=Randomness())
    return replace(bench, campaign=replace(bench.campaign, tables=tables), generators={})
