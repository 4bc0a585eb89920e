"""Brings a claimed firing to a running mission. Any step may be cut short and done again."""

from datetime import UTC, datetime

import structlog
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from remit.activities.redaction import Redactor
from remit.definitions.charter import Charter
from remit.policies.problems import Invalid
from remit.store.database import Database
from remit.store.events import Events
from remit.store.firings import Claim, Firings
from remit.store.ledger import Ledger
from remit.store.missions import Missions, UnreadablePin
from remit.worker.gone import UnlessGone
from remit.worker.launch import launch

log = structlog.get_logger("remit.dispatch")

_ALIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


class Launches:
    def __init__(self, temporal: Client, database: Database, redactor: Redactor) -> None:
        self._temporal, self._redactor = temporal, redactor
        self._missions, self._ledger = Missions(database), Ledger(database)
        self._events, self._firings = Events(database), Firings(database)

    async def serve(self, claim: Claim) -> None:
        """What an outage interrupts is claimed again, once the lease has run out."""
        try:
            # The store remembers that a mission has begun for longer than Temporal does.
            if claim.launched or await self._ledger.after(claim.mission, 1, limit=1):
                await self._check_on(claim.mission)
            else:
                await self._launch(claim)
        except (Invalid, UnreadablePin, LookupError, ValueError, RPCError) as error:
            if isinstance(error, RPCError) and error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            reason = self._redactor.redact(f"firing it failed: {error}"[:4096])[:500]
            log.error("a firing failed", mission=claim.mission, reason=reason)
            await self._missions.end(claim.mission, "abandoned", reason)
            await self._firings.fail(claim, reason)
        else:
            await self._firings.launched(claim)

    async def _launch(self, claim: Claim) -> None:
        charter = Charter.model_validate_json(await self._missions.pinned(claim.charter))
        charter = charter.model_copy(update={"fired_at": datetime.now(UTC)})
        origin, value = claim.origin, claim.input
        if claim.nid is not None:
            event = (await self._events.get(claim.nid)).event(self._redactor.redact)
            intent = f"event {event.nid}: {event.type.rpartition('.')[2]} of {event.subject}"
            origin = origin.model_copy(update={"intent": intent, "hop": event.hop + 1})
            value = event.model_dump(mode="json")
        await launch(self._temporal, self._missions, claim.mission, charter, origin, value)

    async def _check_on(self, mission: str) -> None:
        """A workflow that was terminated cannot end its mission, which would hold its place."""
        with UnlessGone():
            if (await self._temporal.get_workflow_handle(mission).describe()).status in _ALIVE:
                return
        await self._missions.end(mission, "abandoned", "its workflow ended without a verdict")
