"""One run of an agent's process: all that it sends, in one queue, and the way to a session."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError

from remit import __version__
from remit.activities.acp.dialects import Dialect
from remit.activities.acp.messages import (
    PROTOCOL,
    AuthMethod,
    Command,
    Commands,
    Greeting,
    NewSession,
    Permission,
    Said,
)
from remit.activities.acp.rpc import (
    AUTH_REQUIRED,
    BAD_PARAMETERS,
    NO_SUCH_METHOD,
    AgentFault,
    Error,
    Frame,
    Pace,
    Peer,
)
from remit.activities.acp.server import MissionCall
from remit.activities.sandbox.job import Running

UPDATE, PERMISSION = "session/update", "session/request_permission"

_TAIL_BYTES = 2500
_EXIT_SECONDS = 2
# Some agents print a banner first. It is junk if no message follows, or if there is more.
_JUNK_LINES, _JUNK_SECONDS = 20, 10
_LOGIN_SECONDS = 15
_NEEDS_A_PERSON = re.compile(r"browser|oauth|chatgpt|device|terminal", re.IGNORECASE)

S = TypeVar("S", bound=Said)
Event = Frame | MissionCall | AgentFault | None
"""None only wakes whoever waits."""


class Refusal(AgentFault):
    def __init__(self, method: str, error: Error) -> None:
        super().__init__(f"failed at {method}: {error}")
        self.code = error.code


class Connection:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.pace = dialect, Pace()
        self.session = ""
        self.greeting: Greeting | None = None
        self.commands: tuple[Command, ...] = ()
        self._events: asyncio.Queue[Event] = asyncio.Queue(64)
        self._tail = b""

    def attach(self, process: Running) -> Callable[[], None]:
        """Returns what ends the listening."""
        self.process, self._peer = process, Peer(process.stdout, process.stdin, self.pace)
        self._listening = asyncio.create_task(self._listen())
        tasks = [self._listening, asyncio.create_task(self._read())]

        def detach() -> None:
            for task in tasks:
                task.cancel()

        return detach

    @property
    def tail(self) -> str:
        """The end of its stderr. A line that was cut is left out, since it may be half a secret."""
        whole = self._tail if len(self._tail) < _TAIL_BYTES else self._tail.partition(b"\n")[2]
        return (whole or self._tail).decode(errors="replace").strip()

    def wake(self) -> None:
        with suppress(asyncio.QueueFull):  # then nobody sleeps
            self._events.put_nowait(None)

    async def deliver(self, event: Event) -> None:
        await self._events.put(event)

    async def next(self) -> Frame | MissionCall | None:
        """A reply, an update, a permission request or a call to a mission tool."""
        if isinstance(event := await self._events.get(), AgentFault):
            raise event
        return event

    async def greet(self) -> Greeting:
        # With no capabilities: a client's files and terminals would be outside the sandbox.
        client = {"name": "remit", "version": __version__}
        params = {"protocolVersion": PROTOCOL, "clientCapabilities": {}, "clientInfo": client}
        result = await self._call("initialize", params)
        if isinstance(result, dict) and result.get("protocolVersion", PROTOCOL) != PROTOCOL:
            version = str(result["protocolVersion"])[:40]
            raise AgentFault(f"speaks ACP version {version}, and remit speaks {PROTOCOL}")
        self.greeting = read(Greeting, result, "initialize")
        return self.greeting

    async def open(self, cwd: str, servers: Sequence[dict[str, Any]], earlier: str = "") -> bool:
        """Returns whether the `earlier` session was reopened. If not, there is a new one."""
        assert self.greeting
        meta = {"_meta": self.dialect.meta} if self.dialect.meta else {}
        params, can = {"cwd": cwd, "mcpServers": servers, **meta}, self.greeting.agent_capabilities
        ways = ["session/resume"] * (can.session_capabilities.get("resume") is not None)
        ways += ["session/load"] * can.load_session
        for way in ways if earlier else ():
            with suppress(Refusal):
                await self._logged_in(way, {**params, "sessionId": earlier})
                self.session = earlier
                break
        if not (reopened := bool(self.session)):
            result = await self._logged_in("session/new", params)
            self.session = read(NewSession, result, "session/new").session_id
        if self.dialect.mode:
            await self._call("session/set_mode", self._mode())
        return reopened

    def prompt(self, text: str) -> int:
        """Returns the id that its reply will have."""
        params = {"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}
        return self._peer.request("session/prompt", params)

    def cancel(self) -> None:
        self._peer.notify("session/cancel", {"sessionId": self.session})

    def permission(self, frame: Frame) -> Permission | None:
        """One that makes no sense is refused here."""
        try:
            return Permission.model_validate(frame.params)
        except ValidationError:
            self._peer.refuse(frame, BAD_PARAMETERS, "Invalid params")
            return None

    def answer(self, frame: Frame, permission: Permission, allowed: bool) -> None:
        self._peer.reply(frame, permission.answer(allowed))

    def turn_away(self, event: Frame | MissionCall) -> None:
        """For a request that comes when nothing may run."""
        if isinstance(event, MissionCall):
            event.answer("No turn is under way.", failed=True)
        elif event.method == PERMISSION:
            self._peer.reply(event, {"outcome": {"outcome": "cancelled"}})

    def _mode(self) -> dict[str, Any]:
        return {"sessionId": self.session, "modeId": self.dialect.mode}

    async def _call(self, method: str, params: dict[str, Any]) -> Any:
        """Updates are passed over meanwhile: loading a session replays all of it."""
        sent = self._peer.request(method, params)
        while True:
            event = await self.next()
            if isinstance(event, Frame) and event.method is None and event.id == sent:
                return result_of(event, method)
            if event:
                self.turn_away(event)

    async def _logged_in(self, method: str, params: dict[str, Any]) -> Any:
        """An agent that has a login may still want `authenticate` first."""
        try:
            return await self._call(method, params)
        except Refusal as error:
            if error.code != AUTH_REQUIRED:
                raise
            refusal = error
        assert self.greeting
        for way in filter(_needs_nobody, self.greeting.auth_methods[:8]):
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(_LOGIN_SECONDS):
                    await self._call("authenticate", {"methodId": way.id})
                return await self._call(method, params)
        refusal.args = (f"{refusal}. Log in with the agent's own command, or give it a key",)
        raise refusal

    async def _read(self) -> None:
        junk, deadline, line = 0, None, b""
        try:
            while junk <= _JUNK_LINES:
                async with asyncio.timeout_at(deadline):
                    frame = await self._peer.receive()
                if frame is None:
                    raise AgentFault(await self._exit(line if deadline else b""))
                if isinstance(frame, Frame):
                    deadline = None
                    await self._take(frame)
                elif frame.strip():
                    junk, line = junk + 1, frame
                    deadline = deadline or asyncio.get_running_loop().time() + _JUNK_SECONDS
            raise TimeoutError
        except TimeoutError:
            await self.deliver(AgentFault(_printed(line)))
        except AgentFault as fault:
            await self.deliver(fault)

    async def _take(self, frame: Frame) -> None:
        if frame.method not in (None, UPDATE, PERMISSION):
            self._peer.refuse(frame, NO_SUCH_METHOD, "Method not found")
            return
        match kind_of(frame):
            case "available_commands_update", update:
                with suppress(ValidationError):
                    self.commands = Commands.model_validate(update).available_commands
            case "current_mode_update", {"currentModeId": mode}:
                # In another mode it might not ask.
                if self.session and self.dialect.mode not in ("", mode):
                    self._peer.request("session/set_mode", self._mode())
        await self.deliver(frame)

    async def _listen(self) -> None:
        try:
            while data := await self.process.stderr.read(1 << 16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]
                self.pace.bear(0, len(data))
        except AgentFault as fault:
            await self.deliver(fault)

    async def _exit(self, junk: bytes) -> str:
        how = "closed its output"
        with suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_SECONDS):
                how = f"exited with code {await asyncio.shield(self.process.wait())}"
                await asyncio.wait([self._listening])
        return f"{_printed(junk)}, and {how}" if junk else how


def read(model: type[S], data: Any, method: str) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "result"
        raise AgentFault(
            f"gave {method} an answer that is not ACP: {place}: {fault['msg']}"
        ) from None


def result_of(reply: Frame, method: str) -> Any:
    if reply.error:
        raise Refusal(method, reply.error)
    return reply.result


def kind_of(frame: Frame) -> tuple[Any, dict[str, Any]]:
    """An update's kind and its fields."""
    update = (frame.params or {}).get("update") if frame.method == UPDATE else None
    return (update.get("sessionUpdate"), update) if isinstance(update, dict) else (None, {})


def _needs_nobody(way: AuthMethod) -> bool:
    return not _NEEDS_A_PERSON.search(f"{way.type} {way.id} {way.name} {way.description}")


def _printed(line: bytes) -> str:
    text = line[:300].decode(errors="replace").strip()
    return f"printed something that is not ACP: {text!r}"
