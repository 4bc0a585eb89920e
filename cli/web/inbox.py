"""What waits for a person: asks, which are answered here, and reviews, which are only read."""

import asyncio
from datetime import UTC, datetime
from math import ceil

from starlette.exceptions import HTTPException
from starlette.responses import Response

from remit.cli import asks
from remit.cli.client import Remit
from remit.cli.reviews import reading
from remit.cli.web.door import Visit, redirect
from remit.cli.web.rendering import render
from remit.cli.web.text import page_of
from remit.definitions.answers import Answer, Ask
from remit.policies.problems import Invalid
from remit.store.reviews import Reviews

_ROWS = 50
_NEVER = datetime.max.replace(tzinfo=UTC)
_OUTCOMES = {"approve": "approved", "deny": "denied", None: "answered"}


class InboxPages:
    def __init__(self, remit: Remit) -> None:
        self._remit = remit

    async def listing(self, visit: Visit) -> Response:
        waiting = sorted(await asks.pending(self._remit), key=lambda ask: ask.expires_at or _NEVER)
        reviews = await reading.pending(self._remit)
        count = ceil(max(len(waiting), len(reviews), 1) / _ROWS)
        number = min(visit.number("page"), count)
        shown = slice((number - 1) * _ROWS, number * _ROWS)
        return render(
            "inbox",
            visit=visit,
            total=len(waiting) + len(reviews),
            asks=waiting[shown],
            reviews=reviews[shown],
            page={"number": number, "count": count},
        )

    async def ask(self, visit: Visit, notice: str = "", status: int = 200) -> Response:
        ask, resolution = await self._find(visit)
        # The script asks for the state alone, and a text never changes.
        text = "" if "live" in visit.request.query_params else ask.text
        return render(
            "ask",
            status,
            visit=visit,
            ask=ask,
            resolution=resolution,
            mission=await self._remit.find(ask.mission),
            overdue=(ask.expires_at or _NEVER) < datetime.now(UTC),
            page=page_of(text, visit.number("page")),
            diff=text.startswith(("--- ", "diff --git ")) or "\ndiff --git " in text,
            notice=notice,
        )

    async def respond(self, visit: Visit) -> Response:
        ask = (await self._find(visit)).ask
        if ask.id != visit.id:
            raise HTTPException(404, "An answer takes the ask's whole id.")
        try:
            answer = _answer(visit, ask)
            receipt = await asks.respond(self._remit, ask, answer)
        except Invalid as invalid:
            return await self.ask(visit, f"Nothing was sent: {invalid}", 422)
        if receipt.resolution:
            await self._until_recorded(visit)
        # A second tap on the same button is no lost race.
        said = (visit.person, _OUTCOMES[answer.verdict], answer.answer or answer.reason)
        settled = (await self._find(visit)).resolution
        if receipt.won or (settled and (settled.by, settled.outcome, settled.text) == said):
            return redirect(f"/asks/{ask.id}")
        status = 409 if receipt.resolution or receipt.refusal else 202
        return await self.ask(visit, receipt.told(ask.id), status)

    async def review(self, visit: Visit) -> Response:
        try:
            review = await reading.find(self._remit, visit.id)
        except Invalid:
            raise HTTPException(404, "There is no such review.") from None
        patch = await Reviews(self._remit.database).patch(review.id)
        return render(
            "review",
            visit=visit,
            review=review,
            facts=reading.summary(review),
            lands=review.state == "pending" and not reading.obstacle(review),
            page=patch and page_of(patch.decode(errors="surrogateescape"), visit.number("page")),
        )

    async def _find(self, visit: Visit) -> asks.Found:
        try:
            return await asks.find(self._remit, visit.id)
        except Invalid as invalid:
            raise HTTPException(404, str(invalid)) from None

    async def _until_recorded(self, visit: Visit) -> None:
        """The page reads the ledger, which has a verdict a moment after the workflow gives it."""
        for _ in range(50):
            if (await self._find(visit)).resolution:
                return
            await asyncio.sleep(0.1)


def _answer(visit: Visit, ask: Ask) -> Answer:
    choice, text = visit.form.get("choice"), visit.form.get("text", "").strip()
    if choice in ("approve", "remember"):
        return Answer(ask=ask.id, by=visit.person, verdict="approve", remember=choice == "remember")
    if choice == "deny":
        return Answer(ask=ask.id, by=visit.person, verdict="deny", reason=text)
    if choice == "answer" and text:
        return Answer(ask=ask.id, by=visit.person, answer=text)
    raise Invalid("the answer is empty.")
