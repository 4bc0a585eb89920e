"""Drives the `remit` command against a real embedded stack."""

import asyncio
import io
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from remit.cli.client import connect
from remit.cli.main import main
from remit.worker.stack.embedded import Stack
from remit.worker.stack.home import Home
from remit.worker.stack.programs import cache_directory

REMIT = str(Path(sys.executable).with_name("remit"))
PATIENCE_S = 60


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


class Terminal:
    """A user's shell: a home, a working directory, and none of the machine's own keys."""

    def __init__(self, home, cwd):
        self.home, self.cwd = Path(home), Path(cwd)
        self.agents_added = []
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home.parent),
            "XDG_CACHE_HOME": str(cache_directory().parent),
            "REMIT_HOME": str(home),
            "LANG": "C.UTF-8",
        }

    @property
    def stack(self):
        return Stack(Home(self.home), self.env)

    def __call__(self, *args, stdin=b"", env=None):
        """In this process, which spares each call a second of imports."""
        if args[:2] == ("agent", "add"):
            self.agents_added += args[2:3]
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in "12")
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with (
            patch.dict(os.environ, self.env | (env or {}), clear=True),
            patch.object(sys, "argv", ["remit", *map(str, args)]),
            patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
            chdir(self.cwd),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as exit:
                code = int(exit.code or 0)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        out.seek(0), err.seek(0)
        return Result(code, out.read(), err.read())

    def ok(self, *args, **options):
        result = self(*args, **options)
        assert result.code == 0, result.err
        return result

    def spawn(self, *args, **options):
        """As a process of its own."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [REMIT, *map(str, args)]
        return subprocess.Popen(argv, cwd=self.cwd, env=self.env, text=True, **pipes | options)

    def use(self, work):
        """Runs `await work(client)` with the client that the commands use."""

        async def run():
            async with connect(self.stack) as client:
                return await work(client)

        return asyncio.run(run())

    def write(self, name, data):
        """A file beside the workspace."""
        path = self.cwd.parent / name
        path.write_text(data if isinstance(data, str) else json.dumps(data, indent=1))
        return path

    def backend(self, *options):
        name = f"b{uuid.uuid4().hex[:8]}"
        self.ok("backend", "add", name, *options)
        return name

    def options(self, chain, turns, policy, agent=True):
        """What `run` and `mission fire` take for a chain, a dialog and an envelope."""
        if not isinstance(chain, str):
            chain = self.write("chain-agent-test.json" if agent else "chain.json", chain)
        if not isinstance(policy, str | Path):
            policy = self.write("hitl-policy-test.json", policy)
        options = [chain, "--auto"] if policy == "--auto" else [chain, "--policy", policy]
        if turns is not None:
            script = self.write(f"script-{uuid.uuid4().hex[:8]}.json", list(turns))
            options += ["--backend", self.backend("--type", "scripted", "--script", script)]
        return options

    def fire(self, turns, policy="default", chain=None, more=()):
        """An agent's mission. Returns its id."""
        options = self.options(chain or LOOP, turns, policy)
        return self.ok("mission", "fire", *options, "do it", *more, "--json").json["id"]

    def run(self, turns, policy="default", chain=None, more=()):
        return self.wait(self.fire(turns, policy, chain, more))

    def run_chain(self, tasks, *more, turns=None, policy=None, **chain):
        """A plain chain, to its end."""
        chain = {"id": "test", "tasks": tasks, **chain}
        options = self.options(chain, turns, policy or ALLOW_ALL, agent=False)
        return self("run", *options, *more, "--json", "--timeout", f"{PATIENCE_S}s").json

    def wait(self, mission):
        ended = self("mission", "wait", mission, "--json", "--timeout", f"{PATIENCE_S}s").json
        assert ended["status"] != "open", self.ledger(mission)[-3:]
        return ended

    def show(self, mission):
        return self.ok("mission", "show", mission, "--json").json

    def asks(self, mission, count=1):
        """Waits until the mission has that many asks open."""

        def listed():
            found = self.ok("approvals", "list", "--json").json
            found = [ask for ask in found if ask["mission"] == mission]
            shown = self.show(mission)
            assert shown["status"] == "open", shown["reason"]
            ids = [ask["id"] for ask in shown["asks"]]
            return len(ids) == count and {a["id"] for a in found} == set(ids) and shown["asks"]

        return eventually(listed)

    def ask(self, mission):
        return self.asks(mission)[0]

    def respond(self, ask, *options):
        return self("approvals", "respond", ask["id"], *options)

    def ledger(self, mission, *kinds):
        entries = self.use(lambda client: client.ledger.after(mission, 0, 1_000_000))
        return [
            {"kind": e.kind, **e.data, "entry": e.kind}
            for e in entries
            if e.kind in (kinds or [e.kind])
        ]

    def told(self, mission):
        """What the model was given as each call's result."""

        async def read(client):
            entries = await client.ledger.after(mission, 0, 1_000_000)
            values = [
                e.data["outcome"].get("value")
                for e in entries
                if "outcome" in e.data and e.kind != "resolved"
            ]
            last = [value for value in values if value and value["type"] == "chat_history"][-1]
            return await client.transcripts.history(mission, last["key"])

        return [m.content for m in self.use(read).messages if m.role == "tool"]

    def kill(self, *parts):
        """`kill -9`, by the pids that `status` gives. With no part named, all three."""
        status = self.ok("status", "--json").json
        pids = [status[part]["pid"] for part in parts or ("worker", "temporal", "postgres")]
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(alive, pids)))


def eventually(condition):
    deadline, pause = time.monotonic() + PATIENCE_S, 0.02
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(pause := min(pause * 1.3, 0.3))
    return result


def alive(pid):
    try:
        return not Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return False


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(path.parent.name)] * (word.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def calls(*made, **turn):
    return {"tool_calls": list(made), **turn}


def sh(line, **arguments):
    return call("local_shell", command=line, shell=True, **arguments)


def goto(target, **transition):
    return {"branches": [{"operator": "default", "goto": target}], **transition}


def loop(timeout="", **config):
    """The smallest agent: a model and its tools."""
    branches = [
        {"operator": "equals", "when": "tool_call", "goto": "tools"},
        {"operator": "default"},
    ]
    chat = {
        "id": "chat",
        "handler": "chat_completion",
        "execute_config": {"tools": ["*"], **config},
    }
    tools = {"id": "tools", "handler": "execute_tool_calls", "timeout": timeout}
    return {
        "id": "test",
        "tasks": [
            {**chat, "transition": {"branches": branches}},
            {**tools, "transition": goto("chat")},
        ],
    }


LOOP = loop()
LAND = calls(call("mission_finish", status="landed", reason="done"))
ALLOW_ALL = {"default_action": "allow"}
ASK_ALL = {"default_action": "approve"}
