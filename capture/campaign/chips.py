"""Memory maps and device registers of the supported chips."""

from itertools import pairwise

from msgspec import field

from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.tables import Region
from leakbench.common import toml_file
from leakbench.common.errors import suggest
from leakbench.common.table import Table
from leakbench.common.toml_file import CONFIGS

Device = tuple[int, int, int | str | tuple[int, int, int]]
"""The first and last address; a constant, a kind of register, or a setting's reset and `ready`."""

_PERIPHERAL_BYTES = 0x400
_CORE: list[Device] = [
    (0xE000_0000, 0xE000_007F, 1),  # the trace ports, which are always ready
    (0xE000_0080, 0xE000_0FFF, 0),
    (0xE000_1004, 0xE000_1007, "cycle_counter"),
    (0xE000_E010, 0xE000_E01B, "systick"),
    (0xE000_ED00, 0xE000_ED03, 0x410F_C241),  # CPUID: a Cortex-M4, r0p1
    (0xE000_ED88, 0xE000_ED8B, (0xF << 20, 0, 0)),  # CPACR: the FPU is on
    (0xE000_0000, 0xE00F_FFFF, (0, 0, 0)),
]


class Setting(Table):
    """Registers that read back what was written."""

    address: int
    size: int = 4
    reset: int = 0
    ready: list[int] = field(default_factory=lambda: [0, 0])
    """The bits that the chip confirms at once: one place higher, and two."""


class Uarts(Table):
    """Serial ports whose output goes nowhere, and which receive nothing."""

    addresses: list[int] = []
    status: int = 0
    """The offset of the register that reads as `idle`."""
    idle: int = 0


class Chip(Table, kw_only=True):
    flash: Region
    ram: Region
    extra_ram: list[Region]
    trigger_port: int
    """The first of the `gpio_ports`."""
    gpio_ports: int = 1
    uarts: Uarts = Uarts()
    rng: int | None = None
    settings: list[Setting] = []

    @property
    def regions(self) -> list[Region]:
        return [self.ram, self.flash, *self.extra_ram]

    def devices(self) -> list[Device]:
        """The first match counts."""
        ports_end = self.trigger_port + self.gpio_ports * _PERIPHERAL_BYTES
        devices: list[Device] = [*_CORE, (self.trigger_port, ports_end - 1, 0)]
        for each in self.settings:
            near, far = each.ready
            devices.append((each.address, each.address + each.size - 1, (each.reset, near, far)))
        if self.rng is not None:
            enabled = 1 << 2
            registers: list[int | str] = [enabled, "rng_status", "rng_data"]
            devices += [
                (self.rng + 4 * n, self.rng + 4 * n + 3, r) for n, r in enumerate(registers)
            ]
        for start in self.uarts.addresses:
            status = start + self.uarts.status
            devices.append((status, status + 3, self.uarts.idle))
            devices.append((start, start + _PERIPHERAL_BYTES - 1, 0))
        return devices


def chip_of(campaign: Campaign) -> Chip:
    """The campaign's chip, with what its `[memory]` table changes."""
    files = {path.stem: path for path in sorted((CONFIGS / "chips").glob("*.toml"))}
    name, memory = campaign.tables.firmware.chip, campaign.tables.memory
    if name.lower() not in files:
        hint = suggest(name, files) or f"; the chips are {', '.join(files)}"
        raise campaign.error("firmware.chip", f"unknown chip '{name}'{hint}")
    chip = toml_file.validate(Chip, toml_file.read(files[name.lower()]), name)
    changed = set(memory.given) - {"stack_size"}
    chip = chip.changed(**{key: getattr(memory, key) for key in changed})
    for low, high in pairwise(sorted(chip.regions, key=lambda region: region.start)):
        if low.end > high.start:
            raise campaign.error("memory", f"two regions overlap at {high.start:#010x}")
    for key, device in campaign.tables.devices.items():
        if any(r.start - device.size < device.address < r.end for r in chip.regions):
            raise campaign.error(f"devices.{key}", "lies in the chip's flash or RAM")
    return chip
