"""Activities that make a value from values. They touch nothing but the store."""

from typing import Any

from temporalio import activity

from remit.activities.journal import Journal
from remit.activities.pinned import PinnedMission, PinnedMissions
from remit.activities.requests import Failure, Outcome, RenderRequest, TurnRequest, mission_id
from remit.activities.tools.catalogue import Catalogue
from remit.activities.tools.tool import ToolError
from remit.activities.values import (
    Values,
    as_data,
    as_text,
    cut,
    draft,
    draft_history,
    encodable,
    oldest_to_drop,
    unanswered,
)
from remit.definitions.messages import Message
from remit.definitions.templates import TemplateError, render, uses_tools
from remit.store.ledger import Entry
from remit.store.transcripts import Addition, History

BRIEFING = """\
This is an unattended mission: people read only what you report. Keep a plan with mission_plan \
when the work has several steps, and tell of progress, findings and blockers with mission_report. \
mission_ask_attention puts a question to a person and waits for the answer. When you are done, \
give the outcome in a mission_report of kind "result", then call mission_finish."""

REMINDER = """\
You ended your turn without a verdict. If work remains, go on with it. Otherwise call \
mission_finish, with "landed" only if the task is done. The task was:"""


class Rendering:
    def __init__(
        self, missions: PinnedMissions, catalogue: Catalogue, journal: Journal, values: Values
    ) -> None:
        self._missions, self._catalogue = missions, catalogue
        self._journal, self._values = journal, values

    @activity.defn
    async def open_turn(self, request: TurnRequest) -> Outcome:
        """What the drive loop sends: the intent, and on later turns a reminder."""
        mission, key = mission_id(), f"turn/{request.number}"
        intent = await self._values.load(mission, request.intent)
        if request.number > 1:
            before, text = request.history, f"{REMINDER}\n\n{cut(as_text(intent), 4000)}"
        elif isinstance(intent, History):
            before, text = request.intent, BRIEFING
        else:
            before, text = None, f"{as_text(intent)}\n\n{BRIEFING}"
        new = draft(key, text)
        if before:
            history = await self._values.load(mission, before)
            said = (*unanswered(history), Message(role="user", content=text))
            new = draft_history(key, before, history, Addition(messages=said))
        data: dict[str, object] = {"number": request.number}
        if not before:
            data["intent"] = self._journal.excerpt(as_text(intent), 1000)
        entry = Entry(key=key, kind="turn", data=data)
        return await self._journal.keep(mission, new, [entry])

    @activity.defn
    async def prepare_input(self, request: RenderRequest) -> Outcome:
        """Applies `prompt_template`, then `input_max_bytes`."""
        mission = await self._missions.get(mission_id())
        task, key = mission.tasks[request.task], f"{request.step}:input"
        limit = task.input_max_bytes
        try:
            if task.prompt_template:
                value = await self._render(mission, request, task.prompt_template)
            else:
                value = await self._values.load(mission.id, request.value)
        except (TemplateError, ToolError) as error:
            return await self._fail(mission, key, f"prompt_template: {error}")
        if isinstance(value, History):
            sizes = [len(message.content.encode()) for message in value.messages]
            addition = Addition(drop=oldest_to_drop(value.messages, sizes, limit))
            new = draft_history(key, request.value, value, addition)
        else:
            new = draft(key, cut(value, limit) if limit and isinstance(value, str) else value)
        return await self._journal.keep(mission.id, new)

    @activity.defn
    async def print_line(self, request: RenderRequest) -> Outcome:
        mission, key = await self._missions.get(mission_id()), f"{request.step}:print"
        try:
            text = await self._render(mission, request, mission.tasks[request.task].print)
        except (TemplateError, ToolError) as error:
            return await self._fail(mission, key, f"print: {error}")
        data = {"task": request.task, "text": self._journal.excerpt(text, 100_000)}
        await self._journal.note(mission.id, [Entry(key=key, kind="print", data=data)])
        return Outcome()

    @activity.defn
    async def read_as_text(self, request: RenderRequest) -> Outcome:
        text = await self._values.text(mission_id(), request.value)
        return await self._journal.keep(mission_id(), draft(f"{request.step}:text", text))

    async def _render(self, mission: PinnedMission, request: RenderRequest, template: str) -> str:
        task = mission.tasks[request.task]
        offers = await self._catalogue.offers(mission, task) if uses_tools(template) else ()
        data: dict[str, Any] = {
            name: as_data(await self._values.load(mission.id, ref))
            for name, ref in request.variables.items()
        }
        return encodable(render(template, mission.macros(request.edges, offers), data))

    async def _fail(self, mission: PinnedMission, key: str, text: str) -> Outcome:
        error = draft(f"{key}/error", text)
        await self._journal.keep(mission.id, error)
        return Outcome(failure=Failure(error=error.ref))
