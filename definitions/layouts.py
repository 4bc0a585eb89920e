"""Formats a time by a Go layout, which spells out how 2006-01-02 15:04:05 -0700 would look."""

import re
from datetime import datetime

_STRFTIME = {
    "January": "%B",
    "Jan": "%b",
    "Monday": "%A",
    "Mon": "%a",
    "2006": "%Y",
    "06": "%y",
    "01": "%m",
    "1": "%-m",
    "002": "%j",
    "02": "%d",
    "_2": "%e",
    "2": "%-d",
    "15": "%H",
    "03": "%I",
    "3": "%-I",
    "04": "%M",
    "4": "%-M",
    "05": "%S",
    "5": "%-S",
    "PM": "%p",
    "pm": "%P",
    "MST": "%Z",
}
_ELEMENT = re.compile(
    r"[Z-]07(?::00:00|:00|0000|00)?|[.,](?:0{1,9}|9{1,9})(?![0-9])"
    r"|January|Monday|(?:Jan|Mon)(?![a-z])|MST|PM|pm|2006|002|_2(?!006)|0[1-6]|15|[1-5]"
)


def format_time(time: datetime, layout: str) -> str:
    return _ELEMENT.sub(lambda match: _element(time, match.group()), layout)


def _element(time: datetime, element: str) -> str:
    if element in _STRFTIME:
        return time.strftime(_STRFTIME[element])
    mark, digits = element[0], element[1:]
    if mark in ".,":
        fraction = mark + f"{time.microsecond:06}000"[: len(digits)]
        return fraction if digits[0] == "0" else fraction.rstrip("0").rstrip(mark)
    if mark == "Z" and not time.utcoffset():
        return "Z"
    offset = (time.strftime("%z") or "+0000") + "00"
    parts = [offset[:3], offset[3:5], offset[5:7]][: len(digits.replace(":", "")) // 2]
    return (":" if ":" in digits else "").join(parts)
