"""What a reader is asked for, and what it finds."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakbench.common.location import Location
from leakbench.datasets.rows import Rows

# Fields that mean the same in every format, so that an export is analysed like its source.
FIXED_VALUE = "leakbench_fixed_value"
REACHED = "leakbench_reached"
TEXT = np.dtype(object)
"""The type of a field with a string for each trace."""
LABEL_NAMES = ("group", "label", "labels", "class", "fixed", "is_fixed", "groups", "classes")
SYNONYMS = (
    ("plaintext", "plaintexts", "textin", "input", "plain_text", "pt"),
    ("ciphertext", "ciphertexts", "textout", "output", "cipher_text", "ct"),
    ("key", "keys", "keylist"),
)


@dataclass(frozen=True)
class ReadOptions:
    """Messages name these by their options: --array, --field NAME=PATH and so on."""

    array: str | None = None
    """The HDF5 path, .npz member, MATLAB variable or channel that holds the traces."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """Further arrays of the same file with a row for each trace, by the name to give them."""
    transpose: bool = False
    """The file has a column for each trace."""
    trim: bool = False
    """Cut traces of different lengths to the shortest."""
    raw: str | None = None
    """The layout of a file of bare samples, such as int16:5000."""


@dataclass(frozen=True)
class SampleMap:
    addresses: NDArray[np.uint32]
    """The instruction behind each sample."""
    locations: Mapping[int, Location]
    """By address."""

    def locate(self, sample: int) -> Location:
        return self.locations[int(self.addresses[sample])]


@dataclass(frozen=True)
class Segment:
    """Consecutive traces that lie in one place."""

    name: str
    traces: Rows
    fields: Mapping[str, Rows] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    format: str
    segments: Sequence[Segment]
    provenance: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    complete: bool = True
    sample_map: Callable[[], SampleMap] | None = None
    manifest: Mapping[str, Any] = field(default_factory=dict)
    """Of a dataset of ours."""
    headers: Callable[[], dict[str, Any]] = dict
    """What an .ets file says of the whole set."""


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts trace2 before trace10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]
