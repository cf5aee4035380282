"""Our framing, against published frames and against the library's own."""

from random import Random

import pytest

from leakbench.capture.boards import simpleserial
from leakbench.capture.boards.mishaps import MishapError
from leakbench.capture.boards.scope import library

OK = bytes.fromhex("03 65 01 02 eb 00")
ECHO = bytes.fromhex("04 72 04 11 04 22 33 52 00")


class Recorded:
    def __init__(self, reply=b""):
        self.reply, self.written = reply, b""

    def write(self, data, timeout=0):
        self.written += bytes(data)

    def close(self):
        pass

    def read(self, count, seconds):
        taken, self.reply = self.reply[:count], self.reply[count:]
        return taken


def test_known_frames():
    assert simpleserial.crc8(b"123456789") == 0xC3
    assert simpleserial.frame(b"v\0\0").hex(" ") == "02 76 01 02 79 00"
    assert simpleserial.receive(Recorded(ECHO + OK), 0) == (0, b"\x11\0\x22\x33")
    assert simpleserial.receive(Recorded(OK), 0) == (0, b"")


@pytest.mark.parametrize("alphabet", [b"\0", b"\0\1\xff", range(1, 256), range(256)])
def test_commands_are_framed_as_the_library_frames_them(alphabet):
    theirs, random = library().targets.SimpleSerial2(), Random(1)
    for length in range(simpleserial.MAX_DATA + 1):
        data, theirs.ser = bytes(random.choices(alphabet, k=length)), Recorded()
        theirs.send_cmd("p", 0, data)
        assert simpleserial.command(b"p", data) == theirs.ser.written


def test_every_flipped_bit_and_every_cut_is_noticed():
    reply = ECHO + OK
    damaged = [reply[:length] for length in range(len(reply))]
    number = int.from_bytes(reply)
    damaged += [(number ^ 1 << bit).to_bytes(len(reply)) for bit in range(8 * len(reply))]
    for each in damaged:
        with pytest.raises(MishapError):
            simpleserial.receive(Recorded(each), 0)
