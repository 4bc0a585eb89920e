"""Decides whether a line is plain enough to be judged by its commands alone."""

import re
from collections.abc import Sequence

from remit.policies.containment import Root
from remit.policies.shell import tree
from remit.policies.shell.files import Directories
from remit.policies.shell.finder import MAX_DEPTH
from remit.policies.shell.invocation import Analysis
from remit.policies.shell.lexer import lex
from remit.policies.shell.options import basename, parse
from remit.policies.shell.plan import Pin, Plan, Run, Step
from remit.policies.shell.quoting import quote
from remit.policies.shell.script import Command, Redirect, Script, Unreadable
from remit.policies.shell.wrappers import FIND_ACTIONS, SHELLS, WRAPPERS, reads_as_bash, shell_call
from remit.policies.trust import name_of
from remit.policies.wording import shown

MAX_COMMANDS = 256
_MOST_GIT_GLOBALS = 16

# Built-ins that run text, set variables or change how later commands are read.
_OPAQUE = {"eval", "source", ".", "trap", "alias", "export", "declare", "typeset", "local", "let"}
_OPAQUE |= {"readonly", "unset", "read", "mapfile", "readarray", "getopts", "hash", "enable"}
_OPAQUE |= {"shopt", "fc", "bind", "compgen", "complete", "jobs", "wait", "history", *WRAPPERS}
# With -v these evaluate a variable's subscript, which can hold a substitution.
_TAKE_A_VARIABLE = {"test", "[", "printf"}
_HARMLESS_OPTION = re.compile(r"[-+][euxo]+|pipefail|errexit|nounset|xtrace")
_STARTUP_OPTION = re.compile(r"-[lceuxo]+|--login|--norc|--noprofile")
_TIMEOUT_VALUED = ("-s", "-k", "--signal", "--kill-after")
_DURATION = re.compile(r"[0-9]+(?:\.[0-9]+)?[smhd]?")


class NotUpgradable(Exception):
    """The text says why."""


class Upgrade:
    """Raises `NotUpgradable`."""

    def __init__(self, analysis: Analysis, root: Root, search_path: str) -> None:
        invocation, script = analysis.invocation, analysis.script
        if isinstance(script, str):
            raise NotUpgradable(script)
        if len(analysis.findings.commands) > MAX_COMMANDS:
            raise NotUpgradable(f"it holds more than {MAX_COMMANDS} commands")
        self.steps: list[Step] = []
        self.inputs: list[str] = []
        """Files that a redirect may read, which the envelope must allow too."""
        self._root, self._search_path, self._shell = root, search_path, invocation.shell
        self._directories = Directories(root, invocation.cwd)
        try:
            self._plan = self._read(invocation.line() if self._shell else None, script, 0)
        except Unreadable as error:
            raise NotUpgradable(str(error)) from None

    def argv(self, pin: Pin | None = None, bash: str = "bash") -> list[str]:
        """What to run in place of the text as written."""
        only = self._plan.parts[0]
        if not self._shell and isinstance(only, Run):
            return only.argv(pin)
        return [bash, "-c", self._plan.render(pin)]

    def _read(self, line: str | None, script: Script, depth: int) -> Plan:
        if script.obstacle:
            raise NotUpgradable(script.obstacle)
        if not any(command.words for command in script.commands):
            raise NotUpgradable("it holds no command")
        plan = Plan([p if isinstance(p, str) else self._run(p, depth) for p in script.parts])
        if line is not None and not tree.vouches_for(line, script):
            raise NotUpgradable("the parser and bash might not read it alike")
        return plan

    def _run(self, command: Command, depth: int) -> Run:
        redirects = " ".join(map(self._redirect, command.redirects))
        words = written = [word.text for word in command.words]
        if not words:
            return Run((), None, redirects)
        layers = []
        name = name_of(words[0], self._search_path)
        if name == "timeout" and (start := _after_timeout(words)):
            layers, words = [words[:start]], words[start:]
            name = name_of(words[0], self._search_path)
        if basename(name) in SHELLS:
            call = shell_call(words)
            if "c" in call.letters:
                options = _kept_options(name, call.options, len(words) - call.operand)
                inner = self._inner(name, words[-1], depth)
                return Run([*layers, ["bash", *options, "-c"]], inner, redirects)
            if call.options or len(words) == 1 or words[1].startswith(("/dev/", "/proc/")):
                raise NotUpgradable(f"{shown(name)} runs a script that the line does not show")
        _refuse_opaque(basename(name), words)
        judged = self._without_git_globals(words) if name == "git" else words
        self.steps.append(Step(judged, written))
        self._directories.follow(written)
        return Run([*layers, words], None, redirects)

    def _inner(self, shell: str, line: str, depth: int) -> Plan:
        if depth == MAX_DEPTH:
            raise NotUpgradable(f"it nests shells deeper than {MAX_DEPTH} levels")
        if not reads_as_bash(shell, line):
            raise NotUpgradable(f"{shell} might not read its script as bash does")
        return self._read(line, lex(line), depth + 1)

    def _redirect(self, redirect: Redirect) -> str:
        descriptor, operator, target = redirect.descriptor, redirect.operator, redirect.target.text
        if len(descriptor) > 1:
            raise NotUpgradable("it redirects a descriptor above 9")
        if redirect.fed and operator != "<<<":
            # A here-string gives the same bytes, and has no delimiter to be mistaken.
            body = redirect.fed.text
            return f"{descriptor}<<<{quote(body[:-1])}" if body else f"{descriptor}</dev/null"
        if operator in ("<&", ">&") and re.fullmatch("[0-9-]", target):
            return descriptor + operator + target
        if target != "/dev/null" and operator != "<<<":
            if operator != "<":
                raise NotUpgradable(f"it writes to {shown(target)}")
            self.inputs += self._directories.paths(target)
        return descriptor + operator + quote(target)

    def _without_git_globals(self, words: list[str]) -> list[str]:
        at, place = 1, "."
        while at < min(len(words) - 1, _MOST_GIT_GLOBALS) and words[at] in (
            "--no-pager",
            "-P",
            "-C",
        ):
            if words[at] == "-C":
                at += 1
                place = words[at] if words[at].startswith("/") else f"{place}/{words[at]}"
                if not all(self._root.locate(p).inside for p in self._directories.paths(place)):
                    return words
            at += 1
        return [words[0], *words[at:]]


def _after_timeout(words: Sequence[str]) -> int | None:
    """The index of the command in `timeout [options] N command`."""
    duration = parse(words, _TIMEOUT_VALUED).end
    whole = duration + 1 < len(words) and _DURATION.fullmatch(words[duration])
    return duration + 1 if whole else None


def _kept_options(shell: str, options: Sequence[str], operands: int) -> list[str]:
    """The options of `sh -c`, less those that read a profile: what runs is the script alone."""
    if shell not in ("bash", "sh", "dash"):
        raise NotUpgradable(f"its script is meant for {shown(shell)}")
    known = (_STARTUP_OPTION.fullmatch(o) or _HARMLESS_OPTION.fullmatch(o) for o in options)
    if operands != 1 or not all(known):
        raise NotUpgradable(f"{shell} is given more than a script")
    kept = (re.sub("[lc]", "", o) if o[0] == "-" else o for o in options if o[:2] != "--")
    return [option for option in kept if option != "-"]


def _refuse_opaque(name: str, words: Sequence[str]) -> None:
    if (
        name in _OPAQUE
        or (name == "find" and not FIND_ACTIONS.isdisjoint(words))
        or (name in _TAKE_A_VARIABLE and any(word.startswith("-v") for word in words))
        or (name == "set" and not all(map(_HARMLESS_OPTION.fullmatch, words[1:])))
    ):
        raise NotUpgradable(f"{shown(name)} can run or alter other commands")
