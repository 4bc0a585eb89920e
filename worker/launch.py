"""Starts a mission's workflow."""

from contextlib import suppress
from typing import Any

from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from remit.activities.enlisting import enlist
from remit.definitions.charter import Charter
from remit.store.missions import Missions, Origin
from remit.worker.labels import labels
from remit.workflows.names import MISSION_WORKFLOW


async def launch(
    temporal: Client, missions: Missions, mission: str, charter: Charter, origin: Origin, value: Any
) -> None:
    """Safe to repeat, for as long as Temporal remembers the workflow."""
    opening = await enlist(missions, mission, charter, origin, value)
    with suppress(WorkflowAlreadyStartedError):
        await temporal.start_workflow(
            MISSION_WORKFLOW,
            opening,
            id=mission,
            task_queue=charter.queue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            **await labels(temporal, mission, charter, origin),
        )
