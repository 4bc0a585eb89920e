"""The files that a line's words may name, wherever its `cd`s have led."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from remit.policies.containment import Root
from remit.policies.shell.options import basename, git_globals, parse
from remit.policies.shell.script import Command, Unreadable

MAX_PATHS = 4096
_MAX_DIRECTORIES = 64
_LONGEST_PATH = 4096

_NO_FILES = {"echo", "printf", "true", "false", ":"}
_GREP = ("-e", "-f", "-m", "-A", "-B", "-C", "-d", "--regexp", "--file", "--exclude", "--include")
_PATTERN_FIRST = {
    "grep": (*_GREP, "--exclude-dir"),
    "egrep": (*_GREP, "--exclude-dir"),
    "fgrep": (*_GREP, "--exclude-dir"),
    "rg": (*_GREP, "-g", "-t", "-T", "-r", "--glob", "--type", "--type-not"),
    "sed": ("-e", "-f", "--expression", "--file"),
    "awk": ("-F", "-v", "-f", "--file"),
    "jq": ("-f", "--from-file"),
}
_HISTORY = ("-S", "-G", "--grep", "--author", "--committer")
_TAKE_TEXT = {
    **dict.fromkeys(("git log", "git show", "git diff", "git shortlog"), _HISTORY),
    "git commit": ("-m", "--message"),
    "pytest": ("-k", "-m"),
    "jest": ("-t", "--testNamePattern"),
    "vitest": ("-t", "--testNamePattern"),
    "go": ("-run", "-skip", "-bench"),
}
_GIVE_PATTERN = ("-e", "--regexp", "--expression")
_GIVE_PATTERN_FILE = ("-f", "--file", "--from-file")
_EXCLUSION = re.compile(r"--exclude|--ignore|(?:--i?glob=|-g)?!|:[!^]|:\(exclude|(?!file)\w+://")
_LEAD_IN = re.compile(r"^-[a-zA-Z]|[=:@]")


class Directories:
    """Where a command may be running. A `cd` may fail or be skipped, so they only add up.

    Past a limit its methods raise `Unreadable`.
    """

    def __init__(self, root: Root, start: str) -> None:
        self._root = root
        self._all = {start: None}
        self._moves = 0
        self._given: set[str] = set()

    def paths(self, word: str) -> list[str]:
        paths = [word] if word.startswith("/") else [_join(place, word) for place in self._all]
        self._given.update(paths)
        if len(self._given) > MAX_PATHS:
            raise Unreadable(f"it names more than {MAX_PATHS} paths")
        return paths

    def enter(self, target: str) -> None:
        paths = self.paths(target)
        reached = [posixpath.normpath(path) for path in paths]
        # `cd` drops a `..` before it follows links, and `cd -P` and `git -C` after.
        physical = [self._root.locate(path).resolved for path in paths if ".." in path]
        existing = [p for p in reached + physical if os.path.isdir(_join(self._root.path, p))]
        self._all |= dict.fromkeys(existing or reached[-1:])
        self._moves += 1
        if max(self._moves, len(self._all)) > _MAX_DIRECTORIES:
            raise Unreadable(f"it changes directory more than {_MAX_DIRECTORIES} times")

    def follow(self, words: Sequence[str]) -> None:
        """Take in the command, if it is one that changes directory."""
        if words[0] in ("cd", "pushd"):
            # With no operand it goes home, which is outside the workspace.
            target = "".join(words[parse(words, ()).end :][:1]) or "/"
            if target != "-":
                self.enter(target)


def named_paths(commands: Iterable[Command], root: Root, cwd: str) -> list[str]:
    """Each path that a word could stand for. Raises `Unreadable` past a limit."""
    directories = Directories(root, cwd)
    paths: dict[str, None] = {}
    for command in commands:
        words = [word.text for word in command.words]
        named = [
            redirect.target.text
            for redirect in command.redirects
            if redirect.operator in ("<", "<>")
        ]
        name = basename(words[0]) if words else ":"
        if name == "git":
            for option, value in git_globals(words).options:
                if option == "-C":
                    directories.enter(value)
        if name == "ls":  # it reads a directory, but no file
            found = (p for word in words[1:] if word[:1] != "-" for p in directories.paths(word))
            paths.update(dict.fromkeys(p for p in found if os.path.isdir(_join(root.path, p))))
        elif name not in _NO_FILES:
            named += _file_words(name, words)
        for word in dict.fromkeys(named):
            for candidate in _candidates(word):
                paths.update(dict.fromkeys(directories.paths(candidate)))
                if name == "git" and ":" in word:  # `HEAD:x` counts from the top
                    paths[candidate] = None
        if words:
            directories.follow(words)
    return list(paths)


def _file_words(name: str, words: Sequence[str]) -> Sequence[str]:
    """A search's pattern and the value of `--exclude` are no files."""
    if name == "git":
        words = words[git_globals(words).end :]
        name = "grep" if words[:1] == ["grep"] else " ".join([name, *words[:1]])
    elif words[1:3] == ["-m", "pytest"] and name.startswith("python"):
        name, words = "pytest", words[2:]
    if name not in _PATTERN_FIRST:
        return list(_without_values(words[1:], ("--exclude", *_TAKE_TEXT.get(name, ()))))
    parsed = parse(words, _PATTERN_FIRST[name], anywhere=True)
    has_pattern = parsed.has(*_GIVE_PATTERN, *_GIVE_PATTERN_FILE)
    data = (*_GIVE_PATTERN, "--exclude", "--exclude-dir")
    values = [value for option, value in parsed.options if value and option not in data]
    return values + [words[at] for at in parsed.operands[0 if has_pattern else 1 :]]


def _without_values(words: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from rest
        elif word in options:
            next(rest, None)
        elif word[:2] not in options and word.partition("=")[0] not in options:
            yield word


def _candidates(word: str) -> Iterator[str]:
    """The word, and what follows the mark in `--file=x`, `HEAD:x`, `@x` and `-fx`."""
    if not word or len(word) > _LONGEST_PATH or "\0" in word or _EXCLUSION.match(word):
        return
    if not word.startswith("-"):
        yield word
    elif "=" not in word and (len(word) < 4 or word[1] == "-"):
        return  # a bare option
    for match in islice(_LEAD_IN.finditer(word), 4):
        if rest := word[match.end() :]:
            yield rest


def _join(directory: str, path: str) -> str:
    return path if directory == "." or path.startswith("/") else f"{directory}/{path}"
