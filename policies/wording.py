"""Text on its way into a rule or a reason."""

import json


def shown(text: str) -> str:
    """Text from a call, made fit for one line of a reason."""
    cut = text if len(text) <= 120 else text[:119] + "…"
    return f'"{cut}"' if cut.isprintable() else json.dumps(cut)


def entries(value: str) -> list[str]:
    """The members of a comma list."""
    return [entry.strip() for entry in value.split(",") if entry.strip()]
