"""Tool names as providers take them: a letter first, no dots, at most 64 characters."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

_LEGAL = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


class WireNames:
    """A name on the wire does not depend on the order of the offers, so caches stay warm."""

    def __init__(self, offered: Sequence[tuple[str, str]]) -> None:
        self._wire: dict[str, str] = {}
        self._offered: dict[str, str] = {}
        uses = Counter(tool for _, tool in offered)
        for toolset, tool in sorted(offered):
            if uses[tool] == 1 and _LEGAL.fullmatch(tool):
                self._offer(f"{toolset}.{tool}", tool)
        for toolset, tool in sorted(offered):
            if (name := f"{toolset}.{tool}") not in self._wire:
                self._offer(name, self._first_free(name, f"{toolset}__{tool}"))

    def to_wire(self, name: str) -> str:
        """A past call to a tool that is not on offer never takes the name of one that is."""
        if name not in self._wire:
            bare, qualified = name.split(".", 1)[-1], name.replace(".", "__", 1)
            self._wire[name] = self._first_free(name, bare, qualified)
        return self._wire[name]

    def from_wire(self, name: str) -> str:
        return self._offered.get(name, name)

    def _offer(self, name: str, wire: str) -> None:
        self._wire[name], self._offered[wire] = wire, name

    def _first_free(self, name: str, *candidates: str) -> str:
        for candidate in candidates:
            if _LEGAL.fullmatch(candidate) and candidate not in self._offered:
                return candidate
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[-48:].lstrip("_0123456789") or "tool"
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
        return self._first_free(f"{name}.", f"{stem}_{digest}")
