"""Whether an external agent can be fired, and all that it is fired with."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from remit.definitions.carveouts import CARVEOUTS_FILE, read_carveouts
from remit.definitions.external import Hosted, holds_credential
from remit.definitions.servers import McpServer
from remit.policies.envelope import Envelope
from remit.policies.problems import Invalid, suggest
from remit.policies.reach import Reach


def host(
    agent: Hosted,
    home: Path,
    envelopes: Sequence[tuple[str, Envelope]],
    registered: Mapping[str, McpServer],
    environ: Mapping[str, str] = os.environ,
) -> tuple[Hosted, tuple[McpServer, ...]]:
    """The agent with the user's carve-outs, and its MCP servers. Raises `Invalid`."""
    config, edit = agent.config, f"`remit agent edit {agent.name}`"
    if config.transport == "endpoint":
        raise Invalid(
            f'agent "{agent.name}" has the endpoint transport, which remit stores but cannot run. '
            f"Give it a stdio command with {edit}."
        )
    if why := unenforceable(agent, envelopes):
        raise Invalid(why)
    for name in config.mcp_servers:
        if name not in registered:
            fix = suggest(name, registered) or f" Run `remit mcp add`, or {edit}."
            raise Invalid(f'agent "{agent.name}" lists the unknown MCP server "{name}".{fix}')
    known = agent.known
    usual = (*known.keys, *known.options, *known.moved_by) if known else ()
    found = {name: environ[name] for name in usual if environ.get(name) and name not in config.env}
    keys = [n for n in found if (known and n in known.keys) or holds_credential(found[n])]
    pinned = {
        "carveouts": read_carveouts(home / CARVEOUTS_FILE),
        "usual_keys": tuple(keys),
        "options": {name: value for name, value in found.items() if name not in keys},
    }
    servers = tuple(registered[name] for name in dict.fromkeys(config.mcp_servers))
    return agent.model_copy(update=pinned), servers


def unenforceable(agent: Hosted, envelopes: Sequence[tuple[str, Envelope]]) -> str | None:
    """Why the agent may not run under these envelopes, if one has a bound that would not hold."""
    for name, envelope in envelopes:
        compute, reads = envelope.compute, Reach(envelope, "read_file")
        own_model = "calls its own model, out of remit's sight"
        objections = (
            (compute.model_allowlist, "sets modelAllowlist", own_model),
            (compute.backend_allowlist, "sets backendAllowlist", own_model),
            (compute.max_cost_usd, "sets maxCostUsd", "tells its cost late, or not at all"),
            (reads.always_denied, "denies every read", "reads its workspace without asking"),
        )
        for holds, bound, cause in objections:
            if holds:
                return (
                    f'envelope "{name}" {bound}, which cannot be enforced: agent "{agent.name}" '
                    f"{cause}. Fire it under an envelope without that."
                )
    return None
