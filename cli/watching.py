"""Follows a mission at a terminal, until it ends or the watcher gives up."""

import asyncio
import os
import signal
import sys
import termios
from collections.abc import Callable
from contextlib import aclosing
from typing import TextIO

from remit.cli import asks
from remit.cli.client import Remit, whoami
from remit.cli.signing import Signer
from remit.cli.text import one_line, say_json, tell, visible
from remit.cli.views import ask_lines, entry_lines
from remit.definitions.answers import Answer, Ask
from remit.policies.problems import Invalid
from remit.store.ledger import Entry
from remit.store.live import Delta
from remit.store.missions import Mission

Show = Callable[[Entry | Delta], None]


class Feed:
    """Prints entries, and a reply's text as it arrives."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._call, self._offset, self._in_line = "", 0, False
        self._finished: set[str] = set()
        self._writes = False

    def __call__(self, event: Entry | Delta) -> None:
        if isinstance(event, Delta):
            self._continue(event)
            return
        self._writes |= event.kind == "review" or event.key == "worktree/unchanged"
        if self._writes and event.kind == "ended" and event.data["status"] == "landed":
            # Of a write run, "landed" would be taken to mean that its patch is applied.
            event = event.model_copy(update={"data": event.data | {"status": "finished"}})
        streamed = event.key == self._call and self._offset >= len(event.data.get("text", ""))
        self._end_line()
        # Any other entry may come in the middle of a reply, which then goes on below it.
        if event.kind == "model":
            self._finished = {event.key}
        if event.key == self._call:
            self._call = ""
        if not streamed or "error" in event.data:
            self._write("".join(f"{line}\n" for line in entry_lines(event)))

    def _continue(self, delta: Delta) -> None:
        if delta.offset == 0 and delta.call not in self._finished:
            self._end_line()
            self._call, self._offset = delta.call, 0
        # One that is joined in the middle is printed whole when it is done.
        if (delta.call, delta.offset) == (self._call, self._offset):
            self._offset += len(delta.text)
            self._write("  | " * (not self._in_line) + visible(delta.text).replace("\n", "\n  | "))
            self._in_line = True

    def _end_line(self) -> None:
        self._write("\n" * self._in_line)
        self._in_line = False

    def _write(self, text: str) -> None:
        print(text, end="", file=self._stream, flush=True)


def json_feed(event: Entry | Delta) -> None:
    if isinstance(event, Delta):
        say_json({"kind": "delta", "data": event}, indent=None)
    else:
        shown = {key: value for key, value in event.data.items() if key != "outcome"}
        say_json(event.model_copy(update={"data": shown}), indent=None)


class Prompter:
    """Lets the person at the terminal answer. An answer from elsewhere takes the prompt away."""

    def __init__(self, remit: Remit, feed: Show) -> None:
        self._remit, self._feed = remit, feed
        self._open: list[Ask] = []
        self._held: list[Entry | Delta] = []
        self._prompt: tuple[str, asyncio.Task[None]] | None = None

    def __call__(self, event: Entry | Delta) -> None:
        if isinstance(event, Entry) and event.kind == "ask":
            self._open.append(Ask.model_validate(event.data))
        else:
            self._held.append(event)
        if isinstance(event, Entry) and event.kind == "resolved":
            self._open = [ask for ask in self._open if ask.id != event.data["ask"]]
        if self._prompt and all(ask.id != self._prompt[0] for ask in self._open):
            self.close()
        if not self._prompt:
            self._flush()
            if self._open:
                self._prompt = self._open[0].id, asyncio.create_task(self._ask(self._open[0]))

    def _flush(self) -> None:
        """Progress waits while a prompt is up, so that it is not printed into the answer."""
        while self._held:
            self._feed(self._held.pop(0))

    def close(self) -> None:
        if self._prompt and self._prompt[1].cancel():
            tell("")
        self._prompt = None
        self._flush()

    async def _ask(self, listed: Ask) -> None:
        try:
            ask = (await asks.find(self._remit, listed.id)).ask
        except Invalid as error:
            tell(one_line(error))
            return
        tell(*ask_lines(ask))
        while True:
            try:
                answer = await _read_answer(ask)
                receipt = await asks.respond(self._remit, ask, answer, Signer(os.environ))
            except Invalid as error:
                tell(one_line(error))
            except EOFError:
                tell("", f"Left open. Answer it with `remit approvals respond {ask.id}`.")
                return
            else:
                if not receipt.resolution:
                    tell(one_line(receipt.told(ask.id)))
                return


async def watch(
    remit: Remit, mission: Mission, show: Show | None, timeout: float | None, after: int = 0
) -> str | None:
    """None if the mission ended. Otherwise what interrupted: a signal's name, or "timeout"."""

    async def follow() -> None:
        async with aclosing(remit.follow(mission, after)) as events:
            async for event in events:
                if show:
                    show(event)

    loop, following = asyncio.get_running_loop(), asyncio.create_task(follow())
    heard: list[str] = []

    def interrupt(name: str) -> None:
        heard.append(name)
        following.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, interrupt, number.name)
    timer = None if timeout is None else loop.call_later(timeout, interrupt, "timeout")
    await asyncio.wait([following])
    if timer:
        timer.cancel()
    if following.cancelled():
        return heard[0]
    following.result()
    return None


async def _read_answer(ask: Ask) -> Answer:
    # What was typed before the ask was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    if ask.kind == "question":
        while not (text := await _read_line("Your answer: ")):
            pass
        return Answer(ask=ask.id, answer=text, by=whoami())
    choices = "[y]es, [n]o" + ", [r]emember" * bool(ask.scope)
    while True:
        said = (await _read_line(f"Approve? {choices}: ")).lower()
        if said in ("y", "yes") or (ask.scope and said in ("r", "remember")):
            return Answer(ask=ask.id, verdict="approve", remember=said[0] == "r", by=whoami())
        if said in ("n", "no"):
            reason = await _read_line("Why not? The agent is told (optional): ")
            return Answer(ask=ask.id, verdict="deny", reason=reason, by=whoami())


async def _read_line(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := os.read(sys.stdin.fileno(), 1 << 16)):
        raise EOFError
    return line.decode(errors="replace").strip()
