"""A team's Temporal and Postgres, as the environment names them."""

from __future__ import annotations

import base64
import hashlib
import re
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, unquote, urlsplit

from remit.policies.problems import Invalid
from remit.worker.stack.home import Home
from remit.worker.stack.programs import Unavailable

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfigProfile
    from temporalio.runtime import Runtime

    from remit.store.workers import Presence

DATABASE_URL, CODEC_KEY = "REMIT_DATABASE_URL", "REMIT_CODEC_KEY"
_NAMES_A_PROFILE = ("TEMPORAL_PROFILE", "TEMPORAL_CONFIG_FILE")
_SIGNS = (
    *("TEMPORAL_ADDRESS", *_NAMES_A_PROFILE, DATABASE_URL, CODEC_KEY),
    *("TEMPORAL_NAMESPACE", "TEMPORAL_API_KEY", "TEMPORAL_TLS"),
)
_OR_EMBEDDED = "or set REMIT_STACK=embedded to use this machine's own stack."
_CONNECT_S = 10
_CHECK = timedelta(seconds=5)


def sign_of_a_team(environ: Mapping[str, str]) -> str | None:
    """The variable that rules out the embedded stack.

    An empty one does too: it is a secret that a CI job was not given.
    """
    if chosen := environ.get("REMIT_STACK", "").strip():
        if chosen != "embedded":
            raise Invalid('REMIT_STACK can only be "embedded". For a team, leave it unset.')
        return None
    tls = sorted(name for name in environ if name.startswith("TEMPORAL_TLS_"))
    return next((name for name in (*_SIGNS, *tls) if name in environ), None)


class Team:
    """Takes the place of the embedded `Stack`. It starts and stops nothing."""

    def __init__(self, home: Home, environ: Mapping[str, str]) -> None:
        """Raises `Invalid` for an environment that is half set."""
        # A file of variables that was saved with CRLF leaves a stray character on each.
        self.home, self.environ = home, {name: value.strip() for name, value in environ.items()}
        self._sign = sign_of_a_team(environ)
        for name in (*_SIGNS[:3], CODEC_KEY):
            if self.environ.get(name) == "":
                raise Invalid(f"{name} is set, but empty. Give it its value, or unset it.")
        if not any(name in environ for name in _SIGNS[:3]):
            raise Invalid(
                f"{self._sign} is set, but no Temporal server is named. "
                f"Set TEMPORAL_ADDRESS or TEMPORAL_PROFILE, {_OR_EMBEDDED}"
            )
        self.database_url = self.environ.get(DATABASE_URL) or None
        self.postgres = _addresses(self.database_url, self.environ) if self.database_url else []
        """Each host, or directory of a socket, with its port."""
        self.codec_key = _key(self.environ[CODEC_KEY]) if CODEC_KEY in environ else None
        self.host = self.environ.get("REMIT_HOST") or socket.gethostname()

    @property
    def without_store(self) -> str:
        return (
            f"this needs the team's database, since {self._sign} points at a team. "
            f"Set {DATABASE_URL}, {_OR_EMBEDDED}"
        )

    @cached_property
    def profile(self) -> ClientConfigProfile:
        from temporalio.envconfig import ClientConfigProfile

        # A default profile may be for other work, and its API key is not for this address.
        named = any(name in self.environ for name in _NAMES_A_PROFILE)
        given = {name: value for name, value in self.environ.items() if value}
        try:
            profile = ClientConfigProfile.load(override_env_vars=given, disable_file=not named)
        except (RuntimeError, ValueError) as error:
            raise Invalid(f"Temporal's settings do not load: {_brief(error)}") from None
        if not profile.address:
            raise Invalid("the Temporal profile has no address. Add one, or set TEMPORAL_ADDRESS.")
        if "://" in profile.address:
            raise Invalid(
                "Temporal's address is a URL. Write TEMPORAL_ADDRESS as HOST:PORT, "
                "and set TEMPORAL_TLS=true in place of https://."
            )
        return profile

    @property
    def temporal_address(self) -> str:
        return self.profile.address or ""

    @property
    def namespace(self) -> str:
        return self.profile.namespace or "default"

    @property
    def seal(self) -> str:
        """Equal for those who can read each other's payloads. It tells nothing of the key."""
        return hashlib.sha256(b"seal" + self.codec_key).hexdigest()[:16] if self.codec_key else ""

    async def connect(self, identity: str | None = None, runtime: Runtime | None = None) -> Client:
        """Raises `Unavailable`."""
        import asyncio

        from temporalio.client import Client

        from remit.worker.codec import data_converter

        try:
            async with asyncio.timeout(_CONNECT_S):
                return await Client.connect(
                    **self.profile.to_client_connect_config(),
                    data_converter=data_converter(self.codec_key),
                    identity=identity,
                    runtime=runtime,
                )
        except (RuntimeError, TimeoutError) as error:
            why = _brief(error) or "it does not answer"
            raise Unavailable(f"cannot reach Temporal at {self.temporal_address}: {why}") from None
        except (OSError, ValueError) as error:
            raise Invalid(f"Temporal's settings cannot be used: {_brief(error)}") from None

    async def check(self, client: Client) -> None:
        """Raises `Unavailable` unless the namespace is there, and lets this client in."""
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.service import RPCError

        request = DescribeNamespaceRequest(namespace=self.namespace)
        try:
            await client.workflow_service.describe_namespace(request, timeout=_CHECK)
        except RPCError as error:
            raise Unavailable(f"Temporal at {self.temporal_address}: {_brief(error)}") from None

    def queue(self, pool: str | None) -> str:
        if pool is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", pool):
            raise Invalid(f'"{pool[:80]}" cannot name a pool. Use letters, digits, - and _.')
        return f"remit-pool-{pool}" if pool else f"remit-host-{self.host}"

    def why_unserved(self, queue: str, workers: Sequence[Presence]) -> str | None:
        if any(queue in worker.queues for worker in workers):
            return self.mismatch(queue, workers)
        kind, name = _named(queue)
        fix = f"`remit worker --pool {name}`" if kind == "pool" else "`remit worker` there"
        return f'no worker serves the {kind} "{name}". It waits until you run {fix}.'

    def mismatch(self, queue: str, workers: Sequence[Presence]) -> str | None:
        """Why none of the queue's workers could run what this client starts, if it has any."""
        polling = [worker for worker in workers if queue in worker.queues]
        near = [worker for worker in polling if worker.namespace == self.namespace]
        who = 'the worker of the {} "{}"'.format(*_named(queue))
        if polling and not near:
            return (
                f'{who} is in the namespace "{polling[0].namespace}", '
                f'and not "{self.namespace}". Set TEMPORAL_NAMESPACE alike for both.'
            )
        if near and all(worker.seal != self.seal for worker in near):
            return f"{who} has another {CODEC_KEY}. Set it alike for both."
        return None

    def up(self, variables: Iterable[str] = ()) -> frozenset[str]:
        """No key leaves this process. A worker that lacks one says so in the mission's ledger."""
        return frozenset(variables)

    def revive(self) -> None:
        """A team's servers are its operator's to revive."""


def _named(queue: str) -> tuple[str, str]:
    """Whether it is a host's or a pool's, and which one's."""
    kind, _, name = queue.removeprefix("remit-").partition("-")
    return kind, name


def _addresses(url: str, environ: Mapping[str, str]) -> list[tuple[str, int]]:
    """No message repeats the URL, since it holds a password."""
    try:
        parts = urlsplit(url)
        query = {name: values[-1] for name, values in parse_qs(parts.query).items()}
        hosts = parts.netloc.rpartition("@")[2] or query.get("host") or environ.get("PGHOST")
        ports = (query.get("port") or environ.get("PGPORT") or "5432").split(",")
        if parts.scheme in ("postgres", "postgresql") and hosts:
            named = [urlsplit("//" + host.replace("/", "%2F")) for host in hosts.split(",")]
            return [
                (unquote(one.hostname or ""), int(port))
                for one in named
                for port in ([str(one.port)] if one.port else ports)
            ]
    except ValueError:
        pass
    raise Invalid(
        f"{DATABASE_URL} is not like postgresql://user:password@host:5432/remit. "
        "Percent-encode any / ? # @ in the password."
    )


def _key(text: str) -> bytes:
    for decode in (bytes.fromhex, base64.b64decode):
        with suppress(ValueError):
            if len(key := decode(text)) == 32:
                return key
    raise Invalid(f"{CODEC_KEY} is not 32 bytes in hex or base64. Make one: openssl rand -hex 32")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
