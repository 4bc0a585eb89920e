"""Reads what the operator tells `remit worker`, before anything is started."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from remit.activities.keys import Keys
from remit.activities.limits import Limits, origin_of
from remit.definitions.backends import USUAL, USUAL_VARIABLES, check_url, check_variable
from remit.definitions.envelopes import NamedEnvelope
from remit.definitions.repos import check_prefix
from remit.policies.problems import Invalid
from remit.worker.team.servers import Team

_OWN_PREFIXES = ("REMIT_", "TEMPORAL_", "PG")


@dataclass(frozen=True)
class Options:
    """As given on the command line."""

    roots: Sequence[Path] = ()
    pools: Sequence[str] = ()
    keys: Sequence[str] = ()
    endpoints: Sequence[str] = ()
    programs: Sequence[str] = ()
    shown: Sequence[Path] = ()
    repos: Sequence[str] = ()
    hook_keys: Sequence[str] = ()
    listen: str | None = None
    drain_s: float = 60


def queues_of(team: Team, options: Options, limits: Limits) -> tuple[str, ...]:
    """A worker without roots must leave its host's missions to one that has some."""
    pools = [*[None] * bool(limits.roots), *dict.fromkeys(options.pools)]
    return tuple(map(team.queue, pools))


def limits_of(team: Team, options: Options, ceiling: NamedEnvelope | None) -> Limits:
    # A service starts in one of these two, and nobody meant it to serve all that is there.
    roots = options.roots or [Path()] * (Path.cwd() not in (Path("/"), Path.home().resolve()))
    if not (roots or options.pools):
        raise Invalid("say what this worker serves: --root DIR, --pool NAME, or both.")
    named = dict.fromkeys(options.hook_keys, "--hook-key") | dict.fromkeys(options.keys, "--key")
    for name, option in named.items():
        check_variable(name, option)
        if name.startswith(_OWN_PREFIXES):
            raise Invalid(f"{option} {name}: no mission may have the worker's own settings.")
        if not team.environ.get(name):
            raise Invalid(f"{option} {name}: it is not set. Export it, or leave the option out.")
    for url in options.endpoints:
        check_url(url.replace("ws", "http", 1) if url[:2] == "ws" else url, "--endpoint", "--key")
    # The operator's own ANTHROPIC_BASE_URL and its kin.
    gateways = [team.environ.get(usual.url_variable, "") for usual in USUAL.values()]
    search_path = team.environ.get("PATH", os.defpath).split(os.pathsep)
    return Limits(
        worker=f"{os.getpid()}@{team.host}",
        roots=tuple(_real(root, "--root", Path.is_dir) for root in roots),
        search_path=os.pathsep.join(filter(os.path.isabs, search_path)),
        ceiling=ceiling,
        lent=frozenset(options.keys),
        endpoints=tuple(filter(None, map(origin_of, (*options.endpoints, *gateways)))),
        programs=tuple(map(_words, options.programs)),
        shown=tuple(_real(path, "--show", Path.exists) for path in options.shown),
        pools=tuple(options.pools),
        repos=tuple(map(check_prefix, options.repos)),
    )


def keys_of(environ: Mapping[str, str], limits: Limits, hook_keys: Sequence[str] = ()) -> Keys:
    names = (*USUAL_VARIABLES, *limits.lent, *hook_keys)
    keys = Keys({name: environ[name] for name in names if environ.get(name)})
    keys.advice = f"set it where worker {limits.worker} starts, and restart that"
    keys.hook_advice = f"{keys.advice} with a --hook-key for it"
    return keys


def listen_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 65536):
        raise Invalid(f'--listen "{text[:80]}" is not HOST:PORT. Write it like 127.0.0.1:9464.')
    return host.strip("[]") or "127.0.0.1", int(port)


def _real(path: Path, option: str, fits: Callable[[Path], bool]) -> str:
    if not fits(path.expanduser()):
        raise Invalid(f"{option} {path}: no such directory. Make it, or leave the option out.")
    return os.path.realpath(path.expanduser())


def _words(line: str) -> tuple[str, ...]:
    with suppress(ValueError):
        if words := shlex.split(line):
            return tuple(words)
    raise Invalid("--program takes how a command begins, like --program 'npx -y some-server'.")
