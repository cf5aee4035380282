"""Draws each trace's inputs, shares them, and checks its outputs. Knows no target."""

import copy
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.campaign.data_table import Data, Values
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.inputs import sharing
from leakbench.capture.inputs.batches import ELSEWHERE, Batch, Schedule, draw
from leakbench.capture.inputs.buffers import Buffer, Buffers
from leakbench.capture.inputs.reference import UserFunction, Vectors
from leakbench.capture.machine import Bytes, Indices, StandIns
from leakbench.common.errors import TargetError

MASK_KEY_WORDS = 8
PROBE_TRACES = 32


class Mode(NamedTuple):
    """How a control's inputs differ from a test's."""

    masks_off: bool = False
    random_vs_random: bool = False


AS_WRITTEN = Mode()


@dataclass(frozen=True)
class Stimulus:
    batch: Batch
    inputs: dict[str, Bytes]
    """As the target holds them: a row for each trace, or one for all."""
    expected: dict[str, Values]
    values: dict[str, Values] = field(default_factory=dict)
    """The inputs before they are shared."""
    made: frozenset[str] = frozenset()
    """The inputs that come from `[reference]`."""
    stand_ins: StandIns | None = None


class Stimuli:
    def __init__(self, campaign: Campaign, buffers: Buffers, known: Collection[str] = ()) -> None:
        """The `known` ones of the `random` buffers are no masks."""
        self._buffers, self.seed = buffers.by_name, campaign.tables.test.seed
        self._inputs = [name for name, b in self._buffers.items() if b.data.role != "output"]
        reference, everything = campaign.tables.reference, list(self._buffers)
        self._vectors = Vectors(campaign, reference.vectors) if reference.vectors else None
        self._make_inputs, self._model = (
            UserFunction(campaign, f"reference.{key}", written, results) if written else None
            for key, written, results in (
                ("inputs", reference.inputs, self._inputs),
                ("outputs", reference.outputs, everything),
            )
        )
        listed = self._vectors.names if self._vectors else set()
        secrets = {name: d for name, d in campaign.tables.data.items() if d.role == "secret"}
        counts = [len(data.choices) for name, data in secrets.items() if name not in listed]
        self.fixed_values = max(counts, default=1)
        self._passed = {buffer.name for buffer in buffers.passed}
        roles = {name: buffer.data.role for name, buffer in self._buffers.items()}
        self._hidden = {name for name in roles if roles[name] == "random" and name not in known}
        self.is_unmasked = False

    def unmasked(self) -> Self:
        """The inputs of a run with masks off, for a run whose random sources stay on."""
        other = copy.copy(self)
        other.is_unmasked = True
        return other

    def prepare(
        self, batch: Batch, masks_off: bool, random_vs_random: bool, secrets_of: Batch | None = None
    ) -> Stimulus:
        """With `secrets_of`, only the masks and the `random` buffers are the batch's own."""
        source = batch if secrets_of is None else secrets_of
        masks_off |= self.is_unmasked
        is_fixed = batch.in_first_class & (not random_vs_random)
        values, listed = self._drawn(batch, source, is_fixed, masks_off)
        made = self._made(values, source, is_fixed)
        values |= made
        listed_inputs = self._vectors.names & values.keys() if self._vectors else set()
        expected = listed | self._modelled(values, len(batch))
        inputs = {
            name: self._shared(self._buffers[name], elements, batch, masks_off)
            for name, elements in values.items()
        }
        return Stimulus(batch, inputs, expected, values, frozenset({*made, *listed_inputs}))

    def assorted(self, count: int, masks_off: bool, random_vs_random: bool) -> Stimulus:
        """Up to `count` traces, of both classes and of as many fixed values as they allow."""
        values = 1 if random_vs_random else min(self.fixed_values, count // 2)
        size, numbers = count // values, range(self.fixed_values)[-values:]
        batches = [next(Schedule(self.seed, n, size).in_order(size)) for n in numbers]
        parts = [self.prepare(batch, masks_off, random_vs_random).inputs for batch in batches]
        inputs = {
            name: np.concatenate([p[name].repeat(size // len(p[name]), axis=0) for p in parts])
            for name in parts[0]
        }
        indices = np.concatenate([batch.indices for batch in batches])
        classes = np.concatenate([batch.in_first_class for batch in batches])
        return Stimulus(Batch(0, indices, classes), inputs, {})

    def reshared(self, stimulus: Stimulus) -> Stimulus:
        """The same values and random words, with other masks on the inputs."""
        others = replace(stimulus.batch, positions=stimulus.batch.positions + ELSEWHERE)
        inputs = dict(stimulus.inputs)
        for name, rows in stimulus.inputs.items():
            if (buffer := self._buffers[name]).data.shares > 1:
                inputs[name] = self._shared(buffer, buffer.unshared(rows), others, masks_off=False)
        return replace(stimulus, inputs=inputs)

    def carriers(self) -> dict[str, dict[str, NDArray[np.bool_]]]:
        """For each secret, which bytes of which buffers bring it to the call: its own, or else
        those that `reference.inputs` changes when only that secret is another."""
        secrets = [name for name, buffer in self._buffers.items() if buffer.data.role == "secret"]
        found = {
            name: {name: self._buffers[name].packing.occupied()} if name in self._passed else {}
            for name in secrets
        }
        if feeders := [name for name in secrets if not found[name] and self._make_inputs]:
            batch = next(Schedule(self.seed, 0, PROBE_TRACES).in_order(PROBE_TRACES))
            values, _ = self._drawn(batch, batch, batch.in_first_class, masks_off=False)
            made = self._made(values, batch, batch.in_first_class)
            for secret in feeders:
                changed = values | {secret: np.roll(values[secret], 1, axis=0)}
                for name, other in self._made(changed, batch, batch.in_first_class).items():
                    differing = (other != made[name]).any(axis=0)
                    found[secret][name] = self._buffers[name].packing.bytes_of(differing)
                # It may only be there to make the classes, which the reference then draws itself.
                if not any(map(np.any, found[secret].values())):
                    found[secret] = {name: self._buffers[name].packing.occupied() for name in made}
        return found

    def mask_seed(self, batch: Batch, masks_off: bool) -> Bytes:
        """The `leakbench_mask_seed` of firmware/platform/runtime/random.c."""
        words = np.zeros((len(batch), MASK_KEY_WORDS + 1), "<u4")
        if not masks_off:
            words[:, :-1] = draw(self.seed, "mask key", batch.indices, MASK_KEY_WORDS, 2**32 - 1)
            words[:, -1] = 2**32 - 1
        return words.view(np.uint8)

    def check(self, stimulus: Stimulus, outputs: dict[str, Bytes]) -> None:
        for name, expected in stimulus.expected.items():
            buffer = self._buffers[name]
            actual = buffer.unshared(outputs[name])
            if not np.array_equal(actual, expected):
                row, index = np.argwhere(actual != expected)[0]
                got, wanted = (
                    sharing.as_numbers(buffer.data, x)[row, index] for x in (actual, expected)
                )
                raise TargetError(
                    f"wrong output: {name}[{index}] is {got} and should be {wanted}, "
                    f"in trace {stimulus.batch.positions[row]}"
                )

    def _modelled(self, values: dict[str, Values], traces: int) -> dict[str, Values]:
        """Traces that all have the same inputs need the reference only once."""
        if not self._model:
            return {}
        outputs = self._model(values, max(map(len, values.values()), default=1))
        return {name: np.broadcast_to(x, (traces, x.shape[1])) for name, x in outputs.items()}

    def _drawn(
        self, batch: Batch, source: Batch, is_fixed: NDArray[np.bool_], masks_off: bool
    ) -> tuple[dict[str, Values], dict[str, Values]]:
        """The inputs, and the outputs that the vectors list."""
        values = {
            name: self._values(
                buffer, batch if name in self._hidden else source, is_fixed, masks_off
            )
            for name, buffer in self._buffers.items()
            if name in self._inputs
        }
        listed = self._vectors.choose(source, is_fixed) if self._vectors else {}
        values |= {name: listed.pop(name) for name in self._inputs if name in listed}
        return values, listed

    def _made(
        self, values: dict[str, Values], batch: Batch, is_fixed: NDArray[np.bool_]
    ) -> dict[str, Values]:
        if not self._make_inputs:
            return {}
        calls = itertools.count()

        def user_draw(count: int, below: int) -> NDArray[np.int64]:
            purpose = f"reference {next(calls)}"
            return draw(self.seed, purpose, batch.indices, count, below - 1).astype(np.int64)

        return self._make_inputs(values, len(batch), is_fixed=is_fixed, draw=user_draw)

    def _values(
        self, buffer: Buffer, batch: Batch, is_fixed: NDArray[np.bool_], masks_off: bool
    ) -> Values:
        data = buffer.data
        if data.role == "random" and masks_off:
            return np.zeros((1, data.count), data.unsigned)
        # If a known input varied, it would mask the secret in a test on means.
        if data.role in ("public", "known") or (data.role == "secret" and is_fixed.all()):
            return self._constant(buffer, batch.fixed_value)
        values = self._draw("value", buffer, batch.indices, data.highest)
        if data.role == "secret" and is_fixed.any():
            values[is_fixed] = self._constant(buffer, batch.fixed_value)
        return values

    def _constant(self, buffer: Buffer, fixed_value: int) -> Values:
        data = buffer.data
        number = min(fixed_value, len(data.choices) - 1)
        if data.choices[number] != "random":
            return data.elements(data.choices[number])[None, :]
        is_default = data.role == "secret" and data.fixed is None and not data.fixed_values
        # All zeros would repeat the other default value, and can hide a leak.
        for attempt in itertools.count(number << 32):
            index = np.array([attempt], np.uint64)
            values = self._draw("constant", buffer, index, data.highest)
            if values.any() or data.highest == 0:
                break
        return _of_odd_weight(data, values) if is_default else values

    def _shared(self, buffer: Buffer, values: Values, batch: Batch, masks_off: bool) -> Bytes:
        data = buffer.data
        masks = [
            np.zeros_like(values)
            if masks_off
            else self._draw(f"share {n}", buffer, batch.indices, data.modulus - 1)
            for n in range(1, data.shares)
        ]
        return buffer.packing.pack(sharing.split(data, values, masks))

    def _draw(self, purpose: str, buffer: Buffer, traces: Indices, highest: int) -> Values:
        count, width = buffer.data.count, buffer.data.dtype.itemsize
        return draw(self.seed, f"{purpose} {buffer.name}", traces, count, highest, width)


def _of_odd_weight(data: Data, values: Values) -> Values:
    """The weight of `secret ^ anything` is blind to a fixed value that sets half of its bits, as
    the random class does on average. Zero and a value of odd weight never both do."""
    bits = data.highest.bit_length()
    if bits % 2 or data.highest != (1 << bits) - 1:
        return values
    weights = np.unpackbits(values[..., None].view(np.uint8), axis=-1).sum(axis=-1)
    return np.asarray(values ^ (weights % 2 == 0))
