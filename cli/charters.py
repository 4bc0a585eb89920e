"""Draws up an order's charter, and pins every file that it names."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from remit.cli.client import Remit
from remit.cli.orders import Order, check_agent, choose_backend, host_variables, vetted
from remit.cli.signing import sign_firing
from remit.definitions.backends import default_model, needed_key, usual_backends, variables_of
from remit.definitions.charter import Charter, Pinned, Role, Roster
from remit.definitions.hosting import host
from remit.definitions.lookup import Agent, NamedEnvelope
from remit.definitions.script import MAX_SCRIPT_BYTES, parse_script
from remit.definitions.servers import Backend, McpServer
from remit.definitions.toolsets import granted
from remit.definitions.vet_chain import check_variables
from remit.policies.documents import read_json
from remit.policies.problems import Invalid
from remit.store.missions import sha256


class Drawn(NamedTuple):
    charter: Charter
    missing_key: str | None
    """The variable of the default backend's key, if the worker lacks it."""


async def draw_up(
    remit: Remit, order: Order, environ: Mapping[str, str] = os.environ, mission: str = ""
) -> Drawn:
    """Without `mission`, any number of missions can be launched from it."""
    servers = () if order.writes else await remit.mcp_servers.all()
    pen = _Pen(order, await remit.backends.all(), servers, environ)
    role = pen.role(order.agent)
    roster = pen.roster() if _may_delegate(order) else None
    charter = Charter(
        **dict(role),
        envelope=order.envelope and pen.envelope(order.envelope),
        bounds=tuple(map(pen.envelope, order.bounds)),
        roster=pen.pin(roster.model_dump_json().encode()) if roster else "",
        workspace=order.workspace,
        writes=order.writes,
        repo=order.repo,
        search_path=environ.get("PATH", os.defpath),
        queue=remit.queue(order.options.pool),
        namespace=remit.team.namespace if remit.team else "",
        ceiling_s=order.config.ceiling_s,
        fired_at=datetime.now(UTC),
    )
    own = (order.agent.envelope, *order.agent.task_envelopes.values()) if order.envelope else ()
    stack = [(each.name, each.envelope) for each in (order.envelope, *own, *order.bounds) if each]
    firing = await sign_firing(charter, stack, mission, environ)
    charter = charter.model_copy(update={"firing": firing})
    await remit.missions.pin(pen.bodies)
    roles = (role, *(roster.agents.values() if roster else ()))
    held = remit.hold_keys({name for each in roles for name in variables_needed(each)})
    key = needed_key(role.backends[0], held) if role.backends else None
    return Drawn(charter, None if key in held else key)


class _Pen:
    def __init__(
        self,
        order: Order,
        backends: Sequence[Backend],
        servers: Sequence[McpServer],
        environ: Mapping[str, str],
    ) -> None:
        self._order, self._backends, self._environ = order, backends, environ
        self._servers = {server.name: server for server in servers}
        self.bodies: list[bytes] = []

    def pin(self, body: bytes) -> str:
        self.bodies.append(body)
        return sha256(body)

    def envelope(self, named: NamedEnvelope) -> Pinned:
        return Pinned(name=named.name, sha256=self.pin(named.body))

    def role(self, agent: Agent) -> Role:
        order, options = self._order, self._order.options
        backends = self._backends_of(agent)
        first = backends[0] if backends else Backend(name="", type="scripted")
        alt_model = "" if options.backend or options.model else order.config.default_alt_model
        variables = {**host_variables(first.model, first.name, alt_model), **order.variables}
        check_variables(agent.document, agent.chain, variables)
        own_servers = {} if order.writes else {server.name: server for server in agent.mcp_servers}
        hosted, servers = agent.hosted, tuple((self._servers | own_servers).values())
        if hosted:
            stack = [(n.name, n.envelope) for n in (order.envelope, *order.bounds) if n]
            if order.writes:
                config = hosted.config.model_copy(update={"mcp_servers": ()})
                hosted = hosted.model_copy(update={"config": config})
            hosted, servers = host(hosted, order.library.home, stack, self._servers, self._environ)
        # Under --auto no envelope holds, the agent's own included.
        own, leaves = (agent.envelope, agent.task_envelopes) if order.envelope else (None, {})
        return Role(
            chain=Pinned(name=agent.name, sha256=self.pin(agent.document.text.encode())),
            is_agent=agent.is_agent,
            description=" ".join(agent.description[:300].split()),
            own_envelope=own and self.envelope(own),
            task_envelopes={task: self.envelope(leaf) for task, leaf in leaves.items()},
            variables=variables,
            backends=tuple(map(self._backend, backends)),
            mcp_servers=servers,
            hosted=hosted,
        )

    def roster(self) -> Roster:
        """What could not be fired by hand right now is left out."""
        order, agents, envelopes = self._order, {}, {}
        for agent in order.library.agents():
            with suppress(Invalid):
                check_agent(agent, order.config)
                agents[agent.name] = self.role(agent)
        for named in order.library.envelopes():
            with suppress(Invalid):
                vetted(order.library, named)
                envelopes[named.name] = self.envelope(named)
        return Roster(agents=agents, envelopes=envelopes)

    def _backend(self, backend: Backend) -> Backend:
        if not backend.script:
            return backend
        document = read_json(Path(backend.script), MAX_SCRIPT_BYTES)
        parse_script(document)
        return backend.model_copy(update={"script": self.pin(document.text.encode())})

    def _backends_of(self, agent: Agent) -> list[Backend]:
        """Those that the agent may call, the default first, each with its model settled."""
        order, registered = self._order, self._backends
        config, chosen = order.config, order.options.backend
        tasks = [t for t in agent.chain.tasks if t.handler in ("chat_completion", "route")]
        if not tasks:
            return []
        configs = [task.execute_config for task in tasks]
        named = {name for each in configs for name in (each.provider, *each.providers)}
        named.update(order.variables.values())
        known = registered or usual_backends(self._environ)
        wanted = chosen or config.default_backend
        if registered and not wanted and len(known) > 1:
            # A chain that names its provider everywhere needs no default.
            providers = [each.provider or "".join(each.providers[:1]) for each in configs]
            sure = [[b for b in known if provider in (b.name, b.type)] for provider in providers]
            wanted = sure[0][0].name if all(sure) else ""
        first = choose_backend(known, wanted, sole=bool(registered))
        is_usual = not chosen or chosen == config.default_backend
        model = order.options.model or (config.default_model * is_usual) or default_model(first)
        if not model and not all(each.model or each.models for each in configs):
            raise Invalid(
                f'backend "{first.name}" has no model. '
                "Pass --model NAME, or run `remit config set default-model NAME`."
            )
        others = [
            backend.model_copy(update={"model": default_model(backend)})
            for backend in known
            # A dry run stays one, whichever provider the chain names.
            if backend is not first and (backend.script or not first.script)
            if not backend.script or named & {backend.name, backend.type}
        ]
        return [first.model_copy(update={"model": model}), *others]


def _may_delegate(order: Order) -> bool:
    """If it surely cannot, no other agent is read or pinned."""
    agent = order.agent
    offered = (
        granted([*tools, *["mission"] * agent.is_agent], "mission")
        and not {"mission_start", "mission.mission_start"} & {*task.execute_config.hide_tools}
        for task in agent.chain.tasks
        if (tools := task.execute_config.tools)
    )
    called = (task.tools.name.startswith("mission") for task in agent.chain.tasks if task.tools)
    stack = (named for named in (order.envelope, *order.bounds) if named)
    barred = any(named.envelope.always_denies("mission", "mission_start") for named in stack)
    return not agent.hosted and not barred and (any(offered) or any(called))


def variables_needed(role: Role) -> list[str]:
    needed = [*map(variables_of, role.backends), *(each.variables for each in role.mcp_servers)]
    return [
        name for names in (*needed, role.hosted.variables if role.hosted else ()) for name in names
    ]
