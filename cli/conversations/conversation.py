"""One conversation, from a client's side. Nothing of it is stored until it is first used."""

import asyncio
import os
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from remit.cli import asks
from remit.cli.charters import variables_needed
from remit.cli.client import Remit, whoami
from remit.cli.conversations.commands import MISSION, Menu, parse_mission
from remit.cli.conversations.events import (
    Asked,
    Closed,
    Event,
    Noted,
    Prompted,
    Resolved,
    Spoke,
    TurnEnded,
)
from remit.cli.conversations.feed import Feed
from remit.cli.conversations.opening import prepare, wake
from remit.cli.orders import Options, read_order
from remit.cli.signing import Signer
from remit.cli.text import shortened
from remit.definitions.answers import Answer, Ask
from remit.definitions.charter import Charter
from remit.definitions.inputs import MAX_INPUT_BYTES
from remit.definitions.lookup import Library
from remit.policies.compute import Spend
from remit.policies.problems import Invalid
from remit.store.conversations import Conversations, Said, Session, said_key
from remit.store.database import StoreDown
from remit.store.ledger import Entry
from remit.store.missions import Card, Mission, Origin
from remit.worker.stack.embedded import Stack
from remit.worker.stack.programs import Unavailable
from remit.workflows.names import CANCEL_SIGNAL, PROMPT_SIGNAL

_LISTED = 200
_STOPPED = "The stack has stopped. `remit up` starts it, and so does your next prompt or answer."


class Conversation:
    """Its state is as of the last event that `follow` has shown."""

    def __init__(self, remit: Remit, id: str, charter: Charter, options: Options) -> None:
        self.id, self._remit, self._charter = id, remit, charter
        self.options = replace(options, workspace=Path(charter.workspace))
        self.card = Card.of(charter, Origin(fired_by=""))
        self.spend = Spend()
        self.warnings: list[str] = []
        self.asks: dict[str, Asked] = {}
        """The open ones, its missions' too, oldest first."""
        self.queued: dict[int, str] = {}
        """Prompts whose turn has not begun."""
        self.closed = False
        self._said = self._begun = self._ended = self._signalled = 0
        self._store, self._feed = Conversations(remit.database), Feed(remit, id)
        self._stored, self._in_order = asyncio.Event(), asyncio.Lock()

    @classmethod
    async def new(cls, remit: Remit, options: Options, id: str = "") -> Self:
        """`id` is that of one which was never used, and so not stored."""
        id = id or secrets.token_hex(6)
        await wake(remit)
        charter, warnings = await prepare(remit, options, id)
        made = cls(remit, id, charter, options)
        made.warnings, made._feed.exhausted = warnings, True
        return made

    @classmethod
    async def reopen(cls, remit: Remit, prefix: str, options: Options) -> Self:
        """`options` are for what is fired from it. It keeps its own agent, model and envelope."""
        await wake(remit)
        found = await remit.missions.starting_with(prefix)
        mission = await remit.find(prefix) if found else None
        if not mission or (said := await Conversations(remit.database).prompts(mission.id)) is None:
            raise Invalid(
                f'no conversation has an id that starts with "{prefix[:80]}". '
                "See /sessions in `remit beam`."
            )
        charter = await remit.missions.charter(mission.id)
        opened = cls(remit, mission.id, charter, replace(options, target=None))
        await opened._resume(mission, said)
        return opened

    @property
    def agent(self) -> str:
        """As it was named, which may be by its file."""
        return self.options.target or self.card.agent

    @property
    def stored(self) -> bool:
        return self._stored.is_set()

    @property
    def turn(self) -> int | None:
        """The number of the prompt that is being worked on."""
        return self._ended + 1 if self._said > self._ended and not self.closed else None

    @property
    def missions(self) -> list[str]:
        """The agent and id of each open one that was started from here."""
        return self._feed.open_missions

    @property
    def has_earlier(self) -> bool:
        return not self._feed.exhausted

    async def earlier(self, limit: int) -> list[Event]:
        """Its past, a page of `limit` ledger entries at a time, going back."""
        return await self._feed.earlier(limit) if self.has_earlier else []

    async def follow(self, show: Callable[[Event], Awaitable[None]]) -> None:
        """Shows the open asks, then each event, one at a time, until it is cancelled."""
        one_at_a_time = asyncio.Lock()

        async def relay(events: AsyncGenerator[Event]) -> None:
            async with aclosing(events):
                async for event in events:
                    async with one_at_a_time:
                        await self._count(event)
                        self._heed(event)
                        await show(event)

        for asked in list(self.asks.values()):
            await show(asked)
        await self._stored.wait()
        mission = await self._remit.missions.get(self.id)
        if why := await self._remit.unserved(mission):
            await show(Noted(text=why, tone="warning"))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(relay(self._feed.own(mission)))
            tasks.create_task(relay(self._feed.missions()))
            stack, was_stopped = self._remit.stack, False
            while True:
                await asyncio.sleep(0.5)
                stopped = isinstance(stack, Stack) and not (stack.worker.pid or stack.temporal.pid)
                if stopped and not was_stopped:
                    async with one_at_a_time:
                        await show(Noted(text=_STOPPED, tone="warning"))
                was_stopped = stopped
                await self._announce()

    async def say(self, text: str) -> int:
        """Returns the prompt's number. It is stored by then, and waits for the turns before it."""
        text = text.encode(errors="replace").decode().replace("\r\n", "\n")
        if not text.strip():
            raise Invalid("the prompt is empty. Say something.")
        if len(text.encode()) > MAX_INPUT_BYTES:
            raise Invalid(f"the prompt is over {MAX_INPUT_BYTES >> 20} MiB. Point to a file.")
        async with self._in_order:
            await wake(self._remit, self._charter)
            await self._start(text)
            number = await self._store.say(self.id, Said(text=text, by=whoami()))
            self._said = max(self._said, number)
            if number > self._begun:
                self.queued[number] = text
            await self._announce()
        return number

    async def cancel(self, number: int | None = None) -> None:
        """Ends the turn that runs, or all up to that of prompt `number`."""
        async with self._in_order:
            if number := number or self.turn:
                await wake(self._remit, self._charter)
                await self._remit.signal(self.id, CANCEL_SIGNAL, number)

    async def answer(self, ask: Ask, **said: Any) -> str:
        """`said` are fields of an `Answer`. Raises `Invalid` if it does not count.

        Returns what there is to tell, if the ask stays open.
        """
        answer, signer = Answer(ask=ask.id, by=whoami(), **said), Signer(os.environ, prompts=False)
        await wake(self._remit, self._charter)
        receipt = await asks.respond(self._remit, ask, answer, signer)
        if not receipt.won and (receipt.resolution or receipt.refusal):
            raise Invalid(receipt.told(ask.id))
        return "" if receipt.resolution else receipt.told(ask.id)

    async def fire(self, rest: str) -> Mission:
        """`rest` is what follows `/mission`. The mission outlives this client."""
        from remit.cli.firing import fire

        line = parse_mission(rest)
        if not line.agent:
            raise Invalid(f"name an agent and its task: /mission {MISSION.hint}.")
        await wake(self._remit, self._charter)
        given = replace(self.options, target=line.agent, intent=line.intent, policy=line.policy)
        order = read_order(self._remit.stack.home, given, await self._remit.external_agents.all())
        async with self._in_order:
            self._require_open()
            mission = (await fire(self._remit, order)).mission
            await self._start(f"/mission {rest}")
        envelope = order.envelope.name if order.envelope else ""
        # The intent stays out: the ledger takes nothing that a worker has not redacted.
        text = f"fired {mission.agent} {mission.id} under envelope {envelope}"
        data = {"fired": mission.id, "text": text}
        entry = Entry(key=f"fired/{mission.id}", kind="notice", data=data)
        await self._remit.ledger.append(self.id, [entry])
        return mission

    async def close(self) -> None:
        """For good. Its record stays, and so do the missions that were fired from it."""
        if self.stored:
            await wake(self._remit)
            mission = await self._remit.missions.get(self.id)
            await self._remit.stop(mission, f"closed by {whoami()}")

    async def others(self) -> list[Session]:
        """The other open conversations of its workspace, by last use."""
        latest = await self._store.latest(self._charter.workspace, _LISTED)
        return [session for session in latest if session.id != self.id]

    async def menu(self) -> Menu:
        registered = await self._remit.external_agents.all()
        library = Library(self._remit.stack.home.path, Path(self._charter.workspace), registered)
        return await asyncio.to_thread(Menu, library)

    async def _resume(self, mission: Mission, said: int) -> None:
        for event in await self._feed.catch_up():
            self._heed(event)
        self.spend, self.closed, self._said = mission.spend, mission.status != "open", said
        if self.closed:
            self.asks = {id: asked for id, asked in self.asks.items() if asked.source}
        else:
            self._remit.hold_keys(variables_needed(self._charter))
        self._signalled = self._ended
        waiting = {said_key(n): n for n in range(self._ended + 2, said + 1)}
        texts = await self._remit.transcripts.values(self.id, waiting)
        self.queued = {number: texts[key]["text"] for key, number in waiting.items()}
        self._stored.set()

    def _require_open(self) -> None:
        if self.closed:
            raise Invalid("this conversation is closed. Start a new one.")

    async def _start(self, title: str) -> None:
        from remit.worker.launch import launch

        self._require_open()
        if not self.stored:
            remit, origin = self._remit, Origin(intent=shortened(title, 200), fired_by=whoami())
            charter = self._charter.model_copy(update={"fired_at": datetime.now(UTC)})
            await remit.require_match(charter.queue)
            await launch(await remit.temporal(), remit.missions, self.id, charter, origin, "")
            await self._store.add(self.id, charter.workspace)
            self._stored.set()

    async def _announce(self) -> None:
        """A prompt that was stored and not signalled, by this client or a dead one, is so now."""
        if (number := self._said) > self._signalled:
            from temporalio.service import RPCError

            with suppress(RPCError, RuntimeError, Unavailable):  # `follow` tries again
                await self._remit.signal(self.id, PROMPT_SIGNAL, number)
                self._signalled = max(self._signalled, number)

    async def _count(self, event: Event) -> None:
        if not isinstance(event, Prompted) and not (isinstance(event, Spoke) and not event.done):
            with suppress(StoreDown):
                self.spend = (await self._remit.missions.get(self.id)).spend

    def _heed(self, event: Event) -> None:
        match event:
            case Resolved():
                self.asks.pop(event.ask.id, None)
            case Asked():
                self.asks[event.ask.id] = event
            case Prompted():
                self._begun, self._said = event.number, max(self._said, event.number)
                self.queued.pop(event.number, None)
            case TurnEnded():
                self._ended = event.number
            case Closed():
                self.closed = True
