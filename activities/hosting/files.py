"""What an external agent sees of the machine beyond its workspace."""

import os
from collections.abc import Iterable, Sequence
from os.path import basename, dirname, realpath
from typing import NamedTuple

from remit.activities.hosting.berth import Berth
from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.paths import follow, parents
from remit.definitions.external import Hosted
from remit.definitions.profiles import UserHome, profiles
from remit.policies.containment import under

_PROGRAM_DIRECTORIES = ("bin", "sbin", ".bin", "shims")


class Sight(NamedTuple):
    reads: list[str]
    writes: list[str]
    hides: list[str]
    own: list[str]


def carved(agent: Hosted, berth: Berth, home: UserHome) -> Sight:
    """No carve-out opens an agent's login, or lets its configuration be changed."""
    known = profiles().values()
    mine = [*(agent.known.places if agent.known else ()), *login_names(agent)]
    names = [*mine, *(place for profile in known for place in profile.places)]
    places = {path for name in names for path in (f"{home.path}/{name}", realpath(home[name]))}
    logins = [realpath(home[name]) for profile in known for name in profile.logins]
    sight = Sight([], [], sorted(places), [])
    for entry in agent.carveouts.filesystem:
        path = os.path.expanduser(entry.path)
        real = realpath(path)
        inside = [place for place in places if under(real, place)]
        if not os.path.exists(real) or real in inside or real == home.path:
            continue
        if inside and any(under(login, real) for login in logins):
            continue
        beside = berth.checkout and (under(real, berth.checkout) or under(berth.checkout, real))
        (sight.writes if entry.mode == "rw" and not inside and not beside else sight.reads).append(
            path
        )
        own = (f"{home.path}/{name}" for name in mine)
        sight.own.extend(place for place in own if under(place, real) and os.path.isdir(place))
    return sight


def login_names(agent: Hosted) -> list[str]:
    """Relative to the home."""
    named = (path.removeprefix("~/") for path in agent.config.login_paths)
    return [*(agent.known.logins if agent.known else ()), *named]


def needed_by(commands: Iterable[Sequence[str]], berth: Berth) -> tuple[list[str], list[str]]:
    """The paths that these commands name, and the directories of their programs' installations."""
    reads, programs = list[str](), list[str]()
    for argv in commands:
        for number, word in enumerate(argv):
            # No link in the workspace decides what is shown.
            real = os.path.isabs(word) and os.path.exists(word) and follow(word, berth.root.path)[1]
            if not real:
                continue
            reads.append(word)
            if number == 0 and basename(dirname(word)) in _PROGRAM_DIRECTORIES:
                programs.append(dirname(word))
            else:
                reads += [p for p in parents(real) if basename(p) == "node_modules"][-1:]
    return list(dict.fromkeys(reads)), list(dict.fromkeys(programs))


def beyond_reach(search_path: str, agent: Hosted, berth: Berth) -> str:
    """Without the directories in which an agent could have put a program or a link."""
    carved = (
        realpath(os.path.expanduser(c.path)) for c in agent.carveouts.filesystem if c.mode == "rw"
    )
    fences = [berth.root.path, berth.checkout, *carved]
    entries = (entry for entry in search_path.split(os.pathsep) if os.path.isabs(entry))
    return os.pathsep.join(e for e in entries if all(follow(e, fence)[1] for fence in fences))


def emptied(agent: Hosted, berth: Berth) -> list[str]:
    paths = []
    for name in agent.known.empties if agent.known else ():
        found = berth.root.locate(name)
        if not found.inside or found.resolved == ".":
            raise SandboxError(
                f'{name} is a link that could hand agent "{agent.name}" its settings. Remove it'
            )
        paths.append(f"{berth.root.path}/{found.resolved}")
    return paths
