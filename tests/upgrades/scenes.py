"""Brings one mission of each kind to where an upgrade may find it, and later to its end."""

import asyncio
import json
import shutil

from tests.acp.scripted import AGENT
from tests.chaos.enclosure import DISK, TOP
from tests.chaos.stories import FILES, command, dialog
from tests.cli.conversations.talking import options_for, talking, text, within
from tests.harness import LAND, Terminal, call, calls, eventually, loop, sh
from tests.worker.dispatch.causes import ECHO
from tests.writes.projects import arguments, project, put

KEY = bytes(32)
"""The codec's, in every recording."""
WORKSPACES = TOP / "files"

# A recording is revived for years, so its asks never expire.
_POLICY = {
    "default_action": "allow",
    "rules": [
        {
            "tools": "local_shell",
            "when": [{"key": "command", "op": "command_prefix_allowlist", "value": "sh free.sh"}],
            "action": "allow",
        },
        {"tools": "local_shell", "action": "approve", "timeout_s": -1},
    ],
}
_STEPS = ("free-1", "report-1", "gated-1", "free-2")
_EFFECTS = ["free-1", "gated-1", "free-2"]


def terminal():
    """Its `PATH` is pinned in each charter, so it names nothing of this machine."""
    made = Terminal(DISK / "remit", WORKSPACES / "project")
    made.env |= {"PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "tester"}
    made.cwd.mkdir(parents=True, exist_ok=True)
    made.stack.home.create()
    made.stack.home.save("codec.key", KEY)
    return made


def ended(remit):
    """With what the waiting ones lack: a quick read, a timer that fires, a budget, a stop."""
    policy = {
        "default_action": "allow",
        "rules": [{"tools": "local_shell", "action": "approve", "timeout_s": 1}],
        "compute": {"maxToolCalls": 2, "onExhausted": "pause_ask"},
    }
    look = calls(call("read_file", path="effects"))
    mission = remit.fire(
        [look, calls(sh("true")), text("Hm."), look, *dialog(["question-1"])], policy
    )
    for kind, answer in (("budget", "--approve"), ("question", None)):
        asks = eventually(lambda k=kind: [a for a in remit.show(mission)["asks"] if a["kind"] == k])
        if answer:
            remit.respond(asks[0], answer)
    remit.ok("mission", "stop", mission)
    return remit.wait(mission)["id"]


def mid_ask(remit):
    return _asking(remit, remit.fire(dialog(_STEPS), _POLICY))


def mid_turn(remit):
    mission = remit.fire(dialog(["free-1", "held", "free-2"]), _POLICY)
    eventually(lambda: "held" in (remit.cwd / "effects").read_text())
    return mission


def continued(remit):
    mission = mid_ask(remit)

    async def lengthen(client):
        handle = (await client.temporal()).get_workflow_handle(mission)
        while (run := await handle.describe()).run_id == run.raw_info.first_run_id:
            await asyncio.gather(*(handle.signal("noise") for _ in range(20)))

    remit.use(lengthen)
    return mission


def parent(remit):
    script = remit.write("scout.json", dialog(["gated-1"]))
    scout = loop(provider=remit.backend("--type", "scripted", "--script", script))
    put(remit.cwd, {".remit/chain-agent-scout.json": json.dumps(scout | {"id": "scout"})})
    mission = remit.fire(dialog(["free-1", "child", "free-2"]), _POLICY)
    remit.ask(eventually(lambda: remit.show(mission)["children"])[0])
    return mission


def conversation(remit):
    options = options_for(remit, [text("Hello."), *dialog(_STEPS)[:-1], text("Done.")], _POLICY)

    async def talk(client):
        async with talking(client, options) as listener:
            await listener.turn("hello")
            await listener.conversation.say("do it")
            await listener.ask()
            return listener.conversation.id

    return within(remit, talk)


def external_agent(remit):
    agent = shutil.copy(AGENT, remit.cwd)
    first, gated, last = (f"sh({command(step)!r})" for step in _EFFECTS)
    prompts = [f"{first}; {gated}", f"{gated}; {last}; land()"]
    script = remit.write("agent.json", {"start": "note = str", "prompts": prompts})
    argv = ["/usr/bin/python3", "-IS", agent, str(script)]
    config = {"transport": "stdio", "command": argv[0], "args": argv[1:], "linger": "0"}
    remit.ok("agent", "add", "outsider", "--", *argv)
    remit.ok("agent", "edit", "outsider", "--config-file", "-", stdin=json.dumps(config).encode())
    return _asking(remit, remit.fire(None, _POLICY, "outsider"))


def cloned(remit):
    project(remit.cwd, FILES, "--template=")
    return _asking(remit, remit.fire(dialog(_STEPS), _POLICY, more=("--repo", remit.cwd)))


def write_run(remit):
    project(remit.cwd, FILES, "--template=")
    with remit.spawn(*arguments(remit, dialog(_STEPS), policy=_POLICY)) as process:
        said = next(line for line in process.stderr if line.startswith("mission "))
        mission = _asking(remit, said.split()[1].rstrip(":"))
        process.kill()
    return mission


def in_review(remit):
    project(remit.cwd, FILES, "--template=")
    turns = [calls(sh(command("free-1"))), LAND]
    return remit.ok(*arguments(remit, turns, "--json", policy=_POLICY)).json["id"]


def salvaged(remit):
    """A write run that was terminated, for which the `review` workflow takes over."""
    mission = write_run(remit)

    async def terminate(client):
        await (await client.temporal()).get_workflow_handle(mission).terminate()

    remit.use(terminate)
    eventually(lambda: remit("write", "review", mission).code == 0)
    return mission


def scheduled(remit):
    remit.ok("schedule", "add", "often", remit.write("echo.json", ECHO), "hi", "--every", "2s")
    last = eventually(lambda: remit.ok("schedule", "list", "--json").json[0]["last_ended"])
    remit.ok("schedule", "pause", "often")
    return last["mission"]


def _asking(remit, mission):
    assert remit.ask(mission)["expires_at"] is None
    return mission


SCENES = (
    *(ended, mid_ask, continued, parent, conversation, external_agent, cloned),
    *(write_run, in_review, salvaged, scheduled, mid_turn),
)


def stage(remit):
    """Returns the mission of each scene."""
    missions = {}
    for scene in SCENES:
        print(scene.__name__, flush=True)
        remit.cwd = WORKSPACES / scene.__name__
        put(remit.cwd, FILES)
        missions[scene.__name__] = scene(remit)
    return missions


def conclude(remit, missions):
    """Approves all that is asked. Returns each scene's ending, and the effects that it has had."""
    talk = missions["conversation"]

    def is_over():
        for ask in remit.ok("approvals", "list", "--json").json:
            remit.respond(ask, "--approve")
        busy = remit.ok("mission", "list", "--status", "open", "--json").json
        return not busy and len(remit.ledger(talk, "turn_end")) == 2

    eventually(is_over)
    remit.ok("mission", "stop", talk)
    return {
        name: [remit.wait(one)["status"], _effects(remit, name, one)]
        for name, one in missions.items()
    }


def _effects(remit, name, mission):
    if not (WORKSPACES / name / ".git").exists():
        return (WORKSPACES / name / "effects").read_text().split()[1:]
    shown = ("mission", "diff") if name == "cloned" else ("write", "review")
    lines = remit.ok(*shown, mission, "--json").json["patch"].splitlines()
    if name != "cloned":
        remit.ok("write", "discard", mission)
    return [line[1:] for line in lines if line.startswith("+")][1:]


ENDINGS = {
    **{scene.__name__: ["landed", _EFFECTS] for scene in SCENES},
    "ended": ["abandoned", []],
    "conversation": ["abandoned", _EFFECTS],
    "mid_turn": ["landed", ["free-1", "held", "held", "free-2"]],
    "in_review": ["landed", ["free-1"]],
    "salvaged": ["abandoned", ["free-1"]],
    "scheduled": ["landed", []],
}
"""What `conclude` must return, on the code that recorded and on all later code."""
