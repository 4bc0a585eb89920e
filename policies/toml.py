"""Reads TOML, and says on which line a key stands."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from remit.policies.documents import MAX_NESTING, Document, Place, read_text
from remit.policies.problems import Invalid, Problem

_TEXT = (
    r'''"""(?>(?:[^"\\]++|\\.|"(?!""))*)(?:"{3,5})?|"(?>(?:[^"\\\n]++|\\.)*)"?|'''
    r"""'''(?>(?:[^']++|'(?!''))*)(?:'{3,5})?|'[^'\n]*+'?|#[^\n]*+"""
)
_TOKEN = re.compile(_TEXT + r"""|[\[\]{},=.\n]|[^\s\[\]{},=."'#]++""", re.DOTALL)
_WHERE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_FIXES = {
    "Invalid value": "Put text in straight quotes, and write true and false in lower case.",
    "Cannot overwrite": "The key is repeated: keep one.",
    "Cannot declare": "The table is repeated: keep one.",
    "Duplicate inline": "Keep one.",
    "Expected '='": "Write key = value.",
    "Unescaped": "Write a backslash as \\\\, or put the text in single quotes.",
    "Illegal character": "Close the quotes on the same line.",
    "Unclosed": "A comma or a closing bracket is missing.",
    "Invalid initial character": "Keep a {…} table on one line, with no trailing comma.",
}


class TomlDocument(Document):
    @cached_property
    def lines(self) -> Mapping[Place, int]:
        found: dict[Place, int] = {}
        for place, line in _places(self.text):
            for length in range(1, len(place) + 1):
                found.setdefault(place[:length], line)
        return found


def read_toml(path: Path) -> Document:
    return parse_toml(read_text(path), str(path))


def parse_toml(text: str, source: str) -> Document:
    if _too_deep(text):
        raise Invalid(Problem(f"nested deeper than {MAX_NESTING} levels. Flatten it.", source))
    try:
        return TomlDocument(source, text, tomllib.loads(text))
    except ValueError as error:
        where, cause = _WHERE.search(str(error)), _WHERE.sub("", str(error))[:120]
    line = int(where[1]) if where and where[1] else text.rstrip().count("\n") + 1
    column = f" at column {where[2]}" if where and where[2] else ""
    fix = next((fix for start, fix in _FIXES.items() if cause.startswith(start)), "Correct it.")
    cause = cause[:1].lower() + cause[1:]
    raise Invalid(Problem(f"not valid TOML{column} ({cause}). {fix}", source, line))


def _too_deep(text: str) -> bool:
    """Checked on the text, because the reader takes quadratic time over one long dotted key."""
    bare = re.sub(_TEXT, "", text, flags=re.DOTALL)
    depths = accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[\[\]{}]", bare))
    dots = (part.count(".") for part in re.split("[\n=,]", bare))
    return max(depths, default=0) > MAX_NESTING or max(dots) > MAX_NESTING


def _places(text: str) -> Iterator[tuple[Place, int]]:
    """Each table, key and list item of valid TOML, with its line."""
    table: Place = ()
    place: Place = ()
    last_item: dict[Place, int] = {}
    opened: list[tuple[str, Place]] = []
    key: list[str] = []
    line, state, brackets = 1, "key", 0
    for token in _TOKEN.findall(text):
        if token == "\n" and not opened:
            state = "key"
        elif token in ("\n", ".") or token.startswith("#"):
            pass
        elif state == "key" and token == "[":
            brackets += 1
        elif state == "key" and token == "]":
            table = _table(key, last_item, appends=brackets == 2)
            yield table, line
            key, brackets, state = [], 0, "value"
        elif token == "=":
            place = (*(opened[-1][1] if opened else table), *key)
            yield place, line
            key, state = [], "value"
        elif token in ("]", "}"):
            del opened[-1:]
            state = "value"
        elif state == "key":
            key.append(next(iter(tomllib.loads(f"{token}=0"))) if token[0] in "\"'" else token)
        elif token == ",":
            state = "item" if opened[-1][0] == "[" else "key"
        else:
            if state == "item":
                parent = opened[-1][1]
                last_item[parent] = last_item.get(parent, -1) + 1
                place, state = (*parent, last_item[parent]), "value"
                yield place, line
            if token in ("[", "{"):
                opened.append((token, place))
                state = "item" if token == "[" else "key"
        line += token.count("\n")


def _table(key: list[str], last_item: dict[Place, int], appends: bool) -> Place:
    place: Place = ()
    for count, part in enumerate(key, 1):
        place = (*place, part)
        if appends and count == len(key):
            last_item[place] = last_item.get(place, -1) + 1
        if place in last_item:
            place = (*place, last_item[place])
    return place
