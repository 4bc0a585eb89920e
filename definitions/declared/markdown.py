"""Splits a Markdown file into its front matter and its body, without reading the YAML."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from remit.definitions.places import regular
from remit.policies.documents import read_text
from remit.policies.problems import Invalid, Problem

_OPENING = re.compile(r"\s*+---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_NAME = re.compile(r"""^name *:[ \t]+["']?([^\n"'#>|]+)""", re.MULTILINE)


class Markdown(NamedTuple):
    source: str
    front: str | None
    """Led by as many empty lines as stand above it in the file, so that line numbers hold."""
    body: str

    @property
    def name(self) -> str:
        """The `name` field by a glance, or blank. Finding one agent must not parse them all."""
        found = _NAME.search(self.front or "")
        return slug(found[1]) if found else ""


def slug(name: str) -> str:
    return "-".join(name.split())


def read_markdown(path: Path) -> Markdown:
    # The body goes to a model, so a link must not pass off `.env` as a prompt.
    if not os.path.realpath(path).lower().endswith(".md"):
        raise Invalid(Problem("this links to a file that is not Markdown. Remove it.", str(path)))
    text = read_text(regular(path) if os.path.lexists(path) else path)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not (opening := _OPENING.match(text)):
        return Markdown(str(path), None, text.strip())
    above = opening[0].count("\n")
    if not (closing := _CLOSING.search(text, opening.end())):
        message = "the front matter is not closed. End it with a line of ---."
        raise Invalid(Problem(message, str(path), above))
    front = "\n" * above + text[opening.end() : closing.start()]
    return Markdown(str(path), front, text[closing.end() :].strip())
