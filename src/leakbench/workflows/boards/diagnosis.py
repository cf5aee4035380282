"""Checks a bench step by step, and names the first step that fails."""

import importlib.metadata
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from leakbench.capture.boards import calibration
from leakbench.capture.boards.coverage import Coverage
from leakbench.capture.boards.mishaps import SetupError
from leakbench.capture.boards.rehearsal import Rehearsal
from leakbench.capture.boards.scope import library
from leakbench.common.errors import LeakbenchError, TargetError
from leakbench.results.bench import Check
from leakbench.workflows.boards import control
from leakbench.workflows.boards.session import Session
from leakbench.workflows.loading import BoardSettings, load

CONTROL = "twins/value-leaky"
"""It computes its secret unmasked, which every chip shows."""
CONTROL_TRACES = 2000
PROTOCOL_VERSION = 3
LIBRARY_VERSION = "6.0.0"


def doctor(
    target: str = "cw-f303",
    *,
    board: BoardSettings | None = None,
    simulate_board: bool = False,
) -> Iterator[Check]:
    """Check a ChipWhisperer and its target, up to the first failure. This flashes the target.

    The arguments are those of `run`. Raises `InputError` for bad settings.
    """
    return _Doctor(Session(target, board, simulate_board)).checks()


class _Doctor:
    def __init__(self, session: Session) -> None:
        self._session, self._rig, self._exits = session, session.rig(), ExitStack()

    def checks(self) -> Iterator[Check]:
        steps: list[tuple[str, Callable[[], str], str]] = [
            ("package", self._package, "pip install 'leakbench[hardware]', on Python 3.11 or 3.12"),
            ("USB", self._usb, "try another cable and port"),
            ("clock", self._clock, "unplug the scope for a moment, and use a powered hub"),
            ("flashing", self._flashing, "check the 20-pin cable and the target's power"),
            (
                "protocol",
                self._protocol,
                "TIO1 should reach PA9 and TIO2 PA10; BOOT0 should be low",
            ),
            ("firmware", self._identity, "route HS2 to the target's clock input (CW308: J3)"),
            ("trigger", self._trigger, "TIO4 should reach PA12; check the 20-pin cable"),
            ("gain", self._gain, "check the cable from the target's shunt to MEASURE"),
            ("control", self._control, "connect MEASURE to the shunt, and remove a bridge over it"),
        ]
        with self._exits:
            for step, check, remedy in steps:
                try:
                    yield Check(step, True, check())
                except SetupError as error:
                    yield Check(step, False, error.problem, error.remedy)
                    return
                except LeakbenchError as error:
                    yield Check(step, False, str(error), remedy)
                    return

    def _package(self) -> str:
        library()
        if (version := importlib.metadata.version("chipwhisperer")) != LIBRARY_VERSION:
            raise TargetError(f"chipwhisperer is {version}, and leakbench knows {LIBRARY_VERSION}")
        return f"chipwhisperer {version}"

    def _usb(self) -> str:
        name = self._exits.enter_context(self._rig).scope.name
        return f"a simulated {name}" if self._session.software else f"a {name}"

    def _clock(self) -> str:
        self._rig.scope.set_up()
        return f"locked at {self._rig.scope.clock_hz / 1e6:.3f} MHz"

    def _flashing(self) -> str:
        rig = self._rig
        rig.image = self._session.image(load(CONTROL, traces=CONTROL_TRACES))
        rig.rehearsal = Rehearsal.of(rig.image, rig.settings)
        rig.install()
        return f"{len(rig.image.flash):,} bytes written" if rig.flashed else "already up to date"

    def _protocol(self) -> str:
        if (version := self._rig.server.version()) != PROTOCOL_VERSION:
            raise TargetError(f"the target speaks version {version} of SimpleSerial")
        return "SimpleSerial 2.1"

    def _identity(self) -> str:
        identity = self._rig.greet()
        return f"build {identity.build.hex()[:12]} for the {self._rig.settings.chip}"

    def _trigger(self) -> str:
        rig = self._rig
        lengths = calibration.trigger_lengths(rig)
        whole = rig.settings.changed(cycles=None)
        self._coverage = Coverage.of(
            rig.image.bench, rig.rehearsal, whole, lengths, rig.scope.buffer
        )
        return (
            f"high for {lengths[1]} cycles; the emulator estimates {rig.rehearsal.timeline.cycles}"
        )

    def _gain(self) -> str:
        gain = self._rig.settings.gain_db
        gain = calibration.choose_gain(self._rig, self._coverage) if gain is None else gain
        peak = calibration.peak(self._rig, self._coverage, gain)
        if peak > calibration.CLIPPED:
            raise SetupError(f"the trace clips at {gain:g} dB", "lower gain_db, or leave it out")
        if peak < calibration.FAINT:
            raise TargetError(f"the trace is flat at {gain:g} dB")
        return f"{gain:g} dB, with peaks at {peak:.0%} of the range"

    def _control(self) -> str:
        if not control.leaks(self._rig, self._rig.image.bench, self._coverage, masks_off=False):
            raise TargetError(f"{CONTROL} shows no leak")
        return f"{CONTROL} leaks, as it must"
