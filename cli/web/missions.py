"""The pages of missions: the list, one with its timeline, and its long texts in full."""

from typing import NamedTuple, get_args

from starlette.exceptions import HTTPException
from starlette.responses import Response

from remit.cli.client import Remit
from remit.cli.summary import result_of
from remit.cli.views import entry_lines, report_lines
from remit.cli.web.door import Visit
from remit.cli.web.rendering import render
from remit.cli.web.text import page_of
from remit.policies.problems import Invalid
from remit.store.ledger import Entry
from remit.store.missions import Ended, Mission, Status

TIMELINE_ENTRIES = 100
_ROWS, _LIST_PAGES = 50, 40
_STATUSES: tuple[Status, ...] = ("open", *get_args(Ended))


class Moment(NamedTuple):
    entry: Entry
    text: str


class MissionPages:
    def __init__(self, remit: Remit) -> None:
        self._remit = remit

    async def listing(self, visit: Visit) -> Response:
        wanted, page = (
            visit.request.query_params.get("status"),
            min(visit.number("page"), _LIST_PAGES),
        )
        status = next((status for status in _STATUSES if status == wanted), None)
        found = await self._remit.missions.latest(page * _ROWS + 1, status)
        return render(
            "missions",
            visit=visit,
            missions=found[(page - 1) * _ROWS : page * _ROWS],
            statuses=_STATUSES,
            chosen=status or "",
            page=page,
            more=len(found) > page * _ROWS,
            deepest=page == _LIST_PAGES,
        )

    async def mission(self, visit: Visit) -> Response:
        mission, ledger = await self._find(visit), self._remit.ledger
        await self._remit.reconcile(mission)
        # Before the ledger, so that the page of one that has ended shows its last entry.
        detail = await self._remit.detail(mission.id)
        latest = (await ledger.last(mission.id)).seq
        last = min(visit.number("until", latest), latest)
        after = max(last - TIMELINE_ENTRIES, 0)
        entries = await ledger.after(mission.id, after, TIMELINE_ENTRIES)
        moments = [Moment(entry, _told(entry)) for entry in reversed(entries) if entry.seq <= last]
        return render(
            "mission",
            visit=visit,
            mission=detail,
            output=result_of(detail),
            moments=[moment for moment in moments if moment.text],
            older=after,
            newer=last + TIMELINE_ENTRIES if last < latest else 0,
        )

    async def output(self, visit: Visit) -> Response:
        mission = await self._find(visit)
        return _in_full(visit, mission, "Result", result_of(mission))

    async def reports(self, visit: Visit) -> Response:
        detail = await self._remit.detail((await self._find(visit)).id)
        text = "\n\n".join("\n".join(report_lines(report)) for report in detail.reports)
        return _in_full(visit, detail, "Reports", text)

    async def entry(self, visit: Visit) -> Response:
        mission, seq = await self._find(visit), visit.number("seq")
        if not (entries := await self._remit.ledger.after(mission.id, seq - 1, 1)):
            raise HTTPException(404, "The mission's ledger has no such entry.")
        return _in_full(visit, mission, f"Entry {entries[0].seq}", _told(entries[0]))

    async def _find(self, visit: Visit) -> Mission:
        try:
            return await self._remit.find(visit.id)
        except Invalid:
            raise HTTPException(404, "There is no such mission.") from None


def _in_full(visit: Visit, mission: Mission, title: str, text: str) -> Response:
    page = page_of(text, visit.number("page"))
    return render("text", visit=visit, mission=mission, title=title, page=page)


def _told(entry: Entry) -> str:
    """The page has its own way to set a model's words apart, and a page for each ask."""
    if entry.kind in ("model", "print") and "error" not in entry.data:
        return str(entry.data["text"]).strip()
    return entry.data["summary"] if entry.kind == "ask" else "\n".join(entry_lines(entry))
