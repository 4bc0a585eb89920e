"""Durations as people write them: `90s`, `1h30m`, `7d`."""

import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,19}(?:\.\d{1,9})?|\.\d{1,9}) ?(ns|us|µs|ms|s|m|h|d) ?"
_LONGEST = 3650 * 86400


def parse_duration(text: str) -> float:
    """Seconds. Raises `ValueError` with the fix."""
    text = text.strip()
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_PART}){{1,8}}", text):
        raise ValueError(f'"{text[:40]}" is not a duration. Write it like 90s, 15m, 1h30m or 7d')
    seconds = float(sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text)))
    if seconds > _LONGEST:
        raise ValueError(f'"{text}" is too long. The longest duration is 3650d')
    return seconds


def format_duration(seconds: float) -> str:
    """The two largest units: `6d23h`, `1m30s`."""
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    left = round(seconds)
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, int(_UNITS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])
