"""Fires missions and answers their asks through the `remit` command, whatever befalls it."""

import json
import random
import re
import subprocess
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from tests.acp.scripted import Scripted
from tests.chaos.check import Account, Said
from tests.chaos.enclosure import TOP
from tests.chaos.stories import FILES, STORIES, agent_start, dialog, envelope
from tests.harness import LOOP, Result, loop
from tests.writes.projects import project, put

_OPTIONS = {"approved": ("--approve",), "denied": ("--deny",), "answered": ("--answer", "blue")}
_STORED = 5
"""The exit code for an answer that Temporal has, and no worker has seen yet."""


@dataclass
class Errand:
    """One firing, in a workspace of its own."""

    name: str
    workspace: Path
    account: Account
    effects: TextIO
    command: subprocess.Popen | None = None
    """A write run's, which stays until the run ends."""

    def lines(self):
        self.effects.seek(0)
        return self.effects.read().split()


class User:
    def __init__(self, terminal, seed, acted, log):
        self._terminal, self._seed, self._acted, self._log = terminal, seed, acted, log
        self.errands, self.crashes, self.failures = {}, [], 0
        self._options, self._scouts = {}, {}

    def prepare(self, names):
        terminal = self._terminal
        for name in dict.fromkeys(names):
            story = STORIES[name]
            policy = terminal.write(f"hitl-policy-{name}.json", envelope(story))
            if story.way in ("chain", "write"):
                self._options[name] = terminal.options(LOOP, dialog(story.steps), policy)
            else:
                linger = "0" if story.way == "leaves" else "50s"
                agent = Scripted(terminal, start=agent_start(story.steps), linger=linger)
                self._options[name] = terminal.options(agent.name, None, policy)
            if story.child:
                script = terminal.write(f"{name}-child.json", dialog(story.child))
                chain = loop(provider=terminal.backend("--type", "scripted", "--script", script))
                self._scouts[name] = {
                    ".remit/chain-agent-scout.json": json.dumps(chain | {"id": "scout"})
                }

    def fire(self, name):
        """The account gets its mission if, and when, the firing is acknowledged."""
        story, workspace = STORIES[name], TOP / "workspaces" / f"{len(self.errands)}-{name}"
        put(workspace, FILES | self._scouts.get(name, {}))
        errand = Errand(name, workspace, Account(story), (workspace / "effects").open())
        self.errands[str(workspace)] = errand
        agent, *options = *self._options[name], "--workspace", workspace
        if story.way == "write":
            project(workspace, FILES)
            with workspace.with_suffix(".log").open("w") as log:
                words = ("write", "run", agent, "--task", "go", *options)
                errand.command = self._terminal.spawn(*words, stdout=log, stderr=log)
        elif (fired := self.command("mission", "fire", agent, "go", *options, "--json")).code == 0:
            errand.account.mission = fired.json["id"]
        self._acted()
        return errand

    def is_refused(self, errand):
        """Whether its firing has failed. A write run says its id some time after its start."""
        if not errand.command or errand.account.mission:
            return not errand.account.mission
        ended = errand.command.poll() is not None
        said = errand.workspace.with_suffix(".log").read_text()
        if named := re.search(r"^mission (\w+)", said, re.MULTILINE):
            errand.account.mission = named[1]
        return ended and not named

    def look(self):
        """Answers every open ask. Returns the missions, or none if they cannot be listed."""
        asks = self.read("approvals", "list") or []
        missions = {m["id"]: m for m in self.read("mission", "list", "--limit", 100_000) or []}
        for ask in asks:
            if ask["mission"] in missions:
                self._answer(self.errands[missions[ask["mission"]]["workspace"]], ask)
        return missions

    def read(self, *words):
        result = self.command(*words, "--json")
        return result.json if result.code == 0 else None

    def command(self, *words):
        """It may fail in an outage, in words. A traceback is a fault."""
        try:
            result = self._terminal(*words)
        except Exception as error:
            self.crashes.append(f"crashed: remit {' '.join(words[:2])}: {error!r}")
            result = Result(1, "", traceback.format_exc())
        if result.code and "does not count" not in result.err:
            self.failures += 1
            self._log(f"  remit {' '.join(words[:2])} exits {result.code}: {result.err.strip()}")
        return result

    def _answer(self, errand, ask):
        account, name = errand.account, ask["id"]
        if name in account.acknowledged:
            return
        if errand.command and not account.said:
            # Held open, the file can still be read when its worktree is gone.
            errand.effects.close()
            errand.effects = (self._terminal.home / "checkouts" / ask["mission"] / "effects").open()
        step = re.findall(r"\w[\w-]*", ask["summary"])[-1]
        # By what is asked, and not by when, so that a seed means the same answers.
        dice = random.Random(f"{self._seed} {errand.workspace.name} {step} {ask['kind']}")
        outcome = "approved" if dice.random() < 0.7 else "denied"
        outcome = "answered" if ask["kind"] == "question" else outcome
        account.said.setdefault(name, Said(ask["kind"], step, outcome, errand.lines().count(step)))
        result = self.command("approvals", "respond", name, *_OPTIONS[outcome])
        if result.code in (0, _STORED) or f"already {outcome}" in result.err:
            account.acknowledged.add(name)
            self._acted()
            if dice.random() < 0.2:
                contrary = "approved" if outcome == "denied" else "denied"
                self.command("approvals", "respond", name, *_OPTIONS[contrary])
