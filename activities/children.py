"""A parent's dealings with its child missions. All that it learns of them is from the store."""

import asyncio
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from remit.activities.enlisting import enlist, read_terms
from remit.activities.keywords import keywords_of
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Awaited, ToolRequest
from remit.activities.tools.mission import Awaiting, Noted
from remit.activities.tools.tool import Output, ToolError
from remit.definitions.answers import ANSWER_SIGNAL, Answer, Ask, Resolution, mission_of
from remit.definitions.charter import Ancestor, Charter, Pinned, Role
from remit.policies.compute import Answerers
from remit.policies.problems import suggest
from remit.store.families import Families
from remit.store.ledger import Entry, Ledger, open_asks
from remit.store.missions import Mission, Missions, Origin

MAX_OPEN_CHILDREN = 8
MAX_CHILDREN = 64
_REPORTS_SHOWN = 50


@dataclass(frozen=True)
class Stores:
    missions: Missions
    families: Families
    ledger: Ledger


class Children:
    """For one call of one parent."""

    def __init__(
        self, stores: Stores, parent: PinnedMission, request: ToolRequest, call: str
    ) -> None:
        self._missions, self._families = stores.missions, stores.families
        self._ledger, self._parent, self._request = stores.ledger, parent, request
        self._own_id = hashlib.sha256(f"{parent.id}:{call}".encode()).hexdigest()[:12]

    async def role(self, agent: str, policy: str) -> tuple[Role, Pinned | None]:
        """By name, among those that were pinned when the first mission was fired."""
        if not (roster := self._parent.roster):
            raise ToolError("this mission cannot start others")
        if agent not in roster.agents:
            raise ToolError(f'unknown agent "{agent}".{suggest(agent, roster.agents)}')
        if policy and policy not in roster.envelopes:
            raise ToolError(f'unknown envelope "{policy}".{suggest(policy, roster.envelopes)}')
        return roster.agents[agent], roster.envelopes.get(policy, self._parent.charter.envelope)

    async def start(self, intent: str, agent: str, policy: str) -> Output:
        child, children = self._own_id, await self._children()
        if child not in children:
            if len(children) >= MAX_CHILDREN:
                raise ToolError(f"a mission starts at most {MAX_CHILDREN} others")
            if [*children.values()].count("open") >= MAX_OPEN_CHILDREN:
                raise ToolError(f"{MAX_OPEN_CHILDREN} children are open. Wait for one to end")
        elif output := await self._news(child):
            return output
        parent = await self._missions.get(self._parent.id)
        short = intent if len(intent) < 1000 else f"{intent[:999]}…"
        origin = Origin(intent=short, fired_by=parent.fired_by, hop=parent.hop)
        charter = self._charter(*await self.role(agent, policy))
        opening = await enlist(self._missions, child, charter, origin, intent)
        keywords = tuple(keywords_of(charter, origin).items())
        awaited = Awaited(mission=child, opening=opening, keywords=keywords)
        return Awaiting(value=None, child=awaited, agent=agent)

    async def wait(self, child: str) -> Output:
        await self._require(child)
        return await self._news(child) or Awaiting(value=None, child=Awaited(mission=child))

    async def list(self) -> Output:
        children = [await self._missions.get(child) for child in await self._children()]
        listed = [
            {"missionId": m.id, "agent": m.agent, "intent": m.intent[:200], "status": m.status}
            for m in sorted(children, key=lambda mission: mission.fired_at)
        ]
        return Output(value=listed)

    async def answer(self, ask_id: str, text: str) -> Output:
        """The child's gate alone decides whether it counts."""
        await self._require(child := mission_of(ask_id))
        notes = await self._ledger.notes(child, "ask")
        if not (asks := [note.data for note in notes if note.data["id"] == ask_id]):
            raise ToolError(f'mission {child} has no ask "{ask_id}"')
        answer = self._answer(Ask.model_validate(asks[-1]), text)
        sent = False
        while True:
            for note in await self._ledger.notes(child, "resolved", "ignored"):
                if note.kind == "resolved" and note.data["ask"] == ask_id:
                    if (won := Resolution.model_validate(note.data)).answer_id == answer.id:
                        return Output(value=f"The ask is {won.outcome}. Now call mission_wait.")
                    raise ToolError(f"your answer does not count: the ask was already {won}")
                if note.data.get("id") == answer.id:
                    raise ToolError(f"your answer does not count: {note.data['why']}")
            if (await self._missions.get(child)).status != "open":
                raise ToolError(f"mission {child} has ended")
            sent = sent or await _signal(child, answer)
            await asyncio.sleep(0.05)

    def _answer(self, ask: Ask, text: str) -> Answer:
        said: dict[str, Any] = {"answer": text}
        if ask.kind != "question":
            said = {"verdict": text.strip().lower()}
            if said["verdict"] not in ("approve", "deny"):
                raise ToolError('this ask is for permission. Answer "approve" or "deny"')
        by = f"mission {self._parent.id}"
        return Answer(ask=ask.id, id=self._own_id, by=by, actor="agent", **said)

    def _charter(self, role: Role, envelope: Pinned | None) -> Charter:
        parent, request = self._parent, self._request
        above = parent.charter
        own = above.task_envelopes.get(request.task, above.own_envelope)
        # A child cannot ask for more of its parent's budget: the parent does, once it is back.
        caps = tuple(
            cap.model_copy(update={"limit": cap.allowance(request.renewals), "pauses": False})
            for cap in parent.stacks[request.task].caps
            if cap.bound != "maxTurns"
        )
        ancestor = Ancestor(mission=parent.id, envelopes=above.stack(own), caps=caps)
        placed = {"ancestors": (*above.ancestors, ancestor), "fired_at": datetime.now(UTC)}
        return above.model_copy(
            update={**dict(role), "envelope": envelope, "converses": False, **placed}
        )

    async def _children(self) -> dict[str, str]:
        family = await self._families.members(self._parent.first)
        return {m.id: m.status for m in family if m.ancestors[-1:] == [self._parent.id]}

    async def _require(self, child: str) -> None:
        if child not in await self._children():
            raise ToolError(f'"{child}" is not one of your missions. See mission_list')

    async def _news(self, child: str) -> Output | None:
        """Its outcome, or an ask that the parent may answer and has not been shown."""
        if child in self._request.closed_children:
            await self._missions.end(child, "abandoned", "its workflow ended without a verdict")
        mission = await self._missions.get(child)
        notes = await self._ledger.notes(child, "report", "ask", "resolved")
        if mission.status != "open":
            return Output(value=_state(mission, notes))
        terms = await read_terms(self._missions, await self._missions.charter(child))
        left = _left(terms.answerers, notes)
        shown = {
            note.data.get("ask") for note in await self._ledger.notes(self._parent.id, "child")
        }
        for_a_person = []
        for ask in open_asks(notes):
            # Nobody can approve what they have not read in full.
            approvable = ask.kind == "permission" and left.approvals and not ask.partial
            approvable = approvable and not ask.needs
            if ask.id not in shown and (approvable or (ask.kind == "question" and left.questions)):
                asked = {"askId": ask.id, "askKind": ask.kind, "ask": ask.text}
                note = {
                    "child": child,
                    "ask": ask.id,
                    "text": f"mission {child} asks: {ask.summary}",
                }
                return Noted(value=_state(mission, notes) | asked, kind="child", note=note)
            text = f"mission {child} waits for a person: {ask.summary}"
            data = {"child": child, "text": f"{text} (`remit approvals respond {ask.id}`)"}
            for_a_person.append(Entry(key=f"child/{ask.id}", kind="child", data=data))
        if for_a_person:
            await self._ledger.append(self._parent.id, for_a_person)
        return None


def _state(mission: Mission, notes: list[Entry]) -> dict[str, Any]:
    reports = [note.data for note in notes if note.kind == "report"][-_REPORTS_SHOWN:]
    state = {"missionId": mission.id, "status": mission.status}
    return {
        **state,
        **({"reason": mission.reason} if mission.reason else {}),
        "reports": [{key: said for key, said in report.items() if said} for report in reports],
    }


def _left(allowed: Answerers, notes: list[Entry]) -> Answerers:
    kinds = [n.data["kind"] for n in notes if n.kind == "resolved" and n.data["actor"] == "agent"]
    questions = kinds.count("question")
    return Answerers(
        questions=allowed.questions - questions,
        approvals=allowed.approvals - (len(kinds) - questions),
    )


async def _signal(child: str, answer: Answer) -> bool:
    try:
        await activity.client().get_workflow_handle(child).signal(ANSWER_SIGNAL, answer)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise ToolError(f"mission {child} has ended") from None
        return False
    return True
