"""Settles a declaration's keys. A field that narrows an agent is never lost to a slip."""

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from remit.definitions.declared.mcp import is_unused
from remit.policies.documents import Document, Place
from remit.policies.problems import Problem
from remit.policies.toolsets import FOREIGN, TOOLS, TOOLSET_OF

_NARROWING = {
    "tools": "tools",
    "allowedtools": "tools",
    "disallowedtools": "disallowedTools",
    "posture": "posture",
    "permissionmode": "permissionMode",
    "maxturns": "maxTurns",
}
# A blank one of these could mean all or nothing, so it is refused. Other blanks mean absent.
_NEVER_BLANK = ("name", "description", "tools", "posture")
_UNUSED = "remit does not use this field."
_LIKE_A_FIELD = re.compile(r"([^\w#]*+)(\w[\w -]{0,39})[\"']? *+[:=]\W*+([\w-]*)")
_BLOCK = re.compile(r"^description *:\s+[|>]|</example>", re.MULTILINE)
_TOOL_WORDS = {name.lower() for name in (*FOREIGN, *TOOLS, *TOOLSET_OF)}


def plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def settle_keys(document: Document, fields: Iterable[str]) -> Iterator[Problem]:
    """Leaves only the keys `fields` in the data."""
    data = document.data
    known = {plain(key): key for key in fields} | _NARROWING
    for key in [key for key in data if key not in known.values()]:
        value = data.pop(key)
        if (meant := known.get(plain(key))) and meant not in data:
            data[meant] = value
            yield document.problem((key,), f'read as "{meant}". Spell it so.', warning=True)
        elif meant in _NARROWING.values():
            yield document.problem((key,), f'this repeats "{meant}". Keep one.')
        elif (near := _narrowing(key)) and near not in data:
            yield document.problem((key,), f'unknown field. Did you mean "{near}"?')
        else:
            yield document.problem((key,), _UNUSED, warning=True)
    yield from _swallowed(document)
    for place, server in _servers(("mcpServers",), data.get("mcpServers")):
        for key in list(filter(is_unused, server)):
            del server[key]
            yield document.problem((*place, key), _UNUSED, warning=True)
    for key in [key for key, value in data.items() if value == "" and key not in _NEVER_BLANK]:
        del data[key]


def _narrowing(key: str) -> str:
    """The narrowing field that `key` spells or nearly spells, or blank."""
    if plain(key) == "permissions":  # another product's field, and no slip for permissionMode
        return ""
    near = difflib.get_close_matches(plain(key)[:40], _NARROWING, 1, 0.8)
    return _NARROWING[near[0]] if near else ""


def _swallowed(document: Document) -> Iterator[Problem]:
    """The lines that read like a narrowing field, and are part of another field."""
    starts = {line: place[0] for place, line in document.lines.items() if len(place) == 1}
    variables = {
        line for place, line in document.lines.items() if place[-2:-1] in (("env",), ("headers",))
    }
    is_block, owner = bool(_BLOCK.search(document.text)), None
    for number, line in enumerate(document.text.split("\n"), 1):
        owner = starts.get(number, owner)
        found = number not in starts and number not in variables and _LIKE_A_FIELD.match(line)
        if not found or not (field := _narrowing(found[2])):
            continue
        is_prose, word = is_block and owner == "description", found[3].lower()
        if is_prose and found[1].strip() in ("-", "*", "+"):
            continue
        names_a_tool = not word or word in _TOOL_WORDS or word.startswith("mcp__")
        harmless = field in document.data or (is_prose and field == "tools" and not names_a_tool)
        fix = f"Start it at the margin, as {field}: …"
        message = f'"{found[2].strip()}" stands inside another field. {fix}'
        yield Problem(message, document.source, number, warning=harmless)


def _servers(place: Place, value: Any) -> Iterator[tuple[Place, dict[str, Any]]]:
    if isinstance(value, list):
        for n, item in enumerate(value):
            yield from _servers((*place, n), item)
    elif isinstance(value, dict):
        yield from (
            ((*place, k), server) for k, server in value.items() if isinstance(server, dict)
        )
