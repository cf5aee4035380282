"""ST's ROM loader on its serial port (application note AN3155), as far as flashing needs it."""

from collections.abc import Generator
from functools import reduce
from operator import xor

SYNC, ACK, NACK = 0x7F, b"\x79", b"\x1f"
VERSION = 0x31
GET, GET_ID, READ, WRITE, ERASE = COMMANDS = 0x00, 0x02, 0x11, 0x31, 0x44

Dialogue = Generator[int, bytes, None]
"""Yields how many bytes it needs next, and is sent them."""


class RomLoader:
    def __init__(self, chip_id: int, flash: bytearray, start: int) -> None:
        self._chip_id, self._flash, self._start = chip_id, flash, start
        self._pending, self._answer = b"", b""
        self._dialogue = self._serve()
        self._needed = next(self._dialogue)
        self.erasures = 0

    def answer(self, data: bytes) -> bytes:
        self._pending, self._answer = self._pending + data, b""
        while len(self._pending) >= (needed := self._needed):
            taken, self._pending = self._pending[:needed], self._pending[needed:]
            self._needed = self._dialogue.send(taken)
        return self._answer

    def _accepts(self, condition: object) -> bool:
        self._answer += ACK if condition else NACK
        return bool(condition)

    def _serve(self) -> Dialogue:
        while (yield 1)[0] != SYNC:
            pass
        self._answer += ACK
        while True:
            command, complement = yield 2
            if not self._accepts(command in COMMANDS and command ^ complement == 0xFF):
                continue
            if command == GET:
                self._answer += bytes([len(COMMANDS), VERSION, *COMMANDS]) + ACK
            elif command == GET_ID:
                self._answer += b"\1" + self._chip_id.to_bytes(2) + ACK
            elif command == ERASE:
                if self._accepts((yield 3) == b"\xff\xff\0"):
                    self._flash[:] = b"\xff" * len(self._flash)
                    self.erasures += 1
            else:
                yield from self._transfer(command)

    def _transfer(self, command: int) -> Dialogue:
        address = yield 5
        offset = int.from_bytes(address[:4]) - self._start
        if not self._accepts(reduce(xor, address) == 0 and 0 <= offset < len(self._flash)):
            return
        if command == READ:
            last, complement = yield 2
            if self._accepts(last ^ complement == 0xFF):
                self._answer += self._flash[offset : offset + last + 1]
            return
        (last,) = yield 1
        *data, checksum = yield last + 2
        fits = offset + len(data) <= len(self._flash) and (offset | len(data)) % 4 == 0
        if self._accepts(fits and reduce(xor, data, last) == checksum):
            # Programming can only clear bits.
            for position, byte in enumerate(data, offset):
                self._flash[position] &= byte
