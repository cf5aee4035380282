"""Our framing, against published frames and against the library's own."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@pytest.fixture(scope="module")
def chipwhisperer():
    """Its import is slow, and must not count against the first example's deadline."""
    return library()


@given(data=st.binary(max_size=simpleserial.MAX_DATA))
def test_commands_are_framed_as_the_library_frames_them(chipwhisperer, data):
    theirs, ours = chipwhisperer.targets.SimpleSerial2(), Recorded()
    theirs.ser = Recorded()
    theirs.send_cmd("p", 0, data)
    simpleserial.send(ours, b"p", data)
    assert ours.written == theirs.ser.written


def test_every_flipped_bit_and_every_cut_is_noticed():
    reply = ECHO + OK
    damaged = [reply[:length] for length in range(len(reply))]
    number = int.from_bytes(reply)
    damaged += [(number ^ 1 << bit).to_bytes(len(reply)) for bit in range(8 * len(reply))]
    for each in damaged:
        with pytest.raises(MishapError):
            simpleserial.receive(Recorded(each), 0)
