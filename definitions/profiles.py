"""What remit knows of particular agents, and how it tells one from its command."""

import os
import posixpath
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from remit.policies.containment import under
from remit.policies.documents import Authored

_RUNNERS = ("node", "bun", "bunx", "pnpx", "pnpm", "yarn", "env")
_RUNNER_VERBS = ("x", "dlx", "exec")
_NPX_VALUES = ("-p", "--package", "--registry", "--cache", "--prefix", "--loglevel")
_NPX_LOCAL = ("--no", "--no-install", "--offline")


class Settings(Authored):
    """One of the agent's configuration files, which is written anew for each launch."""

    keep: tuple[str, ...] = ()
    """Dotted keys that come from the user's own file. None of them grants or runs anything."""
    from_options: dict[str, str] = Field(default_factory=dict)
    """Keys that take a variable's value, if it has one."""
    force: dict[str, Any] = Field(default_factory=dict)
    """A key `{workspace}` stands for the workspace's path."""


class Profile(Authored):
    title: str
    programs: tuple[str, ...]
    packages: tuple[str, ...] = ()
    unasked: str
    """What it still does without asking."""
    places: tuple[str, ...]
    """Where it keeps its login and its configuration. No other agent sees them."""
    moved_by: dict[str, str] = Field(default_factory=dict)
    """Variables by which the user keeps a place elsewhere."""
    logins: tuple[str, ...]
    login_keys: tuple[str, ...] = ()
    """All that is lent of a JSON file, where the rest holds logins to other services."""
    sessions: tuple[str, ...]
    """Globs for what it needs to reopen a session. Nothing else in its home outlasts a launch."""
    settings: dict[str, Settings] = Field(default_factory=dict)
    keys: tuple[str, ...]
    """Passed by name, if the firing shell has them."""
    key_pattern: str = ""
    """Finds the names of more keys in the user's settings."""
    without_login: dict[str, str] = Field(default_factory=dict)
    """Variables that take another's value where there is no login file."""
    options: tuple[str, ...] = ()
    """Variables that hold no secret. Firing pins their values."""
    env: dict[str, str] = Field(default_factory=dict)
    """They win over the run config's."""
    hosts: tuple[str, ...]
    """Its models', and those that refresh its login."""
    empties: tuple[str, ...] = ()
    """Directories of the workspace that it would take orders from. They look empty to it."""
    nests: bool = False
    """As a driver, it runs commands in a bubblewrap of its own, which takes a user namespace."""


class UserHome:
    """Where the user really keeps what an agent looks for in its home."""

    def __init__(self, profile: Profile | None, env: Mapping[str, str]) -> None:
        self.path = os.path.realpath(os.path.expanduser("~"))
        moved_by = profile.moved_by if profile else {}
        self._moved = {place: env[name] for name, place in moved_by.items() if env.get(name)}

    def __getitem__(self, name: str) -> Path:
        for place, elsewhere in self._moved.items():
            if under(name, place):
                return Path(os.path.expanduser(elsewhere) + name[len(place) :])
        return Path(self.path, name)


class Npx(NamedTuple):
    """A command that runs a program of npm packages."""

    specs: tuple[str, ...]
    program: str
    """Empty if it is the package's own."""
    args: tuple[str, ...]
    options: tuple[str, ...]

    @property
    def installs(self) -> bool:
        return not set(self.options) & set(_NPX_LOCAL)


@cache
def profiles() -> Mapping[str, Profile]:
    tables = tomllib.loads(files(__package__).joinpath("profiles.toml").read_text("utf-8"))
    return {name: Profile.model_validate(table) for name, table in tables.items()}


def recognise(argv: Sequence[str]) -> str:
    """The name of the profile, or empty. Only what is run counts, and never an argument."""
    if npx := read_npx(argv):
        words = [npx.program] if npx.program else [package_of(npx.specs[0])]
    else:
        skipped = (*_RUNNERS, *_RUNNER_VERBS)
        words = [
            package_of(word)
            for word in argv
            if posixpath.basename(word) not in skipped and word[:1] != "-" and "=" not in word
        ]
    word = words[0] if words else ""
    for name, profile in profiles().items():
        inside = any(f"/node_modules/{package}/" in f"/{word}" for package in profile.packages)
        named = word[:1] != "@" and posixpath.basename(word) in profile.programs
        if inside or named or word in profile.packages:
            return name
    return ""


def read_npx(argv: Sequence[str]) -> Npx | None:
    head = [posixpath.basename(word) for word in argv[:2]]
    if head[:1] != ["npx"] and head not in (["npm", "exec"], ["npm", "x"]):
        return None
    rest = list(argv[1 if head[0] == "npx" else 2 :])
    specs, options = list[str](), list[str]()
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        flag, equals, value = word.partition("=")
        if flag in _NPX_VALUES and not equals and rest:
            value = rest.pop(0)
        if flag in ("-p", "--package"):
            specs.append(value)
        else:
            options.append(f"{flag}={value}" if value else flag)
    if not rest or any(option.partition("=")[0] in ("-c", "--call") for option in options):
        return None
    first, *args = rest
    args = args[1:] if args[:1] == ["--"] else args
    return Npx(tuple(specs or [first]), first if specs else "", tuple(args), tuple(options))


def package_of(spec: str) -> str:
    """Without its version."""
    name, at, version = spec.rpartition("@")
    return name if name and at and "/" not in version else spec
