"""One call, as the conditions of a rule see it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from remit.policies.containment import Located, Root
from remit.policies.hosts import host_of
from remit.policies.shell.invocation import Analysis
from remit.policies.shell.options import after_globals, basename, family
from remit.policies.shell.upgrade import NotUpgradable, Upgrade
from remit.policies.verdicts import Call
from remit.policies.wording import as_text

_PATH_IS_OPTIONAL = {
    "local_fs.list_dir",
    "native-fs-browse.list_dir",
    "native-fs-browse.find_files",
    "native-git.git_diff",
    "native-git.git_log",
}


class Hit(NamedTuple):
    """A condition holds."""

    why: str
    tightens_only: bool = False
    """Only the analyzer saw it, so it cannot spare the call a later deny."""
    argv: tuple[str, ...] | None = None
    pinned: bool = False
    """`argv` names its programs by their checked paths."""


class Subject:
    """Each argument is read once, however many rules look at it."""

    def __init__(self, call: Call, root: Root, search_path: str = "") -> None:
        self.call, self.root, self.search_path = call, root, search_path
        self.args = _with_path(call)
        self.near_miss = ""
        """Why the last envelope's allowlists did not take the call."""
        self._texts: dict[str, list[str]] = {}
        self._paths: dict[str, list[Located]] = {}
        self._hosts: dict[str, list[str | None]] = {}

    @cached_property
    def shell(self) -> Analysis:
        return Analysis(self.call.args)

    @cached_property
    def heads(self) -> set[str]:
        """How the call's commands start, so that most rules dismiss it with one look."""
        commands = (self.shell.tokens, *self.shell.commands)
        return {head for words in commands if words for head in _heads(words)}

    @cached_property
    def heads_to_allow(self) -> list[set[str]]:
        """An allowlist must have one of each of these sets."""
        if not self.shell.invocation.shell:
            return [self.heads]
        if isinstance(self.upgrade, str):
            return [set()]
        return [{*_heads(step.words), *_heads(step.written)} for step in self.upgrade.steps]

    @cached_property
    def upgrade(self) -> Upgrade | str:
        """Or why the call is not upgradable."""
        try:
            return Upgrade(self.shell, self.root, self.search_path)
        except NotUpgradable as error:
            return str(error)

    def texts(self, key: str) -> list[str]:
        if key not in self._texts:
            value = self.args.get(key)
            items = value if isinstance(value, list | tuple) else [] if value is None else [value]
            self._texts[key] = [as_text(item) for item in items]
        return self._texts[key]

    def paths(self, key: str) -> list[Located]:
        if key not in self._paths:
            self._paths[key] = [self.root.locate(text) for text in self.texts(key)]
        return self._paths[key]

    def hosts(self, key: str) -> list[str | None]:
        """As `host_of` gives them."""
        if key not in self._hosts:
            self._hosts[key] = [host_of(text) for text in self.texts(key)]
        return self._hosts[key]


Test = Callable[[Subject], Hit | None]


def _with_path(call: Call) -> dict[str, Any]:
    """The arguments, with the path that the tool will use where the call only implies it."""
    args = call.args
    if call.toolset == "native-git" and not args.get("path"):
        if "paths" in args:
            return args | {"path": args["paths"]}
        if isinstance(ref := args.get("ref"), str) and ":" in ref and not ref.startswith(":/"):
            return args | {"path": ref.rpartition(":")[2] or "."}
    if not args.get("path") and call.name in _PATH_IS_OPTIONAL:
        return args | {"path": "."}
    return args


def _heads(words: Sequence[str]) -> list[str]:
    """The program's basename, alone and with each word that may be its subcommand."""
    name = basename(words[0])
    heads = [name, *family(name)]
    if len(words) == 1:
        return heads
    seconds = [words[1]]
    if words[1].startswith("-"):
        rest = after_globals(name, words)
        seconds += [*rest[:1], next((word for word in rest if not word.startswith("-")), "")]
    return heads + [f"{head} {second}" for head in heads for second in seconds]
