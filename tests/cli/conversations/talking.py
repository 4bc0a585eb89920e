"""Holds conversations through the client that beam and the ACP server use."""

import asyncio
import inspect
import os
import time
from contextlib import asynccontextmanager
from unittest.mock import patch

from remit.cli.conversations.conversation import Conversation
from remit.cli.conversations.events import TurnEnded
from remit.cli.orders import Options
from tests.harness import LOOP, PATIENCE_S
from tests.mock_models import KEY


def text(words, **turn):
    return {"text": words, **turn}


def scripted(terminal, turns):
    script = terminal.write(f"script-{time.monotonic_ns()}.json", list(turns))
    return terminal.backend("--type", "scripted", "--script", script)


def served(terminal, models):
    """A backend on a mock model server."""
    terminal.env["TALK_KEY"] = KEY
    url = models.url_for("anthropic")
    return terminal.backend("--type", "anthropic", "--url", url, "--api-key-env", "TALK_KEY")


def options_for(terminal, backend, policy="default", chain=LOOP):
    """`backend` is a name, or a script's turns."""
    agent, _, policy = terminal.options(chain, None, policy)
    name = backend if isinstance(backend, str) else scripted(terminal, backend)
    return Options(str(agent), None, str(policy), workspace=terminal.cwd, backend=name)


def declare(terminal, name, turns):
    """An agent of the workspace, with a script of its own."""
    chat, tools = LOOP["tasks"]
    config = {**chat["execute_config"], "provider": scripted(terminal, turns)}
    chain = {"id": name, "tasks": [{**chat, "execute_config": config}, tools]}
    (terminal.cwd / ".remit").mkdir(exist_ok=True)
    terminal.write(f"project/.remit/chain-agent-{name}.json", chain)


def within(terminal, work):
    """Runs `await work(client)` in the terminal's environment."""
    with patch.dict(os.environ, terminal.env, clear=True):
        return terminal.use(work)


async def until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        result = condition()
        if result := (await result if inspect.isawaitable(result) else result):
            return result
        assert time.monotonic() < deadline, f"it never came to pass\n{explain()}"
        await asyncio.sleep(0.02)


async def command(terminal, *args):
    """A `remit` command in a process of its own, while a test's event loop runs on."""
    process = terminal.spawn(*args)
    out, err = await asyncio.to_thread(process.communicate)
    assert process.returncode == 0, err
    return out


class Listener:
    def __init__(self, conversation):
        self.conversation, self.events = conversation, []

    async def hear(self, event):
        self.events.append(event)

    def of(self, kind):
        return [event for event in self.events if type(event) is kind]

    async def until(self, condition):
        return await until(condition, lambda: self.events[-5:])

    async def ended(self, number):
        return await self.until(
            lambda: next((e for e in self.of(TurnEnded) if e.number == number), None)
        )

    async def turn(self, prompt):
        return await self.ended(await self.conversation.say(prompt))

    async def ask(self):
        return (await self.until(lambda: next(iter(self.conversation.asks.values()), None))).ask


@asynccontextmanager
async def talking(client, options, reopen=None):
    opening = (
        Conversation.reopen(client, reopen, options)
        if reopen
        else Conversation.new(client, options)
    )
    listener = Listener(await opening)
    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(listener.conversation.follow(listener.hear))
        yield listener
        following.cancel()


async def transcript(client, conversation):
    """What the model would be shown next."""
    last = (await client.ledger.notes(conversation.id, "turn_end"))[-1]
    return await client.transcripts.history(conversation.id, last.key)
