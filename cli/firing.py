"""Pins an order in the store and starts its workflow, once for each idempotency key."""

import os
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from remit.cli.charters import draw_up
from remit.cli.client import NO_WORKFLOW, Remit, whoami
from remit.cli.idempotency import digests_of, scoped_key
from remit.cli.orders import Order
from remit.cli.text import shortened
from remit.policies.problems import Invalid
from remit.store.idempotency import Claim, IdempotencyKeys
from remit.store.missions import Mission, Origin
from remit.worker.launch import launch

_FAILED = "firing it failed"
_FIRED_AND_ENDED = 2
"""The entries in the ledger of a mission that did nothing."""


class Fired(NamedTuple):
    mission: Mission
    missing_key: str | None = None
    note: str = ""
    """What the idempotency key made of this firing, for people."""


async def fire(remit: Remit, order: Order, environ: Mapping[str, str] = os.environ) -> Fired:
    mission = secrets.token_hex(6)
    if order.options.idempotency_key is None:
        return await _start(remit, order, environ, mission)
    keys, key, digests = IdempotencyKeys(remit.database), scoped_key(order), digests_of(order)
    async with keys.held(key) as claim:
        earlier = await _settled(remit, claim.mission) if claim else None
        if claim and earlier and not await _never_ran(remit, earlier):
            if changed := [part for part in digests if digests[part] != claim.digests.get(part)]:
                raise Invalid(
                    f"this idempotency key fired mission {earlier.id}, which has another "
                    f"{' and '.join(changed)}. Pass a new key, or the same order."
                )
            state = "attached to it" if earlier.status == "open" else "this is how it ended"
            state += ". To run it again, pass a new key" * (earlier.status == "abandoned")
            return Fired(earlier, note=f"this key has fired mission {earlier.id} before: {state}")
        await keys.claim(key, Claim(mission=mission, digests=digests))
        return await _start(remit, order, environ, mission)


async def _start(remit: Remit, order: Order, environ: Mapping[str, str], mission: str) -> Fired:
    await remit.require_match(remit.queue(order.options.pool))
    charter, missing_key = await draw_up(remit, order, environ, mission)
    origin = Origin(intent=shortened(order.intent, 1000), fired_by=whoami())
    temporal = await remit.temporal()
    try:
        await launch(temporal, remit.missions, mission, charter, origin, order.input)
    except BaseException:
        # Should it have started after all, it finds itself ended and runs nothing.
        await remit.missions.end(mission, "abandoned", _FAILED)
        raise
    return Fired(await remit.missions.get(mission), missing_key)


async def _settled(remit: Remit, mission: str) -> Mission | None:
    """While its key is held nobody is firing it, so a workflow that is not there never will be."""
    try:
        found = await remit.missions.get(mission)
    except LookupError:
        return None
    if found.status != "open":
        return found
    await remit.reconcile(found)
    if not await remit.describe(mission):
        await remit.missions.end(mission, "abandoned", _FAILED)
    return await remit.missions.get(mission)


async def _never_ran(remit: Remit, mission: Mission) -> bool:
    """A second mission would repeat what any other did, or undo a person's stop."""
    if mission.status != "abandoned" or mission.reason not in (_FAILED, NO_WORKFLOW):
        return False
    return (await remit.ledger.last(mission.id)).seq <= _FIRED_AND_ENDED
