"""The application: one conversation on the screen at a time."""

import gc
import importlib
from dataclasses import replace

from textual.app import App

from remit.cli.beam.chat import Chat
from remit.cli.beam.pasting import keep_pastes_whole
from remit.cli.client import Remit
from remit.cli.conversations.conversation import Conversation
from remit.cli.orders import Options
from remit.cli.text import tell


class Beam(App[None]):
    CSS_PATH = "beam.tcss"
    ENABLE_COMMAND_PALETTE = False
    TITLE = "beam"

    def __init__(self, remit: Remit, conversation: Conversation) -> None:
        super().__init__()
        self._remit, self.chat = remit, Chat(remit, conversation)
        self._first_agent = conversation.options.target

    async def on_mount(self) -> None:
        await self.push_screen(self.chat)
        self.set_timer(0.3, lambda: self.run_worker(_import_ahead, thread=True))

    def on_chat_commanded(self, event: Chat.Commanded) -> None:
        if event.name == "quit":
            self.exit()
        elif event.name == "external-diff":
            from remit.cli.beam.reviews import Reviews

            self.push_screen(Reviews(self._remit))
        else:
            typed = f"/{event.name} {event.rest}".strip()
            self.chat.attempt(self._switch(event.name, event.rest), typed)

    async def _switch(self, command: str, rest: str) -> None:
        left = self.chat.conversation
        if command == "sessions":
            conversation = await Conversation.reopen(self._remit, rest.lower(), left.options)
        elif command == "close":
            await left.close()
            options = replace(left.options, target=self._first_agent)
            conversation = await Conversation.new(self._remit, options)
        else:
            options = replace(left.options, target=rest or left.agent)
            conversation = await Conversation.new(self._remit, options)
        self.chat = Chat(self._remit, conversation)
        self.call_later(self.switch_screen, self.chat)


def _import_ahead() -> None:
    """The first prompt needs Temporal's client, and the first screen should not wait for it."""
    importlib.import_module("remit.cli.firing")


async def run(remit: Remit, options: Options, session: str | None) -> int:
    if session is None:
        conversation = await Conversation.new(remit, options)
    else:
        conversation = await Conversation.reopen(remit, session.strip().lower(), options)
    app = Beam(remit, conversation)
    keep_pastes_whole()
    # A command collects rarely and at length. Here that would be a stall in mid-reply.
    gc.freeze()
    gc.set_threshold(10_000)
    await app.run_async()
    if (last := app.chat.conversation).stored and not last.closed:
        tell(f"Go on with: remit beam --session {last.id}")
    return app.return_code or 0
