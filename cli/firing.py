"""Pins an order in the store and starts its workflow."""

import hashlib
import os
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from remit.cli.charters import draw_up
from remit.cli.client import Remit, whoami
from remit.cli.orders import Order
from remit.cli.text import shortened
from remit.store.missions import Mission, Origin
from remit.worker.launch import launch


class Fired(NamedTuple):
    mission: Mission
    missing_key: str | None


async def fire(remit: Remit, order: Order, environ: Mapping[str, str] = os.environ) -> Fired:
    charter, missing_key = await draw_up(remit, order, environ)
    key = order.options.idempotency_key
    mission = hashlib.sha256(key.encode()).hexdigest()[:12] if key else secrets.token_hex(6)
    origin = Origin(intent=shortened(order.intent, 1000), fired_by=whoami())
    temporal = await remit.temporal()
    try:
        await launch(temporal, remit.missions, mission, charter, origin, order.input)
    except BaseException:
        # Should it have started after all, it finds itself ended and runs nothing.
        await remit.missions.end(mission, "abandoned", "firing it failed")
        raise
    return Fired(await remit.missions.get(mission), missing_key)
