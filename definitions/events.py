"""The events that missions cause, and the patterns that select them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from remit.policies.frozen import Frozen
from remit.policies.problems import suggest

SOURCE = "missionservice"
PREFIX = f"{SOURCE}.events."
TYPES: Mapping[str, str] = {
    "report": f"{PREFIX}report_added",
    "plan": f"{PREFIX}plan_revised",
    "ask": f"{PREFIX}attention_asked",
    "resolved": f"{PREFIX}ask_resolved",
    "review": f"{PREFIX}review_pending",
    "ended": f"{PREFIX}status_changed",
}
"""By the kind of ledger entry that each tells of."""


class Event(Frozen):
    """The input of a chain that a trigger fires."""

    nid: int
    workspace_id: str
    type: str
    source: str = SOURCE
    subject: str
    time: datetime
    data: dict[str, Any]
    hop: int


def kinds_matching(pattern: str) -> list[str]:
    """`pattern` is a type, or a prefix that ends in `.*`. A bare `*` is no wildcard."""
    if pattern.endswith(".*"):
        return [kind for kind, name in TYPES.items() if name.startswith(pattern[:-1])]
    return [kind for kind, name in TYPES.items() if name == pattern]


def why_unmatched(pattern: str) -> str:
    fix = suggest(PREFIX + pattern.rpartition(".")[2], TYPES.values())
    if "*" in pattern:
        fix = f' For every event, write "{PREFIX}*".'
    return f'no event has the type "{pattern[:80]}".{fix}'
