"""Collects what a process writes, in bounded memory."""

import asyncio
from collections import deque


class Capture:
    """Past `limit` bytes it keeps the start and the end, where errors tend to be."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = self._total = 0

    async def drain(self, reader: asyncio.StreamReader) -> None:
        while data := await reader.read(1 << 18):
            self.add(data)

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        if rest := data[room:]:
            self._tail.append(rest)
            self._tail_size += len(rest)
        while self._tail and self._tail_size - len(self._tail[0]) >= self._half:
            self._tail_size -= len(self._tail.popleft())

    @property
    def missing(self) -> int:
        return max(self._total - 2 * self._half, 0)

    def __bytes__(self) -> bytes:
        gap = b"\n[%d bytes cut]\n" % self.missing if self.missing else b""
        return b"".join((self._head, gap, b"".join(self._tail)[-self._half :]))
