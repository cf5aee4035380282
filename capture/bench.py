"""A campaign made ready to run: built, laid out in memory, and with its references loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

from leakbench.capture.buffers import Buffers
from leakbench.capture.build import Firmware, load_firmware
from leakbench.capture.campaign import Campaign
from leakbench.capture.chips import Chip, chip_of
from leakbench.capture.machine import Specification
from leakbench.capture.memory_map import MemoryMap
from leakbench.capture.models import Model, load_model
from leakbench.capture.source_map import SourceMap
from leakbench.capture.stimuli import Stimuli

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

    @classmethod
    def of(cls, campaign: Campaign, every_file: Sequence[str] = ()) -> "Bench":
        """`every_file` are compiler flags for the harness and runtime as well as the sources."""
        chip, buffers = chip_of(campaign), Buffers(campaign)
        if buffers.block_size > chip.ram.size:
            sizes = f"{buffers.block_size} bytes of buffers do not fit the chip's {chip.ram.size}"
            raise campaign.error("data", f"{sizes} bytes of RAM")
        model = load_model(campaign.tables.test.model, campaign.folder)
        stimuli = Stimuli(campaign, buffers)
        firmware = load_firmware(campaign, chip, buffers, every_file)
        memory = MemoryMap(firmware, chip, buffers)
        return cls(campaign, chip, model, buffers, stimuli, firmware, memory, firmware.source_map())

    def replaced(self) -> dict[int, str]:
        """The entry of each function that `[randomness]` names, and its kind."""
        randomness = self.campaign.tables.randomness
        return {
            self.firmware.code(f"randomness.{kind}", name): kind
            for kind, names in (("word", randomness.word), ("bytes", randomness.bytes))
            for name in names
        }

    def specification(self) -> Specification:
        tables, elf, code = self.campaign.tables, self.firmware.elf, self.firmware.code
        window, entry = tables.test.window, code("call.function", tables.call.function)
        counted = {elf.symbol(MASK_GENERATOR).address: "counted"} if elf.has(MASK_GENERATOR) else {}
        marks = {
            place & ~1 if isinstance(place, int) else code(f"test.window.{key}", place): opens
            for key, place, opens in (("from", window.start, True), ("to", window.stop, False))
            if place is not None
        }
        own_devices = [
            (device.address, min(device.address + device.size, 1 << 32) - 1, device.value)
            for device in tables.devices.values()
        ]
        return Specification(
            regions=self.memory.regions,
            segments=[(segment.address, segment.content) for segment in elf.segments],
            devices=own_devices + self.chip.devices(),
            entry=entry,
            setup=[code("call.setup", name) for name in tables.call.setup],
            stack_top=self.memory.stack_top,
            stack_limit=self.memory.stack_limit,
            max_steps=tables.call.max_steps,
            sources=counted | self.replaced(),
            # A local function may follow a convention of its own.
            checked=[entry, *(s.address for s in elf.symbols if s.is_function and s.is_global)],
            closed_at_first=bool(window.functions) or window.start is not None,
            window_functions={code("test.window", name): True for name in window.functions}
            | {code("test.public", name): False for name in tables.test.public},
            window_marks=marks,
            weights=self.model.weights,
            noise=self.model.noise_values(),
        )
