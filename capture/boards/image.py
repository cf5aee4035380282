"""A campaign's firmware for a board: built with the server, checked against the chip, and named."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.chips import Chip
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.tables import Memory
from leakbench.capture.faults.outcomes import stops_of
from leakbench.capture.image.build import load_firmware
from leakbench.capture.image.elf import Elf, parsed
from leakbench.capture.image.firmware import Firmware
from leakbench.capture.image.generators import Generator
from leakbench.capture.image.harness import stand_ins
from leakbench.capture.inputs.buffers import Buffers

BUILD_HASH, HASH_BYTES = "leakbench_build_hash", 16
SERVER_STACK_BYTES = 1024
"""As in firmware/platform/hal/link.ld.jinja."""
LEAST_STACK_BYTES = 256
_UNDEFINED = b"\0\xde"
_SET_UP_BY_THE_SERVER = (".buffers", ".data", ".bss")


@dataclass(frozen=True)
class Image:
    bench: Bench
    """The same ELF runs on the emulator."""
    flash: bytes
    build: bytes
    free_ram: range
    """Between static memory and the top of the call's stack."""

    @classmethod
    def of(cls, campaign: Campaign, chip: str, stopping: bool = False) -> Self:
        """With `stopping`, a function that a `[fault]` rule `reaches` faults at its entry."""
        tables = campaign.tables
        if tables.firmware.elf:
            raise campaign.error("firmware.elf", "runs only on the emulator; a board needs sources")
        flags = ["-DLEAKBENCH_BOARD", f"-DLEAKBENCH_{chip.upper()}"]
        if tables.firmware.compiler == "gcc" and (
            tables.randomness.word or tables.randomness.bytes
        ):
            # Or callers would rely on the registers that a replaced function happens to spare.
            flags.append("-fno-ipa-ra")
        firmware = tables.firmware.changed(chip=chip)
        tables = tables.changed(firmware=firmware, memory=Memory())
        campaign = replace(campaign, tables=tables)
        generators = Bench.of(campaign).generators if tables.randomness.kinds else {}
        bench = Bench.of(campaign, flags, partial(_build, stopping, generators))
        elf = bench.firmware.elf
        start, end = (elf.symbol(f"leakbench_{name}").address for name in ("bss_end", "call_stack"))
        build = elf.bytes_at(elf.symbol(BUILD_HASH).address, HASH_BYTES)
        return cls(bench, _flash(elf, bench.chip), build, range(start, end))


def _build(
    stopping: bool,
    generators: Mapping[str, Generator],
    campaign: Campaign,
    chip: Chip,
    buffers: Buffers,
    flags: Sequence[str],
) -> Firmware:
    firmware = load_firmware(campaign, chip, buffers, flags, board=generators)
    _check_fit(firmware, chip, buffers)
    table = campaign.tables.fault
    traps = dict.fromkeys(stops_of(firmware, table) if stopping and table else (), _UNDEFINED)
    elf = _patched(firmware.elf, _redirections(firmware, generators) | traps)
    digest = hashlib.sha256(_flash(elf, chip)).digest()[:HASH_BYTES]
    return replace(firmware, elf=_patched(elf, {elf.symbol(BUILD_HASH).address: digest}))


def _flash(elf: Elf, chip: Chip) -> bytes:
    """From the start of flash to the last byte that is loaded."""
    image = bytearray()
    for segment in sorted(elf.segments, key=lambda segment: segment.address):
        if segment.content and chip.flash.start <= segment.address < chip.ram.start:
            image += b"\xff" * (segment.address - chip.flash.start - len(image)) + segment.content
    return bytes(image)


def _check_fit(firmware: Firmware, chip: Chip, buffers: Buffers) -> None:
    elf, campaign = firmware.elf, firmware.campaign
    for name, start, size in elf.sections:
        if size and start >= chip.ram.start and name not in _SET_UP_BY_THE_SERVER:
            message = f"a board sets up only .data and .bss, and the sources also have {name}"
            raise campaign.error("firmware", message)
    code, static = len(_flash(elf, chip)), elf.symbol("leakbench_bss_end").address - chip.ram.start
    stacks = SERVER_STACK_BYTES + LEAST_STACK_BYTES
    if code > chip.flash.size or static + stacks > chip.ram.size:
        raise campaign.error(
            "firmware",
            f"does not fit the {campaign.tables.firmware.chip}: it needs {code:,} bytes of flash "
            f"and {static + stacks:,} of RAM ({buffers.block_size:,} for buffers, "
            f"{static - buffers.block_size:,} for static data, at least {stacks:,} for stacks), "
            f"and the chip has {chip.flash.size:,} and {chip.ram.size:,}",
        )


def _redirections(firmware: Firmware, generators: Mapping[str, Generator]) -> dict[int, bytes]:
    """The emulator replaces the functions in `[randomness]`; on a board they jump to ours."""
    kinds, patches = firmware.campaign.tables.randomness.kinds, {}
    for name, stand_in in stand_ins(kinds, generators).items():
        key, generator = f"randomness.{kinds[name]}", firmware.elf.symbol(stand_in).address
        if 0 < firmware.symbol(key, name).size < 4:
            message = f"'{name}' is too short to be replaced on a board; leave it undefined"
            raise firmware.campaign.error(key, message)
        if (entry := firmware.code(key, name)) != generator:
            patches[entry] = _branch(generator - entry - 4)
    return patches


def _branch(offset: int) -> bytes:
    """`b.w` (encoding T4), for an offset within 4 MiB, where J1 and J2 are 1."""
    return struct.pack("<2H", 0xF000 | offset >> 12 & 0x7FF, 0xB800 | offset >> 1 & 0x7FF)


def _patched(elf: Elf, patches: dict[int, bytes]) -> Elf:
    content, file = bytearray(elf.content), parsed(elf.content)
    for address, data in patches.items():
        offset = next(file.address_offsets(address, len(data)))
        content[offset : offset + len(data)] = data
    return Elf(bytes(content), "the board's firmware") if patches else elf
