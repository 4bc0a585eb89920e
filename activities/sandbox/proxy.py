"""A sandbox's only way out: an HTTP proxy that puts every connection to the guard."""

import asyncio
import os
import socket
import sys
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.network import Guard, Hosts, Refused, split

PORT = 13128
MAX_CONNECTIONS = 256

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOP_HEADERS = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")
# Both fixed at start-up: they run unconfined, and remit may be installed in a workspace.
_PYTHON = os.path.realpath(sys.executable)
_BRIDGE = Path(__file__).with_name("bridge.py").read_text()

ENVIRONMENT = {
    spelling(name): value
    for spelling in (str.lower, str.upper)
    for name, value in (
        ("http_proxy", f"http://127.0.0.1:{PORT}"),
        ("https_proxy", f"http://127.0.0.1:{PORT}"),
        ("no_proxy", ",".join(_LOOPBACK)),
    )
} | {"NODE_USE_ENV_PROXY": "1"}


class Proxy:
    def __init__(self, guard: Guard, hosts: Hosts, notes: list[str]) -> None:
        self._guard, self._hosts, self._notes = guard, hosts, notes
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()
        # Clients never send `localhost` to a proxy, so a listed port there is forwarded as it is.
        named = (split(pattern) for patterns in hosts for pattern in patterns)
        self._forwarded = {port: name for name, port in named if port and name in _LOOPBACK}
        self._forwarded.pop(PORT, None)

    async def open(self, pid: int) -> None:
        """Listens in the network of the process `pid`."""
        ports = [PORT, *self._forwarded]
        for port, listener in zip(ports, await _listeners(pid, ports), strict=True):
            accept = partial(self._accept, port)
            self._servers.append(await asyncio.start_server(accept, sock=listener))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, port: int, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            writer.close()
            return
        connection = asyncio.create_task(self._serve(port, reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, port: int, reader: StreamReader, writer: StreamWriter) -> None:
        opening: bytes | None = b""
        try:
            if port == PORT:
                host, port, opening = parse_request(await reader.readuntil(b"\r\n\r\n"))
            else:
                host = self._forwarded[port]
            far_reader, far_writer = await self._guard.connect(host, port, self._hosts)
        except (ValueError, EOFError, asyncio.LimitOverrunError):
            writer.write(_reply("400 Bad Request", "expected CONNECT or an http:// URL"))
        except Refused as refusal:
            if (note := f"A connection was refused: {refusal}.") not in self._notes:
                self._notes += [note] if len(self._notes) < 20 else []
            writer.write(_reply("403 Forbidden", str(refusal)))
        except OSError as error:
            writer.write(_reply("502 Bad Gateway", f"cannot connect: {error or 'timed out'}"))
        else:
            with closing(far_writer), suppress(ExceptionGroup):
                if opening is None:
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                far_writer.write(opening or b"")
                async with asyncio.TaskGroup() as both:
                    both.create_task(_pump(reader, far_writer))
                    both.create_task(_pump(far_reader, writer))


def parse_request(head: bytes) -> tuple[str, int, bytes | None]:
    """The host, the port, and what to send there first: None for a tunnel. Raises `ValueError`."""
    request, *headers = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
    method, target, version = request.decode("ascii").split(" ")
    tunnel = method == "CONNECT"
    url = urlsplit(f"http://{target}" if tunnel else target)
    if url.scheme != "http" or not url.hostname or (tunnel and url.port is None):
        raise ValueError(target)
    port = 80 if url.port is None else url.port
    if tunnel:
        return url.hostname, port, None
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    kept = [h for h in headers if h.partition(b":")[0].strip().lower() not in _HOP_HEADERS]
    # One request a connection, since the client's next may be for another host.
    own = f"{method} {path} {version}\r\nHost: {url.netloc.rpartition('@')[2]}\r\nConnection: close"
    return url.hostname, port, b"\r\n".join([own.encode(), *kept, b"", b""])


def _reply(status: str, text: str) -> bytes:
    body = f"remit's sandbox: {text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


async def _pump(reader: StreamReader, writer: StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


async def _listeners(pid: int, ports: list[int]) -> list[socket.socket]:
    ours, theirs = socket.socketpair()
    with ours, theirs, open(f"/proc/{pid}/ns/net", "rb") as network:
        passed = (network.fileno(), theirs.fileno())
        bridge = await asyncio.create_subprocess_exec(
            *(_PYTHON, "-I", "-S", "-c", _BRIDGE, *map(str, (*passed, *ports))),
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=passed,
            cwd="/",
        )
        _, complaint = await bridge.communicate()
        if bridge.returncode:
            cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(f"the sandbox's proxy did not start ({cause}). Run `remit doctor`")
        _, descriptors, _, _ = socket.recv_fds(ours, 1, len(ports))
    return [socket.socket(fileno=descriptor) for descriptor in descriptors]
