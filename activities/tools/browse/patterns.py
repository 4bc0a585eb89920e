"""Patterns that a model or a repository wrote. None of them may hang the worker."""

import functools
import math
import re
from collections.abc import Iterable
from itertools import groupby

import regex
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from remit.activities.tools.tool import ToolError
from remit.policies.globs import expand

MATCH_SECONDS = 2.0
MAX_PATTERN_CHARS = 4096

_MAX_UNROLLED = 500_000
_ESCAPE = re.compile(r"\\.", re.DOTALL)
# Recursion eats memory faster than a timeout ends it. Comments and verbose mode hide repeats.
_UNSUPPORTED = re.compile(r"\(\?(?:[R\d&+#]|-\d|P[>&]|[-\w]*x)")
_REPEAT = re.compile(r"(\)?)(?:\{(\d+)|\+)")


def compile_regex(pattern: str, by_line: bool = True) -> regex.Pattern[str]:
    bare = _ESCAPE.sub("e", pattern)
    if _UNSUPPORTED.search(bare) or r"\g<" in pattern:
        raise ToolError("recursion, comments and verbose mode are not supported in pattern")
    # Compiling has no timeout, and writes out every repeat that must occur.
    repeats = [(group, int(count or 1) + 1) for group, count in _REPEAT.findall(bare)]
    nested = math.prod(count for group, count in repeats if group)
    single = max((count for group, count in repeats if not group), default=1)
    if nested * (single + len(pattern)) > _MAX_UNROLLED:
        raise ToolError("pattern has too many repeats. Use * in place of + or of large counts")
    try:
        return regex.compile(pattern, regex.MULTILINE * by_line, cache_pattern=False)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise ToolError(
            f"pattern is not a valid regular expression: {error}. For literal text, leave regex off"
        ) from None


class Globs:
    """Patterns in the syntax of `.gitignore`, matched against one entry and not its parents.

    pathspec translates each. Its own matching loops over them in Python, and has no timeout.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self._runs: list[tuple[bool, bool, regex.Pattern[str]]] = []
        """The last first: whether it includes, whether it is for the name alone, the pattern."""
        for includes, run in groupby(filter(None, map(_translate, lines)), lambda one: one[0]):
            for by_name, same in groupby(sorted(run), lambda one: one[1]):
                joined = "|".join(source for _, _, source in same)
                self._runs.insert(0, (includes, by_name, regex.compile(joined, regex.DOTALL)))

    def match(self, path: str, name: str) -> bool | None:
        """What the last matching pattern says. For a directory, both arguments end in a slash."""
        for includes, by_name, pattern in self._runs:
            if pattern.fullmatch(name if by_name else path, timeout=MATCH_SECONDS):
                return includes
        return None


@functools.lru_cache(maxsize=128)
def ignore_file(text: str) -> Globs:
    return Globs(text.replace("\r\n", "\n").split("\n"))


def file_glob(pattern: str) -> Globs:
    try:
        globs = expand(pattern.removeprefix("./"))
    except ValueError as error:
        raise ToolError(f"pattern: {error}") from None
    if sum(map(len, globs)) > 4 * MAX_PATTERN_CHARS:
        raise ToolError("pattern has too many alternatives. Split it")
    # Only an ignore file has comments and exceptions.
    return Globs(re.sub(r"^[#!]", r"\\\g<0>", glob) for glob in globs)


def _translate(line: str) -> tuple[bool, bool, str] | None:
    includes = not line.startswith("!")
    glob = line.removeprefix("!")
    glob = glob if glob.endswith("\\ ") else glob.rstrip(" ")
    if line.startswith("#") or not glob.strip("/") or len(glob) > MAX_PATTERN_CHARS:
        return None
    by_name = "/" not in glob.removesuffix("/")
    # pathspec leaves it to a prefix match that these take in all that lies below.
    glob = re.sub(r"(^|/)\*\*(/?)$", r"\1**/*\2", glob)
    try:
        source, _ = GitIgnoreSpecPattern.pattern_to_regex("/" + glob.removeprefix("/"))
        if not source:
            return None
        source = source.replace("?P<ps_d>", "?:")
        regex.compile(source, cache_pattern=False)
    except (ValueError, regex.error):
        return None  # as git does with a pattern that it cannot read
    return includes, by_name, source[1:] if source.startswith("^") else f".*{source}"
