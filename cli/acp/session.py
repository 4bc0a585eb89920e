"""One conversation, as one session of an editor."""

import asyncio
from contextlib import suppress
from typing import Literal

from acp import Client, RequestError, schema

from remit.cli.acp import updates
from remit.cli.conversations.commands import MISSION, Command, split_command
from remit.cli.conversations.conversation import Conversation
from remit.cli.conversations.events import (
    Asked,
    Called,
    Closed,
    Event,
    Noted,
    Planned,
    Prompted,
    Reported,
    Resolved,
    Spoke,
    TurnEnded,
)
from remit.cli.text import one_line
from remit.policies.problems import Invalid

INTERNAL_ERROR = -32603

_COMMANDS = (
    MISSION,
    Command("answer", "TEXT", "Answer the oldest open question"),
    Command("asks", "", "Offer the open asks again"),
)
_PAGE = 1000


class Session:
    def __init__(self, editor: Client, conversation: Conversation) -> None:
        self._editor, self.conversation = editor, conversation
        self._following: asyncio.Task[None] | None = None
        self._offers: dict[str, asyncio.Task[None]] = {}
        self._calls: set[str] = set()
        """Those that the editor knows of."""
        self._unfinished: set[str] = set()
        self._verdicts: dict[str, str] = {}
        """Who answered for a call. It stays in the title."""
        self._fired: set[str] = set()
        self._reply = Spoke(key="", text="")
        self._gap = ""
        """What parts the next message from the last one, since editors join chunks."""
        self._unechoed: list[str] = []
        self._endings: dict[int, TurnEnded] = {}
        self._awaited = 0
        self._cancelled = False
        self._changed = asyncio.Event()

    async def replay(self) -> None:
        pages = []
        while self.conversation.has_earlier:
            pages.append(await self.conversation.earlier(_PAGE))
        for page in reversed(pages):
            for event in page:
                await self._show(event)

    def start(self) -> None:
        """Once the editor knows of the session."""
        self._following = self._following or asyncio.create_task(self._follow())
        self._following.add_done_callback(lambda _: self._changed.set())

    async def leave(self) -> None:
        """The conversation goes on, and its asks stay open."""
        tasks = [task for task in (self._following, *self._offers.values()) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def prompt(self, text: str) -> Literal["end_turn", "cancelled"]:
        conversation, (name, rest) = self.conversation, split_command(text)
        self._gap, self._cancelled = "", False
        if name == MISSION.name:
            mission = await conversation.fire(rest)
            while mission.id not in self._fired:
                await self._change()
            return "end_turn"
        if name == "asks":
            await self._tell("No ask is open." * (not conversation.asks))
            for waiting in list(conversation.asks.values()):
                await self._offer(waiting)
            return "end_turn"
        if name == "answer" or self._question(own=True):
            if not (asked := self._question(own=name != "answer")):
                raise Invalid("no question is open.")
            if not (words := rest if name == "answer" else text):
                raise Invalid("write the answer after /answer.")
            turn = None if asked.source else conversation.turn
            await self._tell(await conversation.answer(asked.ask, answer=words))
            return await self._outcome(turn, asked.ask.id) if turn else "end_turn"
        self._unechoed.append(text)
        return await self._outcome(await conversation.say(text))

    async def cancel(self) -> None:
        self._cancelled = True
        await self.conversation.cancel(self._awaited)

    async def _outcome(self, turn: int, answered: str = "") -> Literal["end_turn", "cancelled"]:
        """A question hands the word back: the protocol has no other way to get one in text."""
        self._awaited = turn
        try:
            if self._cancelled:  # while the prompt was being stored
                await self.conversation.cancel(turn)
            while not (ended := self._endings.get(turn)):
                asked = self._question(own=True)
                if asked and asked.ask.id in self._offers and asked.ask.id != answered:
                    return "cancelled" if self._cancelled else "end_turn"
                await self._change()
        finally:
            self._awaited = 0
        if ended.status == "failed" and not self._cancelled:
            raise RequestError(INTERNAL_ERROR, one_line(ended.reason))
        return "cancelled" if self._cancelled or ended.status == "cancelled" else "end_turn"

    async def _change(self) -> None:
        if self.conversation.closed:
            raise Invalid("this conversation is closed. Start a new one.")
        if self._following and self._following.done():
            self._following.result()
        await self._changed.wait()
        self._changed.clear()

    def _question(self, own: bool) -> Asked | None:
        asks = (a for a in self.conversation.asks.values() if a.ask.kind == "question")
        return next((asked for asked in asks if not (own and asked.source)), None)

    async def _follow(self) -> None:
        commands = [
            {"name": name, "description": text, "input": {"hint": hint} if hint else None}
            for name, hint, text in _COMMANDS
        ]
        await self._send(
            {"sessionUpdate": "available_commands_update", "availableCommands": commands}
        )
        for warning in self.conversation.warnings:
            await self._tell(warning)
        await self.conversation.follow(self._show)

    async def _show(self, event: Event) -> None:
        match event:
            case Prompted() if event.text in self._unechoed:
                self._unechoed.remove(event.text)
            case Prompted():
                self._gap = ""
                await self._send(updates.chunk("user_message", event.text))
            case Spoke():
                so_far = self._reply.text if event.key == self._reply.key else ""
                if not (so_far and event.text.startswith(so_far)):
                    await self._tell(event.text)
                elif more := event.text[len(so_far) :]:
                    await self._send(updates.chunk("agent_message", more))
                self._reply = event
            case Called():
                await self._call(updates.call(event, self.conversation.card.workspace))
            case Resolved():
                await self._resolved(event)
            case Asked():
                await self._offer(event)
            case Planned():
                await self._send(updates.plan(event))
            case Reported():
                await self._tell(updates.report(event))
            case Noted(tone="passing"):
                await self._send(updates.chunk("agent_thought", f"{event.text}\n"))
            case Noted():
                await self._tell(event.text)
                self._fired.add(event.fired)
            case TurnEnded():
                for call in list(self._unfinished):
                    await self._call({"toolCallId": call, "status": "failed"})
                if event.status == "failed" and event.number != self._awaited:
                    await self._tell(f"The turn failed: {event.reason}")
                self._endings[event.number] = event
            case Closed():
                await self._tell(f"This conversation is closed: {event.reason}")
        self._changed.set()

    async def _offer(self, asked: Asked) -> None:
        ask = asked.ask
        if (offer := self._offers.get(ask.id)) and not offer.done():
            return
        if ask.kind == "question":
            how = "Reply with /answer TEXT." if asked.source else "Your next message is the answer."
            await self._tell(f"**{asked.source or 'The agent'} asks:** {ask.text}\n\n{how}")
        else:
            await self._call(updates.asked_call(asked))
        self._offers[ask.id] = asyncio.create_task(self._request(asked))

    async def _request(self, asked: Asked) -> None:
        """Only an option that was offered and chosen is an answer."""
        ask, offered, chosen = asked.ask, updates.options(asked), ""
        if ask.kind == "question":
            return
        with suppress(ConnectionError, RequestError, ValueError):
            response = await self._editor.request_permission(
                session_id=self.conversation.id,
                tool_call=schema.ToolCallUpdate.model_validate(updates.asked_call(asked)),
                options=offered,
            )
            if isinstance(response.outcome, schema.AllowedOutcome):
                chosen = response.outcome.option_id
        told = f"The ask stays open. Answer it with `remit approvals respond {ask.id}`."
        if any(option.option_id == chosen for option in offered):
            verdict = "deny" if chosen == "deny" else "approve"
            try:
                remember = chosen == "remember"
                told = await self.conversation.answer(ask, verdict=verdict, remember=remember)
            except Invalid as error:
                told = str(error)
        elif self._cancelled and not asked.source:
            return
        with suppress(ConnectionError):
            await self._tell(told)

    async def _resolved(self, event: Resolved) -> None:
        ask, resolution = event.ask, event.resolution
        if offer := self._offers.pop(ask.id, None):
            offer.cancel()
        if ask.kind == "question":
            if not offer:
                await self._tell(f"**{event.source or 'The agent'} asked:** {ask.text}")
            await self._tell(f"{resolution}: {resolution.text}".removesuffix(": "))
            return
        fields = updates.asked_call(event)
        self._verdicts[fields["toolCallId"]] = one_line(f" ({resolution})")
        approved = "in_progress" if fields["toolCallId"] == ask.call else "completed"
        fields["status"] = approved if resolution.outcome == "approved" else "failed"
        await self._call(fields)

    async def _call(self, fields: updates.Json) -> None:
        call = fields["toolCallId"]
        kind = "tool_call_update" if call in self._calls else "tool_call"
        self._calls.add(call)
        if "title" in fields and fields["status"] != "pending":
            fields["title"] += self._verdicts.get(call, "")
        self._unfinished.discard(call)
        if fields["status"] == "in_progress":
            self._unfinished.add(call)
        await self._send({"sessionUpdate": kind, **fields})

    async def _tell(self, text: str) -> None:
        if text:
            gap, self._gap = self._gap, "\n\n"
            await self._send(updates.chunk("agent_message", gap + text))

    async def _send(self, update: updates.Json) -> None:
        told = schema.SessionNotification.model_validate(
            {"sessionId": self.conversation.id, "update": update}
        )
        await self._editor.session_update(session_id=told.session_id, update=told.update)
