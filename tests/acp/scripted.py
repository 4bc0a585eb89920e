"""Registers the test agent, fires it, and reads what it heard."""

import json
import os
import sys
import uuid
from pathlib import Path

from tests.harness import processes_with

AGENT = str(Path(__file__).with_name("agent.py"))


def envelope(**more):
    """Writes are allowed. So is `touch`; `rm` is denied, and any other call asks."""

    def shell(action, op, value):
        when = [{"key": "command", "op": op, "value": value}]
        return {"tools": "local_shell", "action": action, "when": when}

    rules = [
        {**shell("deny", "command_blacklist", "rm"), "reason": "Nothing is removed here"},
        shell("allow", "command_prefix_allowlist", "touch,sh work.sh"),
        {"tools": "local_fs", "action": "allow"},
    ]
    return {"default_action": "approve", **more, "rules": [*more.get("rules", ()), *rules]}


class Scripted:
    def __init__(self, remit, *prompts, start="", **config):
        self.remit, self.name = remit, f"a{uuid.uuid4().hex[:8]}"
        self.script = remit.write(f"{self.name}.json", {"start": start, "prompts": prompts})
        argv = [os.path.realpath(sys.executable), "-IS", AGENT, str(self.script)]
        remit.ok("agent", "add", self.name, "--", *argv)
        if config:
            config = {"transport": "stdio", "command": argv[0], "args": argv[1:], **config}
            changed = json.dumps(config).encode()
            remit.ok("agent", "edit", self.name, "--config-file", "-", stdin=changed)

    def fire(self, policy=None):
        options = self.remit.options(self.name, None, policy or envelope())
        return self.remit.ok("mission", "fire", *options, "do it", "--json").json["id"]

    def run(self, policy=None):
        return self.remit.wait(self.fire(policy))

    @property
    def alive(self):
        return bool(processes_with(str(self.script)))

    def heard(self, method=None):
        lines = (self.remit.cwd / "heard.jsonl").read_text().splitlines()
        messages = [json.loads(line) for line in lines]
        return [m["params"] for m in messages if m.get("method") == method] if method else messages

    @property
    def prompts(self):
        return [params["prompt"][0]["text"] for params in self.heard("session/prompt")]


def results(remit, mission):
    """Of the calls other than the mission's own."""
    entries = remit.ledger(mission, "result")
    return [entry for entry in entries if not entry["tool"].startswith("mission.")]
