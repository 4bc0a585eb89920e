"""Text on its way into a rule or a reason."""

import json
from typing import Any


def as_text(value: Any) -> str:
    """An argument as rules compare it: `true`, `3`. An absent one is empty."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return {None: "", True: "true", False: "false"}[value]
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, ensure_ascii=False, default=str)


def shown(text: str) -> str:
    """Text from a call, made fit for one line of a reason."""
    cut = text if len(text) <= 120 else text[:119] + "…"
    return f'"{cut}"' if cut.isprintable() else json.dumps(cut)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def entries(value: str) -> list[str]:
    """The members of a comma list."""
    return [entry.strip() for entry in value.split(",") if entry.strip()]
