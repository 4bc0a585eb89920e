"""Writes what a driver does into the ledger, and says when it has gone too far."""

import time
from typing import Any

from remit.activities.budgets import Budgets
from remit.activities.headless.events import Began, Concluded, Done, Event, Said
from remit.activities.journal import Journal
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Ending, GatedWork, Outcome, literal
from remit.activities.values import as_text
from remit.policies.compute import Bound, Spend
from remit.policies.verdicts import Action
from remit.store.ledger import Entry, Kind

_SWITCH = "headless-drivers"


class Tally:
    def __init__(
        self, mission: PinnedMission, request: GatedWork, journal: Journal, budgets: Budgets
    ) -> None:
        self._mission, self._request = mission, request
        self._journal, self._budgets = journal, budgets
        self._open: dict[str, tuple[str, dict[str, Any], float]] = {}
        self._entries = 0
        self.spent = Spend()
        self.conclusion: Concluded | None = None

    async def add(self, event: Event) -> Outcome | None:
        """An `Outcome` means that the driver must be stopped."""
        match event:
            case Said(text, spent):
                await self._write("model", self._next_key(), self._reply(text, spent), spent)
                return await self._refusal()
            case Began(id):
                refusal = await self._refusal("maxToolCalls")
                key, data = self._next_key(), self._judged(event)
                self._open[id] = key, data, time.monotonic()
                await self._write("call", f"{key}/start/0", data, Spend(tool_calls=1))
                return refusal
            case Done(id) if id in self._open:
                return await self._settle(event)
            case Concluded():
                self.conclusion = event
        return None

    async def close(self, notes: list[str]) -> None:
        """`notes` are the sandbox's."""
        for key, data, _ in self._open.values():
            await self._write("result", key, data | {"status": "stopped", "seconds": 0})
        texts = [self._journal.excerpt(note, 1000) for note in notes]
        entries = [Entry(key=self._next_key(), kind="notice", data={"text": t}) for t in texts]
        await self._journal.note(self._mission.id, entries)

    async def _settle(self, done: Done) -> Outcome | None:
        key, data, began = self._open.pop(done.id)
        data = data | {"status": done.status, "seconds": round(time.monotonic() - began, 3)}
        data |= {"error": self._journal.excerpt(done.error, 1000)} if done.error else {}
        if done.status == "denied" and data["verdict"] != "deny":
            data |= {"verdict": "deny", "rule": _SWITCH, "envelope": ""}
        await self._write("result", key, data)
        if done.status != "ok" or data["verdict"] != "deny":
            return None
        # No mount can refuse a file that is not there yet, or one command among others.
        why = (
            f'it did what envelope "{data["envelope"]}" does not allow ({data["rule"]}): '
            f"{data['tool']} {data['summary']}. It was stopped; check what it changed"
        )
        return Outcome(ending=Ending(status="stuck", reason=literal(why)))

    def _judged(self, began: Began) -> dict[str, Any]:
        call, task = began.call, self._request.task
        verdict = self._mission.stacks[task].judge.judge(call, self._mission.root())
        writes = call.name in ("local_fs.write_file", "local_fs.edit_file")
        # Nobody is there to ask. What is left of a read or a command, the sandbox holds.
        held = verdict.action == Action.APPROVE and not writes
        held |= call.toolset == "native-fs-browse" or (verdict.secret and "command" in call.args)
        held &= verdict.action != Action.ALLOW
        short = sorted(call.args.items(), key=lambda pair: pair[0] not in ("path", "command"))
        spelt = " ".join(f"{name}={as_text(value)}" for name, value in short)
        return {
            "task": task,
            "tool": self._journal.excerpt(call.name, 200),
            "summary": self._journal.excerpt(spelt, 2000),
            "verdict": "allow" if held or verdict.action == Action.ALLOW else "deny",
            "rule": _SWITCH if held else verdict.rule,
            "envelope": "" if held else verdict.envelope,
        }

    def _reply(self, text: str, spent: Spend) -> dict[str, Any]:
        return {
            "task": self._request.task,
            "backend": "headless",
            "model": self._mission.charter.chain.name,
            "verdict": "allow",
            "prompt_tokens": spent.tokens,
            "completion_tokens": 0,
            "cost_usd": spent.cost_usd or None,
            "text": self._journal.excerpt(text, 4000),
            "calls": 0,
        }

    async def _write(
        self, kind: Kind, key: str, data: dict[str, Any], spent: Spend | None = None
    ) -> None:
        before = self._request.spend + self.spent
        self.spent += spent or Spend()
        await self._journal.settle(self._mission.id, key, kind, data, Outcome(spent=spent), before)

    async def _refusal(self, *draws_on: Bound) -> Outcome | None:
        now = self._request.model_copy(update={"spend": self._request.spend + self.spent})
        return await self._budgets.refusal(self._mission, now, draws_on)

    def _next_key(self) -> str:
        self._entries += 1
        return f"{self._request.step}/{self._entries}"
