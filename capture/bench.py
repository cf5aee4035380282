"""A campaign made ready to run: built, laid out in memory, and with its references loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from leakbench.capture.campaign.chips import Chip, chip_of
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.models import Model, load_model
from leakbench.capture.image.build import load_firmware
from leakbench.capture.image.firmware import Firmware
from leakbench.capture.image.generators import Generator
from leakbench.capture.image.memory_map import MemoryMap
from leakbench.capture.image.source_map import SourceMap
from leakbench.capture.inputs.batches import Schedule
from leakbench.capture.inputs.buffers import Buffers
from leakbench.capture.inputs.stimuli import Stimuli
from leakbench.capture.jobs import Jobs
from leakbench.capture.machine import Specification
from leakbench.capture.replacing import settle
from leakbench.results.reasons import Reason

MASK_GENERATOR = "leakbench_random_word"


@dataclass(frozen=True)
class Bench:
    campaign: Campaign
    chip: Chip
    model: Model
    buffers: Buffers
    stimuli: Stimuli
    firmware: Firmware
    memory: MemoryMap
    source_map: SourceMap
    generators: Mapping[str, Generator] = field(default_factory=dict)
    """What stands in for each function that `[randomness]` names."""
    guesses: Sequence[Reason] = ()
    """What the user should know of how those were chosen."""

    @classmethod
    def of(
        cls,
        campaign: Campaign,
        every_file: Sequence[str] = (),
        load: Callable[[Campaign, Chip, Buffers, Sequence[str]], Firmware] = load_firmware,
        checked: bool = True,
    ) -> "Bench":
        """`every_file` are compiler flags for the harness and runtime as well as the sources.
        Unless it is `checked` here, `check_repeatable` must come before any run."""
        chip, buffers = chip_of(campaign), Buffers(campaign)
        if buffers.block_size > chip.ram.size:
            sizes = f"{buffers.block_size} bytes of buffers do not fit the chip's {chip.ram.size}"
            raise campaign.error("data", f"{sizes} bytes of RAM")
        model = load_model(campaign)
        stimuli = Stimuli(campaign, buffers)
        if checked:
            check_repeatable(campaign, stimuli)
        firmware = load(campaign, chip, buffers, every_file)
        memory = MemoryMap(firmware, chip, buffers)
        bench = cls(
            campaign, chip, model, buffers, stimuli, firmware, memory, firmware.source_map()
        )
        generators, guesses = settle(
            firmware, bench.jobs, lambda tried: replace(bench, generators=tried).specification()
        )
        return replace(bench, generators=generators, guesses=guesses)

    def relinked(self, firmware: Firmware) -> "Bench":
        """With other code that computes the same."""
        memory = MemoryMap(firmware, self.chip, self.buffers)
        return replace(self, firmware=firmware, memory=memory, source_map=firmware.source_map())

    @property
    def jobs(self) -> Jobs:
        return Jobs(self.firmware.elf, self.memory, self.buffers, self.stimuli)

    @property
    def has_untraced_code(self) -> bool:
        test, call = self.campaign.tables.test, self.campaign.tables.call
        window = test.window.functions or test.window.start or test.window.stop
        return bool(window or test.public or call.setup)

    def replaced(self) -> dict[int, Generator]:
        """By entry."""
        kinds = self.campaign.tables.randomness.kinds
        return {
            self.firmware.code(f"randomness.{kinds[name]}", name): generator
            for name, generator in self.generators.items()
        }

    def specification(self) -> Specification:
        tables, elf, code = self.campaign.tables, self.firmware.elf, self.firmware.code
        window, entry = tables.test.window, code("call.function", tables.call.function)
        counted = {elf.symbol(MASK_GENERATOR).address: "counted"} if elf.has(MASK_GENERATOR) else {}
        opens = {
            address: key == "window"
            for key, names in (("window", window.functions), ("public", tables.test.public))
            for name in names
            for address in self.firmware.copies(f"test.{key}", name)
        }
        marks = {
            code(f"test.window.{key}", place): key == "from"
            for key, place in (("from", window.start), ("to", window.stop))
            if place is not None
        }
        if entry in self.replaced():
            raise self.campaign.error("randomness", "names the function under test")
        own_devices = [
            (device.address, min(device.address + device.size, 1 << 32) - 1, device.value)
            for device in tables.devices.values()
        ]
        return Specification(
            regions=self.memory.regions,
            segments=[(segment.address, segment.content) for segment in elf.segments],
            devices=own_devices + self.chip.devices(),
            entry=entry,
            setup=[
                *(elf.constructors() if tables.call.constructors else ()),
                *(code("call.setup", name) for name in tables.call.setup),
            ],
            stack_top=self.memory.stack_top,
            stack_limit=self.memory.stack_limit,
            max_steps=tables.call.max_steps,
            sources={**counted, **self.replaced()},
            # A local function may follow a convention of its own.
            checked=[entry, *(s.address for s in elf.symbols if s.is_function and s.is_global)],
            closed_at_first=bool(window.functions) or window.start is not None,
            window_functions=opens,
            window_marks=marks,
            weights=self.model.weights,
            noise=self.model.noise_values(),
            clears=self.model.clears.dump(),
        )


def check_repeatable(campaign: Campaign, stimuli: Stimuli) -> None:
    """Traces are rerun to explain and save them, and in batches of any size."""
    if not campaign.tables.reference.inputs:
        return
    schedule = Schedule(stimuli.seed, 0, traces=8)
    together = stimuli.prepare(next(schedule.in_order(8)), False, False).inputs
    for row, batch in enumerate(schedule.in_order(1)):
        for name, alone in stimuli.prepare(batch, False, False).inputs.items():
            if (together[name][row % len(together[name])] != alone[0]).any():
                raise campaign.error(
                    "reference.inputs",
                    f"gives another {name} when a trace is run again; take random numbers from "
                    "the parameter draw, and keep no state",
                )
