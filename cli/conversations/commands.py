"""The slash commands that every client has, and what a picker can offer for `/mission`."""

import re
from typing import NamedTuple

from remit.definitions.config import read_config
from remit.definitions.lookup import Library
from remit.policies.problems import Invalid


class Command(NamedTuple):
    name: str
    hint: str
    description: str


class Choice(NamedTuple):
    """`line` is what the composer holds once it is chosen."""

    name: str
    description: str
    line: str


class MissionLine(NamedTuple):
    policy: str | None
    agent: str
    intent: str


MISSION = Command("mission", "[--policy P] AGENT INTENT", "Fire a mission, and go on talking")
_POLICY = r"--policy(?:=|\s+|$)(\S*)\s*"


def split_command(text: str) -> tuple[str, str]:
    """The command's name and the rest. A path, such as `/etc/hosts`, is no command."""
    found = re.fullmatch(r"\s*/([a-z][a-z-]*)(?:\s+(.*))?", text, re.DOTALL)
    return (found[1], (found[2] or "").strip()) if found else ("", text)


def parse_mission(rest: str) -> MissionLine:
    """The intent is taken as typed, with no quoting. What is missing is empty."""
    found = re.fullmatch(rf"(?:{_POLICY})?(\S*)\s*(?:{_POLICY})?(.*)", rest.strip(), re.DOTALL)
    before, agent, after, intent = found.groups() if found else (None, "", None, "")
    if agent.startswith("-") or None not in (before, after):
        raise Invalid(f"/mission takes one option. Write /mission {MISSION.hint}.")
    return MissionLine(before if after is None else after, agent, intent)


class Menu:
    """The agents and envelopes of a workspace, read once."""

    def __init__(self, library: Library) -> None:
        self._agents = {agent.name: agent.description for agent in library.agents()}
        self._envelopes = {named.name: named.source for named in library.envelopes()}
        self._has_default = bool(read_config(library.home).default_mission_policy)

    def agents(self, line: str, start: str = "") -> list[Choice]:
        return [
            Choice(name, description, f"{line} {name} ")
            for name, description in self._agents.items()
            if name.startswith(start)
        ]

    def for_mission(self, text: str) -> list[Choice]:
        """What could come next in a `/mission` line. Nothing, once the agent is named."""
        found = re.fullmatch(r"/mission(?: +--policy[ =](\S+))?(?: +(--policy[ =])?(\S*))?", text)
        if not found:
            return []
        policy, option, start = found[1], found[2], found[3] or ""
        if policy and found[3] is not None:
            return self.agents(f"/mission --policy {policy}", start)
        if policy or option:
            return self._policies(policy or start)
        agents = self.agents("/mission", start)
        policies = self._policies("" if "--policy".startswith(start) else start)
        return [*agents, *policies] if self._has_default else [*policies, *agents]

    def _policies(self, start: str) -> list[Choice]:
        return [
            Choice(f"--policy {name}", f"An envelope ({source})", f"/mission --policy {name} ")
            for name, source in self._envelopes.items()
            if name.startswith(start)
        ]
