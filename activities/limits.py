"""What an operator lets a team's worker do, whatever a charter says. Anyone may write a charter."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from remit.definitions.backends import USUAL
from remit.definitions.charter import Charter, Pinned
from remit.definitions.envelopes import NamedEnvelope
from remit.definitions.external import Hosted
from remit.definitions.servers import Backend, McpServer
from remit.policies.containment import under


class Unserved(Exception):
    """This worker does not run that mission. The text names the cause and the fix."""


@dataclass(frozen=True)
class Limits:
    worker: str
    roots: tuple[str, ...]
    """Real paths."""
    search_path: str
    ceiling: NamedEnvelope | None = None
    lent: frozenset[str] = frozenset()
    """Variables that a mission may hand to whatever it names."""
    endpoints: tuple[str, ...] = ()
    programs: tuple[tuple[str, ...], ...] = ()
    shown: tuple[str, ...] = ()
    """Real paths."""
    pools: tuple[str, ...] = ()
    repos: tuple[str, ...] = ()
    """URLs from under which it clones with its own credentials."""

    @property
    def ceiling_pin(self) -> Pinned | None:
        named = self.ceiling
        return Pinned(name=f"{named.name} (ceiling)", sha256=named.sha256) if named else None

    def require_root(self, workspace: str, closed: Sequence[str]) -> None:
        """`workspace` must still be its own real path: that is what tools are kept inside."""
        if os.path.realpath(workspace) != workspace or not os.path.isabs(workspace):
            raise self._refusal(f"{workspace} leads through a link there. Fire from its real path")
        if any(under(workspace, path) for path in closed):
            raise self._refusal(f"{workspace} holds its own state. Fire from another directory")
        if not self.in_roots(workspace):
            raise self._refusal(
                f"{workspace} is outside its roots ({', '.join(self.roots) or 'none'}). "
                "Fire from inside one, or start it with another --root"
            )
        if not os.path.isdir(workspace):
            raise self._refusal(f"{workspace} is no directory there. Restore it, or fire again")

    def in_roots(self, real: str) -> bool:
        return any(under(real, root) for root in self.roots)

    def shows(self, path: str) -> bool:
        return any(under(os.path.realpath(path), top) for top in self.shown)

    def narrowed(self, charter: Charter) -> tuple[Charter, list[str]]:
        """The charter as this worker runs it, and a line for each thing that it leaves out.

        A charter holds every registered backend and server, so one that is barred fails no mission
        but those that need it.
        """
        backends = {backend: self._against_backend(backend) for backend in charter.backends}
        servers = [(server, self._against_server(server)) for server in charter.mcp_servers]
        if why := next(iter(backends.values()), None):
            raise self._refusal(why)
        if charter.hosted and (why := self._against_agent(charter.hosted)):
            raise self._refusal(why)
        update = {
            "search_path": self.search_path,
            "backends": tuple(backend for backend, why in backends.items() if not why),
            "mcp_servers": tuple(server for server, why in servers if not why),
        }
        left_out = [why for _, why in (*backends.items(), *servers) if why]
        return charter.model_copy(update=update), left_out

    def _against_backend(self, backend: Backend) -> str | None:
        usual, what = USUAL[backend.type], f'backend "{backend.name}"'
        if backend.script:
            return None
        if backend.api_key_env not in ("", *usual.keys, *self.lent):
            return self._against_variables(what, [backend.api_key_env])
        if not backend.url or (usual.url and origin_of(backend.url) == origin_of(usual.url)):
            return None
        return self._against_url(what, backend.url)

    def _against_server(self, server: McpServer) -> str | None:
        what = f'MCP server "{server.name}"'
        if server.transport == "stdio":
            why = self._against_program(what, server.argv)
        else:
            why = self._against_url(what, server.url)
        return why or self._against_variables(what, server.variables)

    def _against_agent(self, hosted: Hosted) -> str | None:
        what, config = f'agent "{hosted.name}"', hosted.config
        if self.ceiling:
            compute = self.ceiling.envelope.compute
            if compute.model_allowlist or compute.backend_allowlist or compute.max_cost_usd:
                return (
                    f"{what} calls its own model, so the allowlists or the cost cap of the ceiling "
                    "cannot be enforced. Fire it on another worker"
                )
        if config.transport == "stdio":
            why = self._against_program(what, config.argv)
        else:
            why = self._against_url(what, config.url)
        return why or self._against_variables(what, hosted.variables)

    def _against_variables(self, what: str, variables: Sequence[str]) -> str | None:
        barred = next((name for name in variables if name not in self.lent), None)
        return barred and f"{what} needs ${barred}, which it lends only with --key {barred}"

    def _against_url(self, what: str, url: str) -> str | None:
        if (origin := origin_of(url)) and origin in self.endpoints:
            return None
        return f"{what} is at an address that it calls only with --endpoint {origin or 'URL'}"

    def _against_program(self, what: str, argv: Sequence[str]) -> str | None:
        """No rule sees such a program start, so it would be a way round a ceiling."""
        if not self.ceiling or any(tuple(argv[: len(p)]) == p for p in self.programs):
            return None
        return f"{what} runs {''.join(argv[:1])}, which it starts only with a --program for it"

    def _refusal(self, why: str) -> Unserved:
        return Unserved(f"worker {self.worker} refuses it: {why}.")


def origin_of(url: str) -> str:
    """Empty for an address that two parsers might read differently."""
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme in ("https", "wss") else 80)
    except ValueError:
        return ""
    host = parts.hostname or ""
    if not (host and url.isascii() and url.isprintable()) or set(parts.netloc) & set("@\\% "):
        return ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
