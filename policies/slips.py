"""Names and values in a rule that load, but will not match what their author meant."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from remit.policies.documents import Place
from remit.policies.envelope import Condition, Rule
from remit.policies.globs import expand, wild_ahead_of_globstar
from remit.policies.hosts import canonical
from remit.policies.problems import suggest
from remit.policies.toolsets import FOREIGN, RETIRED, TOOLS, TOOLSET_OF
from remit.policies.wording import entries, shown

_ANY = ("", "*")
_COMMAND_LISTS = ("command_blacklist", "command_ask_always", "command_prefix_allowlist")
_TOOL_NAMES = {**{tool: tool for tool in TOOLSET_OF}, **{k.lower(): v for k, v in FOREIGN.items()}}
_TOOLSET_NAMES = {
    **{name: TOOLSET_OF[tool] for name, tool in _TOOL_NAMES.items()},
    **{name: name for name in TOOLS},
    **RETIRED,
    "shell": "local_shell",
}
_OTHER_KEYS = {"file_path": "path", "file": "path", "filename": "path", "cmd": "command"}
_ONLY_TEXT = re.compile(r"\\.|\[[^\]]*\]")


class Slip(NamedTuple):
    place: Place
    """Within the rule."""
    message: str


def slips_in(rule: Rule) -> Iterator[Slip]:
    """A name with a partial wildcard is left to the caller."""
    if "*" not in rule.tools and rule.tools not in ("", *TOOLS):
        yield from _in_name("tools", rule.tools, _TOOLSET_NAMES)
    if "*" not in rule.tool and rule.tool:
        yield from _in_tool(rule)
    for condition in rule.when:
        yield from _in_key(rule, condition.key)
        yield from _in_value(condition)


def _in_name(key: str, name: str, known: Mapping[str, str]) -> Iterator[Slip]:
    toolset, dot, tool = name.partition(".")
    if "," in name or name != name.strip():
        yield Slip((key,), f"{shown(name)} matches nothing. Write one bare name a rule.")
    elif dot and toolset in TOOLS:
        fix = f'Write "{toolset}" as "tools" and {shown(tool)} as "tool".'
        yield Slip((key,), f"{shown(name)} matches nothing. {fix}")
    elif meant := _nearest(name, known):
        yield Slip((key,), f'{shown(name)} is not built in. Did you mean "{meant}"?')


def _in_tool(rule: Rule) -> Iterator[Slip]:
    toolset, tool = rule.tools, rule.tool
    if toolset not in TOOLS:
        if tool not in TOOLSET_OF:
            yield from _in_name("tool", tool, _TOOL_NAMES if toolset in _ANY else {})
    elif tool in TOOLS[toolset]:
        if toolset == "mission" and tool != "mission_start" and rule.action != "allow":
            yield Slip(("tool",), f"no envelope judges {tool}. Remove the rule.")
    elif sure := list(_in_name("tool", tool, {})):
        yield from sure
    # `files.read` compiles to a rule under list_dir's old name, beside one under its new name.
    elif (toolset, tool) != ("local_fs", "list_dir"):
        meant = _nearest(tool, _TOOL_NAMES)
        fix = f' Did you mean "{meant}"?' if meant else suggest(tool, TOOLS[toolset])
        if meant and TOOLSET_OF[meant] != toolset:
            fix = f' Write "{meant}" under the toolset "{TOOLSET_OF[meant]}".'
        yield Slip(("tool",), f"{toolset} has no tool {shown(tool)}.{fix}")


def _in_key(rule: Rule, key: str) -> Iterator[Slip]:
    reached = [(name, tool) for tool, name in TOOLSET_OF.items() if rule.applies_to(name, tool)]
    keys = {argument for name, tool in reached for argument in TOOLS[name][tool]}
    if any(name == "native-git" for name, _ in reached):
        keys.add("path")  # implied by `paths` and `ref`
    if not keys or key in keys or rule.tools == "mission":
        return
    meant = _nearest(
        key, {k: v for k, v in _OTHER_KEYS.items() if v in keys} | {k: k for k in keys}
    )
    if meant or rule.tools in TOOLS or rule.tool in TOOLSET_OF:
        fix = f' Did you mean "{meant}"?' if meant else suggest(key, keys)
        message = f"no built-in tool of this rule has an argument {shown(key)}.{fix}"
        yield Slip((), message)


def _in_value(condition: Condition) -> Iterator[Slip]:
    op, value = condition.op, condition.value
    if (op == "glob" and not value) or (op in ("host", *_COMMAND_LISTS) and not entries(value)):
        message = f"the {op} condition has no value, so the rule never applies. Give it one."
        yield Slip((), message)
    elif op == "glob":
        yield from _in_glob(value)
    elif op == "host":
        for name in entries(value):
            if not canonical(name):
                fix = "Write a bare name: it covers its subdomains."
                yield Slip((), f"{shown(name)} matches no host. {fix}")
    elif op in _COMMAND_LISTS:
        for entry in entries(value):
            if re.search(r"^\S*\(|\*", entry):
                fix = "Write the command's first words alone: more may follow them."
                yield Slip((), f"{shown(entry)} is plain text, not a pattern. {fix}")


def _in_glob(value: str) -> Iterator[Slip]:
    patterns = expand(value)
    if any("," in _ONLY_TEXT.sub("", pattern) for pattern in patterns):
        fix = "Write {a,b} for either, or \\, for a comma."
        yield Slip((), f"in {shown(value)} the comma is part of one path. {fix}")
    elif wild_ahead_of_globstar(value):
        message = f"in {shown(value)} a wildcard ahead of ** is plain text. Spell out the names."
        yield Slip((), message)
    if any(pattern.endswith("/") for pattern in patterns):
        message = f"{shown(value)} matches a directory but nothing in it. End it with /**."
        yield Slip((), message)


def _nearest(name: str, known: Mapping[str, str]) -> str:
    import difflib

    near = difflib.get_close_matches(name.lower()[:100], known, 1, 0.8)
    return known[near[0]] if near else ""
