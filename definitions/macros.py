"""Macros such as `{{var:model}}` and `{{date}}`: what a run knows before any task has output."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from remit.definitions.chain import spell_edge
from remit.definitions.layouts import format_time
from remit.policies.frozen import Frozen

MAX_TEXT = 16 << 20
"""The most characters that one expansion or rendering may produce."""

HOST_VARIABLES = frozenset(
    {"model", "provider", "think", "max_tokens"}
    | {f"{role}_{what}" for role in ("alt", "default") for what in ("model", "provider")}
)
"""These may be unset without error. They then expand to nothing, which means absent."""

MACRO = re.compile(
    r"\{\{\s*+(?:(?P<kind>var|date|now|edge_count|toolservice(?=:(?:list\s*+}|tools[\s}]))"
    r"|host(?=:(?:os|arch)\s*+})|chain(?=:id\s*+})):(?P<argument>[^{}]*+)"
    r"|(?P<bare>date|now|tools|host)\s*+)\}\}"
)

_MACHINE = os.uname().machine
_HOST = {
    "os": sys.platform,
    "arch": {"x86_64": "amd64", "aarch64": "arm64"}.get(_MACHINE, _MACHINE),
}


class TemplateError(ValueError):
    """A macro or template cannot be read or filled in. The text names it, and the fix."""


class Macros(Frozen):
    chain_id: str = ""
    variables: Mapping[str, str] = Field(default_factory=dict)
    started: datetime
    tools: Mapping[str, Sequence[str]] = Field(default_factory=dict)
    """Toolset to tool names, for this task."""
    edges: Mapping[str, int] = Field(default_factory=dict)
    """How often each edge, spelt `a->b`, was taken."""


def expand(text: str, macros: Macros, *, date_only: bool = False) -> str:
    """Unknown macros stay. With `date_only`, a bare `{{now}}` is the date."""
    size = len(text)

    def replace(match: re.Match[str]) -> str:
        nonlocal size
        value = _value(*_parts(match), macros, date_only)
        size += len(value)
        check_size(size)
        return value

    return MACRO.sub(replace, text)


def check_size(size: int) -> None:
    if size > MAX_TEXT:
        raise TemplateError(
            f"the text grows past {MAX_TEXT >> 20} Mi characters. Use less of it, as with trunc"
        )


def found(text: str) -> Iterator[tuple[str, str]]:
    """The kind and the argument of each macro."""
    return map(_parts, MACRO.finditer(text))


def edges_read(text: str) -> frozenset[str]:
    return frozenset(spell_edge(edge) for kind, edge in found(text) if kind == "edge_count")


def uses_tools(text: str) -> bool:
    return any(kind in ("tools", "toolservice") for kind, _ in found(text))


def alternatives(argument: str) -> tuple[list[str], str | None]:
    """`x|var:y|text` as the names to try, and the text to use when none is set."""
    first, *rest = argument.split("|")
    count = next((n for n, part in enumerate(rest) if not part.strip().startswith("var:")), None)
    names = [first, *(part.strip().removeprefix("var:") for part in rest[:count])]
    fallback = None if count is None else "|".join(rest[count:]).strip()
    return [_spelt(name) for name in names], fallback


def resolve(argument: str, variables: Mapping[str, str]) -> str:
    """The value of `{{var:argument}}`."""
    names, fallback = alternatives(argument)
    given = {_spelt(name): value for name, value in variables.items() if value}
    value = next((given[name] for name in names if name in given), fallback)
    if value is None and names[-1] not in HOST_VARIABLES:
        raise TemplateError(f'the variable "{names[0]}" is not set. Pass --var {names[0]}=VALUE')
    return value or ""


def compact(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _spelt(name: str) -> str:
    return name.strip().replace("-", "_")


def _parts(match: re.Match[str]) -> tuple[str, str]:
    return match["kind"] or match["bare"], (match["argument"] or "").strip()


def _value(kind: str, argument: str, macros: Macros, date_only: bool) -> str:
    match kind, argument.split():
        case "var", _:
            return resolve(argument, macros.variables)
        case "date" | "now", _:
            clock = "T15:04:05Z07:00" if kind == "now" and not date_only else ""
            return format_time(macros.started, argument or f"2006-01-02{clock}")
        case "edge_count", _:
            return str(macros.edges.get(spell_edge(argument), 0))
        case "host", _:
            return _HOST[argument] if argument else compact(_HOST)
        case "chain", _:
            return macros.chain_id
        case "toolservice", ["tools"]:
            return compact(sorted(macros.tools))
        case "toolservice", ["tools", toolset, *_]:
            return compact(sorted(macros.tools.get(toolset, ())))
    return compact({toolset: sorted(tools) for toolset, tools in macros.tools.items()})
