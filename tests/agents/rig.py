"""A real agent, registered and pointed at the mock model."""

import json
import os
import uuid
from collections.abc import Callable
from typing import NamedTuple

from tests.mock_models import KEY, Turn


class Real(NamedTuple):
    """How one agent is started, and how its model spells a call."""

    name: str
    argv: tuple[str, ...]
    key: str
    env: Callable[[str], dict[str, str]]
    """From the mock's URL."""
    shell: Callable[[str], tuple[str, dict]]
    """A command that it asks about."""
    write: Callable[[str, str], tuple[str, dict | str]]
    mcp_tool: str


def _opencode(url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "{env:OPENAI_API_KEY}"},
        "models": {"m": {"name": "m", "tool_call": True}},
    }
    config = {"model": "mock/m", "provider": {"mock": provider}, "enabled_providers": ["mock"]}
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _patch(path, text):
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"


_ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "It is the task"}
AGENTS = {
    real.name: real
    for real in (
        Real(
            *("claude", ("claude-agent-acp",), "ANTHROPIC_API_KEY"),
            lambda url: {"ANTHROPIC_BASE_URL": url},
            lambda line: ("Bash", {"command": line}),
            lambda path, text: ("Write", {"file_path": path, "content": text}),
            "mcp__{server}__{tool}",
        ),
        Real(
            *("codex", ("codex-acp",), "OPENAI_API_KEY"),
            lambda url: {"OPENAI_BASE_URL": f"{url}/v1"},
            lambda line: ("exec_command", {"cmd": line, **_ESCALATED}),
            _patch,
            "mcp__{server}/{tool}",
        ),
        Real(
            *("opencode", ("opencode", "acp"), "OPENAI_API_KEY"),
            _opencode,
            lambda line: ("bash", {"command": line, "description": "The task"}),
            lambda path, text: ("write", {"filePath": path, "content": text}),
            "{server}_{tool}",
        ),
        Real(
            *("gemini", ("gemini", "--acp"), "GEMINI_API_KEY"),
            lambda url: {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-pro"},
            lambda line: ("run_shell_command", {"command": line}),
            lambda path, text: ("write_file", {"file_path": path, "content": text}),
            "mcp_{server}_{tool}",
        ),
    )
}


def only(*names):
    """For a test that takes `real`, and is not for all four."""

    def mark(test):
        test.agents = names
        return test

    return mark


class Rig:
    """`remit` is a terminal, which is given the agent's programs, the dummy key and the mock."""

    def __init__(self, remit, real, model):
        self.remit, self.real, self.model = remit, real, model
        remit.env |= {"PATH": os.environ["PATH"], real.key: KEY, **real.env(model.url)}

    def add(self, *options):
        """Registers it. Returns its name."""
        name = f"{self.real.name}-{uuid.uuid4().hex[:8]}"
        self.remit.ok("agent", "add", name, *options, "--", *self.real.argv)
        return name

    def play(self, *turns):
        self.model.turns.extend(turns)

    def shell(self, line):
        return Turn(calls=[self.real.shell(line)])

    def write(self, name, text):
        return Turn(calls=[self.real.write(str(self.remit.cwd / name), text)])

    def mcp(self, tool, server="mission", **arguments):
        return Turn(calls=[(self.real.mcp_tool.format(server=server, tool=tool), arguments)])

    def land(self):
        return self.mcp("mission_finish", status="landed", reason="done")
