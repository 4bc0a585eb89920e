"""The protocol's methods, over stdio."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

import remit
from remit.cli.acp.session import INTERNAL_ERROR, Session
from remit.cli.acp.updates import prompt_text
from remit.cli.client import Remit, connect
from remit.cli.conversations.conversation import Conversation
from remit.cli.conversations.opening import wake
from remit.cli.options import chosen_stack
from remit.cli.orders import Options
from remit.cli.outages import outage
from remit.cli.text import one_line
from remit.policies.problems import Invalid
from remit.store.conversations import Conversations

_INVALID_PARAMS, _NOT_FOUND = -32602, -32002
_MAX_SESSIONS = 32
"""Each one that is followed holds a connection to the store."""
_LISTED = 200
_ID = re.compile("[0-9a-f]{12}")


class Server:
    def __init__(self, options: Options, closing: AsyncExitStack) -> None:
        self._options, self._closing = options, closing
        self._sessions: dict[str, Session] = {}
        self._unstarted: list[Session] = []
        self._remit: Remit | None = None
        self._connecting = asyncio.Lock()

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    def observe(self, event: StreamEvent) -> None:
        """An editor drops what is sent for a session before the response that opens it."""
        if event.direction is StreamDirection.OUTGOING and "result" in event.message:
            while self._unstarted:
                self._unstarted.pop().start()

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        sessions = schema.SessionCapabilities.model_validate({"list": {}, "close": {}})
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities(
                load_session=True, session_capabilities=sessions
            ),
            agent_info=schema.Implementation(name="remit", version=remit.__version__),
            auth_methods=[],
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _refusing(_INVALID_PARAMS):
            conversation = await self._begin(cwd)
        # They come with their keys, which would be pinned, and may be a repository's own choice.
        if mcp_servers:
            names = ", ".join(str(server.name) for server in mcp_servers)
            conversation.warnings.append(
                f"remit does not use the editor's MCP servers ({names}). "
                "Register those that it should with `remit mcp add`."
            )
        self._unstarted.append(await self._open(conversation))
        return schema.NewSessionResponse(session_id=conversation.id)

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        known = self._sessions.get(session_id)
        if known and not known.conversation.stored:
            return schema.LoadSessionResponse()
        with _refusing(_NOT_FOUND):
            client = await self._client()
            if _ID.fullmatch(session_id) and not await client.missions.starting_with(session_id):
                # An editor keeps a thread in which nothing was said, and remit does not.
                conversation = await self._begin(cwd, session_id)
                conversation.warnings.append("Nothing is stored of this thread. It starts afresh.")
            else:
                conversation = await Conversation.reopen(client, session_id, self._options)
            if conversation.id != session_id:
                raise Invalid(f'"{session_id}" is only the start of an id. Pass all of it.')
        if (workspace := conversation.card.workspace) != os.path.realpath(cwd):
            conversation.warnings.append(f"This conversation works in {workspace}.")
        session = await self._open(conversation)
        await session.replay()
        self._unstarted.append(session)
        return schema.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        workspace = os.path.realpath(cwd) if cwd else None
        with _refusing(INTERNAL_ERROR):
            found = await Conversations((await self._client()).database).latest(workspace, _LISTED)
        listed = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=cwd or each.workspace,
                title=one_line(each.title),
                updated_at=each.used_at.isoformat(),
            )
            for each in found
        ]
        return schema.ListSessionsResponse(sessions=listed)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        if not (session := self._sessions.get(session_id)):
            raise RequestError.session_not_found(session_id)
        with _refusing(_INVALID_PARAMS):
            text = prompt_text(prompt, session.conversation.card.workspace)
            return schema.PromptResponse(stop_reason=await session.prompt(text))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            await session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> None:
        """The editor lets go of it. It can be loaded again."""
        if session := self._sessions.pop(session_id, None):
            await session.leave()

    async def leave(self) -> None:
        for session_id in list(self._sessions):
            await self.close_session(session_id)

    async def _begin(self, cwd: str, id: str = "") -> Conversation:
        if not os.path.isabs(cwd):
            raise Invalid(f'"{cwd}" is not an absolute path.')
        if not os.path.isdir(cwd):
            raise Invalid(f"{cwd}: no such directory. Open a folder that exists.")
        options = replace(self._options, workspace=Path(cwd))
        return await Conversation.new(await self._client(), options, id)

    async def _open(self, conversation: Conversation) -> Session:
        await self.close_session(conversation.id)
        if len(self._sessions) >= _MAX_SESSIONS:
            raise RequestError(INTERNAL_ERROR, f"{_MAX_SESSIONS} sessions are open. Close one.")
        self._sessions[conversation.id] = session = Session(self._editor, conversation)
        return session

    async def _client(self) -> Remit:
        async with self._connecting:
            if not self._remit:
                connected = connect(chosen_stack(), _MAX_SESSIONS + 4)
                self._remit = await self._closing.enter_async_context(connected)
            await wake(self._remit)
            return self._remit


@contextmanager
def _refusing(code: int) -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        raise RequestError(code, one_line(invalid.problems[0])) from None
    except Exception as error:
        if told := outage(error):
            raise RequestError(INTERNAL_ERROR, one_line(told)) from None
        raise


async def serve(options: Options) -> None:
    """Until the editor hangs up, which neither answers nor cancels anything."""
    reader, writer = await acp.stdio_streams(limit=64 << 20)
    # The protocol has its own descriptor by now. Whatever else is printed goes to stderr.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    async with AsyncExitStack() as closing:
        server = Server(options, closing)
        try:
            await acp.run_agent(cast(acp.Agent, server), writer, reader, observers=[server.observe])
        finally:
            await server.leave()
