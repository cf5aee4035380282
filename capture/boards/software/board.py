"""The software board: a scope's FPGA and serial port, wired to a target, and able to misbehave."""

import hashlib
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from leakbench.capture.boards.settings import Settings
from leakbench.capture.boards.software import analogue, fpga, usb
from leakbench.capture.boards.software.target import Line, Target

SERIAL_BUFFER_BYTES = 200
# How long the target runs after it is written to, and for each later poll of the scope.
WRITE_CYCLES, POLL_CYCLES = 250_000, 30_000
POLL_SECONDS = 0.002
# Invented: narrower glitches do nothing, and wider ones reset the chip.
SKIPPING_WIDTHS = (10, 35)
_PREPARE = b"s"


class SoftwareBoard:
    """Its flash outlasts connections, as a real one's does."""

    def __init__(self, settings: Settings) -> None:
        self.software, self.model = settings.software, fpga.MODELS[settings.software.scope]
        self.target = Target(settings)
        self.misbehaved: Counter[str] = Counter()
        self.shorts = 0
        """How often the transistors were enabled while the glitcher's clocks had to lock."""
        self._chance = random.Random(self.software.seed)
        self.cable = usb.Cable(self)
        self.lose_power()

    @contextmanager
    def plugged_in(self) -> Iterator[None]:
        """Meanwhile this is the only device that the USB library finds."""
        try:
            with self.cable.plugged_in():
                yield
        finally:
            # The engine's chip must be freed by this thread, and the collector may run on any.
            self.target.lose_power()

    def lose_power(self) -> None:
        self.registers, self.line = fpga.Registers(), Line(0, False)
        self.target.lose_power()
        self._running = self._armed = self._missing = self._unlocked = False
        self._glitcher_locked = False
        self._received, self._samples, self._frame = bytearray(), b"", b""
        self._window, self._noise_key, self._count_from = (0, 1, 1), 0, 0
        self._damaging: str | None = None

    # The serial port.

    def send(self, data: bytes) -> None:
        *frames, self._frame = (self._frame + data).split(b"\0")
        self._frame = self._frame[:256]
        # Noise follows from the trace and not from time, so that runs can be compared exactly.
        for frame in (frame for frame in frames if frame[1:2] == _PREPARE):
            self._noise_key = int.from_bytes(hashlib.blake2b(frame, digest_size=8).digest())
        self._advance(self._damaged(data, "command"), WRITE_CYCLES)

    def waiting(self) -> int:
        self._advance(b"", POLL_CYCLES)
        return len(self._received)

    def take(self, count: int) -> bytes:
        taken, self._received[:count] = bytes(self._received[:count]), b""
        return taken

    def _advance(self, data: bytes, cycles: int) -> None:
        if not data and self.target.is_idle:
            return
        wired = self.registers.routes_serial and "serial" not in self.software.defects
        if sent := self.target.exchange(data * wired, self.line, cycles) * wired:
            self._received += self._damaged(sent, "reply")
            del self._received[SERIAL_BUFFER_BYTES:]

    def _damaged(self, data: bytes, direction: str) -> bytes:
        if self._damaging != direction or not data:
            return data
        self._damaging, damaged = None, bytearray(data)
        damaged[self._chance.randrange(len(data))] ^= 1 << self._chance.randrange(8)
        return bytes(damaged)

    # The FPGA.

    def read(self, address: int, length: int) -> bytes:
        registers = self.registers
        match address:
            case fpga.SAMPLES_OUT:
                return self._samples[:length].ljust(length, b"\0")
            case fpga.CLOCK:
                unlocked = self._unlocked or "lock" in self.software.defects
                value = registers.word(address) & ~0xE0 | 2 << 24 | (0x80 if unlocked else 0xE0)
            case fpga.GLITCH:
                value = int.from_bytes(registers.read(address, 8), "little") & ~fpga.GLITCH_LOCKED
                locked = fpga.GLITCH_LOCKED * self._glitcher_locked
                return (value | locked).to_bytes(8, "little")[:length]
            case fpga.STATUS:
                value = self._status()
            case fpga.SYSTEM_CLOCK:
                value = fpga.SYSTEM_HZ
            case fpga.ADC_CLOCK:
                value = (registers.clock_hz * registers.samples_per_cycle << 23) // fpga.SYSTEM_HZ
            case fpga.VERSION:
                value = self.model.hardware_type << 11
            case fpga.BYTES_WAITING:
                value = self.model.buffer * 4 // 3
            case fpga.TRIGGER_COUNT:
                value = (self._high_cycles() - self._count_from) * registers.samples_per_cycle
            case fpga.RECONFIGURE:
                value = 0
            case _:
                return registers.read(address, length)
        return (value % 2**32).to_bytes(8, "little")[:length]

    def write(self, address: int, data: bytes) -> None:
        registers = self.registers
        raised = data[0] & ~registers.byte(address)
        shorting = registers.glitch_outputs[1]
        registers.write(address, data)
        resets_glitcher = address == fpga.GLITCH and registers.byte(address, 5) & fpga.GLITCH_RESET
        if resets_glitcher or (address == fpga.CLOCK and raised & 0x10):
            self._glitcher_locked = bool(resets_glitcher) and registers.glitcher_has_clock
            self.shorts += shorting
        elif registers.glitch_outputs[1] > shorting:
            self.shorts += not self._glitcher_locked
        if address == fpga.SETTINGS:
            self._command(raised)
        elif address == fpga.GLITCH and registers.byte(address, 5) & 0x80:
            self._arm_glitch()
        elif address in (fpga.CLOCK, fpga.CLOCK_ROUTE, fpga.PINS):
            self._unlocked &= not (address == fpga.CLOCK and raised & 0x10)
            self._drive_pins()

    def _drive_pins(self) -> None:
        registers, defects = self.registers, self.software.defects
        clocked = registers.drives_clock and "clock" not in defects
        self.target.set_clock(registers.clock_hz * clocked)
        if registers.holds_reset:
            self.target.hold_in_reset()
        elif not self._running:
            self.target.boot(into_loader=registers.raises_boot0 and "boot0" not in defects)
        self._running = not registers.holds_reset

    def _command(self, raised: int) -> None:
        if raised & fpga.RESET:
            self.registers.write(fpga.SAMPLES, self.model.buffer.to_bytes(4, "little"))
        if raised & fpga.ARM:
            self._arm()
        if raised & fpga.FORCE and self._armed:
            self._convert(junk=True)

    def _arm(self) -> None:
        registers, chip = self.registers, self.target.chip
        samples = max(1, min(registers.word(fpga.SAMPLES), self.model.buffer))
        first = max(registers.word(fpga.OFFSET) - fpga.ADC_PIPELINE, 0)
        self._window = first, samples, registers.samples_per_cycle
        self._armed, self._samples = True, b""
        if not self._happens("stale_count"):
            self._count_from = self._high_cycles()
        self._missing = self._happens("missed_trigger") or not registers.watches_trigger
        self._unlocked |= self._happens("lost_lock")
        if self._happens("bad_crc"):
            self._damaging = self._chance.choice(("command", "reply"))
        if self._happens("unplug"):
            self.cable.pull(after_transfers=self._chance.randrange(40))
        if chip:
            chip.arm(*analogue.cycles_of(*self._window))
            for name, effect in (("hang", "halt"), ("reset", "reset")):
                if self._happens(name):
                    chip.upset(effect, self._chance.randrange(20), 1)

    def _arm_glitch(self) -> None:
        glitch, chip = self.registers.glitch, self.target.chip
        if glitch and chip and self._glitcher_locked and abs(glitch.width) >= SKIPPING_WIDTHS[0]:
            effect = "skip" if abs(glitch.width) <= SKIPPING_WIDTHS[1] else "reset"
            chip.upset(effect, glitch.delay, glitch.repeat)

    def _happens(self, name: str) -> bool:
        chance = getattr(self.software.misbehave, name)
        if happens := bool(chance) and self._chance.random() < chance:
            self.misbehaved[name] += 1
        return happens

    def _high_cycles(self) -> int:
        chip = self.target.chip
        return chip.high_cycles if chip and "trigger" not in self.software.defects else 0

    def _status(self) -> int:
        chip = None if "trigger" in self.software.defects else self.target.chip
        if self._armed:
            self._advance(b"", WRITE_CYCLES)
            elapsed = chip.since_trigger if chip and not self._missing else None
            end = sum(analogue.cycles_of(*self._window))
            if elapsed is not None and (elapsed > end or self.target.is_idle):
                self._convert(junk=self._unlocked)
            elif self.target.is_idle:
                time.sleep(POLL_SECONDS)  # the library would spin until its timeout
        status = fpga.ARMED if self._armed else fpga.DATA_READY * bool(self._samples)
        return status | fpga.TRIGGER_HIGH * bool(chip and chip.trigger)

    def _convert(self, junk: bool) -> None:
        chip, (_, cycles) = self.target.chip, analogue.cycles_of(*self._window)
        power = chip.power() if chip and not junk else np.zeros(cycles, np.int32)
        gain = self.registers.gain_db
        codes = analogue.convert(self.software, power, self._window, gain, self._noise_key)
        self._armed, self._samples = False, fpga.packed(codes)
