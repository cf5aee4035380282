"""SimpleSerial 2.1 over any port.

The `chipwhisperer` package's own reader returns data despite a bad CRC, so frames are made and
checked here.
"""

from functools import cache, lru_cache
from itertools import accumulate
from typing import Protocol

from leakbench.capture.boards.mishaps import MishapError

MAX_DATA = 249
CRC_POLYNOMIAL = 0x4D
FRAMING_BYTES = 5
STATUS_FRAME_BYTES = FRAMING_BYTES + 1
REST_OF_A_REPLY_SECONDS = 0.1
_DONE = bytes.fromhex("03 65 01 02 eb 00")
"""The status 0, framed."""


class Port(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self, count: int, seconds: float) -> bytes:
        """Fewer bytes if the time runs out."""


def crc8(data: bytes) -> int:
    """Of at most a frame. A CRC is linear, so each bit is the parity of some of the data's."""
    bits, crc = int.from_bytes(data), 0
    for taps in _crc_taps():
        crc += crc + ((bits & taps).bit_count() & 1)
    return crc


@cache
def _crc_taps() -> list[int]:
    """For each bit of the CRC, from the highest: the bits of the data that flip it."""
    places = range(8 * (MAX_DATA + FRAMING_BYTES))
    doubled = [(crc << 1 ^ CRC_POLYNOMIAL * (crc >> 7)) & 0xFF for crc in range(256)]
    alone = list(accumulate(places, lambda crc, _: doubled[crc], initial=CRC_POLYNOMIAL))
    return [sum(1 << n for n in places if alone[n] >> bit & 1) for bit in range(7, -1, -1)]


def frame(packet: bytes) -> bytes:
    pieces = (packet + bytes([crc8(packet)])).split(b"\0")
    return b"".join([bytes([len(piece) + 1]) + piece for piece in pieces]) + b"\0"


# Those that read the outputs are the same in every trace.
@lru_cache
def command(letter: bytes, data: bytes = b"") -> bytes:
    return frame(letter + bytes([0, len(data)]) + data)


def unframe(framed: bytes, kind: bytes) -> bytes:
    """The data of a target's packet."""
    packet, link = bytearray(framed[:-1]), 0
    while link < len(packet) and packet[link]:
        distance, packet[link] = packet[link], 0
        link += distance
    intact = link == len(packet) >= FRAMING_BYTES - 1 and framed.find(0) == link
    if not intact or crc8(bytes(packet[1:])) or packet[1:3] != kind + bytes([link - 4]):
        raise MishapError("bad_crc", "the target's reply is damaged")
    return bytes(packet[3:-1])


def receive(port: Port, seconds: float) -> tuple[int, bytes]:
    """The status of a command, and the data that came before it, if any."""
    reply = port.read(STATUS_FRAME_BYTES, seconds)
    if reply == _DONE:
        return 0, b""
    if not reply:
        raise MishapError("hang", "the target does not answer")
    if len(reply) < STATUS_FRAME_BYTES or reply[1:2] != b"r":
        return _status(reply), b""
    # The first frame's length is never zero, so the stuffing leaves it as it is.
    end = FRAMING_BYTES + reply[2]
    reply += port.read(end, REST_OF_A_REPLY_SECONDS)
    return _answer(reply, end)


# Each replay of a trace gives the same answer.
@lru_cache
def _answer(reply: bytes, end: int) -> tuple[int, bytes]:
    return 0 if reply[end:] == _DONE else _status(reply[end:]), unframe(reply[:end], b"r")


def _status(framed: bytes) -> int:
    if len(data := unframe(framed, b"e")) != 1:
        raise MishapError("bad_crc", "the target's reply is damaged")
    return data[0]
