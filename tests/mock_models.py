"""A model server on loopback that plays turns over the providers' streaming wires.

    with MockModels([Turn(calls=[("read_file", {"path": "a"})]), Turn("done")]) as server:
        server.url_for("anthropic")  # for --url; the key is KEY
        ...
        server.requests[0].body

The path of a request decides the wire, so one server stands in for every type of backend.
"""

import itertools
import json
import select
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from tests import mock_wires

KEY = "mock-key-0123456789"
_TITLE = "generate a very short title"  # Codex offers its tools even then
_NO_PAGE = {"error": {"message": "no such page"}}


@dataclass
class Turn:
    text: str = ""
    calls: Sequence[tuple[str, dict | str]] = ()
    """Each a name as on the wire, and arguments: an object, or JSON text."""
    usage: tuple[int, int] | None = (10, 5)
    """Prompt and completion tokens. None reports nothing."""
    cached: int = 0
    """How many of the prompt tokens were read from a cache."""
    thinking: str = ""
    """Reasoning, signed with `mock_wires.SIGNATURE` where the wire signs it."""
    finish: Literal["stop", "length", "refusal"] = "stop"
    status: int = 200
    """Any other makes this turn an HTTP error, with `text` as its message."""
    code: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    fault: Literal["", "drop", "end", "error", "garbage", "hang"] = ""
    """After the content: drop the connection, end the body early, send an error event, send
    something unreadable, or wait for `release()` and then finish."""


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Set if the client left while the stream hung."""

    @property
    def tools(self):
        """The names of those that it offers."""
        # Codex lists them among the input for its newer models.
        items = [item for item in self.body.get("input", ()) if "tools" in item]
        return list(_names([*(self.body.get("tools") or ()), *items]))

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class MockModels:
    """A request with the wrong key is recorded, and uses no turn. `key=None` takes any.

    A turn may be a function that makes one from the `Request`. With `agents`, a request that
    offers no tools is an agent's aside, such as for a title: it is neither recorded nor uses one.
    """

    def __init__(self, turns=(), key=KEY, agents=False):
        self.turns = deque(turns)
        self.key, self.agents = key, agents
        self.numbers = itertools.count(1)
        self.requests: list[Request] = []
        self.hanging = threading.Event()
        """Set once a stream has begun to hang."""
        self._released = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def url_for(self, backend_type):
        return f"{self.url}/v1" if backend_type == "openai" else self.url

    def release(self):
        """Lets hanging streams finish, and later ones too."""
        self._released.set()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    mock: MockModels


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        # This status makes a client that tried a WebSocket go straight on to HTTP.
        self._send(426 if self.headers["upgrade"] else 404, {}, _NO_PAGE)

    def do_POST(self):
        mock = self.server.mock
        raw = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(raw))
        wire, number = mock_wires.wire_of(self.path), next(mock.numbers)
        aside = mock.agents and not (wire and request.tools and _TITLE not in request.text)
        mock.requests += [] if aside else [request]
        if not wire:
            return self._send(404, {}, _NO_PAGE)
        if aside:
            return self._stream(wire, Turn("An aside"), request, number)
        if mock.key is not None and (sent := _key_in(headers)) != mock.key:
            return self._send(*wire.wrong_key(sent))
        turn = mock.turns.popleft() if mock.turns else Turn("the mock has no turn left", status=400)
        turn = turn(request) if callable(turn) else turn
        if turn.status != 200:
            status, headers, body = wire.error(turn.status, turn.text, turn.code)
            return self._send(status, headers | turn.headers, body)
        return self._stream(wire, turn, request, number)

    def _stream(self, wire, turn, request, number):
        self._head(200, {"content-type": wire.content_type, "transfer-encoding": "chunked"})
        content, ending = wire.events(turn, number)
        for event in content:
            self._chunk(wire.frame(event))
        if turn.fault == "drop" or (turn.fault == "hang" and not self._released(request)):
            self.close_connection = True
            return
        if turn.fault == "error":
            self._chunk(wire.error_frame())
        elif turn.fault == "garbage":
            self._chunk(b'event: message_delta\ndata: {"not json\n\n')
        elif turn.fault != "end":
            self._chunk(b"".join(map(wire.frame, ending)))
        self._chunk(b"")

    def _released(self, request):
        mock = self.server.mock
        mock.hanging.set()
        watch = select.poll()
        watch.register(self.connection, select.POLLIN)
        while not mock._released.is_set():
            if watch.poll(10):
                request.hung_up.set()
                return False
        return True

    def _send(self, status, headers, body):
        raw = json.dumps(body).encode()
        self._head(
            status, {"content-type": "application/json", "content-length": len(raw)} | headers
        )
        self.wfile.write(raw)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _names(tools):
    for tool in tools:
        if inner := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _names(inner)
        else:
            yield tool.get("function", tool).get("name") or tool.get("type")


def _key_in(headers):
    """An AWS signature is taken on trust: its access key id stands for the key."""
    signed = headers.get("authorization", "")
    if signed.startswith("AWS4"):
        return signed.partition("Credential=")[2].partition("/")[0]
    return headers.get("x-api-key") or headers.get("x-goog-api-key") or signed[len("Bearer ") :]
