"""A ChipWhisperer Lite, Pro or Husky, through the `chipwhisperer` package and around its traps."""

import io
import logging
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from leakbench.capture.boards.mishaps import MishapError, SetupError
from leakbench.capture.boards.settings import Settings
from leakbench.common.errors import LeakbenchError
from leakbench.common.extras import require

BUFFERS = {
    "ChipWhisperer Lite": 24_400,
    "ChipWhisperer Pro": 96_000,
    "ChipWhisperer Husky": 131_070,
    "ChipWhisperer Husky Plus": 131_070,
}
CYCLES_PER_BIT = 32
"""As in firmware/platform/hal/hal.c."""
GAIN_RANGE_DB = (-6.5, 56.0)
RESET_SECONDS, LOCK_SECONDS = 0.05, 0.5
LOCK_ATTEMPTS = 3
ADC_LATENCY = 3
"""In samples, at any rate. The AD9215 of a Lite or a Pro is taken to give each sample five of its
clocks late, and the FPGA starts to record two after the trigger (trigger_unit.v)."""
HUSKY_LATENCY = 3
"""On top of that, by NewAE's notebook "01 - Introduction to ChipWhisperer-Husky"."""
LONGEST_GLITCH_LATENCY = 5

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def library() -> ModuleType:
    """Its log is silenced, as every failure that it logs is handled and counted here."""
    root = logging.getLogger()
    handlers = list(root.handlers)
    package = require("chipwhisperer", "hardware")
    # Importing it gives the root logger a handler.
    root.handlers = handlers
    for logger in package.chipwhisperer_loggers:
        logger.setLevel(logging.CRITICAL)
    return package


def over_usb(
    method: Callable[Concatenate["Scope", Arguments], Returned],
) -> Callable[Concatenate["Scope", Arguments], Returned]:
    """The library raises errors of many kinds once a transfer has failed."""

    @wraps(method)
    def guarded(scope: "Scope", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        try:
            return method(scope, *args, **kwargs)
        except LeakbenchError:
            raise
        except Exception as error:
            raise MishapError("usb", f"the scope does not answer ({_brief(error)})") from error

    return guarded


def glitch_latency(offset: float) -> int:
    """The cycles from `ext_offset` to the pulse. Five registers lie between (trigger_resync.v,
    reg_clockglitch.v and clockglitch_s6.v), and a negative offset puts it before the last edge."""
    return LONGEST_GLITCH_LATENCY - (offset < 0)


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:120] or type(error).__name__


class Scope:
    """It is also the target's serial port. Methods raise `MishapError` or `SetupError`."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._library = settings, library()
        self.device: Any = self._connect()
        """The library's own scope."""
        self._target: Any = None
        """Its `ser` is used below the queues that copy each byte for a terminal."""
        self._window = 0, 0
        self.glitch_shape: tuple[float, float] | None = None
        """The width and the offset that were asked for, while glitches are enabled."""
        self.name = str(self.device.get_name())
        if self.name not in BUFFERS:
            self.close()
            raise SetupError(f"a {self.name} cannot capture this way", "use a Lite, Pro or Husky")
        self.is_husky = "Husky" in self.name
        self.buffer, self.levels = BUFFERS[self.name], 4096 if self.is_husky else 1024
        self.clock_hz = float(settings.clock_hz)

    def _connect(self) -> Any:
        try:
            return self._library.scope(sn=self._settings.serial_number)
        except Exception as error:
            text = _brief(error)
        if "Could not find" in text:
            problem, remedy = "no ChipWhisperer is attached", "plug one in, or try --simulate-board"
        elif "serial number" in text:
            problem, remedy = text, "set serial_number in the board's settings"
        elif "libusb dll" in text:
            problem, remedy = "libusb is missing", "install it, such as Debian's libusb-1.0-0"
        else:
            problem = f"the ChipWhisperer cannot be opened ({text})"
            remedy = "close other programs that use it, and add the udev rule in docs/boards.md"
        raise SetupError(problem, remedy)

    def close(self) -> None:
        with suppress(Exception):  # the cable may be out
            self.device.dis()

    @over_usb
    def set_up(self) -> None:
        """Clocks, pins and the serial port. The target is held in reset, and so is silent."""
        device = self.device
        device.io.nrst, device.io.pdic = "low", "high_z"
        self.disable_glitches()
        try:
            device.default_setup(verbose=False)
        except OSError as error:
            if "Could not lock" in str(error):
                raise MishapError("lost_lock", "the scope's clock does not lock") from None
            raise
        device.clock.clkgen_freq = self._settings.clock_hz
        self.lock()
        self.clock_hz = float(device.clock.clkgen_freq)
        self._target = self._library.target(device, self._library.targets.SimpleSerial2)
        self._target.baud = round(self.clock_hz / CYCLES_PER_BIT)
        self._window = 0, 0

    @over_usb
    def lock(self) -> None:
        clock, rate = self.device.clock, self._settings.samples_per_cycle
        self.disable_glitches()  # without its clock, the glitcher can hold the supply shorted
        for _ in range(LOCK_ATTEMPTS):
            clock.reset_dcms()
            # Setting the source also makes the library forget the frequency that it last read.
            if self.is_husky:
                clock.adc_mul = rate
            else:
                clock.adc_src = f"clkgen_x{rate}"
            time.sleep(LOCK_SECONDS)
            if self.is_locked() and math.isclose(
                clock.adc_freq, rate * clock.clkgen_freq, rel_tol=0.02
            ):
                return
        raise MishapError("lost_lock", "the scope's clock does not lock")

    @over_usb
    def is_locked(self) -> bool:
        clock = self.device.clock
        glitcher = self.glitch_shape is None or self._glitcher_is_locked()
        return bool(clock.clkgen_locked and clock.adc_locked and glitcher)

    def _glitcher_is_locked(self) -> bool:
        *_, offset_locked, width_locked = self.device.glitch.readStatus()
        return bool(offset_locked and width_locked)

    @over_usb
    def set_gain(self, decibels: float) -> None:
        self.device.gain.db = float(decibels)

    @over_usb
    def reset_target(self) -> None:
        self.device.io.nrst = "low"
        time.sleep(RESET_SECONDS)
        self.device.io.nrst = "high_z"
        self.resynchronise()

    @over_usb
    def resynchronise(self) -> None:
        """Ends a frame that the target may be in, and drops what it has sent."""
        time.sleep(RESET_SECONDS)
        self.write(b"\0")
        time.sleep(RESET_SECONDS)
        # The library's own flush would never end if the target kept talking.
        for _ in range(4):
            if waiting := self._target.ser.hardware_inWaiting():
                self._target.ser.hardware_read(waiting, 1)

    @over_usb
    def write(self, data: bytes) -> None:
        self._target.ser.hardware_write(bytearray(data))

    @over_usb
    def read(self, count: int, seconds: float) -> bytes:
        # The library counts polls, and sleeps for 10 ms at each multiple of ten.
        return bytes(self._target.ser.hardware_read(count, 10 * math.ceil(100 * seconds)))

    @over_usb
    def flash(self, image: bytes, address: int) -> None:
        """Through ST's ROM loader. The library would erase any chip, so its type comes first."""
        programmer = self._library.programmers.STM32FProgrammer(baud=self._settings.loader_baud)
        programmer.scope = self.device
        records = require("intelhex", "hardware").IntelHex(dict(enumerate(image, address)))
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            records.write_hex_file(path := str(Path(folder, "firmware.hex")))
            try:
                programmer.open()
                programmer.find()
                found = programmer.stm32prog().cmdGetID()
                if found in self._settings.loader_ids:
                    programmer.erase()
                    programmer.program(path, memtype="flash", verify=True)
                programmer.close()
            except Exception as error:
                self.device.io.pdic = "high_z"  # this fails too if the cable is out
                raise SetupError(
                    f"flashing failed ({_brief(error)})",
                    "check the target's power, its BOOT0 jumper, and TIO1 and TIO2, or set "
                    "loader_baud = 38400",
                ) from None
        if found not in self._settings.loader_ids:
            raise SetupError(
                f"the target's chip has the ID {found:#x}, so it is no {self._settings.chip}",
                "choose the other --target",
            )

    @over_usb
    def arm(self, offset: int, samples: int, seconds: float) -> int:
        """Returns the trigger count, which old FPGA images do not always clear."""
        adc = self.device.adc
        if (offset, samples) != self._window:
            self._window = int(offset), int(samples)
            latency = ADC_LATENCY + HUSKY_LATENCY * self.is_husky
            adc.offset, adc.samples = int(offset) + latency, int(samples)
        if adc.timeout != seconds:
            adc.timeout = seconds
        self.device.arm()
        return int(adc.trig_count)

    @over_usb
    def capture(self) -> NDArray[np.int16] | None:
        """`None` if no trigger came: the library then forces one, and leaves a trace of junk."""
        # The library prints an array into a debug message for every trace, logged or not.
        with np.printoptions(formatter={"int": str}, threshold=0, edgeitems=1):
            if self.device.capture():
                return None
        return np.asarray(self.device.get_last_trace(as_int=True), np.int16)

    @over_usb
    def trigger_count(self) -> int:
        """In samples. It means nothing while the trigger is high."""
        return int(self.device.adc.trig_count)

    @over_usb
    def enable_glitches(self, kind: str, width: float, offset: float) -> tuple[float, float]:
        """One follows the trigger after each `arm`. Returns the width and offset as rounded."""
        device = self.device
        # The transistors short the target's supply, so they come on only after all else is set.
        self.disable_glitches()
        # A new shape resets the glitcher's two clocks, so they must have their source by then.
        device.glitch.clk_src = "clkgen"
        device.glitch.width, device.glitch.offset, device.glitch.repeat = width, offset, 1
        for _ in range(LOCK_ATTEMPTS):
            time.sleep(RESET_SECONDS)
            if self._glitcher_is_locked():
                break
            device.glitch.resetDCMs()
        else:
            raise MishapError("lost_lock", "the glitcher's clock does not lock")
        self.glitch_shape, device.glitch.arm_timing = (width, offset), "after_scope"
        if kind == "clock":
            device.cglitch_setup(default_setup=False)
        else:
            device.vglitch_setup("lp" if kind == "voltage" else "hp", default_setup=False)
        return float(device.glitch.width), float(device.glitch.offset)

    @over_usb
    def place_glitch(self, cycle: int, repeat: int) -> None:
        if not self.glitch_shape:
            raise MishapError("lost_lock", "the scope's clock lost its lock")
        glitch = self.device.glitch
        glitch.ext_offset, glitch.repeat = cycle - glitch_latency(self.glitch_shape[1]), repeat

    @over_usb
    def rest_transistors(self) -> None:
        self.device.io.vglitch_reset()

    @over_usb
    def disable_glitches(self) -> None:
        self.glitch_shape = None
        self.device.glitch_disable()
        # Or each `arm` would still arm the glitcher, in four more transfers.
        self.device.glitch.arm_timing = "no_glitch"
