"""Lists asks from Temporal's memos, answers them by signal, and reads back who won."""

import asyncio
import time
import uuid
from typing import TYPE_CHECKING, Any, NamedTuple

from remit.cli.client import Remit, only
from remit.definitions.answers import (
    ANSWER_SIGNAL,
    MAX_ANSWER_BYTES,
    Answer,
    Ask,
    Board,
    Resolution,
    mission_of,
)
from remit.policies.problems import Invalid
from remit.store.ledger import Entry
from remit.workflows.names import BOARD_MEMO, MISSION_WORKFLOW

if TYPE_CHECKING:
    from temporalio.client import WorkflowExecution

_CONFIRM_S = 30


class Found(NamedTuple):
    ask: Ask
    resolution: Resolution | None


class Receipt(NamedTuple):
    """With neither, Temporal has the answer and no worker has looked at it yet."""

    resolution: Resolution | None = None
    refusal: str = ""
    won: bool = False


async def pending(remit: Remit) -> list[Ask]:
    query = f"WorkflowType = '{MISSION_WORKFLOW}' AND ExecutionStatus = 'Running'"
    runs = (await remit.temporal()).list_workflows(query)
    asks = {ask.id: ask async for run in runs for ask in (await _board(run)).asks}
    return sorted(asks.values(), key=lambda ask: str(ask.opened_at))


async def find(remit: Remit, prefix: str) -> Found:
    """Among resolved asks too, so that a prefix never comes to mean a later ask."""
    asks = [Ask.model_validate(entry.data) for entry in await remit.ledger.asks(prefix)]
    # The memo has an ask a moment before the ledger does.
    asks = asks or [ask for ask in await pending(remit) if ask.id.startswith(prefix)]
    ask = asks[only(prefix, [ask.id for ask in asks], "ask")]
    if ask.partial:
        text = await remit.transcripts.value(ask.mission, f"ask/{ask.id}")
        ask = ask.model_copy(update={"text": text, "partial": False})
    return Found(ask, await _recorded(remit, ask.id))


async def respond(remit: Remit, ask: Ask, answer: Answer) -> Receipt:
    answer = answer.model_copy(update={"ask": ask.id, "id": uuid.uuid4().hex})
    if why := answer.misfit(ask):
        raise Invalid(f"{why}. See `remit approvals show {ask.id}`.")
    if answer.arguments is not None:
        _check_arguments(ask, answer.arguments)
    if len(answer.model_dump_json().encode()) > MAX_ANSWER_BYTES:
        raise Invalid(f"the answer is over {MAX_ANSWER_BYTES >> 10} KiB. Point to a file instead.")
    if not await remit.signal(mission_of(ask.id), ANSWER_SIGNAL, answer):
        return await _too_late(remit, ask, answer)
    deadline, pause = time.monotonic() + _CONFIRM_S, 0.005
    while time.monotonic() < deadline:
        run = await remit.describe(ask.mission)
        board = await _board(run) if run else Board()
        closed = not run or run.close_time is not None
        resolution = next((r for r in reversed(board.resolved) if r.ask == ask.id), None)
        if resolution and all(other.id != ask.id for other in board.asks):
            return Receipt(resolution, won=resolution.answer_id == answer.id)
        if answer.id in board.ignored or closed:
            resolution = await _recorded(remit, ask.id)
            why = board.ignored.get(answer.id, "its mission has ended")
            return Receipt(resolution, why, bool(resolution and resolution.answer_id == answer.id))
        await asyncio.sleep(pause := min(pause * 1.5, 0.2))
    return Receipt()


def _check_arguments(ask: Ask, arguments: dict[str, Any]) -> None:
    """Before they use up the ask. Those of an MCP tool can only be checked by the worker."""
    from remit.activities.tools.builtin import BUILTIN
    from remit.activities.tools.tool import ToolError

    try:
        if tool := BUILTIN.get(ask.tool):
            tool.read(arguments)
    except ToolError as error:
        raise Invalid(f"--args replaces all of the call's arguments. {error}") from None


async def _too_late(remit: Remit, ask: Ask, answer: Answer) -> Receipt:
    """No workflow is left to record this answer, so it is recorded from here."""
    resolution = await _recorded(remit, ask.id)
    why = f"already {resolution}" if resolution else "its mission has ended"
    data = answer.model_dump(include={"ask", "id", "verdict", "by", "actor"}) | {"why": why}
    await remit.ledger.append(
        ask.mission, [Entry(key=f"late/{answer.id}", kind="ignored", data=data)]
    )
    return Receipt(resolution, why)


async def _recorded(remit: Remit, ask: str) -> Resolution | None:
    notes = await remit.ledger.notes(mission_of(ask), "ask", "resolved")
    latest = [note for note in notes if ask in (note.data.get("id"), note.data.get("ask"))][-1:]
    return next((Resolution.model_validate(n.data) for n in latest if n.kind == "resolved"), None)


async def _board(run: "WorkflowExecution") -> Board:
    from temporalio.exceptions import ApplicationError

    try:
        board: Board = await run.memo_value(BOARD_MEMO, Board(), type_hint=Board)
    except (ApplicationError, ValueError):  # somebody else's workflow
        return Board()
    return board
