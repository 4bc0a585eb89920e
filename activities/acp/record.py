"""A turn as the store has it. All that outlives the agent and the worker is read back from here."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from remit.activities.acp.proposals import Proposal
from remit.activities.acp.requests import AgentRequest
from remit.activities.journal import Journal
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Outcome, Ref
from remit.activities.tools.checkpoint import Asking, Judged
from remit.activities.tools.pending import Pending
from remit.activities.tools.results import Results, Status
from remit.activities.tools.tool import Output, Tool
from remit.activities.values import Values, as_text, draft_history
from remit.definitions.messages import Message, ToolCall
from remit.policies.compute import Spend
from remit.policies.verdicts import Call
from remit.store.database import Database
from remit.store.ledger import Kind, Ledger
from remit.store.transcripts import Addition, History, value_item


@dataclass(frozen=True)
class Books:
    database: Database
    ledger: Ledger
    journal: Journal
    values: Values
    results: Results


class Record:
    """A call's key is `TURN/DIGEST-N/I`: call I of the Nth proposal with that content.

    So one that is made again after a restart meets its own answer, or its own unfinished start.
    """

    def __init__(self, books: Books, mission: PinnedMission, request: AgentRequest) -> None:
        self._books, self.mission, self.request = books, mission, request
        self.head: Ref = request.value
        """The conversation so far."""
        self.prompts = 0
        self.starts: Counter[str] = Counter()
        """Of the calls that have no result."""
        self.interrupted: dict[str, str] = {}
        """Those of them that an earlier process started, in words."""
        self.outcome: Outcome | None = None
        """Set once the turn is over."""
        self._spend = request.spend
        self._entries = 0
        self._done: set[str] = set()
        self._occurrences: Counter[str] = Counter()

    async def recall(self) -> None:
        entries = await self._books.ledger.under(self.mission.id, self.request.step)
        for entry in sorted(entries, key=lambda entry: entry.seq):
            data = entry.data
            if entry.kind == "call":
                key = entry.key.rpartition("/start/")[0]
                self.starts[key] += 1
                self.interrupted[key] = f"{data['tool']} {data.get('summary', data.get('args'))}"
            elif "outcome" in data:
                self._spend = Spend.model_validate(data.get("before", self._spend))
                self.prompts += "before" in data
                self._apply(entry.key, Outcome.model_validate(data["outcome"]), "stop" in data)

    @property
    def spend(self) -> Spend:
        """The mission's. A call counts from its start."""
        return self._spend + Spend(tool_calls=len(self.starts))

    @property
    def next_key(self) -> str:
        return f"{self.request.step}/e{self._entries}"

    def key_for(self, proposal: Proposal, running: set[str]) -> str:
        def key(occurrence: int) -> str:
            return f"{self.request.step}/{proposal.digest}-{occurrence}"

        while self.is_done(key(self._occurrences[proposal.digest])):
            self._occurrences[proposal.digest] += 1
        occurrence = self._occurrences[proposal.digest]
        while key(occurrence) in running or self.is_done(key(occurrence)):
            occurrence += 1
        return key(occurrence)

    def is_done(self, key: str) -> bool:
        return key in self._done

    def pending(self, key: str, call: Call, tool: Tool[Any] | None = None) -> Pending:
        arguments = json.dumps(call.args, ensure_ascii=False)
        return Pending(self.mission, self.request, key, call.name, arguments, tool=tool)

    async def history(self) -> History:
        value = await self._books.values.load(self.mission.id, self.head)
        if isinstance(value, History):
            return value
        return History().extended(Addition(messages=(_user(as_text(value)),)))

    async def prompted(self, text: str, line: str) -> None:
        """`text` is what the conversation does not have yet."""
        first = () if self.head.type == "chat_history" else (await self.history()).messages
        data = {"text": line, "before": self._spend.model_dump()}
        await self._add("agent", data, (*first, *([_user(text)] if text else ())))
        self.prompts += 1

    async def said(self, words: str, spent: Spend) -> None:
        hosted = self.mission.charter.hosted
        data = {
            "task": self.request.task,
            "backend": "acp",
            "model": hosted and hosted.name,
            "verdict": "allow",
            # An agent does not tell the two apart as it goes, and by far the most are read.
            "prompt_tokens": spent.tokens,
            "completion_tokens": 0,
            "cost_usd": spent.cost_usd or None,
            "text": self._books.journal.excerpt(words, 4000),
            "calls": 0,
        }
        reply = [Message(role="assistant", content=words)] if words.strip() else []
        await self._add("model", data, tuple(reply), spent)

    async def stopped(self, reason: str) -> None:
        text = self._books.journal.excerpt(f"the agent ended its turn: {reason}", 200)
        await self._add("agent", {"text": text, "stop": True}, ())

    async def start(self, pending: Pending, judged: Judged) -> None:
        await self._books.results.start(pending, judged, self.starts[pending.key])
        self.starts[pending.key] += 1
        self.interrupted.pop(pending.key, None)

    async def settle(
        self,
        pending: Pending,
        judged: Judged | None,
        status: Status,
        output: Output,
        took: float = 0,
    ) -> None:
        call = ToolCall(id=pending.key, name=pending.name, arguments=pending.arguments)
        whole = replace(
            pending,
            request=self.request.model_copy(update={"value": self.head, "spend": self._spend}),
            history=await self.history(),
            call_id=call.id,
            said=(Message(role="assistant", calls=(call,)),),
        )
        outcome = await self._books.results.settle(whole, judged, status, output, round(took, 3))
        self._apply(pending.key, outcome)

    async def hold(self, asking: Asking, proposal: Proposal) -> None:
        """Its answer may come when nothing but the store remembers the request."""
        ask = asking.ask
        items = [value_item(f"{proposal_key(ask.call)}/held", proposal.model_dump())]
        items += [value_item(f"ask/{ask.id}", asking.whole_text)] * ask.partial
        await self._books.journal.note(self.mission.id, [], items)

    async def held(self, key: str) -> Proposal:
        ref = Ref(type="json", key=f"{key}/held")
        return Proposal.model_validate(await self._books.values.load(self.mission.id, ref))

    async def _add(
        self,
        kind: Kind,
        data: dict[str, Any],
        messages: tuple[Message, ...],
        spent: Spend | None = None,
    ) -> None:
        key = self.next_key
        before = await self.history() if self.head.type == "chat_history" else History()
        new = draft_history(key, self.head, before, Addition(messages=messages))
        outcome = await self._books.journal.settle(
            self.mission.id,
            key,
            kind,
            data,
            Outcome(value=new.ref, spent=spent),
            self._spend,
            [new],
        )
        self._apply(key, outcome, "stop" in data)

    def _apply(self, key: str, outcome: Outcome, last: bool = False) -> None:
        self.head = outcome.value or self.head
        self._spend += outcome.spent or Spend()
        self._entries += key == self.next_key
        self._done.add(proposal_key(key))
        self.starts.pop(key, None)
        self.interrupted.pop(key, None)
        if last or outcome.ending:
            self.outcome = Outcome(ending=outcome.ending)


def proposal_key(call: str) -> str:
    return call.rpartition("/")[0]


def _user(text: str) -> Message:
    return Message(role="user", content=text)
