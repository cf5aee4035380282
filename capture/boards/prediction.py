"""The power that a model expects of a board's firmware in each cycle after the trigger's rise."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from leakbench import _engine
from leakbench.capture.boards.calls import Caller, Trace
from leakbench.capture.boards.image import Image
from leakbench.capture.boards.rehearsal import CYCLES, DirectPort, Rehearsal
from leakbench.capture.boards.server import Server
from leakbench.capture.boards.settings import Settings
from leakbench.capture.campaign.models import Model
from leakbench.common.response import LEAD

WEIGHT_STEPS = 100


def predicted_power(
    image: Image, rehearsal: Rehearsal, settings: Settings, model: Model, traces: Iterable[Trace]
) -> Iterator[NDArray[np.int32]]:
    """The whole firmware runs, as it draws its masks ahead. Raises `MishapError`."""
    bench = image.bench
    taps = [
        [round(WEIGHT_STEPS * model.weights[key] * tap) for tap in model.shape(key)]
        if key in model.weights
        else []
        for _, key in _engine.TERMS
    ]
    ram = [(region.start, region.size) for region in (bench.chip.ram, *bench.chip.extra_ram)]
    chip = _engine.Chip(settings.chip, image.flash, ram, (taps, LEAD, model.clears.dump()), 0)
    chip.set_clock(settings.clock_hz)
    chip.run(limit := 3 * bench.campaign.tables.call.max_steps + CYCLES)
    server = Server(DirectPort(chip, limit))
    server.identify()
    caller = Caller(bench, server, rehearsal.layout, (0, 0))
    for trace in traces:
        caller.prepare(trace)
        chip.arm(0, rehearsal.timeline.cycles)
        caller.start()
        caller.finish(trace)
        yield chip.power()
