"""The commands of firmware/platform/runtime/server.c."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from leakbench.capture.boards.mishaps import Kind, MishapError
from leakbench.capture.boards.simpleserial import MAX_DATA, Port, command, receive

REPLY_SECONDS = 0.25
PUT_BYTES = MAX_DATA - 5
# With its framing and status, a reply fits the 128 bytes that the oldest scopes buffer.
GET_BYTES = 112
RNG_OFF, RNG_ON, RNG_FOR_MASKS = range(3)
WAS_RESET, FAULT = 16, 20

_GO, _RESULT = command(b"g"), struct.Struct("<5I")
_STATUSES: dict[int, tuple[Kind, str]] = {
    WAS_RESET: ("reset", "the target was reset"),
    17: ("fault", "the target refused an address outside its RAM"),
    18: ("reset", "the target was not prepared for the call"),
    19: ("fault", "the target's RNG gives no word"),
    21: ("fault", "the call overran the stack that was set aside for it"),
}
_FAULT_CAUSES = {
    8: "fetch from a bad address",
    9: "access to a bad address",
    10: "write to a bad address",
    16: "undefined instruction",
    17: "jump without the Thumb bit",
    19: "no such coprocessor",
    24: "unaligned access",
}


class Identity(NamedTuple):
    chip_id: int
    has_external_clock: bool
    build: bytes


class Result(NamedTuple):
    tag: int
    cycles: int
    stack_bytes: int
    random_words: int
    digest: int
    """Of the buffers and static memory after the call."""


def puts(address: int, data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), PUT_BYTES):
        yield command(b"p", struct.pack("<I", address + start) + data[start : start + PUT_BYTES])


def copy(to: int, source: int, length: int) -> bytes:
    return command(b"c", struct.pack("<3I", to, source, length))


def preparation(tag: int, seed: bytes, layout: tuple[int, int, int], rng: int) -> bytes:
    """Scrub memory, draw masks, and run the setup. `layout` is the address of the masks, their
    number, and the lowest address of the stack."""
    return command(b"s", struct.pack("<I36s4I", tag, seed, *layout, rng))


class Server:
    """Every method raises `MishapError`."""

    def __init__(self, port: Port) -> None:
        self._port = port

    def version(self) -> int:
        return self._ask(b"v", b"", 1)[0]

    def identify(self) -> Identity:
        """After a reset, the target obeys nothing else until it has been asked this."""
        return Identity(*struct.unpack("<H?16s", self._ask(b"i", b"", 19)))

    def obey(self, commands: Iterable[bytes], seconds: float = REPLY_SECONDS) -> None:
        """Those that have no reply but their status. Each may take `seconds`."""
        for each in commands:
            self._port.write(each)
            self._reply(0, seconds)

    def get(self, address: int, length: int) -> bytes:
        sizes = ((at, min(GET_BYTES, length - at)) for at in range(0, length, GET_BYTES))
        return b"".join(self._ask(b"q", struct.pack("<2I", address + at, n), n) for at, n in sizes)

    def start(self) -> None:
        self._port.write(_GO)

    def result(self, seconds: float) -> tuple[int, ...]:
        """The fields of a `Result`, where the stack is with the harness's own."""
        try:
            return _RESULT.unpack(self._reply(_RESULT.size, seconds))
        except MishapError as mishap:
            if mishap.kind == "hang":
                # A target that was reset during the call is silent too, until it is asked.
                self._port.write(command(b"c"))
                if receive(self._port, REPLY_SECONDS)[0] == WAS_RESET:
                    raise MishapError(*_STATUSES[WAS_RESET]) from None
            raise

    def _ask(self, letter: bytes, data: bytes, length: int) -> bytes:
        self._port.write(command(letter, data))
        return self._reply(length, REPLY_SECONDS)

    def _reply(self, length: int, seconds: float) -> bytes:
        status, data = receive(self._port, seconds)
        if not status and len(data) == length:
            return data
        if status == FAULT and len(data) == 8:
            address, bits = struct.unpack("<2I", data)
            causes = "".join(f" ({text})" for bit, text in _FAULT_CAUSES.items() if bits >> bit & 1)
            raise MishapError("fault", f"hard fault{causes}", address or None)
        if status in _STATUSES:
            raise MishapError(*_STATUSES[status])
        if status:
            raise MishapError("bad_crc", f"the target got a damaged command (status {status})")
        raise MishapError("bad_crc", "the target answered another command")
