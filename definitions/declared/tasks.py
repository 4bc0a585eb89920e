"""The tasks that a declaration becomes, as the JSON of a chain file."""

import re
from collections.abc import Mapping
from typing import Any

from remit.definitions.declared.settings import Section
from remit.definitions.declared.tool_names import Reach
from remit.definitions.macros import found, uses_tools
from remit.definitions.toolsets import SETTINGS, granted

Json = dict[str, Any]

EXPLAIN = (
    "The work has stopped unfinished, and you have no tools now. In a few sentences, tell the "
    "person who gave you the task what was done, what went wrong, and what they could do next."
)
_BODY_MACRO = re.compile(r"\{\{\s*+(\w++)\s*+\}\}")


def fill(body: str, values: Mapping[str, str]) -> str:
    """Replaces the macros that only a declaration has."""
    return _BODY_MACRO.sub(lambda match: values.get(match[1], match[0]), body)


def mentions(body: str, macro: str) -> int:
    return _BODY_MACRO.findall(body).count(macro)


def with_facts(prompt: str) -> str:
    parts = [prompt]
    if not uses_tools(prompt):
        parts.append("Your tools, by toolset: {{tools}}")
    if not any(kind == "host" for kind, _ in found(prompt)):
        parts.append("The host is {{host:os}} on {{host:arch}}.")
    return "\n\n".join(filter(None, parts))


def model_config(settings: Section, role: str = "") -> Json:
    """`role` is blank, `alt_` or `router_`."""
    chain, retry = settings.chain, settings.chain.retry_policy.model_dump(exclude_defaults=True)
    for key in retry.keys() & {"initial_backoff", "max_backoff", "rate_limit_min_wait"}:
        retry[key] = f"{retry[key]:.9f}".rstrip("0").rstrip(".") + "s"
    config = {key: getattr(settings.routing, role + key) for key in ("model", "provider")}
    if role != "router_":
        config |= {"think": chain.think, "max_tokens": chain.max_tokens}
    return config | {"shift": chain.shift, "retry_policy": retry}


def tools_config(settings: Section, reach: Reach) -> Json:
    used = {toolset for toolset in SETTINGS if granted(reach.patterns, toolset)}
    if used & {"native-fs-browse", "native-git"}:
        used.add("local_fs")  # they keep to its directory and limits
    config = {
        "tools": reach.patterns,
        "hide_tools": sorted(set(reach.hidden)),
        "tools_policies": {k: v for k, v in settings.tools_policies.items() if k in used},
    }
    return {key: value for key, value in config.items() if value}


def model_task(task_id: str, handler: str, prompt: str, config: Json, settings: Section) -> Json:
    task: Json = {"id": task_id, "handler": handler, "system_instruction": prompt}
    if settings.chain.retry_on_failure:
        task["retry_on_failure"] = settings.chain.retry_on_failure
    return task | {"execute_config": config}


def loop(chat: Json, runner: str, tools: Json, rounds: int, fallback: str) -> list[Json]:
    """The chat task, and one that runs its calls. An answer ends the turn, even at the limit."""
    edge = f"{chat['id']}->{runner}"
    branches = [
        {"operator": "equals", "when": "executed", "goto": "end"},
        {
            "operator": "edge_traversed_at_least",
            "edge": edge,
            "when": str(rounds),
            "goto": fallback,
        },
        {"operator": "equals", "when": "tool_call", "goto": runner},
    ]
    back = [{"operator": "default", "goto": chat["id"]}]
    return [
        chat | {"transition": {"on_failure": fallback, "branches": branches}},
        {
            "id": runner,
            "handler": "execute_tool_calls",
            "execute_config": tools,
            "transition": {"on_failure": fallback, "branches": back},
        },
    ]


def routing(targets: Mapping[str, str], default: str) -> Json:
    branches = [{"operator": "equals", "when": label, "goto": to} for label, to in targets.items()]
    branches.append({"operator": "default", "goto": default})
    return {"transition": {"on_failure": default, "branches": branches}}
