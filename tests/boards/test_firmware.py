"""The board's firmware, booted on the emulator and spoken to directly."""

import struct

import numpy as np
import pytest

import leakbench
from leakbench import _engine
from leakbench.capture.boards import simpleserial
from leakbench.capture.boards.calls import Caller, alone, pilot_traces
from leakbench.capture.boards.image import Image
from leakbench.capture.boards.mishaps import MishapError
from leakbench.capture.boards.oracle import emulated_outputs
from leakbench.capture.boards.rehearsal import DirectPort, Rehearsal
from leakbench.capture.boards.server import Server, preparation, puts
from leakbench.capture.boards.settings import load_settings
from leakbench.capture.boards.software.analogue import responses
from leakbench.capture.emulator.target import Emulator
from leakbench.workflows.loading import load
from tests.boards.bench import BOTH, GADGETS, gadget
from tests.project import COMPILERS, NEEDS_GCC, line_of, output, secret


class Booted:
    def __init__(self, campaign, target="cw-f303", clock=7_372_800, **changes):
        self.settings = load_settings(target, changes)
        self.image = Image.of(load(campaign), self.settings.chip)
        self.bench, ram = self.image.bench, self.image.bench.chip.ram
        memory, taps = [(ram.start, ram.size)], responses(self.settings.software)
        self.chip = _engine.Chip(self.settings.chip, self.image.flash, memory, taps, 1)
        self.chip.set_clock(clock)
        assert self.chip.run(10**7)
        self.port = DirectPort(self.chip, 10**7)
        self.server = Server(self.port)

    def caller(self):
        self.rehearsal = Rehearsal.of(self.image, self.settings)
        self.server.identify()
        return Caller(self.bench, self.server, self.rehearsal.layout, (0, 0))

    def calls(self, count, replayed=False):
        caller = self.caller()
        for trace in list(pilot_traces(self.bench))[:count]:
            yield trace, *call(caller, trace, replayed)

    def status(self, raw):
        self.port.write(raw)
        return simpleserial.receive(self.port, 0)[0]


def call(caller, trace, replayed=False):
    caller.prepare(trace, replayed)
    caller.start()
    return caller.finish(trace), caller.outputs(trace)


@pytest.mark.parametrize(
    ("target", "compiler"), [("cw-f303", "clang"), pytest.param("cw-f407", "gcc", marks=NEEDS_GCC)]
)
def test_it_computes_what_the_emulator_does_with_the_same_masks(project, target, compiler):
    flags = {"compiler": compiler}
    board = Booted(gadget(project, "refresh", firmware=flags), target)
    assert board.server.identify() == (board.settings.chip_id, True, board.image.build)
    assert board.chip.baud == 230_400
    for trace, result, outputs in board.calls(4):
        emulated = emulated_outputs(board.bench, alone(trace).batch, ["y"])
        assert (outputs["y"] == emulated["y"]).all()
        assert outputs["y"].tobytes() != trace.inputs[0][1]
        assert result.random_words == 1


def test_cycles_and_stack_are_the_emulators_where_no_mask_is_drawn():
    board = Booted("twins/bus-fixed")
    ((trace, result, _),) = board.calls(1)
    totals = Emulator(board.bench, False, False).run(alone(trace).batch)
    assert (result.cycles, result.stack_bytes) == (totals.cycles, totals.stack_bytes)


def test_code_that_no_probe_watches_does_the_same_in_the_same_time(project):
    """The chip takes a shortcut there, and watched code goes through the executor."""
    board = Booted(gadget(project, "mixes"))
    caller, runs = board.caller(), {}
    for cycles in (0, 10**6):
        board.chip.arm(0, cycles)
        began = board.chip.cycles
        calls = [call(caller, trace) for trace in pilot_traces(board.bench)]
        runs[cycles] = [(result, outputs["y"].tobytes()) for result, outputs in calls]
        runs[cycles].append(board.chip.cycles - began)
    assert runs[0] == runs[10**6]
    assert len(set(runs[0])) > 16


def test_an_executions_power_does_not_depend_on_the_one_before(project):
    board, powers = Booted(gadget(project, "multiplies")), []
    caller, (one, other, *_) = board.caller(), pilot_traces(board.bench)
    for trace in (one, one, other, one):
        caller.prepare(trace)
        board.chip.arm(0, 60)
        caller.start()
        caller.finish(trace)
        powers.append(board.chip.power().tolist())
    assert powers[0] == powers[1] == powers[3] != powers[2]


def test_bad_commands_get_their_status_and_do_no_harm():
    board, frame = Booted("twins/bus-fixed"), simpleserial.frame
    ram, put = board.bench.chip.ram, b"p\0\x08"
    assert board.status(frame(b"g\0\0")) == 16
    board.server.identify()
    wrong_crc = bytearray(frame(b"v\0\0"))
    wrong_crc[-2] ^= 1
    for raw, status in (
        (b"\0\0" + frame(b"?\0\0"), 1),
        (wrong_crc, 2),
        (frame(b"v\0\1"), 4),
        (b"\1" * 600 + b"\0", 4),
        (b"\x09abc\0", 5),
        (frame(b"s\0\0"), 4),
        (frame(b"q\0\x08" + struct.pack("<2I", ram.start, 250)), 4),
        (frame(put + struct.pack("<2I", ram.start - 2, 0)), 17),
        (frame(put + struct.pack("<2I", ram.end - 8, 0)), 17),
        (frame(b"s\0\x38" + bytes(0x38)), 17),
        (frame(b"g\0\0"), 18),
    ):
        assert board.status(bytes(raw)) == status
    data = bytes(range(256)) * 3
    board.server.obey(puts(ram.start + 1, data))
    assert (board.server.get(ram.start + 1, len(data)), board.server.version()) == (data, 3)


def test_a_frame_that_breaks_off_times_out():
    board = Booted("twins/bus-fixed")
    board.port.write(b"\x02\x76")
    for _ in range(20_000):
        board.chip.run(100)
    assert (board.status(b""), board.server.version()) == (3, 3)


@pytest.mark.parametrize("target", BOTH)
def test_without_a_clock_it_still_answers_and_says_so(target):
    board = Booted("twins/bus-fixed", target, clock=0)
    assert board.chip.baud == pytest.approx(230_400, rel=0.01)
    assert not board.server.identify().has_external_clock


@pytest.mark.parametrize("replayed", [False, True])
def test_every_execution_starts_from_the_same_memory(project, replayed):
    """The gadget changes its input, its output, static data and the stack, and reads them all."""
    board = Booted(gadget(project, "counts_its_calls"))
    caller, (one, other, *_) = board.caller(), pilot_traces(board.bench)
    first, _, again, once_more = (call(caller, t, replayed) for t in (one, other, one, one))
    assert first[0] == again[0] == once_more[0]
    assert struct.unpack("<2I", again[1]["y"]) == (7, 0xA5C3E187)


def test_masks_that_do_not_fit_ahead_continue_the_same_stream(project):
    board = Booted(gadget(project, "draws_many"))
    ((trace, result, outputs),) = board.calls(1)
    assert 5000 < board.rehearsal.layout.mask_words < result.random_words == 12_000
    assert (outputs["y"] == emulated_outputs(board.bench, alone(trace).batch, ["y"])["y"]).all()


def test_masks_below_a_bound_take_constant_time_on_a_board(project):
    data = {"x": secret(fixed=0), "y": output(sharing=None)}
    campaign = gadget(project, "draws_below", data=data)
    calls = list(Booted(campaign).calls(16))
    values = [outputs["y"].view("<u4").item() for _, _, outputs in calls]
    assert len({result.cycles for _, result, _ in calls}) == 1
    assert 2000 < max(values) < 3329
    assert len(set(values)) > 12
    estimated = leakbench.cycles(campaign)
    assert estimated.min_cycles < estimated.max_cycles


@pytest.mark.parametrize(
    ("function", "changes"), [("refresh", {"masks": "rng"}), ("reads_the_rng", {})]
)
def test_the_f4s_rng_gives_new_masks_to_every_execution(project, function, changes):
    board = Booted(gadget(project, function), "cw-f407", **changes)
    caller, trace = board.caller(), next(pilot_traces(board.bench))
    shares = np.array([call(caller, trace)[1]["y"].view("<u4")[0] for _ in range(5)])
    assert not board.rehearsal.replays
    assert (len(set(shares[:, 0])), len(set(shares[:, 0] ^ shares[:, 1]))) == (5, 1)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_replaced_functions_lead_to_the_generator(project, compiler):
    source = """
        #include <stddef.h>
        #include <stdint.h>
        static volatile uint32_t stuck = 5;
        __attribute__((noinline)) uint32_t own_word(void) { return stuck; }
        void undefined_bytes(uint8_t *out, size_t length);
        void f(uint32_t *y) { y[0] = own_word(); undefined_bytes((uint8_t *)(y + 1), 4); }
    """
    campaign = project.campaign(
        "f",
        firmware=project.sources({"a.c": source}, compiler=compiler),
        randomness={"word": "own_word", "bytes": "undefined_bytes"},
    )
    calls = list(Booted(campaign).calls(3))
    assert len({word for _, _, outputs in calls for word in outputs["y"].view("<u4")[0]}) == 6
    assert {result.random_words for _, result, _ in calls} == {2}


def test_a_hard_fault_is_reported_with_its_line_and_the_chip_restarts(project):
    board = Booted(gadget(project, "crashes"))
    with pytest.raises(leakbench.TargetError, match=rf"gadgets.c:{line_of(GADGETS, 'CRASHES')},"):
        board.caller()
    free = board.image.free_ram
    board.server.identify()
    board.server.obey([preparation(0, bytes(36), (free.start, 0, free.start), 0)])
    board.server.start()
    with pytest.raises(MishapError, match=r"hard fault \(undefined instruction\)"):
        board.server.result(0)
    assert not board.chip.trigger
    with pytest.raises(MishapError, match="was reset"):
        board.server.get(free.start, 1)


def test_a_deep_stack_that_fits_is_set_aside(project):
    source = """void f(int *y, int *x) {
        volatile int deep[1500];
        for (int i = 0; i < 1500; i++) deep[i] = x[0];
        y[0] = deep[0];
    }"""
    board = Booted(project.campaign("f", firmware=project.sources({"a.c": source})))
    ((_, result, _),) = board.calls(1)
    assert 6000 <= result.stack_bytes < 6100


def test_a_stack_that_does_not_fit_is_refused_with_its_sizes(project):
    with pytest.raises(leakbench.InputError, match=r"at least 50,0\d\d bytes of stack.* 40,960"):
        Booted(gadget(project, "recurses")).caller()


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("const char big[300000] = {1};", r"needs 30\d,\d+ bytes of flash.* has 262,144"),
        ("char big[50000];", r"50,\d+ for static data.* and 40,960"),
        ('__attribute__((section(".fast"))) char big[9] = {1};', r"also have \.fast"),
    ],
)
def test_firmware_that_does_not_fit_is_refused(project, definition, message):
    source = f"{definition} void f(int *y, unsigned *x) {{ y[0] = big[x[0] % sizeof big]; }}"
    campaign = project.campaign("f", firmware=project.sources({"a.c": source}))
    with pytest.raises(leakbench.InputError, match=message):
        leakbench.build(campaign, project.folder, target="cw-f303")
