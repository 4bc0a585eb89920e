"""Draws a chain as a Mermaid flowchart."""

import re

from remit.definitions.chain import Branch, Chain

_SHAPES = {"route": "{%s}", "execute_tool_calls": "[[%s]]", "tools": "[[%s]]"}


def mermaid(chain: Chain) -> str:
    """Nodes are numbered, so no id of the author's is ever read as Mermaid's syntax."""
    nodes = {task.id: f"t{n}" for n, task in enumerate(chain.tasks)}
    shapes, arrows = ["start((start))"], ["start --> t0"]
    for task in chain.tasks:
        node, transition = nodes[task.id], task.transition
        label = f'"{_escape(task.id)}<br>{task.handler}"'
        shapes.append(node + _SHAPES.get(task.handler, "[%s]") % label)
        if task.handler != "raise_error":
            for branch in transition.branches or (Branch(operator="default"),):
                text = _condition(branch, alone=len(transition.branches) < 2)
                arrow = f'-->|"{_escape(text)}"|' if text else "-->"
                arrows.append(f"{node} {arrow} {nodes.get(branch.goto, 'done')}")
        if transition.on_failure:
            arrows.append(f'{node} -.->|"failure"| {nodes[transition.on_failure]}')
    if any(arrow.endswith(" done") for arrow in arrows):
        shapes.append('done(("end"))')
    return "\n    ".join(["flowchart TD", *shapes, *arrows]) + "\n"


def _condition(branch: Branch, alone: bool) -> str:
    match branch.operator:
        case "default":
            return "" if alone else "otherwise"
        case "equals":
            return branch.when or "empty"
        case "edge_traversed_at_least":
            return f"{branch.edge.replace('->', ' to ')} taken {branch.when} times"
    return f"{branch.operator.replace('_', ' ')} {branch.when}"


def _escape(text: str) -> str:
    return re.sub(r"[^\w .,-]", lambda match: f"#{ord(match[0])};", text)
