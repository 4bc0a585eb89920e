"""Finds the files that define agents, and the name that each claims, without compiling any."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from remit.definitions.agent import PREFIX
from remit.definitions.declared.markdown import read_markdown
from remit.definitions.envelopes import SHIPPED
from remit.definitions.places import Tier, named, regular, walk
from remit.policies.documents import read_json
from remit.policies.problems import Invalid

CLAUDE_PREFIX = "claude-code-"


class Source(NamedTuple):
    name: str
    """Blank for a path that the user gave, whose file has not been read."""
    tier: Tier
    path: Path
    """A chain file, a Markdown file, or a tree's directory."""
    prefix: str = ""

    @property
    def label(self) -> str:
        return SHIPPED if self.tier == Tier.SHIPPED else str(self.path)


def is_tree(path: Path) -> bool:
    return os.path.lexists(path / "agent.md")


def is_markdown(path: Path) -> bool:
    return path.suffix.lower() == ".md" and path.name.lower() != "readme.md"


def chain_sources(directory: Path, tier: Tier) -> Iterator[Source]:
    """A file that does not load claims the name in its file name, so that firing it says why."""
    for name, path in named(directory, PREFIX):
        try:
            written = read_json(regular(path)).data["id"]
        except (Invalid, KeyError, TypeError):
            written = ""
        yield Source(str(written or name), tier, path)


def declared_sources(directory: Path, tier: Tier, prefix: str = "") -> Iterator[Source]:
    for path in walk(directory, enter=lambda inner: not is_tree(inner)):
        if is_tree(path) or is_markdown(path):
            try:
                name = read_markdown(path / "agent.md" if is_tree(path) else path).name
            except Invalid:
                name = ""
            yield Source(prefix + (name or path.name.removesuffix(".md")), tier, path, prefix)
