"""The model settings that may hold a macro, and so are read only once it is expanded."""

import re
from typing import Literal, get_args

Think = Literal["auto", "off", "minimal", "low", "medium", "high", "xhigh"]

_LEVELS: dict[str, Think] = {level: level for level in get_args(Think)}
_LEVELS.update(dict.fromkeys(("true", "on", "yes", "1"), "high"))
_LEVELS.update(dict.fromkeys(("false", "no", "0", "none", "disable", "disabled"), "off"))
_LEVELS.update(dict.fromkeys(("", "default"), "auto"))


def parse_think(text: str) -> Think:
    if level := _LEVELS.get(text.strip().lower()):
        return level
    levels = ", ".join(get_args(Think))
    raise ValueError(f'"{text[:40]}" is not a level of thinking. Use one of: {levels}')


def parse_max_tokens(text: str) -> int | None:
    """`None`, for blank text or 0, leaves the cap to the provider."""
    if not re.fullmatch("[0-9]{0,9}", text.strip()):
        raise ValueError(f'"{text[:40]}" is not a count of tokens. Write digits only, like 16384')
    return int(text.strip() or 0) or None
