"""Sits in front of beam: presses keys, and reads the screen."""

from contextlib import asynccontextmanager

from textual import events

from remit.cli.beam.app import Beam
from remit.cli.beam.card import Card
from remit.cli.conversations.conversation import Conversation
from tests.cli.conversations.talking import until


class Seat:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def conversation(self):
        return self.app.chat.conversation

    @property
    def draft(self):
        return self.app.chat.composer.text

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys, at=None):
        """As a terminal sends them, without the pilot's wait for an idle processor after each."""
        for key in keys:
            name = "space" if key == " " else key
            event = events.Key(name, key if len(key) == 1 else None)
            event.time = at or event.time
            self.app.post_message(event)
        await self.pilot.pause(0)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause(0)

    async def send(self, text):
        await self.paste(text)
        await self.until(lambda: self.draft.endswith(text))
        await self.press("enter")

    async def until(self, condition):
        return await until(condition, lambda: self.screen)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def loses(self, text):
        await self.until(lambda: text not in self.screen)

    async def holds(self, draft):
        await self.until(lambda: self.draft == draft)

    async def card(self, saying):
        def ready():
            asks = [card.asked.ask for card in self.app.screen.query(Card) if card.armed]
            return [ask for ask in asks if saying in ask.text]

        return (await self.until(ready))[0]


@asynccontextmanager
async def beam(client, options, session=None, size=(80, 24)):
    if session:
        conversation = await Conversation.reopen(client, session, options)
    else:
        conversation = await Conversation.new(client, options)
    app = Beam(client, conversation)
    async with app.run_test(size=size) as pilot:
        seat = Seat(app, pilot)
        await seat.sees("tokens")
        yield seat
