"""A mission's child workflows, and its word to its own parent."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributePair, TypedSearchAttributes, WorkflowIDReusePolicy
from temporalio.exceptions import FailureError

from remit.activities.requests import Awaited
from remit.workflows.control import Control
from remit.workflows.gate import Gate
from remit.workflows.names import MISSION_WORKFLOW, NEWS_SIGNAL, STOP_SIGNAL
from remit.workflows.state import Progress


class Family:
    def __init__(self, progress: Progress, control: Control, gate: Gate) -> None:
        self._progress, self._control, self._gate = progress, control, gate
        self._open: dict[str, workflow.ChildWorkflowHandle[Any, Any]] = {}
        self.news = 0
        """Rises whenever a child asks or ends. What it has to say is in the store."""

    @property
    def closed(self) -> tuple[str, ...]:
        return tuple(child for child in self._progress.children if child not in self._open)

    def hear(self) -> None:
        self.news += 1

    async def wait(self, child: Awaited, since: int) -> None:
        """Starts the child if it is new, and waits for more `news` than there was `since`."""
        if child.opening and child.mission not in self._progress.children:
            await self._start(child)
        await self._control.until(lambda: self.news != since)

    async def stop_children(self, reason: str) -> None:
        for handle in list(self._open.values()):
            with suppress(FailureError):  # it has just ended
                await handle.signal(STOP_SIGNAL, reason)
        await workflow.wait_condition(lambda: not self._open)

    async def tell_parent(self) -> None:
        """Of each ask, once the ledger has it. It never returns."""
        parent, gate, told = workflow.info().parent, self._gate, set[str]()
        while True:
            await workflow.wait_condition(
                lambda: bool(parent and gate.idle and gate.state.open.keys() - told)
            )
            told.clear()
            told.update(gate.state.open)
            if parent:
                with suppress(FailureError):
                    await workflow.get_external_workflow_handle(parent.workflow_id).signal(
                        NEWS_SIGNAL
                    )

    async def _start(self, child: Awaited) -> None:
        self._progress.children.append(child.mission)
        # The namespace has those that this workflow has.
        own = {pair.key.name: pair.key for pair in workflow.info().typed_search_attributes}
        pairs = [SearchAttributePair(own[n], text) for n, text in child.keywords if n in own]
        try:
            handle = await workflow.start_child_workflow(
                MISSION_WORKFLOW,
                child.opening,
                id=child.mission,
                static_summary=f"child of {workflow.info().workflow_id}",
                search_attributes=TypedSearchAttributes(pairs),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                # So that the server stops it, should this workflow be terminated.
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
        except FailureError:
            self.hear()
            return
        self._open[child.mission] = handle
        self._control.children += 1
        handle.add_done_callback(lambda done: self._ended(child.mission, done))

    def _ended(self, child: str, done: asyncio.Future[Any]) -> None:
        if not done.cancelled():
            done.exception()
        del self._open[child]
        self._control.children -= 1
        self.hear()
