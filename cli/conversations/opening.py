"""What a new conversation runs with: its stack, agent, model and envelope."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from remit.cli.charters import draw_up, variables_needed
from remit.cli.client import Remit
from remit.cli.orders import DEFAULT_AGENT, Options, Order, read_order, vetted
from remit.definitions.charter import Charter
from remit.definitions.envelopes import SHIPPED, NamedEnvelope
from remit.policies.problems import Invalid
from remit.policies.shipped import shipped_envelopes
from remit.worker.stack.embedded import Stack

FALLBACK = "ask_everything"


class Prepared(NamedTuple):
    charter: Charter
    warnings: list[str]


async def wake(remit: Remit, charter: Charter | None = None) -> None:
    """What a person does starts a stack that was stopped, as any command would."""
    if isinstance(remit.stack, Stack) and not remit.stack.worker.pid:
        await asyncio.to_thread(remit.hold_keys, variables_needed(charter) if charter else ())


async def prepare(remit: Remit, options: Options, conversation: str) -> Prepared:
    """Raises `Invalid`, but never for the envelope."""
    # The envelope is chosen below, and the intent is the first prompt.
    bare = replace(options, target=options.target or DEFAULT_AGENT, intent="-", policy=None)
    registered = await remit.external_agents.all()
    order = read_order(remit.stack.home, replace(bare, auto=True), registered)
    if not order.agent.is_agent:
        raise Invalid(f'"{options.target}" is a plain chain, not an agent. Use `remit run`.')
    envelope, warnings = _envelope(order, options.policy)
    order = replace(order, options=bare, envelope=envelope)
    charter, missing_key = await draw_up(remit, order, mission=conversation)
    warnings += map(str, order.warnings)
    if missing_key:
        warnings.append(f"{missing_key} is not set. Export it and run `remit up`.")
    return Prepared(charter.model_copy(update={"converses": True}), warnings)


def _envelope(order: Order, policy: str | None) -> tuple[NamedEnvelope, list[str]]:
    try:
        named = order.library.envelope(order.config.envelope(policy))
        return named, [str(doubt) for doubt in vetted(order.library, named)]
    except Invalid as invalid:
        why = f"Every call asks, reads too, since no envelope loads: {invalid.problems[0]}"
        return _ask_everything(), [why]


def _ask_everything() -> NamedEnvelope:
    """The quarantine and the wall, as shipped. All else falls to the default, which asks."""
    shipped = shipped_envelopes()["ask_always"]
    denials = tuple(rule for rule in shipped.rules if rule.action == "deny")
    return NamedEnvelope.compiled(FALLBACK, SHIPPED, shipped.model_copy(update={"rules": denials}))
