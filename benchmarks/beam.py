"""The real `remit beam` on a pseudo-terminal: how soon a token shows, and a conversation opens.

A token is timed from the model server's write until its letters come out of the terminal. Opening
is timed from the start of the process until the last reply does, beside a conversation of one turn.
"""

import asyncio
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from benchmarks.scratch import READ, Scratch, scratch
from remit.cli.client import Remit, connect
from remit.cli.conversations.conversation import Conversation
from remit.cli.orders import Options
from remit.definitions.servers import Backend

TOKENS, TOKENS_A_SECOND = 400, 50
TURNS, CALLS_A_TURN = 100, 9
OPENINGS = 5
_REPLY = "Some **words** about `code`, and a list:\n\n- one thing\n- another\n\n"
_CHAT = {"id": "chat", "handler": "chat_completion", "execute_config": {"tools": ["*"]}}
_AGAIN = [{"operator": "equals", "when": "tool_call", "goto": "chat"}, {"operator": "default"}]
_AGENT = {"id": "bench", "tasks": [{**_CHAT, "transition": {"branches": _AGAIN}}]}


class Screen:
    def __init__(self, terminal: int) -> None:
        self.terminal = terminal
        self.shown: dict[str, float] = {}
        """When each word was first on it."""
        self._tail = b""

    def read(self) -> None:
        now, data = time.perf_counter(), self._tail + os.read(self.terminal, 1 << 16)
        self._tail = data[-16:]
        for word in re.findall(rb"w\d{4}|tokens|Finis", data):
            self.shown.setdefault(word.decode(), now)

    async def shows(self, word: str) -> float:
        async with asyncio.timeout(120):
            while word not in self.shown:
                await asyncio.sleep(0.01)
        return self.shown[word]


@contextmanager
def beam(made: Scratch, *args: str) -> Iterator[Screen]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    kept = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME") if name in os.environ}
    env = {"REMIT_HOME": str(made.stack.home.path), "TERM": "xterm-256color", **kept}
    argv = [str(Path(sys.executable).with_name("remit")), "beam", *args]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(argv, cwd=made.workspace, env=env, **streams)
    screen, loop = Screen(ours), asyncio.get_running_loop()
    loop.add_reader(ours, screen.read)
    try:
        yield screen
    finally:
        loop.remove_reader(ours)
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


async def streaming(remit: Remit, made: Scratch, agent: str) -> None:
    sent: dict[str, float] = {}

    async def reply(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(text: str, finish: str | None = None) -> None:
            choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
            chunk = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
            writer.write(f"data: {json.dumps({**chunk, 'choices': [choice]})}\n\n".encode())

        length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
        await reader.readexactly(int(length[1]) if length else 0)
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        for number in range(TOKENS):
            await asyncio.sleep(1 / TOKENS_A_SECOND)
            sent[word := f"w{number:04}"] = time.perf_counter()
            send(word + ("\n\n" if number % 50 == 49 else " "))
        send("", "stop")
        writer.close()

    async with await asyncio.start_server(reply, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await remit.backends.add(Backend(name="streams", type="vllm", url=url))
        with beam(made, "--agent", agent, "--backend", "streams", "--model", "m") as screen:
            await screen.shows("tokens")
            os.write(screen.terminal, b"go\r")
            await screen.shows(f"w{TOKENS - 1:04}")
    waits = [(screen.shown[word] - at) * 1000 for word, at in sent.items()]
    print(
        f"model to screen, {TOKENS} tokens at {TOKENS_A_SECOND} a second: median "
        f"{median(waits):.0f} ms, 95th percentile {quantiles(waits, n=20)[-1]:.0f} ms, "
        f"worst {max(waits):.0f} ms",
        flush=True,
    )


async def opening(remit: Remit, made: Scratch, agent: str, turns: int) -> float:
    turn = [*[{**READ, "text": _REPLY}] * CALLS_A_TURN, {"text": _REPLY}]
    script = made.write(f"{turns}.json", [*(turn * turns)[:-1], {"text": "Finis"}])
    await remit.backends.add(Backend(name=f"turns{turns}", type="scripted", script=script))
    options = Options(agent, None, "read_only", workspace=made.workspace, backend=f"turns{turns}")
    conversation = await Conversation.new(remit, options)
    for _ in range(turns):
        await conversation.say("Read the notes again.")
    while not await remit.ledger.under(conversation.id, f"turn_end/{turns}"):
        await asyncio.sleep(0.2)
    times = []
    for _ in range(OPENINGS):
        began = time.perf_counter()
        with beam(made, "--session", conversation.id) as screen:
            times.append(await screen.shows("Finis") - began)
    messages = (await remit.transcripts.history(conversation.id, f"turn_end/{turns}")).messages
    print(f"opening {len(messages):4} messages: {median(times) * 1000:.0f} ms", flush=True)
    return median(times)


async def measure(made: Scratch) -> None:
    agent = made.write("chain-agent-talk.json", _AGENT)
    async with connect(made.stack) as remit:
        await streaming(remit, made, agent)
        short, long = [await opening(remit, made, agent, turns) for turns in (1, TURNS)]
        print(f"long to short: {long / short:.2f}")


def main() -> None:
    with scratch() as made:
        asyncio.run(measure(made))
