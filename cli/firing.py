"""Pins an order in the store and starts its workflow."""

import os
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from temporalio.common import WorkflowIDReusePolicy

from remit.activities.requests import Ref, type_of
from remit.cli.client import Remit, whoami
from remit.cli.orders import Order, choose_backend, host_variables
from remit.cli.text import shortened
from remit.definitions.backends import default_model, needed_key, usual_backends, variables_of
from remit.definitions.charter import Charter, Pinned
from remit.definitions.flow import flow_of
from remit.definitions.inputs import Conversation
from remit.definitions.lookup import NamedEnvelope
from remit.definitions.messages import Message
from remit.definitions.script import MAX_SCRIPT_BYTES, parse_script
from remit.definitions.servers import Backend
from remit.definitions.vet_chain import check_variables
from remit.policies.compute import answerers_of, caps_of
from remit.policies.documents import read_json
from remit.policies.problems import Invalid
from remit.store.ledger import Item
from remit.store.missions import Card, Mission, sha256
from remit.store.transcripts import Addition, addition_item, value_item
from remit.worker.stack.embedded import TASK_QUEUE
from remit.workflows.names import MISSION_WORKFLOW
from remit.workflows.state import Start, Terms


class Fired(NamedTuple):
    mission: Mission
    missing_key: str | None


async def fire(remit: Remit, order: Order, environ: Mapping[str, str] = os.environ) -> Fired:
    agent, pins = order.agent, _Pins()
    backends = await _backends(remit, order, environ)
    servers = {s.name: s for s in (*await remit.mcp_servers.all(), *agent.mcp_servers)}
    first = backends[0] if backends else Backend(name="", type="scripted")
    alt_model = "" if order.backend or order.model else order.config.default_alt_model
    variables = {**host_variables(first.model, first.name, alt_model), **order.variables}
    check_variables(agent.document, agent.chain, variables)
    # Under --auto no envelope holds, the agent's own included.
    own, leaves = (agent.envelope, agent.task_envelopes) if order.envelope else (None, {})
    charter = Charter(
        chain=Pinned(name=agent.name, sha256=pins.add(agent.document.text.encode())),
        is_agent=agent.is_agent,
        envelope=order.envelope and pins.envelope(order.envelope),
        own_envelope=own and pins.envelope(own),
        task_envelopes={task: pins.envelope(leaf) for task, leaf in leaves.items()},
        workspace=order.workspace,
        search_path=environ.get("PATH", os.defpath),
        variables=variables,
        backends=tuple(map(pins.backend, backends)),
        mcp_servers=tuple(servers.values()),
        fired_at=datetime.now(UTC),
    )
    needed = [*map(variables_of, backends), *(server.variables for server in servers.values())]
    held = remit.stack.up(name for names in needed for name in names)
    card = Card(
        agent=agent.name,
        intent=shortened(order.intent, 1000),
        workspace=order.workspace,
        fired_by=whoami(),
        chain=charter.chain,
        envelope=charter.envelope,
        agent_envelope=charter.own_envelope,
        auto=order.envelope is None,
        backend=first.name,
        model=first.model,
        scripted=bool(first.script),
    )
    ref, item = _first_value(order.input)
    stack = [(named.name, named.envelope) for named in (order.envelope, own) if named]
    # The interceptor holds a leaf to its own caps. Turns and answers are the whole mission's.
    of_leaves = [(leaf.name, leaf.envelope) for leaf in leaves.values()]
    turns = {cap: None for cap in caps_of(of_leaves) if cap.bound == "maxTurns"}
    terms = Terms(
        flow=flow_of(agent.chain),
        is_agent=agent.is_agent,
        input=ref,
        caps=(*caps_of(stack), *turns),
        answerers=answerers_of(stack + of_leaves),
        ceiling_s=order.config.ceiling_s,
    )
    mission, temporal = secrets.token_hex(6), await remit.temporal()
    await remit.missions.add(mission, card, charter, pins.bodies, item)
    try:
        await temporal.start_workflow(
            MISSION_WORKFLOW,
            Start(terms=terms),
            id=mission,
            task_queue=TASK_QUEUE,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
    except BaseException:
        # Should it have started after all, it finds itself ended and runs nothing.
        await remit.missions.end(mission, "abandoned", "firing it failed")
        raise
    key = needed_key(first, held)
    return Fired(await remit.find(mission), None if key in held else key)


class _Pins:
    def __init__(self) -> None:
        self.bodies: list[bytes] = []

    def add(self, body: bytes) -> str:
        self.bodies.append(body)
        return sha256(body)

    def envelope(self, named: NamedEnvelope) -> Pinned:
        return Pinned(name=named.name, sha256=self.add(named.body))

    def backend(self, backend: Backend) -> Backend:
        if not backend.script:
            return backend
        document = read_json(Path(backend.script), MAX_SCRIPT_BYTES)
        parse_script(document)
        return backend.model_copy(update={"script": self.add(document.text.encode())})


async def _backends(remit: Remit, order: Order, environ: Mapping[str, str]) -> list[Backend]:
    """Those that the mission may call, the default first, each with its model settled."""
    tasks = [t for t in order.agent.chain.tasks if t.handler in ("chat_completion", "route")]
    if not tasks:
        return []
    named = {p for t in tasks for p in (t.execute_config.provider, *t.execute_config.providers)}
    named.update(order.variables.values())
    registered = await remit.backends.all()
    known = registered or usual_backends(environ)
    wanted = order.backend or order.config.default_backend
    if registered and not wanted and len(known) > 1:
        # A chain that names its provider everywhere needs no default.
        providers = [
            t.execute_config.provider or "".join(t.execute_config.providers[:1]) for t in tasks
        ]
        sure = [[b for b in known if provider in (b.name, b.type)] for provider in providers]
        wanted = sure[0][0].name if all(sure) else ""
    first = choose_backend(known, wanted, sole=bool(registered))
    is_usual = not order.backend or order.backend == order.config.default_backend
    model = order.model or (order.config.default_model if is_usual else "") or default_model(first)
    if not model and not all(t.execute_config.model or t.execute_config.models for t in tasks):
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


def _first_value(value: Any) -> tuple[Ref, Item]:
    if not isinstance(value, Conversation):
        return Ref(type=type_of(value), key="input"), value_item("input", value)
    system = "\n\n".join(said.content for said in value.messages if said.role == "system")
    messages = tuple(Message(**dict(said)) for said in value.messages if said.role != "system")
    addition = Addition(instruction=("", system) if system else None, messages=messages)
    ref = Ref(type="chat_history", key="input", empty=not messages)
    return ref, addition_item("input", None, addition)
