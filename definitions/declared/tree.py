"""Reads a declaration, alone or as a directory of them."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from remit.definitions.declared.declaration import Declaration, read_declaration, read_prompt
from remit.definitions.places import entries
from remit.policies.problems import Invalid, Problem, suggest

MAX_DEPTH = 8
MAX_NODES = 200


class Node(NamedTuple):
    """A router if it has children, else a loop."""

    declaration: Declaration
    children: dict[str, "Node"]
    recovery: str | None = None
    failure: str | None = None

    @property
    def default(self) -> str:
        return self.declaration.fields.default or next(iter(self.children))


def read_tree(path: Path, problems: list[Problem]) -> Node:
    """From a file or a directory. Adds to `problems`, and raises `Invalid` if it cannot go on."""
    if os.path.isdir(path):
        return _read(path, 0, [], problems)
    declaration = read_declaration(path, problems)
    node = Node(declaration, {}, recovery=declaration.body)
    _check_default(node, problems)
    return node


def _read(directory: Path, depth: int, seen: list[Path], problems: list[Problem]) -> Node:
    seen.append(directory)
    inside = [entry for entry in entries(directory) if os.path.lexists(entry / "agent.md")]
    children, faults = {}, list[Problem]()
    for entry in inside:
        if depth == MAX_DEPTH or len(seen) >= MAX_NODES:
            limits = f"{MAX_DEPTH} levels and {MAX_NODES} directories"
            raise Invalid(Problem(f"a tree has at most {limits}. Split it.", str(seen[0])))
        if not re.fullmatch(r"\w[\w. -]*(?<! )", entry.name):
            message = "the directory's name is a label. Write it in letters, digits, - and _."
            faults.append(Problem(message, str(entry)))
        try:
            children[entry.name] = _read(entry, depth + 1, seen, problems)
        except Invalid as invalid:
            faults += invalid.problems
    try:
        label = directory.name if depth else ""
        node = Node(
            read_declaration(directory / "agent.md", problems, label),
            children,
            _prompt(directory / "recovery.md", problems),
            _prompt(directory / "failure.md", problems),
        )
    except Invalid as invalid:
        raise Invalid(*invalid.problems, *faults) from None
    if faults:
        raise Invalid(*faults)
    if children and node.recovery is not None:
        message = "a router has no loop to recover. Move this file to a leaf."
        problems.append(Problem(message, str(directory / "recovery.md")))
    if depth and node.failure is not None:
        message = "only the root's failure.md is used. Move it there."
        problems.append(Problem(message, str(directory / "failure.md"), warning=True))
    _check_default(node, problems)
    return node


def _prompt(path: Path, problems: list[Problem]) -> str | None:
    return read_prompt(path, problems) if os.path.lexists(path) else None


def _check_default(node: Node, problems: list[Problem]) -> None:
    fields, _, document = node.declaration
    if fields.default and not node.children:
        message = "only a directory with branches has a default. Remove it."
        problems.append(document.problem(("default",), message, warning=True))
    elif fields.default and fields.default not in node.children:
        message = f'unknown branch "{fields.default}".{suggest(fields.default, node.children)}'
        problems.append(document.problem(("default",), message))
    elif not fields.default and len(node.children) > 1:
        fix = f"Add default: with one of {', '.join(node.children)}."
        problems.append(document.problem((), f"no branch takes an unmatched answer. {fix}"))
