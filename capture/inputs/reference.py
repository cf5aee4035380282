"""A campaign's `[reference]`: the user's Python functions and vectors for inputs and outputs."""

import inspect
import json
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from leakbench.capture.campaign.data_table import Values
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.inputs import sharing
from leakbench.capture.inputs.batches import Batch, draw
from leakbench.capture.inputs.imports import imported_files, importing_from
from leakbench.common import toml_file
from leakbench.common.errors import suggest

MAX_VECTOR_BYTES = 256 << 20
_OWN_VALUES = {"fixed", "fixed_values", "value"}


class UserFunction:
    """Takes buffers by name, each as (traces, count) unshared numbers, and returns others."""

    def __init__(self, campaign: Campaign, key: str, written: str, results: list[str]) -> None:
        """`results` are the buffers that it may return; a bare array stands for the first."""
        self._campaign, self._key, self._results = campaign, key, results
        # The function may keep state, and the interpreter runs one thread at a time anyway.
        self._lock = threading.Lock()
        file, _, name = written.rpartition(":")
        self._path = campaign.resolve(file)
        if not file.lower().endswith(".py"):
            raise campaign.error(self._key, f"should be like 'model.py:function', not '{written}'")
        if not self._path.is_file():
            raise campaign.error(self._key, f"no file {self._path}")
        names = self._names = self._import()
        if not callable(names.get(name)):
            raise campaign.error(
                self._key, f"{file} has no function '{name}'{suggest(name, names)}"
            )
        self._function = names[name]
        with self._blamed():
            self._parameters = inspect.signature(self._function).parameters

    def _import(self) -> dict[str, Any]:
        module = sys.modules["leakbench_reference"] = ModuleType("leakbench_reference")
        module.__file__ = str(self._path)
        with importing_from(self._path.parent) as self._packages, self._blamed():
            # Not through the import system, whose cache misses an edit within the same second.
            exec(compile(self._path.read_bytes(), self._path, "exec"), vars(module))
        return vars(module)

    def sources(self) -> list[Path]:
        """Its file first, then those of the modules that it imports."""
        # A module that was loaded from a path has no name to be found by.
        by_path = (
            getattr(value, "__file__", None)
            for value in self._names.values()
            if isinstance(value, ModuleType) and value.__name__ not in sys.modules
        )
        files = [self._path, *map(Path, filter(None, by_path))]
        return imported_files(files, self._packages, self._path.parent)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(self._path)]
            place = self._path.name + "".join(lines[-1:])
            raise self._campaign.error(
                self._key, f"{place}: {type(error).__name__}: {error}"
            ) from None

    def __call__(
        self, values: Mapping[str, Values], traces: int, **extras: Any
    ) -> dict[str, Values]:
        tables, parameters = self._campaign.tables.data, self._parameters
        for name, parameter in parameters.items():
            required = parameter.default is parameter.empty and not str(parameter).startswith("*")
            if required and name not in values and name not in extras:
                hint = suggest(name, [*values, *extras])
                raise self._campaign.error(self._key, f"the parameter '{name}' is no input{hint}")
        takes_all = any(
            parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
        )
        arguments = {name: extra for name, extra in extras.items() if name in parameters}
        for name, elements in values.items():
            if takes_all or name in parameters:
                shaped = np.broadcast_to(elements, (traces, tables[name].count))
                arguments[name] = sharing.as_numbers(tables[name], shaped)
        with self._lock, self._blamed():
            result = self._function(**arguments)
            named = result if isinstance(result, Mapping) else {self._only_output(): result}
            if not named:
                raise ValueError("returned no buffer")
            return {name: self._elements(name, array, traces) for name, array in named.items()}

    def _only_output(self) -> str:
        outputs = [
            name for name in self._results if self._campaign.tables.data[name].role == "output"
        ]
        if len(outputs) != 1:
            raise ValueError("should return a dict from buffer names to arrays")
        return outputs[0]

    def _elements(self, name: str, returned: Any, traces: int) -> Values:
        if name not in self._results:
            raise ValueError(f"returned '{name}', which is not one of {', '.join(self._results)}")
        data, array = self._campaign.tables.data[name], np.asarray(returned)
        if array.dtype.kind not in "iub":
            raise ValueError(f"returned {array.dtype} for '{name}', not integers")
        shape = (traces, data.count)
        array = array[:, None] if array.ndim == 1 and data.count == 1 else array
        if array.shape not in ((), (data.count,), (1, data.count), shape):
            raise ValueError(f"returned the shape {array.shape} for '{name}', not {shape}")
        return sharing.reduce(data, np.broadcast_to(array, shape))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key}' appears twice in one object")
    return table


class Vectors:
    """A JSON file with a list of records for each class. Each trace takes one at random."""

    def __init__(self, campaign: Campaign, file: str) -> None:
        self._campaign = campaign
        try:
            with campaign.blaming("reference.vectors"):
                text = toml_file.read_text(campaign.resolve(file), MAX_VECTOR_BYTES)
            content = json.loads(text, object_pairs_hook=_without_repeats)
            if not isinstance(content, dict) or set(content) != {"fixed", "random"}:
                raise ValueError('should be {"fixed": [...], "random": [...]}')
            self._fixed, self._random = (self._columns(k, content[k]) for k in ("fixed", "random"))
            if self._fixed.keys() != self._random.keys():
                raise ValueError("the fixed and the random records name different buffers")
        except json.JSONDecodeError as error:
            raise campaign.error("reference.vectors", f"{file}: not valid JSON: {error}") from None
        except (ValueError, RecursionError) as error:
            raise campaign.error("reference.vectors", f"{file}: {error}") from None

    @property
    def names(self) -> set[str]:
        return set(self._fixed)

    @property
    def classes(self) -> tuple[dict[str, Values], dict[str, Values]]:
        return self._fixed, self._random

    def _columns(self, group: str, records: Any) -> dict[str, Values]:
        tables = self._campaign.tables.data
        if not isinstance(records, list) or not records:
            raise ValueError(f"{group} should be a list of records")
        columns: dict[str, list[Values]] = {}
        for number, record in enumerate(records):
            if not isinstance(record, dict) or not record or record.keys() != records[0].keys():
                raise ValueError(f"{group}[{number}] should name the same buffers as every record")
            for name, written in record.items():
                if name not in tables:
                    raise ValueError(f"there is no [data.{name}]{suggest(name, tables)}")
                if number == 0 and (unused := set(tables[name].given) & _OWN_VALUES):
                    raise ValueError(f"gives {name}, so data.{name}.{min(unused)} has no effect")
                try:
                    columns.setdefault(name, []).append(tables[name].elements(written))
                except ValueError as error:
                    raise ValueError(f"{group}[{number}].{name}: {error}") from None
        return {name: np.stack(rows) for name, rows in columns.items()}

    def choose(
        self, batch: Batch, is_fixed: np.ndarray[Any, Any], seed: int | None = None
    ) -> dict[str, Values]:
        seed = self._campaign.tables.test.seed if seed is None else seed

        def rows(columns: dict[str, Values]) -> dict[str, Values]:
            last = len(next(iter(columns.values()))) - 1
            chosen = draw(seed, "vectors", batch.indices, 1, last)[:, 0]
            return {name: column[chosen] for name, column in columns.items()}

        fixed, random = rows(self._fixed), rows(self._random)
        return {name: np.where(is_fixed[:, None], fixed[name], random[name]) for name in fixed}
