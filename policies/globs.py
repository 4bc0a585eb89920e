"""Path patterns: `{a,b}`, `*`, `?`, `[…]` and `**`."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from remit.policies.containment import under

MAX_EXPANSIONS = 4095
MAX_LENGTH = 8192
MAX_EXPANDED_LENGTH = 128 << 10
SYSTEM_DIRECTORIES = "/{etc,usr,bin,sbin,boot,lib,lib64,opt,System}/**"
"""The shipped wall's one rooted pattern. It alone spares a workspace that lies under it."""

_BRACE = re.compile(r"\\.|[{},]|[^{},\\]+|\\", re.DOTALL)
_PIECE = re.compile(r"\\(.)|\[([!^]?)(\]?[^\]]*)\]|(.)", re.DOTALL)
_WILD = re.compile(r"(?<!\\)[*?\[{]")
_SEGMENTS = "(?:[^/]*+/)*"


def expand(pattern: str) -> list[str]:
    """The brace-free patterns that `pattern` stands for. Raises `ValueError` with the fix."""
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"the glob is longer than {MAX_LENGTH} characters. Split it")
    outer: list[tuple[list[str], list[str]]] = []
    finished: list[str] = []
    current = [""]
    for token in _BRACE.findall(pattern):
        if token == "{":
            outer.append((finished, current))
            finished, current = [], [""]
        elif token == "," and outer:
            finished, current = finished + current, [""]
        elif token == "}":
            if not outer:
                raise ValueError('the glob has a "}" that closes nothing. Remove it')
            choices = finished + current
            finished, heads = outer.pop()
            if len(finished) + len(heads) * len(choices) > MAX_EXPANSIONS:
                raise ValueError(f"the glob has over {MAX_EXPANSIONS} expansions. Split it")
            current = [head + choice for head in heads for choice in choices]
        else:
            current = [head + token for head in current]
        if sum(map(len, current)) > MAX_EXPANDED_LENGTH:
            raise ValueError(f"the glob expands to over {MAX_EXPANDED_LENGTH} characters. Split it")
    if outer:
        raise ValueError('the glob has a "{" that is never closed. Add the "}"')
    return current


def escape(path: str) -> str:
    """A pattern that matches `path` alone."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)


def wild_ahead_of_globstar(pattern: str) -> bool:
    """Whether a wildcard stands ahead of a `**`, where it is only text."""
    return any(_WILD.search(p.rpartition("**")[0].replace("**", "")) for p in expand(pattern))


class Glob:
    """Matches normalised paths: relative ones inside the workspace, absolute ones outside."""

    def __init__(self, patterns: Iterable[str], spares_workspace: bool = False) -> None:
        self._spares_workspace = spares_workspace
        self.patterns = tuple(dict.fromkeys(posixpath.normpath(p) for p in patterns if p))
        self._rooted = tuple(p for p in self.patterns if p.startswith("/"))
        self._needle = "" if self._rooted else _shared_text(self.patterns)

    def matches(self, path: str, workspace: str = "") -> bool:
        if self._needle not in path:
            return False
        if self._regex.fullmatch(_slashed(path)):
            return True
        if self._rooted and workspace and not path.startswith("/"):
            reaching = _reaching(self._rooted, workspace if self._spares_workspace else "")
            return reaching.matches(_absolute(path, workspace))
        return False

    def which(self, path: str, workspace: str = "") -> str:
        """The pattern that matches `path`."""
        return next(p for p in self.patterns if glob_of(p).matches(path, workspace))

    def covers(self, directory: str, workspace: str = "") -> bool:
        """Whether everything under `directory` surely matches."""
        return self._trees.matches(directory, workspace)

    def touches(self, directory: str, workspace: str = "") -> bool:
        """Whether anything under `directory` might match."""
        places = {directory, _absolute(directory, workspace)}
        return "." in places or any(
            not stem or under(stem, place) or under(place, stem)
            for stem in self._stems
            for place in places
        )

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        # Patterns that match at any depth share one scan of the path.
        deep = [_translate(p[3:]) for p in self.patterns if p.startswith("**/")]
        choices = [_translate(p) for p in self.patterns if not p.startswith("**/")]
        if deep:
            choices.append(f"{_SEGMENTS}(?:{'|'.join(deep)})")
        return re.compile("|".join(choices or ["(?!)"]), re.DOTALL)

    @cached_property
    def _trees(self) -> "Glob":
        trees = (p for p in self.patterns if p == "**" or p.endswith("/**"))
        return Glob(trees, self._spares_workspace)

    @cached_property
    def _stems(self) -> set[str]:
        return {posixpath.dirname(re.split(r"[*?\[\\]", p)[0]) for p in self.patterns}


@lru_cache(maxsize=4096)
def glob_of(pattern: str) -> Glob:
    return Glob(expand(pattern), spares_workspace=pattern == SYSTEM_DIRECTORIES)


@lru_cache(maxsize=4096)
def _reaching(rooted: tuple[str, ...], spared: str) -> Glob:
    """The rooted patterns, less those that take in the parent of the `spared` workspace."""
    parent = posixpath.dirname(spared)
    return Glob(p for p in rooted if not (spared and glob_of(p).covers(parent)))


def _shared_text(patterns: Sequence[str]) -> str:
    """Text that every matching path holds, which is far quicker to look for."""
    runs = [set(re.split(r"[*?/]", re.split(r"[\[\\]", pattern)[0])) for pattern in patterns]
    return max(set.intersection(*runs), key=len, default="") if runs else ""


def _absolute(path: str, workspace: str) -> str:
    return posixpath.normpath(posixpath.join(workspace, path))


def _slashed(path: str) -> str:
    """Each segment followed by a slash, so that the workspace itself is no segment at all."""
    return "" if path == "." else path.rstrip("/") + "/"


def _translate(pattern: str) -> str:
    *heads, tail = re.split(r"(?<!\\)\*\*+", _slashed(pattern))
    regex = skip = ""
    for text, rest in zip(heads, [*heads[1:], tail][: len(heads)], strict=True):
        text = text[1:] if skip == _SEGMENTS else text
        literal = re.escape(re.sub(r"\\(.)", r"\1", text))
        # Text between two `**` is taken where it first occurs, so nothing backtracks over it.
        regex += f"(?>{skip}?{literal})" if skip else literal
        skip = _SEGMENTS if text[-1:] in ("", "/") and rest.startswith("/") else ".*"
    tail = tail[1:] if skip == _SEGMENTS else tail
    return regex + skip + "/".join(map(_segment, tail.split("/")))


def _segment(pattern: str) -> str:
    runs = [""]
    for escaped, negated, members, plain in _PIECE.findall(pattern):
        if plain == "*":
            runs.append("")
        elif plain == "?":
            runs[-1] += "[^/]"
        elif plain or escaped:
            runs[-1] += re.escape(plain or escaped)
        else:
            runs[-1] += _one_of(members, bool(negated))
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:-1]) + "[^/]*" + runs[-1]


def _one_of(members: str, negated: bool) -> str:
    spans = [(a, b or a) for a, b in re.findall(r"\\?(.)(?:-\\?(.))?", members, re.DOTALL)]
    inner = "".join(f"{re.escape(a)}-{re.escape(b)}" for a, b in spans if a <= b)
    if negated:
        return f"[^/{inner}]"
    return f"(?!/)[{inner}]" if inner else "(?!)"
