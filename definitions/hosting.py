"""Whether an external agent can be fired, and all that it is fired with."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from remit.definitions.carveouts import CARVEOUTS_FILE, read_carveouts
from remit.definitions.external import Hosted, holds_credential
from remit.definitions.profiles import Profile, UserHome, read_npx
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
    secret = _key_names(known, {**environ, **config.env}) if known else ()
    usual = (*secret, *known.options, *known.moved_by) if known else ()
    usual += ("npm_config_registry", "NPM_CONFIG_REGISTRY") if read_npx(config.argv) else ()
    found = {name: environ[name] for name in usual if environ.get(name) and name not in config.env}
    keys = [n for n in found if n in secret or holds_credential(found[n])]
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
            *(_against_driver(agent, name, envelope) if agent.headless else ()),
        )
        for holds, bound, cause in objections:
            if holds:
                return (
                    f'envelope "{name}" {bound}, which cannot be enforced: agent "{agent.name}" '
                    f"{cause}. Fire it under an envelope without that."
                )
    return None


def _against_driver(
    agent: Hosted, name: str, envelope: Envelope
) -> Iterator[tuple[bool, str, str]]:
    def actions(toolset: str, tool: str) -> Sequence[str]:
        """Of the rules that may decide such a call. The last decides the rest."""
        rules = [rule for rule in envelope.rules if rule.applies_to(toolset, tool)]
        last = next((n for n, rule in enumerate(rules) if not rule.when), len(rules))
        return [*(rule.action for rule in rules), envelope.default_action][: last + 1]

    writes, shell = actions("local_fs", "write_file"), actions("local_shell", "local_shell")
    yield "allow" not in actions("local_fs", "read_file"), "allows no read outright", "cannot ask"
    yield "allow" not in writes and "approve" in writes, "asks before each write", "cannot ask"
    if agent.known and agent.known.nests:
        # Where no envelope was chosen, switching the driver on was the answer to such asks.
        limited = shell[-1] == "deny" if name.endswith("+edits") else set(shell) != {"allow"}
        yield limited, "limits the shell", "runs commands without asking"


def _key_names(profile: Profile, env: Mapping[str, str]) -> list[str]:
    names, home = list(profile.keys), UserHome(profile, env)
    for name in profile.settings if profile.key_pattern else ():
        with suppress(OSError):
            names += re.findall(profile.key_pattern, home[name].read_text("utf-8", "replace"))
    return names
