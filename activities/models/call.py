"""The model activity: one attempt at one reply. The workflow does the retrying."""

import asyncio
import time
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from temporalio import activity

from remit.activities.budgets import Budgets
from remit.activities.journal import Journal
from remit.activities.models import context
from remit.activities.models.choice import Candidate, candidates, objection
from remit.activities.models.compaction import Compaction, compaction
from remit.activities.models.prompt import TIMED_OUT, ModelFailure, Offer, Prompt, Reply
from remit.activities.models.providers import Providers
from remit.activities.models.scripted import scripted_reply
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Ending, Failure, ModelRequest, Outcome, literal, was_stopped
from remit.activities.tools.catalogue import Catalogue, qualify
from remit.activities.tools.tool import ToolError
from remit.activities.values import Draft, Values, draft, draft_history
from remit.definitions.chain import Task
from remit.definitions.macros import Macros
from remit.definitions.messages import Message
from remit.definitions.templates import TemplateError, expand, parse_max_tokens, parse_think
from remit.policies.compute import MODEL_DRAWS_ON, Spend
from remit.store.database import Database
from remit.store.live import Broadcast
from remit.store.transcripts import Addition, History

MAX_CALLS_PER_REPLY = 512
_GRACE_S = 2
# After a step's key: the conversation with its summary, and as it was where none could be had.
_SUMMED, _UNSUMMED = ":summed", ":unsummed"


@dataclass(frozen=True)
class ClearedModel:
    mission: PinnedMission
    candidate: Candidate
    more_candidates: bool


# Set by the interceptor alone. On a worker without it, no model can be called.
CLEARED_MODEL: ContextVar[ClearedModel] = ContextVar("cleared_model")


class ModelCalls:
    def __init__(
        self,
        providers: Providers,
        catalogue: Catalogue,
        budgets: Budgets,
        journal: Journal,
        values: Values,
        database: Database,
    ) -> None:
        self._providers, self._catalogue, self._budgets = providers, catalogue, budgets
        self._journal, self._values, self._database = journal, values, database

    async def clear(self, mission: PinnedMission, request: ModelRequest) -> ClearedModel | Outcome:
        """An `Outcome` means that the model is not to be called, or has replied already."""
        if activity.info().attempt > 1:
            sums = mission.charter.converses and not _compacted(request)
            for key in (request.step, *[request.step + _SUMMED] * sums):
                if finished := (await self._journal.recall(mission.id, key)).outcome:
                    return finished
        if refusal := await self._budgets.refusal(mission, request, MODEL_DRAWS_ON):
            return refusal
        config = mission.tasks[request.task].execute_config
        try:
            macros = mission.macros(request.edges)
            wanted = candidates(config, mission.charter.backends, macros, request.fallback)
        except (ModelFailure, TemplateError) as error:
            return await self._fail(mission, request, {}, ModelFailure("fatal", str(error)))
        objections = [await self._objection(mission, request.task, one) for one in wanted]
        if permitted := [one for one, why in zip(wanted, objections, strict=True) if not why]:
            index = min(request.candidate, len(permitted) - 1)
            return ClearedModel(mission, permitted[index], index + 1 < len(permitted))
        data = {**_describe(request, wanted[0]), "verdict": "deny", "error": objections[0]}
        refusal = Outcome(ending=Ending(status="stuck", reason=literal(str(objections[0]))))
        return await self._journal.settle(
            mission.id, request.step, "model", data, refusal, request.spend
        )

    @activity.defn
    async def call_model(self, request: ModelRequest) -> Outcome:
        cleared = CLEARED_MODEL.get()
        mission, began = cleared.mission, time.monotonic()
        data = {**_describe(request, cleared.candidate), "verdict": "allow"}
        words: list[str] = []
        try:
            # The provider's own deadline comes first, since it knows what was spent by then.
            async with asyncio.timeout(request.timeout and request.timeout + _GRACE_S):
                if due := await self._compaction(cleared, request):
                    return await self._compact(cleared, request, due, data)
                reply, new = await self._converse(cleared, request, words)
        except asyncio.CancelledError:
            chats = mission.charter.converses and request.value.type == "chat_history"
            if was_stopped():
                data["stopped"] = True
                if chats and (said := "".join(words)).strip():
                    return await self._break_off(mission, request, data, said)
                await self._fail(mission, request, data, ModelFailure("fatal", "it was stopped"))
            raise
        except (ModelFailure, ToolError, TemplateError, TimeoutError) as error:
            failure = (
                error if isinstance(error, ModelFailure) else ModelFailure("fatal", str(error))
            )
            if isinstance(error, TimeoutError):
                failure = ModelFailure("transient", TIMED_OUT)
            seconds = time.monotonic() - began
            return await self._fail(
                mission, request, data, failure, seconds, cleared.more_candidates
            )
        task, message = mission.tasks[request.task], reply.message
        outcome = Outcome(
            value=new.ref if new else request.value,
            token=None
            if new
            else self._journal.token(task, context.label_for(message.content, task.labels)),
            spent=_spent(reply),
            seconds=round(time.monotonic() - began, 3),
        )
        data |= reply.model_dump(exclude={"message"})
        data |= {"text": self._journal.excerpt(message.content, 4000), "calls": len(message.calls)}
        return await self._journal.settle(
            mission.id, request.step, "model", data, outcome, request.spend, [new] if new else []
        )

    async def _converse(
        self, cleared: ClearedModel, request: ModelRequest, words: list[str]
    ) -> tuple[Reply, Draft | None]:
        """The reply and, unless it only chose a route, the conversation that now holds it."""
        mission = cleared.mission
        task = mission.tasks[request.task]
        offers = () if task.handler == "route" else await self._catalogue.offers(mission, task)
        macros = mission.macros(request.edges, offers)
        instruction = expand(task.system_instruction, macros, date_only=True)
        value = await self._values.load(mission.id, request.value)
        limit, converses = await self._limit(cleared), mission.charter.converses
        if task.handler == "route":
            brief = converses and isinstance(value, History)
            shown = context.routing(
                context.gist(value) if brief else value, instruction, task.labels
            )
        else:
            history, opening = context.opening(value, task.id, instruction)
            shown = history.extended(opening)
        squeeze = 0 if request.value.key == request.step + _SUMMED else request.squeeze
        fit = context.fitted(shown, limit, task.execute_config.shift or converses, squeeze)
        heard = None if converses and task.handler == "route" else words
        reply = await self._complete(cleared, request, macros, shown.extended(fit), offers, heard)
        if task.handler == "route":
            return reply, None
        messages = (*opening.messages, _qualified(reply, offers))
        update = {"instruction": opening.instruction, "messages": messages, "limit": limit}
        return reply, draft_history(
            request.step, request.value, history, fit.model_copy(update=update)
        )

    async def _complete(
        self,
        cleared: ClearedModel,
        request: ModelRequest,
        macros: Macros,
        shown: History,
        offers: Sequence[Offer] = (),
        heard: list[str] | None = None,
    ) -> Reply:
        """With `heard`, the text goes there as it streams, and to whoever follows the mission."""
        mission, backend = cleared.mission, cleared.candidate.backend
        if backend.script:
            return scripted_reply(mission.scripts[backend.name], request.spend.model_calls)
        prompt = _prompt(cleared.candidate, mission.tasks[request.task], macros, shown, offers)
        prompt = replace(prompt, timeout=request.timeout)
        broadcast = Broadcast(self._database, mission.id, request.step)

        def hear(text: str) -> None:
            if heard is not None:
                heard.append(text)
                broadcast.add(text)

        try:
            return await self._providers.complete(prompt, hear)
        finally:
            broadcast.close()

    async def _break_off(
        self, mission: PinnedMission, request: ModelRequest, data: dict[str, Any], said: str
    ) -> Outcome:
        """A person has read these words, and the next prompt may be about them."""
        history = await self._values.load(mission.id, request.value)
        addition = Addition(messages=(Message(role="assistant", content=said),))
        new = draft_history(request.step, request.value, history, addition)
        data = data | {"text": self._journal.excerpt(said, 4000), "calls": 0}
        # The workflow takes this as the conversation, and then finds that it is to stop.
        outcome = Outcome(compacted=new.ref)
        return await self._journal.settle(
            mission.id, request.step, "model", data, outcome, request.spend, [new]
        )

    async def _limit(self, cleared: ClearedModel) -> int | None:
        if (limit := cleared.mission.chain.token_limit) or cleared.candidate.backend.script:
            return limit or None
        return await self._providers.window(*cleared.candidate)

    async def _compaction(self, cleared: ClearedModel, request: ModelRequest) -> Compaction | None:
        mission = cleared.mission
        chats = mission.tasks[request.task].handler != "route" and not _compacted(request)
        if not (mission.charter.converses and chats and request.value.type == "chat_history"):
            return None
        history = await self._values.load(mission.id, request.value)
        return compaction(history, await self._limit(cleared), request.squeeze)

    async def _compact(
        self, cleared: ClearedModel, request: ModelRequest, due: Compaction, data: dict[str, Any]
    ) -> Outcome:
        """With no summary to be had, the call that follows drops the oldest messages."""
        mission, summary = cleared.mission, ""
        reply: Reply | None
        try:
            reply = await self._complete(cleared, request, mission.macros({}), due.question)
            summary = reply.message.content.strip()
        except ModelFailure as failure:
            if failure.kind in ("rate_limit", "transient"):
                raise
            reply, data = (
                failure.billed,
                data | {"error": self._journal.excerpt(str(failure), 1000)},
            )
        key, addition = (_SUMMED, due.addition(summary)) if summary else (_UNSUMMED, Addition())
        history = await self._values.load(mission.id, request.value)
        new = draft_history(request.step + key, request.value, history, addition)
        data = data | {"text": self._journal.excerpt(summary, 4000), "compacts": addition.drop}
        data |= reply.model_dump(exclude={"message"}) if reply else {}
        outcome = Outcome(compacted=new.ref, spent=reply and _spent(reply))
        return await self._journal.settle(
            mission.id, request.step + _SUMMED, "model", data, outcome, request.spend, [new]
        )

    async def _objection(self, mission: PinnedMission, task: str, one: Candidate) -> str | None:
        envelopes = mission.stacks[task].envelopes
        if why := objection(one, envelopes):
            return why
        capped = [name for name, envelope in envelopes if envelope.compute.max_cost_usd]
        if capped and not one.backend.script and not await self._providers.priced(*one):
            return (
                f'model "{one.model}" has no known price, '
                f'so the maxCostUsd of envelope "{capped[0]}" cannot be enforced'
            )
        return None

    async def _fail(
        self,
        mission: PinnedMission,
        request: ModelRequest,
        data: dict[str, Any],
        error: ModelFailure,
        seconds: float = 0,
        more_candidates: bool = False,
    ) -> Outcome:
        text = draft(f"{request.step}/error", str(error))
        shifts = mission.tasks[request.task].execute_config.shift or mission.charter.converses
        failure = Failure(
            error=text.ref,
            kind="fatal" if error.kind == "overflow" and not shifts else error.kind,
            retry_after=error.retry_after,
            more_candidates=more_candidates,
        )
        data = {"task": request.task, **data, "error": self._journal.excerpt(str(error), 1000)}
        data |= error.billed.model_dump(exclude={"message"}) if error.billed else {}
        spent = _spent(error.billed) if error.billed else None
        outcome = Outcome(failure=failure, spent=spent, seconds=round(seconds, 3))
        return await self._journal.settle(
            mission.id, request.step, "model", data, outcome, request.spend, [text]
        )


def _compacted(request: ModelRequest) -> bool:
    return request.value.key in (request.step + _SUMMED, request.step + _UNSUMMED)


def _describe(request: ModelRequest, candidate: Candidate) -> dict[str, Any]:
    data = {"task": request.task, "backend": candidate.backend.name, "model": candidate.model}
    return {**data, "scripted": True} if candidate.backend.script else data


def _prompt(
    candidate: Candidate, task: Task, macros: Macros, shown: History, offers: Sequence[Offer]
) -> Prompt:
    config = task.execute_config
    try:
        think = parse_think(expand(config.think, macros))
        max_tokens = parse_max_tokens(expand(config.max_tokens, macros))
    except ValueError as error:
        raise ModelFailure("fatal", str(error)) from None
    routes = config.temperature is None and task.handler == "route"
    temperature = 0 if routes else config.temperature
    return Prompt(*candidate, shown.whole, offers, temperature, think, max_tokens)


def _spent(reply: Reply) -> Spend:
    tokens = reply.prompt_tokens + reply.completion_tokens
    return Spend(model_calls=1, tokens=tokens, cost_usd=reply.cost_usd or 0)


def _qualified(reply: Reply, offers: Sequence[Offer]) -> Message:
    message = reply.message
    if len(message.calls) > MAX_CALLS_PER_REPLY:
        failure = ModelFailure("fatal", f"the reply has more than {MAX_CALLS_PER_REPLY} tool calls")
        failure.billed = reply
        raise failure
    calls = tuple(c.model_copy(update={"name": qualify(c.name, offers)}) for c in message.calls)
    return message.model_copy(update={"calls": calls})
