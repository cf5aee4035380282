"""From the chip's power in each cycle to the codes of a 10-bit converter."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from leakbench import _engine
from leakbench.capture.boards.settings import Software
from leakbench.common.response import LEAD

LEVELS = 1024
REFERENCE_GAIN_DB = 25
# The engine sums whole numbers, so that a cycle's power is the same in every window.
WEIGHT_STEPS = 1000
_NOISE_PER_BLOCK = 16


def responses(software: Software) -> tuple[list[list[int]], int, dict[str, list[str]]]:
    """For the engine's `Chip`. A term's own name wins over its effect's."""
    chip = software.chip
    weights = {key: software.unit * weight for key, weight in chip.weights.items()}
    weights, shapes, taps = weights | software.weights, software.response, []
    for name, key in _engine.TERMS:
        weight = WEIGHT_STEPS * weights.get(name, weights.get(key, 0))
        shape = shapes.get(name) or shapes.get(key) or chip.shape(key)
        taps.append([round(weight * tap) for tap in shape if weight])
    return taps, LEAD, chip.clears.dump()


def cycles_of(offset: int, samples: int, rate: int) -> tuple[int, int]:
    """The first cycle that a window touches, and how many."""
    return offset // rate, (offset + samples - 1) // rate + 1 - offset // rate


def convert(
    software: Software,
    power: NDArray[np.int32],
    window: tuple[int, int, int],
    gain_db: float,
    noise_key: int,
) -> NDArray[np.uint32]:
    """`window` is the offset, the samples, and the samples per cycle; `power` has its cycles."""
    offset, samples, rate = window
    # The current lowers the voltage that the scope sees.
    scale = -LEVELS / 1000 * 10 ** ((gain_db - REFERENCE_GAIN_DB) / 20)
    pulse = software.pulse or [*software.chip.pulse, 0, 0, 0]
    noise = software.unit * software.chip.noise if software.noise is None else software.noise
    signal = power[:, None] * np.divide(pulse[:rate], WEIGHT_STEPS) + software.ripple[:rate]
    if "probe" in software.defects:
        signal[:] = 0
    wanted = signal.ravel()[offset % rate :][:samples]
    wanted += noise * _noise([software.seed, noise_key], offset, samples)
    codes = np.rint(wanted * scale) + LEVELS // 2
    return np.asarray(np.minimum(np.maximum(codes, 0), LEVELS - 1), np.uint32)


def _noise(key: list[int], offset: int, count: int) -> NDArray[np.float64]:
    """A function of the key and of each sample's distance from the trigger."""
    block, skipped = divmod(offset, _NOISE_PER_BLOCK)
    generator = np.random.Philox(counter=block, key=np.array(key, np.uint64))
    levels = generator.random_raw((skipped + count + 3) // 4).view(np.uint16)
    return _normal_quantiles()[levels[skipped:][:count]]


@cache
def _normal_quantiles() -> NDArray[np.float64]:
    return np.asarray(ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)))
