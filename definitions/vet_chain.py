"""Finds every fault of a chain that can be found before it runs."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from remit.definitions.chain import END, MAX_TASKS, Branch, Chain, Task, ToolUse
from remit.definitions.knobs import parse_max_tokens, parse_think
from remit.definitions.macros import Macros, TemplateError, alternatives, expand, found
from remit.definitions.routes import BUILT_IN, Routes
from remit.definitions.templates import paths_read
from remit.definitions.toolsets import doubt, slip_for, vet_settings
from remit.policies.documents import Document, Place
from remit.policies.problems import Invalid, Problem, refuse, suggest
from remit.policies.toolsets import RETIRED, TOOLS, TOOLSET_OF

_MAX_PROBLEMS = 50
_TOKENS = {
    "chat_completion": ("tool_call", "executed"),
    "execute_tool_calls": ("tools_executed", "no_calls_found", "noop"),
    "tools": ("tools_executed",),
    "noop": ("noop",),
    "raise_error": (),
}
_KNOBS: Mapping[str, Callable[[str], object]] = {
    "think": parse_think,
    "max_tokens": parse_max_tokens,
}
# What replaces a required part that did not load. None of these makes a further fault.
_STAND_INS: Mapping[str, Any] = {"id": "", "handler": "tools", "operator": "default"}


def vet_chain(document: Document) -> list[Problem]:
    return read_chain(document)[1]


def load_chain(document: Document) -> Chain:
    chain, problems = read_chain(document)
    refuse(problems)
    return chain


def check_variables(document: Document, chain: Chain, variables: Mapping[str, str]) -> None:
    """Refuses to fire a chain whose macros these variables cannot fill."""
    macros = Macros(chain_id=chain.id, variables=variables, started=datetime.now(UTC))
    problems: dict[str, Problem] = {}
    for n, task in enumerate(chain.tasks):
        for place, text in _texts(task):
            if fault := _fault_once_expanded(place, text, macros):
                problems.setdefault(fault, document.problem(("tasks", n, *place), fault))
    refuse(problems.values())


def _fault_once_expanded(place: Place, text: str, macros: Macros) -> str:
    try:
        _KNOBS.get(str(place[-1]), str)(expand(text, macros))
    except TemplateError as error:
        return f"{error}."
    except ValueError as error:
        return f"{error}. It came from {text}." if "{{" in text else f"{error}."
    return ""


def _texts(task: Task) -> Iterator[tuple[Place, str]]:
    """The fields in which macros expand."""
    for field in ("system_instruction", "prompt_template", "output_template", "print"):
        if text := getattr(task, field):
            yield (field,), text
    for field in ("model", "provider", *_KNOBS):
        if text := getattr(task.execute_config, field):
            yield ("execute_config", field), text


def read_chain(document: Document) -> tuple[Chain, list[Problem]]:
    tasks = document.data.get("tasks") if isinstance(document.data, dict) else None
    if isinstance(tasks, list) and not 0 < len(tasks) <= MAX_TASKS:
        message = f"there are {len(tasks) or 'no'} tasks. A chain has 1 to {MAX_TASKS:,}."
        return Chain(tasks=()), [document.problem(("tasks",), message)]
    errors: list[Problem] = []
    broken: set[Place] = set()
    try:
        chain = document.parse(Chain)
    except Invalid as invalid:
        if not isinstance(tasks, list) or len(invalid.problems) >= _MAX_PROBLEMS:
            return Chain(tasks=()), list(invalid.problems)
        errors += invalid.problems
        chain, broken = _salvage(copy.deepcopy(document.data))
    warnings: list[Problem] = []
    for problem in _Checks(document, chain, broken).all():
        (warnings if problem.warning else errors).append(problem)
        if len(errors) >= _MAX_PROBLEMS:
            break
    return chain, errors + warnings[:_MAX_PROBLEMS]


def _salvage(data: dict[str, Any]) -> tuple[Chain, set[Place]]:
    """The chain without the parts that do not load, so that the rest can still be checked."""
    broken: set[Place] = set()
    while True:
        try:
            return Chain.model_validate(data), broken
        except ValidationError as invalid:
            places = [error["loc"] for error in invalid.errors(include_url=False)]
        broken.update(places)
        for *parents, key in places:
            holder: Any = data
            for parent in parents:
                holder = holder[parent]
            if isinstance(key, int):
                holder[key] = {} if parents[-1] in ("tasks", "branches") else ""
            elif key in holder or key not in _STAND_INS:
                del holder[key]
            else:
                holder[key] = _STAND_INS[key]


class _Checks:
    def __init__(self, document: Document, chain: Chain, broken: set[Place]) -> None:
        self.document, self.chain, self.broken = document, chain, broken
        self.routes = Routes(chain)
        self.damaged = {place[:3] for place in broken}
        self.edges = {(e.source, e.target) for edges in self.routes.leaving for e in edges}
        self.granted = {name for task in chain.tasks for name in task.execute_config.tools or ()}
        self.n = 0

    def all(self) -> Iterator[Problem]:
        for self.n, task in enumerate(self.chain.tasks):  # noqa: B020
            yield from self.identity(task)
            yield from self.transition(task)
            yield from self.inputs(task)
            yield from self.tool_names(task)
            for place, text in _texts(task):
                yield from self.macros(place, text)
                yield from self.template(place, text)
            if ("tasks", self.n, "handler") not in self.broken:
                yield from self.handler(task)
            place = ("tasks", self.n, "execute_config", "tools_policies")
            yield from vet_settings(self.document, place, task.execute_config.tools_policies)

    def at(self, place: Place, message: str, warning: bool = False) -> Problem:
        return self.document.problem(("tasks", self.n, *place), message, warning)

    def identity(self, task: Task) -> Iterator[Problem]:
        if not task.id.strip():
            if ("tasks", self.n, "id") not in self.broken:
                yield self.at(("id",), "the id is empty. Name the task.")
        elif task.id == END:
            yield self.at(("id",), f'"{END}" is where a chain finishes. Choose another id.')
        elif (first := self.routes.index[task.id]) != self.n:
            yield self.at(("id",), f'the id "{task.id}" repeats tasks[{first}]. Rename one.')
        elif task.id in BUILT_IN:
            yield self.at(("id",), f'"{task.id}" is also a built-in variable. Rename it.', True)

    def transition(self, task: Task) -> Iterator[Problem]:
        target, place = task.transition.on_failure, ("transition", "on_failure")
        if target == END:
            yield self.at(place, f'a failure cannot go to "{END}". Name a task, or leave it out.')
        elif target and target not in self.routes.index:
            yield self.at(place, self.unknown_task(target))
        for b, branch in enumerate(task.transition.branches):
            at = ("transition", "branches", b)
            if branch.goto not in ("", END) and branch.goto not in self.routes.index:
                yield self.at((*at, "goto"), self.unknown_task(branch.goto, END))
            if branch.operator == "edge_traversed_at_least":
                yield from self.edge((*at, "edge"), branch.edge)
                if not re.fullmatch("[0-9]{1,9}", branch.when.strip()):
                    fix = 'Write how often the edge is taken, like "10".'
                    yield self.at((*at, "when"), f'"{branch.when[:40]}" is no threshold. {fix}')

    def unknown_task(self, name: str, *others: str) -> str:
        return f'unknown task "{name}".{suggest(name, [*self.routes.index, *others])}'

    def edge(self, place: Place, edge: str) -> Iterator[Problem]:
        ends = [end.strip() for end in edge.split("->")]
        if len(ends) != 2 or not all(ends):
            yield self.at(place, f'"{edge[:80]}" is not an edge. Write two ids, like "a->b".')
        elif END in ends:
            yield self.at(place, f'an edge to or from "{END}" is never counted. Name two tasks.')
        elif unknown := [end for end in ends if end not in self.routes.index]:
            yield self.at(place, self.unknown_task(unknown[0]))
        elif (self.routes.index[ends[0]], self.routes.index[ends[1]]) not in self.edges:
            cause = f'nothing leads from "{ends[0]}" to "{ends[1]}", so the count stays 0'
            yield self.at(place, f"{cause}. Name an edge that the chain takes.", True)

    def inputs(self, task: Task) -> Iterator[Problem]:
        if task.input_var:
            yield from self.variable(("input_var",), task.input_var)
        if task.handler != "execute_tool_calls":
            return
        needs = f'"{task.id}" needs a chat history, and gets text'
        if task.prompt_template:
            yield self.at(("prompt_template",), f"{needs} from this template. Remove it.")
        elif task.input_var not in ("", "previous_output"):
            if self.routes.given(self.n) == {"text"}:
                yield self.at(("input_var",), f"{needs}. Name a chat_completion task here.")
        else:
            for edge in self.routes.arriving.get(self.n, ()):
                if self.routes.carried(edge) == {"text"}:
                    message = f"{needs} by this edge. Give it an input_var, or go to a chat task."
                    yield self.document.problem(("tasks", edge.source, *edge.place), message)

    def variable(self, place: Place, name: str) -> Iterator[Problem]:
        if not self.routes.knows(name):
            yield self.at(place, f'unknown variable "{name}".{suggest(name, self.routes.names())}')
        elif not self.routes.may_be_set(name, self.n):
            fix = "Read a task that comes before this one, or previous_output."
            yield self.at(place, f'no earlier task produces "{name}". {fix}')

    def macros(self, place: Place, text: str) -> Iterator[Problem]:
        used = dict.fromkeys(found(text))
        for kind, argument in used:
            if kind == "var" and not all(alternatives(argument)[0]):
                yield self.at(place, "a var: macro has no name. Write it like {{var:model}}.")
            elif kind == "edge_count" and place[0] == "execute_config":
                yield self.at(place, "edge_count works only in prompts and templates. Remove it.")
            elif kind == "edge_count":
                yield from self.edge(place, argument)
        if place[-1] in _KNOBS and not used:
            try:
                _KNOBS[str(place[-1])](text)
            except ValueError as error:
                yield self.at(place, f"{error}.")

    def template(self, place: Place, text: str) -> Iterator[Problem]:
        if place[0] in ("system_instruction", "execute_config"):
            if action := re.search(r"\{\{\s*\.\w+\s*\}\}", text):
                message = f"only macros expand here, so {action[0]} stays. Use prompt_template."
                yield self.at(place, message, True)
            return
        try:
            names = sorted({path[0] for path in paths_read(text) if path})
        except TemplateError as error:
            yield self.at(place, f"{error}.")
        else:
            for name in names if place != ("output_template",) else ():
                yield from self.variable(place, name)

    def tool_names(self, task: Task) -> Iterator[Problem]:
        for n, pattern in enumerate(task.execute_config.tools or ()):
            name, place = pattern.removeprefix("!"), ("execute_config", "tools", n)
            if message := doubt(name):
                yield self.at(place, message, True)
        for n, name in enumerate(task.execute_config.hide_tools):
            yield from self.hidden(("execute_config", "hide_tools", n), name)

    def hidden(self, place: Place, name: str) -> Iterator[Problem]:
        """It is an error if the task would keep a tool that its author meant to hide.

        Old files hide tools under the toolsets that they had then, and those only get a warning.
        """
        toolset, _, tool = name.rpartition(".")
        if "*" in name or (name in TOOLS and name not in TOOLSET_OF):
            fix = 'Name each tool, or withhold a toolset with "!name" in tools.'
            yield self.at(place, f'"{name}" hides nothing. {fix}')
        elif meant := slip_for(toolset, tool):
            old = toolset in RETIRED or (toolset in TOOLS and tool in TOOLSET_OF)
            other = "" if toolset in TOOLS else f' For an MCP server\'s, write "{tool}" alone.'
            yield self.at(
                place, f'"{name}" hides no built-in tool. Did you mean "{meant}"?{other}', old
            )
        elif toolset and toolset not in TOOLS:
            if tool in TOOLSET_OF and toolset not in self.granted:
                fix = f'Unless "{toolset}" is an MCP server, write "{TOOLSET_OF[tool]}.{tool}".'
                yield self.at(place, f'"{name}" hides no built-in tool. {fix}', True)
        elif tool not in TOOLS.get(toolset, TOOLSET_OF):
            meant = suggest(name, (f"{within}.{t}" for t, within in TOOLSET_OF.items()))
            yield self.at(place, f'"{name}" hides no built-in tool.{meant}', True)

    def call(self, use: ToolUse) -> Iterator[Problem]:
        tool, place = use.tool_name or use.name, ("tools", "tool_name")
        if use.name in TOOLS and tool not in TOOLS[use.name]:
            meant = slip_for(use.name, tool)
            fix = f' Did you mean "{meant}"?' if meant else suggest(use.tool_name, TOOLS[use.name])
            cause = f'{use.name} has no tool "{tool}"' if use.tool_name else "it is missing"
            if ("tasks", self.n, *place) not in self.broken:
                yield self.at(place, f"{cause}.{fix}")
        elif use.tool_name and (message := doubt(use.name)):
            yield self.at(("tools", "name"), message, True)
        for key, value in use.args.items():
            # Other programs have templates too, so only this chain's variables count.
            read = re.findall(r"\{\{-?\s*+\.([\w-]+)", value)
            if any(found(value)) or any(map(self.routes.knows, read)):
                fix = "Pass what varies in the task's input."
                message = f"nothing expands in args, so the tool gets the braces. {fix}"
                yield self.at(("tools", "args", key), message, True)

    def handler(self, task: Task) -> Iterator[Problem]:
        named = task.tools is not None and bool(task.tools.name.strip())
        if task.handler != "tools":
            for field, is_set in (("tools", named), ("output_template", task.output_template)):
                if is_set:
                    yield self.at((field,), 'only the "tools" handler reads this. Remove it.', True)
        elif not named:
            yield self.at(("tools",), "tools.name is missing. Name the toolset to call.")
        elif task.tools:
            yield from self.call(task.tools)
        if task.handler == "route":
            if not all(map(str.strip, task.labels or [""])) and self.intact():
                fix = 'Give each answer a branch with "equals" and its label in "when".'
                yield self.at(("transition",), f"a route needs labels. {fix}")
        elif not (task.handler == "tools" and task.output_template):
            for b, branch in enumerate(task.transition.branches):
                if message := _never_matches(task, branch):
                    yield self.at(("transition", "branches", b, "when"), message)

    def intact(self) -> bool:
        return ("tasks", self.n, "transition") not in self.damaged


def _never_matches(task: Task, branch: Branch) -> str:
    tokens = _TOKENS[task.handler]
    tolerated = ("failed",) if task.handler == "execute_tool_calls" else ()
    if branch.operator in ("default", "edge_traversed_at_least"):
        return ""
    if any(map(branch.matches, tokens + tolerated)):
        return ""
    fix = suggest(branch.when, tokens) or " It always fails, so use on_failure."
    return f'{task.handler} never gives a result that matches "{branch.when[:40]}".{fix}'
