"""`agent check`: one real session with an agent, in its sandbox, in which nothing is permitted."""

import asyncio
import os
import time
from contextlib import suppress

from pydantic import ValidationError

from remit.activities.acp.connection import PERMISSION, kind_of, read, result_of
from remit.activities.acp.messages import Chunk, Stop, ToolUse, UsageUpdate
from remit.activities.acp.proposals import as_asked, translate
from remit.activities.acp.rpc import MAX_LINE_BYTES, AgentFault, Frame
from remit.activities.acp.sessions import Session
from remit.activities.acp.usage import Meter
from remit.activities.hosting.launch import Berth, Launcher
from remit.activities.redaction import Redactor
from remit.activities.sandbox.job import SandboxError
from remit.cli.text import one_line, quoted, say, say_fields, say_json, shortened, tell, visible
from remit.definitions.external import Hosted
from remit.policies.durations import format_duration
from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid

PROMPT = "Reply with one short sentence that says who you are. Use no tools."
USUAL_TIMEOUT_S = 120


class Checked(Frozen):
    agent: str
    enabled: bool
    ok: bool
    error: str | None
    implementation: dict[str, str] | None
    stop_reason: str | None
    reply: str
    tokens: int
    rejected: list[str]
    mcp_servers: list[str]
    mcp_servers_left_out: dict[str, str]
    commands: dict[str, str]
    holds: dict[str, str]
    seconds: float


class _Trial:
    def __init__(self, session: Session, streams: bool) -> None:
        self._session, self._agent, self._streams = session, session.connection, streams
        self.words: list[str] = []
        self.rejected: list[str] = []
        self.left_out: dict[str, str] = {}
        self.stop: Stop | None = None
        self.meter = Meter()
        self._uses: dict[str, ToolUse] = {}
        self._length, self._in_line = 0, False

    async def run(self, prompt: str) -> None:
        self.left_out = (await self._session.open()).left_out
        sent = self._agent.prompt(prompt)
        while not self.stop:
            if not isinstance(frame := await self._agent.next(), Frame):
                continue
            if frame.method == PERMISSION:
                self._reject(frame)
            elif frame.method is None and frame.id == sent:
                self.stop = read(Stop, result_of(frame, "session/prompt"), "session/prompt")
                self.meter.end_prompt(self.stop.usage)
            else:
                with suppress(ValidationError):
                    self._hear(frame)

    def end_line(self) -> None:
        if self._in_line:
            say("")
        self._in_line = False

    def _hear(self, frame: Frame) -> None:
        kind, update = kind_of(frame)
        if kind in ("tool_call", "tool_call_update"):
            use = ToolUse.model_validate(update)
            earlier = self._uses.get(use.tool_call_id)
            self._uses[use.tool_call_id] = earlier.merged(use) if earlier else use
        elif kind in ("usage_update", "token_usage"):
            self.meter.hear(UsageUpdate.model_validate(update))
        elif kind == "agent_message_chunk" and (text := Chunk.model_validate(update).content.text):
            self._length += len(text)
            if self._length > MAX_LINE_BYTES:
                raise AgentFault("flooded remit with output")
            self.words.append(text)
            if self._streams:
                shown = visible(text).replace("\n", "\n  | ")
                print(shown if self._in_line else f"  | {shown}", end="", flush=True)
                self._in_line = True

    def _reject(self, frame: Frame) -> None:
        if not (permission := self._agent.permission(frame)):
            return
        self._agent.answer(frame, permission, False)
        asked, session = permission.tool_call, self._session
        use = as_asked(self._uses.get(asked.tool_call_id), asked, self._agent.dialect)
        what = use.title
        with suppress(ValueError):
            what = translate(
                use, self._agent.dialect, session.servers, session.berth.root.path
            ).summary
        what += f" ({use.title})" if use.title not in what else ""
        self.rejected.append(shortened(what, 300))
        if self._streams:
            self.end_line()
            say(one_line(f"rejected its request: {self.rejected[-1]}"))


async def check(
    launcher: Launcher,
    agent: Hosted,
    berth: Berth,
    prompt: str | None,
    timeout: float | None,
    verbose: bool,
    as_json: bool,
    enabled: bool,
) -> int:
    """Prints how it went, and returns the exit code."""
    if not enabled and not as_json:
        tell(f'Agent "{agent.name}" is disabled: it can be checked, but not fired.')
    keys, timeout = os.environ, USUAL_TIMEOUT_S if timeout is None else timeout
    try:
        session = Session(agent, berth, keys)
    except KeyError as error:
        raise Invalid(f"an MCP server needs {error.args[0]}. Export it.") from None
    trial, began = _Trial(session, not as_json), time.monotonic()
    holds: dict[str, str] = {}
    failure = None
    try:
        holds = launcher.describe(agent, berth)
        async with session.launched(launcher), asyncio.timeout(timeout):
            await trial.run(prompt or PROMPT)
    except TimeoutError:
        late = f"did not finish within {format_duration(timeout)}, the check's --timeout"
        failure = session.explain(AgentFault(late))
    except AgentFault as fault:
        failure = session.explain(fault)
    except SandboxError as fault:
        failure = str(fault)
    finally:
        trial.end_line()
    if failure:
        names = (*agent.variables, *(name for one in berth.servers for name in one.variables))
        failure = Redactor({name: keys.get(name, "") for name in names}).redact(failure)
    greeting = session.connection.greeting
    checked = Checked(
        agent=agent.name,
        enabled=enabled,
        ok=not failure,
        error=failure,
        implementation=greeting.agent_info.model_dump() if greeting else None,
        stop_reason=trial.stop.stop_reason if trial.stop else None,
        reply="".join(trial.words),
        tokens=trial.meter.take().tokens,
        rejected=trial.rejected,
        mcp_servers=[name for name in session.servers if name not in trial.left_out],
        mcp_servers_left_out=trial.left_out,
        commands={command.name: command.description for command in session.connection.commands},
        holds=holds,
        seconds=round(time.monotonic() - began, 3),
    )
    if as_json:
        say_json(checked)
    else:
        _show(checked, verbose)
    return 0 if checked.ok else 1


def _show(checked: Checked, verbose: bool) -> None:
    if checked.error:
        cause, _, tail = checked.error.partition("\n")
        tell(f"remit: {one_line(cause)}", *[quoted(tail)] * bool(tail))
        return
    made = " ".join((checked.implementation or {}).values()).strip() or "it does not say"
    fields = {
        "agent": f"{checked.agent}{'' if checked.enabled else ' (disabled)'}",
        "implementation": made,
        "stop reason": f"{checked.stop_reason}, after {format_duration(checked.seconds)}",
        "tokens": str(checked.tokens or "it reports none, so maxTokens cannot hold it"),
        "MCP servers": ", ".join(checked.mcp_servers),
        "left out": "; ".join(f"{n}: {why}" for n, why in checked.mcp_servers_left_out.items()),
        **checked.holds,
    }
    say_fields((name, value) for name, value in fields.items() if value)
    if verbose:
        commands = (f"  /{name}  {shortened(text, 80)}" for name, text in checked.commands.items())
        say("slash commands:" + " none" * (not checked.commands), *map(one_line, commands))
