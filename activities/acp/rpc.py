"""JSON-RPC over lines, which ACP and MCP both are, read in order and within limits.

The protocols' own packages handle messages concurrently and without bound, and each takes most of
a second to import. The tests check what is sent here against both.
"""

import asyncio
import json
import re
import time
from typing import Any, Literal

from remit.policies.documents import too_deep
from remit.policies.frozen import Frozen

MAX_LINE_BYTES = 32 << 20
NO_SUCH_METHOD, BAD_PARAMETERS, AUTH_REQUIRED = -32601, -32602, -32000

_LOAD_A_MINUTE = 100_000
_BYTES_A_LOAD = 4096
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


class AgentFault(Exception):
    """The agent cannot go on. The text follows its name: `agent "x" exited`."""


class Error(Frozen):
    code: int = 0
    message: str = ""
    data: Any = None

    def __str__(self) -> str:
        detail = f" {json.dumps(self.data, ensure_ascii=False)}" if self.data else ""
        return f"{self.message}{detail}"[:1000]


class Frame(Frozen):
    jsonrpc: Literal["2.0"]
    id: int | str | None = None
    method: str | None = None
    params: dict[str, Any] | None = None
    result: Any = None
    error: Error | None = None


class Pace:
    """One agent must not have the worker to itself. A message weighs one, and more if long."""

    def __init__(self) -> None:
        self._since, self._load = time.monotonic(), 0

    def bear(self, load: int = 1, size: int = 0) -> None:
        if (now := time.monotonic()) - self._since > 60:
            self._since, self._load = now, 0
        self._load += load + size // _BYTES_A_LOAD
        if self._load > _LOAD_A_MINUTE:
            raise AgentFault("flooded remit with output")


class Peer:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, pace: Pace
    ) -> None:
        self._reader, self._writer, self._pace = reader, writer, pace
        self._requests = 0

    async def receive(self) -> Frame | bytes | None:
        """A line that is no message comes as it is. None is the end."""
        try:
            line = await self._reader.readline()
        except ConnectionError:
            return None
        except ValueError:
            line = None
        if line is None or len(line) > MAX_LINE_BYTES:
            raise AgentFault(f"sent a line of more than {MAX_LINE_BYTES >> 20} MiB")
        self._pace.bear(size=len(line))
        if self._writer.transport.get_write_buffer_size() > 2 * MAX_LINE_BYTES:
            raise AgentFault("does not read what it is sent")
        await asyncio.sleep(0)  # reading what is buffered would never yield
        return (parse(line) or line) if line else None

    def request(self, method: str, params: dict[str, Any]) -> int:
        self._requests += 1
        self._send(id=self._requests, method=method, params=params)
        return self._requests

    def notify(self, method: str, params: dict[str, Any]) -> None:
        self._send(method=method, params=params)

    def reply(self, to: Frame, result: dict[str, Any]) -> None:
        self._send(id=to.id, result=result)

    def refuse(self, to: Frame, code: int, message: str) -> None:
        if to.id is not None:
            self._send(id=to.id, error={"code": code, "message": message})

    def _send(self, **fields: Any) -> None:
        if not self._writer.is_closing():
            self._writer.write(f"{json.dumps({'jsonrpc': '2.0', **fields})}\n".encode())


def parse(line: bytes) -> Frame | None:
    try:
        data = json.loads(line.decode("utf-8-sig", "replace"), parse_constant=str)
        if _SURROGATE.search(line):  # JavaScript cuts strings in the middle of a character
            data = json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
        return None if too_deep(data) else Frame.model_validate(data)
    except (ValueError, RecursionError):
        return None
