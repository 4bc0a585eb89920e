"""Lists asks from Temporal's memos, answers them by signal, and reads back who won.

None of it needs the store. A client that has one also gets cut texts whole, and older asks.
"""

import asyncio
import re
import time
import uuid
from typing import TYPE_CHECKING, Any, NamedTuple

from remit.cli.client import Remit, only
from remit.cli.secrets import redacted
from remit.cli.signing import Signer
from remit.definitions.answers import (
    ANSWER_SIGNAL,
    MAX_ANSWER_BYTES,
    Answer,
    Ask,
    Board,
    Resolution,
    mission_of,
)
from remit.definitions.quorum import objection, statement
from remit.policies.approvers import name_of
from remit.policies.problems import Invalid
from remit.store.ledger import Entry, open_asks
from remit.store.transcripts import value_item
from remit.workflows.names import BOARD_MEMO, MISSION_WORKFLOW

if TYPE_CHECKING:
    from temporalio.client import WorkflowExecution

_CONFIRM_S = 30
_UNREADABLE = Board()
_WHOLE_ID = re.compile("[0-9a-f]{10}-[0-9a-f]{12}")


class Found(NamedTuple):
    ask: Ask
    """Still `partial` if there is no store to read all of it from."""
    resolution: Resolution | None


class Receipt(NamedTuple):
    """With none of these, Temporal has the answer and no worker has looked at it yet."""

    resolution: Resolution | None = None
    refusal: str = ""
    won: bool = False
    """The answer counts. Without a resolution, it counts toward a quorum."""
    progress: str = ""
    """Who must approve and who has, while the ask stays open for more."""

    def told(self, ask: str) -> str:
        """For the person who answered."""
        if self.won and self.resolution:
            scope = self.resolution.scope
            more = f", and for the rest of the mission: {scope['text']}" if scope else ""
            if self.resolution.outcome == "edited":
                more = ". The new call is judged afresh, and may open an ask of its own"
            return f"ask {ask} {self.resolution}{more}"
        if self.won:
            return f"Your approval counts. Ask {ask} stays open, and needs {self.progress}."
        if why := f"it was already {self.resolution}" if self.resolution else self.refusal:
            return f"Your answer to ask {ask} does not count: {why}."
        return (
            "Your answer is stored, and counts if it is the first. No worker has confirmed it yet."
        )


class Listing(NamedTuple):
    asks: list[Ask]
    unreadable: int
    """How many missions have a memo that is sealed with another key."""


async def listing(remit: Remit) -> Listing:
    boards = await _boards(remit)
    asks = {ask.id: ask for board in boards for ask in board.asks}
    unreadable = sum(board is _UNREADABLE for board in boards)
    return Listing(sorted(asks.values(), key=lambda ask: str(ask.opened_at)), unreadable)


async def pending(remit: Remit) -> list[Ask]:
    return (await listing(remit)).asks


async def find(remit: Remit, prefix: str) -> Found:
    """Among resolved asks too, so that a prefix never comes to mean a later ask."""
    ids = [entry.data["id"] for entry in await remit.ledger.asks(prefix)] if remit.has_store else []
    # The memo has an ask a moment before the ledger does.
    found = await _in_ledger(remit, ids[only(prefix, ids, "ask")]) if ids else None
    ask, resolution = found or await _in_memos(remit, prefix)
    if ask.partial and remit.has_store:
        text = await remit.transcripts.value(ask.mission, f"ask/{ask.id}")
        ask = ask.model_copy(update={"text": text, "partial": False})
    if not resolution:
        _require_genuine(ask)
    return Found(ask, resolution)


async def respond(remit: Remit, ask: Ask, answer: Answer, signer: Signer | None = None) -> Receipt:
    """`ask` is as `find` gave it. Without `signer`, no answer counts where approvers are named."""
    answer = answer.model_copy(update={"ask": ask.id, "id": uuid.uuid4().hex})
    check(ask, answer)
    answer = await _without_secrets(remit, ask, answer)
    if ask.needs and signer:
        answer = await _signed(ask, answer, signer)
    if not await remit.signal(mission_of(ask.id), ANSWER_SIGNAL, answer):
        return await _too_late(remit, ask, answer)
    deadline, pause = time.monotonic() + _CONFIRM_S, 0.005
    while time.monotonic() < deadline:
        run = await remit.describe(ask.mission)
        board = await _board(run)
        still = next((other for other in board.asks if other.id == ask.id), None)
        if still and any(vote.answer_id == answer.id for vote in still.votes):
            return Receipt(won=True, progress=still.progress)
        if not still and (resolution := _on_board(board, ask.id)):
            return Receipt(resolution, won=resolution.counts(answer.id))
        if answer.id in board.ignored or not run or run.close_time is not None:
            resolution = None if still else await _resolution(remit, ask)
            why = board.ignored.get(answer.id, "its mission has ended")
            return Receipt(resolution, why, bool(resolution and resolution.counts(answer.id)))
        await asyncio.sleep(pause := min(pause * 1.5, 0.2))
    return Receipt()


def check(ask: Ask, answer: Answer) -> None:
    """Raises `Invalid` for an answer that should not be sent."""
    if why := answer.misfit(ask):
        raise Invalid(f"{why}. See `remit approvals show {ask.id}`.")
    if answer.verdict == "approve" and ask.partial:
        raise Invalid(
            "this ask is cut or redacted, and only the store has all of it. "
            "Deny it, or approve it in the inbox or where REMIT_DATABASE_URL is set."
        )
    if answer.arguments is not None:
        _check_arguments(ask, answer.arguments)
    # A signature takes up to 4 KiB.
    if len(answer.model_dump_json().encode()) + 4096 * bool(ask.needs) > MAX_ANSWER_BYTES:
        raise Invalid(f"the answer is over {MAX_ANSWER_BYTES >> 10} KiB. Point to a file instead.")


def _require_genuine(ask: Ask) -> None:
    if ask.needs and not (ask.partial or ask.is_genuine):
        raise Invalid(
            f"the text of ask {ask.id} is not that of its call, so its record was altered. "
            "Stop the mission."
        )


def _check_arguments(ask: Ask, arguments: dict[str, Any]) -> None:
    """Before they use up the ask. Those of an MCP tool can only be checked by the worker."""
    from remit.activities.tools.builtin import BUILTIN
    from remit.activities.tools.tool import ToolError

    try:
        if tool := BUILTIN.get(ask.tool):
            tool.read(arguments)
    except ToolError as error:
        raise Invalid(f"--args replaces all of the call's arguments. {error}") from None


async def _without_secrets(remit: Remit, ask: Ask, answer: Answer) -> Answer:
    """A signal stays in Temporal's history, so whole words reach the agent through the store."""
    said = answer.model_dump(include={"reason", "answer", "arguments"}, exclude_defaults=True)
    safe = await asyncio.to_thread(redacted, said) if said else said
    partial = safe.get("answer") != answer.answer
    if safe.get("arguments") != answer.arguments or (partial and not remit.has_store):
        raise Invalid(
            "this answer holds a credential, which would stay in Temporal's history. "
            "Put it in a file of the workspace, and name the file."
        )
    if partial:
        await remit.ledger.append(
            ask.mission, [], [value_item(f"answer/{answer.id}", answer.answer)]
        )
    return answer.model_copy(update={**safe, "partial": partial})


async def _signed(ask: Ask, answer: Answer, signer: Signer) -> Answer:
    """One that cannot count is sent all the same, so that the ledger has the attempt."""
    _require_genuine(ask)  # whatever the store says of it, and wherever the caller found it
    signed = await signer.sign(
        statement(ask, answer),
        lambda key: objection(ask, answer, key) is None,
        lambda key: name_of(ask.needs, key),
    )
    return answer.model_copy(update={"signature": signed.signature}) if signed else answer


async def _too_late(remit: Remit, ask: Ask, answer: Answer) -> Receipt:
    """No workflow is left to record this answer, so it is recorded from here."""
    resolution = await _resolution(remit, ask)
    why = f"already {resolution}" if resolution else "its mission has ended"
    data = answer.model_dump(include={"ask", "id", "verdict", "by", "actor"})
    late = Entry(
        key=f"late/{answer.id}", kind="ignored", data=data | {"verified": False, "why": why}
    )
    if remit.has_store:
        await remit.ledger.append(ask.mission, [late])
    return Receipt(resolution, why)


async def _resolution(remit: Remit, ask: Ask) -> Resolution | None:
    if remit.has_store:
        found = await _in_ledger(remit, ask.id)
        return found.resolution if found else None
    return _on_board(await _board(await remit.describe(ask.mission)), ask.id)


async def _in_ledger(remit: Remit, ask: str) -> Found | None:
    """As it was opened last."""
    notes = await remit.ledger.notes(mission_of(ask), "ask", "notice", "resolved")
    own = [note for note in notes if ask in (note.data.get("id"), note.data.get("ask"))]
    if not (opened := open_asks([note for note in own if note.kind != "resolved"])):
        return None
    last = [note for note in own if note.kind != "notice"][-1]
    return Found(opened[0], Resolution(**last.data) if last.kind == "resolved" else None)


async def _in_memos(remit: Remit, prefix: str) -> Found:
    """A memo keeps no text of an ask that is resolved."""
    if _WHOLE_ID.fullmatch(prefix):
        boards = [await _board(await remit.describe(mission_of(prefix)))]
    else:
        boards = await _boards(remit)
    known = {
        past.ask: Found(Ask(id=past.ask, mission=mission_of(past.ask), summary="", **asked), past)
        for board in boards
        for past in board.resolved
        if past.ask.startswith(prefix)
        for asked in [past.model_dump(include={"kind", "call", "digest", "envelope", "rule"})]
    }
    known |= {a.id: Found(a, None) for b in boards for a in b.asks if a.id.startswith(prefix)}
    return list(known.values())[only(prefix, list(known), "ask")]


def _on_board(board: Board, ask: str) -> Resolution | None:
    return next((past for past in reversed(board.resolved) if past.ask == ask), None)


async def _boards(remit: Remit) -> list[Board]:
    """A thousand missions a request, and none to any worker."""
    query = f"WorkflowType = '{MISSION_WORKFLOW}' AND ExecutionStatus = 'Running'"
    return [await _board(run) async for run in (await remit.temporal()).list_workflows(query)]


async def _board(run: "WorkflowExecution | None") -> Board:
    from temporalio.exceptions import ApplicationError

    try:
        return await run.memo_value(BOARD_MEMO, Board(), type_hint=Board) if run else Board()
    except (ApplicationError, KeyError, ValueError):
        return _UNREADABLE
