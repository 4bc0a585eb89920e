"""Compiles a declaration, or a tree of them, to a chain and its envelopes."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from remit.definitions.agent import Agent
from remit.definitions.declared import tasks
from remit.definitions.declared.declaration import Declaration
from remit.definitions.declared.postures import bind, posture_envelope, renamed, stated_posture
from remit.definitions.declared.settings import layers_for, settle
from remit.definitions.declared.skills import list_skills, one_line
from remit.definitions.declared.tool_names import Reach, ToolNames
from remit.definitions.declared.tree import Node, read_tree
from remit.definitions.envelopes import Envelopes, NamedEnvelope
from remit.definitions.places import Tier
from remit.definitions.servers import McpServer
from remit.definitions.sources import Source
from remit.definitions.vet_chain import load_chain
from remit.policies.documents import MAX_FILE_BYTES, Document
from remit.policies.problems import Invalid, Problem

MAX_CHAIN_CHARACTERS = 8 * MAX_FILE_BYTES


class _Bounds(NamedTuple):
    """What a node states, with what its routers state."""

    reach: Reach
    posture: str
    rounds: int


def compile_agent(source: Source, shelf: Envelopes, project: Path | None, unstated: str) -> Agent:
    """`project` is the workspace's `.remit/`. Raises `Invalid` with the warnings too."""
    problems: list[Problem] = []
    agent = None
    try:
        root = read_tree(source.path, problems)
        agent = _Compiler(root, source, shelf, project, unstated, problems).agent()
    except Invalid as invalid:
        problems += invalid.problems
    problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.warning)
    if agent is None or not all(problem.warning for problem in problems):
        raise Invalid(*problems)
    return agent.model_copy(update={"warnings": tuple(problems)})


class _Compiler:
    def __init__(
        self,
        root: Node,
        source: Source,
        shelf: Envelopes,
        project: Path | None,
        unstated: str,
        problems: list[Problem],
    ) -> None:
        self.root, self.source, self.shelf, self.project = root, source, shelf, project
        self.unstated, self.problems = unstated, problems
        self.name = source.prefix + root.declaration.fields.name
        self.layers = layers_for(self.name, shelf, problems)
        self.settings = settle(self.layers, source.tier)
        self.replacement = shelf.find(self.name, max(source.tier, Tier.HOME))
        self.summarise = f"{self.name}-summarise"
        self.tasks: list[tasks.Json] = []
        self.servers: list[McpServer] = []
        self.task_envelopes: dict[str, NamedEnvelope] = {}
        self.size = 0

    def agent(self) -> Agent:
        fields, _, front = self.root.declaration
        if fields.name and self.source.name not in ("", self.name):
            raise Invalid(front.problem(("name",), "write it as plain text on one line."))
        start = _Bounds(Reach(), self.unstated, self.settings.chain.main_rounds)
        bounds = self.add(self.root, self.name, start)
        counts = {} if self.root.children else self.counts(self.root, self.name, bounds)
        prompt = self.prompt(self.root.failure or tasks.EXPLAIN, counts)
        config: tasks.Json = {**tasks.model_config(self.settings, "alt_"), "tools": []}
        self.tasks.append(self.chat(self.summarise, prompt, config))
        data = {"id": self.name, "description": fields.description}
        chain = data | {"token_limit": self.settings.chain.token_limit, "tasks": self.tasks}
        text = json.dumps(chain, indent=2, ensure_ascii=False) + "\n"
        try:
            document = Document(f"{front.source} (compiled)", text, chain)
            loaded = load_chain(document)
        except Invalid as invalid:
            faults = (Problem(problem.message, front.source) for problem in invalid.problems)
            raise Invalid(*faults) from None
        return Agent(
            name=self.name,
            kind="tree" if os.path.isdir(self.source.path) else "declaration",
            source=str(self.source.path),
            description=fields.description,
            chain=loaded,
            document=document,
            envelope=self.envelope(self.name, bounds.posture),
            task_envelopes=self.task_envelopes,
            mcp_servers=tuple(self.servers),
        )

    def add(self, node: Node, stem: str, outer: _Bounds) -> _Bounds:
        """Appends the node's tasks, whose ids start with `stem`."""
        bounds = self.bounds(node.declaration, stem, outer)
        if not node.children:
            self.add_loops(node, stem, bounds)
            return bounds
        targets = {
            label: f"{stem}-{label}-{'route' if child.children else 'agent'}"
            for label, child in node.children.items()
        }
        menu = [
            f"- {label}: {one_line(child.declaration.fields.description)}"
            for label, child in node.children.items()
        ]
        lines = [node.declaration.body, "", "The labels:", *menu, f"If none fits: {node.default}"]
        prompt = self.prompt("\n".join(lines).strip(), {})
        config = tasks.model_config(self.settings, "router_") | self.choices(node.declaration)
        task = tasks.model_task(f"{stem}-route", "route", prompt, config, self.settings)
        self.tasks.append(task | tasks.routing(targets, targets.get(node.default, self.summarise)))
        for label, child in node.children.items():
            self.add(child, f"{stem}-{label}", bounds)
        return bounds

    def bounds(self, declaration: Declaration, stem: str, outer: _Bounds) -> _Bounds:
        names = ToolNames(declaration, self.settings.tools, self.problems)
        self.servers += names.define_servers(stem, self.source.tier)
        posture = stated_posture(declaration, self.settings.policy, self.problems)
        if posture and self.replacement:
            message = f"the envelope {self.name} ({self.replacement.source}) replaces this posture."
            self.problems.append(declaration.document.problem(("posture",), message, warning=True))
        # A router's posture passes to a branch that states none only if that narrows it.
        narrows = outer.posture in ("read_only", "ask_always")
        posture = posture or (outer.posture if narrows else self.unstated)
        rounds = min(outer.rounds, declaration.fields.max_turns or outer.rounds)
        return _Bounds(names.reach().within(outer.reach), posture, rounds)

    def add_loops(self, node: Node, stem: str, bounds: _Bounds) -> None:
        tools, counts = (
            tasks.tools_config(self.settings, bounds.reach),
            self.counts(node, stem, bounds),
        )
        choices, recovery = self.choices(node.declaration), f"{stem}-recovery"
        config = tasks.model_config(self.settings) | choices | tools
        prompt = tasks.with_facts(self.prompt(node.declaration.body, counts))
        fallback = self.summarise if node.recovery is None else recovery
        chat = self.chat(f"{stem}-agent", prompt, config)
        added = tasks.loop(chat, f"{stem}-tools", tools, bounds.rounds, fallback)
        if node.recovery is not None:
            config = tasks.model_config(self.settings, "alt_") | {"think": config["think"]} | tools
            chat = self.chat(recovery, tasks.with_facts(self.prompt(node.recovery, counts)), config)
            rounds = self.settings.chain.recovery_rounds
            added += tasks.loop(chat, f"{recovery}-tools", tools, rounds, self.summarise)
        self.tasks += added
        if node is not self.root and not self.replacement:
            envelope = self.envelope(stem, bounds.posture)
            self.task_envelopes |= {task["id"]: envelope for task in added}

    def chat(self, task_id: str, prompt: str, config: tasks.Json) -> tasks.Json:
        return tasks.model_task(task_id, "chat_completion", prompt, config, self.settings)

    def choices(self, declaration: Declaration) -> tasks.Json:
        """What the declaration says of its model."""
        fields, _, document = declaration
        choices = {"think": fields.effort} if fields.effort else {}
        if self.settings.routing.pin_model and fields.model not in ("", "inherit"):
            provider, _, model = self.settings.models.get(fields.model, fields.model).partition(":")
            if model:
                return choices | {"provider": provider, "model": model}
            fix = f'Add {fields.model} = "provider:model" to [models] in agents.toml.'
            self.problems.append(document.problem(("model",), f"unknown alias. {fix}"))
        return choices

    def counts(self, node: Node, stem: str, bounds: _Bounds) -> dict[str, str]:
        recovered = f"{{{{edge_count:{stem}-recovery->{stem}-recovery-tools}}}}"
        return {
            "main_rounds": str(bounds.rounds),
            "rounds_used": f"{{{{edge_count:{stem}-agent->{stem}-tools}}}}",
            "recovery_rounds_used": "0" if node.recovery is None else recovered,
        }

    def prompt(self, body: str, counts: dict[str, str]) -> str:
        chain = self.settings.chain
        values = {
            "main_rounds": str(chain.main_rounds),
            "recovery_rounds": str(chain.recovery_rounds),
        }
        if lists := tasks.mentions(body, "skills"):
            values["skills"] = self.skills
        self.size += len(body) + lists * len(values.get("skills", ""))
        if self.size > MAX_CHAIN_CHARACTERS:
            message = f"the prompts come to over {MAX_CHAIN_CHARACTERS >> 20} MiB. Shorten them."
            raise Invalid(Problem(message, str(self.source.path)))
        return tasks.fill(body, values | counts)

    @cached_property
    def skills(self) -> str:
        return list_skills(self.project, self.problems)

    def envelope(self, name: str, posture: str) -> NamedEnvelope:
        if named := self.replacement:
            return renamed(named, bind(named.envelope, self.layers, self.problems))
        envelope = posture_envelope(posture, self.settings.policy, self.shelf)
        bound = bind(envelope, self.layers, self.problems)
        return NamedEnvelope.compiled(name, f"{self.source.label} ({posture})", bound)
