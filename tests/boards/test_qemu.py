"""The F4's ELF under QEMU, which shares no code with our emulator or our software board."""

import os
import select
import shutil
import subprocess

import pytest

from leakbench.capture.boards.calls import pilot_traces
from leakbench.capture.boards.mishaps import MishapError
from leakbench.capture.boards.server import Server, preparation
from leakbench.capture.boards.simpleserial import command, receive
from tests.boards.bench import gadget
from tests.boards.test_firmware import Booted, Caller, call

pytestmark = pytest.mark.skipif(not shutil.which("qemu-system-arm"), reason="needs QEMU")
PATIENCE_SECONDS = 30


class Pipes:
    def __init__(self, process):
        self._process = process

    def write(self, data):
        self._process.stdin.write(data)

    def read(self, count, seconds):
        data, source = b"", self._process.stdout
        while len(data) < count and select.select([source], [], [], PATIENCE_SECONDS)[0]:
            if not (more := os.read(source.fileno(), count - len(data))):
                break
            data += more
        return data


@pytest.fixture
def qemu(project):
    processes = []

    def boot(image):
        elf = project.write("firmware.elf", image.bench.firmware.elf.content)
        words = ["qemu-system-arm", "-machine", "netduinoplus2", "-kernel", elf]
        words += ["-display", "none", "-monitor", "none", "-serial", "stdio"]
        pipe = subprocess.PIPE
        processes.append(subprocess.Popen(words, stdin=pipe, stdout=pipe, bufsize=0))
        port = Pipes(processes[-1])
        # QEMU drops the bytes that come before the firmware has turned its receiver on.
        for _ in range(50 * PATIENCE_SECONDS):
            port.write(b"\1\0")
            if select.select([processes[-1].stdout], [], [], 0.02)[0]:
                break
        port.write(command(b"v"))
        while not receive(port, 0)[1]:  # the refusals of those that it got
            pass
        return Server(port)

    yield boot
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("function", ["refresh", "uses_the_fpu"])
def test_it_answers_and_computes_the_same(project, qemu, function):
    board = Booted(gadget(project, function), "cw-f407")
    ours, server = board.caller(), qemu(board.image)
    # QEMU has no clock controller, so the firmware's bounded wait gives up on the external clock.
    assert (server.version(), server.identify()) == (3, (0x413, False, board.image.build))
    theirs = Caller(board.bench, server, board.rehearsal.layout, (0, 0))
    for trace in list(pilot_traces(board.bench))[:3]:
        (expected, wanted), (result, outputs) = (call(c, trace) for c in (ours, theirs))
        assert result == expected._replace(cycles=0)
        assert outputs["y"].tobytes() == wanted["y"].tobytes()


def test_a_hard_fault_is_reported_at_the_same_address(project, qemu):
    board, faults = Booted(gadget(project, "crashes"), "cw-f407"), []
    free = board.image.free_ram
    for server in (board.server, qemu(board.image)):
        server.identify()
        server.obey([preparation(0, bytes(36), (free.start, 0, free.start), 0)])
        server.start()
        with pytest.raises(MishapError, match="undefined instruction") as caught:
            server.result(0)
        faults.append(caught.value.address)
    assert faults[0] == faults[1] is not None
