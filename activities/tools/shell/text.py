"""What the text of a shell call says: its programs, the files that it names, its mistakes."""

import os
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from remit.activities.tools.tool import ToolError
from remit.policies.shell.invocation import Analysis, Invocation

_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?>(?:[^"\\]++|\\.)*)\"""", re.DOTALL)
_SYNTAX = re.compile(
    r"&&|\|\||\$\(|`|\n|;(?=\s|$)|(?<!\S)(?:[|&](?!\S)|[12&]?>|<)|^[A-Za-z_]\w*+=|^(?:cd|export) "
)
_UNQUOTE = str.maketrans("", "", "'\"\\")
_GIT_READS = ("status", "log", "diff", "show")
# Spelt out in full, since one more option (`-v`, `-p`, `-S`) would tell what a file holds.
_LISTING = re.compile(
    r"cd [\w./-]+|git status(?: (?:-s|-b|-sb|--short|--branch|--porcelain))*"
    r"|git log(?: (?:--oneline|--graph|--decorate|--all|-\d+|-n ?\d+))*"
)
_MOST_DIRECTORIES = 32


class CommandText:
    def __init__(self, args: Mapping[str, Any]) -> None:
        self._args, self._invocation = args, Invocation(args)

    @cached_property
    def whole(self) -> str:
        return f"{self._invocation.line()}\n{self._invocation.stdin}"

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._args)

    def argv(self) -> list[str]:
        try:
            argv = self._invocation.argv()
        except ValueError as error:
            raise ToolError(str(error)) from None
        for text in (self._args["command"], self._args["args"]):
            if self._invocation.shell or not isinstance(text, str):
                continue
            # Among arguments, `NAME=value` and `cd` are ordinary words.
            lead = "" if text is self._args["command"] else "_ "
            if found := _SYNTAX.search(lead + _QUOTED.sub("-", text.strip())):
                raise ToolError(
                    f"{found[0].strip(' ')!r} is shell syntax, and no shell would see it. "
                    "Pass shell: true, or quote it if it is meant as text"
                )
        return argv

    @property
    def runs_git(self) -> bool:
        return "git" in self.whole.translate(_UNQUOTE) and bool(self._git_commands)

    @property
    def only_changes_git(self) -> bool:
        """An envelope that allows `git commit` means it to work, though `.git` is walled."""
        if not self.runs_git or not self._analysis.findings.complete:
            return False
        others = [words for words in self._analysis.commands if words not in self._git_commands]
        return all(words[0] == "cd" for words in others) and any(
            "".join(words[1:2]) not in _GIT_READS for words in self._git_commands
        )

    @property
    def only_lists(self) -> bool:
        """It asks git for the names of changed files or for commit messages, and does no more."""
        parts = re.split(r" *(?:&&|;) *", self._invocation.line().strip())
        return self.runs_git and all(map(_LISTING.fullmatch, parts))

    @cached_property
    def _git_commands(self) -> list[list[str]]:
        return [words for words in self._analysis.commands if os.path.basename(words[0]) == "git"]

    def names_among(self, paths: Collection[str], cwd: str) -> set[str]:
        """Those written out in full, from `cwd` or from where a `cd` leads. A glob names none."""
        texts = (self.whole, self.whole.replace("\\", ""))
        likely = [p for p in paths if any(os.path.basename(p) in text for text in texts)]
        bases = [cwd]
        for words in self._analysis.commands if likely else ():
            if words[0] == "cd" and len(words) > 1 and len(bases) < _MOST_DIRECTORIES:
                bases.append(os.path.normpath(os.path.join(bases[-1], words[-1])))

        def named(path: str) -> bool:
            forms = "|".join(map(re.escape, {path, *(os.path.relpath(path, b) for b in bases)}))
            pattern = re.compile(rf"(?<![\w./~*?-])(?:\./)?(?:{forms})(?![\w./~*?-])")
            return any(map(pattern.search, texts))

        return set(filter(named, likely))
