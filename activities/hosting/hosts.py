"""Which hosts an external agent reaches."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from remit.activities.hosting.berth import Berth
from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.network import listed, split
from remit.definitions.carveouts import CARVEOUTS_FILE, host_pattern
from remit.definitions.external import Hosted

_MODEL_URL = re.compile(r"""(?:base_?url|_host)"?\s*[:=]\s*"?(https?://[^\s"]+)""", re.IGNORECASE)


def reachable(
    agent: Hosted, berth: Berth, env: Mapping[str, str], settings: str
) -> list[tuple[str, ...]]:
    """Lists that a host must be in. Raises `SandboxError` if they keep it from its model."""
    known = agent.known
    variables = "\n".join(f"{name}={value}" for name, value in env.items() if known)
    chosen = (*agent.config.model_hosts, *_hosts(_MODEL_URL.findall(variables)))
    # Its settings may define providers that it does not use.
    defined = _hosts(_MODEL_URL.findall(settings))
    named, models = (*chosen, *defined), chosen or (*defined, *(known.hosts if known else ()))
    lists = {
        f'"network.hosts" of envelope "{name}"': envelope.network.hosts
        for name, envelope in berth.envelopes
    }
    lists[f'"network" of {CARVEOUTS_FILE}'] = agent.carveouts.hosts
    narrowing = {where: patterns for where, patterns in lists.items() if patterns}
    for where, patterns in narrowing.items() if known and models else ():
        if not any(listed(host, port or 443, patterns) for host, port in map(split, models)):
            raise SandboxError(
                f'agent "{agent.name}" could not reach its model. List {models[0]} in {where}'
            )
    if berth.checkout:
        return [*narrowing.values(), models]
    # An address that the user gave the agent is named with its port, so it may be a private one.
    return [*narrowing.values()] or [("*", *named, *_hosts(s.url for s in berth.servers))]


def private_too(urls: Iterable[str]) -> list[tuple[str, ...]]:
    """Any public host, and those of `urls`."""
    return [("*", *_hosts(urls))]


def _hosts(urls: Iterable[str]) -> tuple[str, ...]:
    found = []
    for url in urls:
        with suppress(ValueError):
            if host := (parts := urlsplit(url)).hostname:
                found.append(
                    host_pattern(host, parts.port or (80 if parts.scheme == "http" else 443))
                )
    return tuple(dict.fromkeys(found))
