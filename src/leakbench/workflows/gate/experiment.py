"""All that defines a campaign's experiment, as dotted keys, and how that differs from a record.

A key counts unless it is listed here, so the gate also notices keys that it has never heard of.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.data_table import Data
from leakbench.results.baseline import Record
from leakbench.workflows.gate import references

MAX_TEXT = 80
# These change no result, or the record has them in a form that tells more from less.
_LEFT_OUT = re.compile(
    r"description|firmware\.(compiler|include|shares_define|compile_(commands|output))"
    r"|call\.(function|max_steps)"
    r"|test\.(traces|orders|bivariate|trivariate|max_distance|chi2|halves|snr|model|alpha|expect"
    r"|public|window\.(functions|from|to))|randomness\.(word|bytes)|model\.(weights|noise)"
    r"|fault\.(samples|repeats|max_instructions)"
)
# These say how the code is built or checked, so a change is worth a note and no more.
_NOTED = re.compile(r"firmware\.(sources|elf|cflags)|reference\.outputs|memory\..*|test\.seed")
_FIXED_VALUE = re.compile(r"data\.\w+\.fixed_values\[\d+\]")
_MACRO_FLAG = re.compile(r"(?<!\S)(-(D|U|include|imacros)\s*\S+|\S*defsym\S*)")
_SYMBOL = re.compile(r"([^:/]+\.\w+:)?[A-Za-z_][\w.$]*")

Experiment = Mapping[str, str]


class Difference(NamedTuple):
    key: str
    then: str | None
    now: str | None
    may_test_less: bool


def bare(symbol: str) -> str:
    """A renamed file changes `file.c:name`, but not what it stands for."""
    return symbol.rpartition(":")[2]


def experiment_of(bench: Bench, inputs_digest: Callable[[str], str]) -> dict[str, str]:
    """`inputs_digest` stands for what a `[reference] inputs` function makes."""
    campaign, tables = bench.campaign, bench.campaign.tables
    content = tables.dump_unusual()
    content["model"] = bench.model.dump_unusual()
    content["test"] = content.get("test", {}) | {"seed": tables.test.seed}
    content["firmware"] |= _build(bench)
    devices = content.get("devices", {}).values()
    content["devices"] = {f"{device.pop('address'):#x}": device for device in devices}
    for name, buffer in content["data"].items():
        content["data"][name] = _buffer(bench, name, buffer)
    reference = content.get("reference", {})
    if written := tables.reference.inputs:
        reference["inputs"] = inputs_digest(written)
    if file := tables.reference.vectors:
        reference["vectors"] = references.vectors_digest(campaign, file)
    if written := tables.reference.outputs:
        reference["outputs"] = bare(written)

    def text(key: str, value: object) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        if references.FUNCTION.fullmatch(value):
            return references.code_digest(campaign, key, value)
        return bare(value) if _SYMBOL.fullmatch(value) else " ".join(value.split())

    return {key: text(key, value) for key, value in _leaves("", content)}


def _leaves(key: str, value: Any) -> Iterator[tuple[str, object]]:
    if _LEFT_OUT.fullmatch(key) or value is None:
        return
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(f"{key}.{name}".removeprefix("."), each)
    elif isinstance(value, list):
        for position, each in enumerate(value):
            yield from _leaves(f"{key}[{position}]", each)
    else:
        yield key, value


def _build(bench: Bench) -> dict[str, str | None]:
    table = bench.campaign.tables.firmware
    flags, files = " ".join(table.cflags), [PurePosixPath(file).name for file in table.sources]
    if table.compile_commands:
        words = shlex.split(" ".join(bench.firmware.flags))
        flags = " ".join(word.replace(" ", "_") for word in words)
    texts = {
        "chip": PurePosixPath(table.chip).name.lower(),
        "sources": " ".join(sorted(files)),
        "elf": PurePosixPath(table.elf or "").name,
        "cflags": _MACRO_FLAG.sub("", flags).strip(),
        "macro_flags": " ".join(flag[0] for flag in _MACRO_FLAG.finditer(flags)),
    }
    return {key: _short(text) or None for key, text in texts.items()}


def _buffer(bench: Bench, name: str, table: dict[str, Any]) -> dict[str, Any]:
    """The same however its type and its values are spelt."""
    buffers = bench.buffers.by_name
    data = buffers[name].data
    table["type"] = re.sub(r"[\s_]", "", data.type).removesuffix("[1]")
    if data.role == "secret":
        table |= {"fixed": None, "fixed_values": [_value(data, each) for each in data.choices]}
    elif data.role == "public":
        table["value"] = _value(data, data.choices[0])
    if data.role == "output" and table.get("public") is True:
        del table["public"]  # among the record's `untested`
    if data.struct:  # where the order of the tables decides the layout
        start = min(b.spot.offset for b in buffers.values() if b.data.struct == data.struct)
        table["offset"] = buffers[name].spot.offset - start if data.offset is None else data.offset
    return table


def _value(data: Data, choice: Any) -> str:
    if (elements := references.elements_of(data, choice)) is None:
        return str(choice)
    numbers = elements.tolist()
    return _short(" ".join(map(str, numbers if len(set(numbers)) > 1 else numbers[:1])))


def _short(text: str) -> str:
    return text if len(text) <= MAX_TEXT else references.digest([text.encode(errors="replace")])


class Edit:
    """From one record of a campaign to the next, in which buffers and symbols may be renamed."""

    def __init__(self, before: Record, after: Record, has_symbol: Callable[[str], bool]) -> None:
        self._before, self._after, self._has_symbol = before, after, has_symbol
        self._same_code = before.code == after.code
        then, now = _buffer_names(before.experiment), _buffer_names(after.experiment)
        # A wrong guess only leaves differences.
        gone, fresh = (
            [n for n in one if n not in other] for one, other in ((then, now), (now, then))
        )
        self._new_names = dict(zip(gone, fresh, strict=False))
        self._new_names |= {f"expected_{a}": f"expected_{b}" for a, b in self._new_names.items()}

    def differences(self) -> Iterator[Difference]:
        """Nothing for a record that lacks its experiment."""
        if not self._before.experiment:
            return
        then = {self._renamed_key(key): value for key, value in self._before.experiment.items()}
        now, faults = self._after.experiment, self._after.faults
        for key in {**then, **now}:
            old, new = then.get(key), now.get(key)
            if old is not None and new is not None and self._is_same(old, new):
                continue
            if self._same_code and key.startswith("firmware.") and key != "firmware.chip":
                continue
            if key.startswith("fault.") and not (faults and self._before.faults):
                continue  # a whole table more or less
            # Faults are injected on the last fixed value, and the seed picks their sample.
            if old is None and _FIXED_VALUE.fullmatch(key) and not self._before.faults:
                continue
            picks_faults = key == "test.seed" and bool(faults and faults.table.get("samples"))
            yield Difference(key, old, new, picks_faults or not _NOTED.fullmatch(key))

    def with_new_names(self) -> Record:
        """The earlier record, with its window and all that was untested as they are named now."""
        before, after = self._before, self._after
        lists = {
            key: self._among(getattr(before, key), getattr(after, key))
            for key in ("window", "untested")
        }
        marks = {
            key: self._among([getattr(before, key)], [getattr(after, key)])[0]
            for key in ("window_from", "window_to")
        }
        return before.changed(**lists | marks)

    def _among(self, then: Sequence[str], now: Sequence[str]) -> list[str]:
        fresh, names = [name for name in now if name not in then], []
        for old in then:
            new = next((n for n in fresh if old not in now and self._is_same(old, n)), old)
            fresh = [name for name in fresh if name != new]
            names.append(new)
        return sorted(names)

    def _is_same(self, then: str, now: str) -> bool:
        if now in (then, re.sub(r"\w+", lambda word: self._new_names.get(word[0], word[0]), then)):
            return True
        # The same machine code has only new names.
        is_gone = self._same_code and _SYMBOL.fullmatch(then) and not self._has_symbol(then)
        return bool(is_gone and not then.startswith("data.") and self._has_symbol(now))

    def _renamed_key(self, key: str) -> str:
        return re.sub(r"(?<=^data\.)\w+", lambda name: self._new_names.get(name[0], name[0]), key)


def _buffer_names(experiment: Experiment) -> list[str]:
    """With those of structs, in the order of the call's arguments and then of the file."""
    passed = re.compile(r"call\.(args\[\d+\]\.(data|value)|returns)|data\.\w+\.struct")
    names = [value for key, value in experiment.items() if passed.fullmatch(key)]
    names += (key.split(".")[1] for key in experiment if key.startswith("data."))
    return list(dict.fromkeys(names))
