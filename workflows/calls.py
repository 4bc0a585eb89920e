"""Takes a model call or a tool call to its result, through asks, budgets and retries."""

import hashlib
from typing import Any

from temporalio import workflow

from remit.activities.requests import (
    Ending,
    Failure,
    GatedWork,
    ModelRequest,
    Outcome,
    Ref,
    ToolRequest,
    literal,
)
from remit.definitions.answers import Ask, ask_id
from remit.definitions.flow import Retries, Step
from remit.definitions.terms import Terms
from remit.policies.compute import Bound, Cap, Spend, exhausted
from remit.workflows.admission import heed_ceiling
from remit.workflows.control import Control, Ended
from remit.workflows.family import Family
from remit.workflows.gate import Gate
from remit.workflows.state import Cursor, Progress

_SQUEEZES = 3
_LONGEST_BACKOFF_S = 3600


class TaskFailed(Exception):
    def __init__(self, error: Ref, final: bool = False) -> None:
        self.error, self.final = error, final


class Calls:
    def __init__(
        self, terms: Terms, progress: Progress, control: Control, gate: Gate, family: Family
    ) -> None:
        self._terms, self._progress, self._control, self._gate = terms, progress, control, gate
        self._family = family

    async def tool(self, step: Step, cursor: Cursor, key: str, value: Ref) -> Outcome:
        """The task's own call, or the next that the conversation `value` awaits."""
        quick = step.handler != "tools" and value.pending[0]
        while True:
            await self._gate.recorded()
            state, news = self._gate.state, self._family.news
            request = ToolRequest(
                **self._work(step, cursor, key, value),
                answers=tuple(state.answers),
                grants=tuple(state.grants),
                asking=tuple(ask.call for ask in state.open.values()),
                closed_children=self._family.closed,
            )
            outcome = await self.dispatch("call_tool", request, cursor, quick)
            if outcome.asks:
                await self._gate.ask(*outcome.asks)
            elif outcome.awaits:
                await self._family.wait(outcome.awaits, news)
            elif not outcome.exhausted:
                self._gate.settle(outcome.call)
                return outcome

    async def model(self, step: Step, cursor: Cursor, key: str, value: Ref) -> Outcome:
        policy = step.retry_policy
        tries = failures = candidate = squeeze = 0
        while True:
            falls_back = policy and policy.fallback_model_id and max(policy.fallback_after, 1)
            request = ModelRequest(
                **self._work(step, cursor, f"{key}:m{cursor.attempt}.{tries}", value),
                candidate=candidate,
                fallback=bool(falls_back and failures >= falls_back),
                squeeze=squeeze,
            )
            outcome = await self.dispatch("call_model", request, cursor)
            if outcome.exhausted:
                continue
            if outcome.compacted:
                cursor.working = self._progress.history = value = outcome.compacted
                continue
            if not (failure := outcome.failure):
                return outcome
            tries += 1
            passing = failure.kind in ("rate_limit", "transient")
            if step.timeout and cursor.seconds >= step.timeout:
                raise TaskFailed(failure.error)
            if failure.kind == "overflow" and squeeze < _SQUEEZES:
                squeeze += 1
            elif passing and policy and failures + 1 < policy.max_attempts:
                failures += 1
                await self._back_off(step, cursor, _backoff(policy, failures, failure))
            elif failure.more_candidates:
                candidate, failures = candidate + 1, 0
            else:
                raise TaskFailed(failure.error)

    async def afford(self, *draws_on: Bound) -> None:
        """For what the workflow spends by itself. The interceptor checks each activity."""
        progress = self._progress
        caps = (*await heed_ceiling(progress.gate), *self._terms.caps)
        while cap := exhausted(caps, progress.spend, progress.renewals, draws_on):
            await self._renew(cap, progress.spend)

    def _work(self, step: Step, cursor: Cursor, key: str, value: Ref) -> dict[str, Any]:
        if step.timeout and cursor.seconds >= step.timeout:
            raise TaskFailed(literal(f'task "{cursor.task}" timed out after {step.timeout:g}s'))
        return {
            "step": key,
            "task": cursor.task,
            "value": value,
            "edges": cursor.edges,
            "spend": self._progress.spend,
            "renewals": self._progress.renewals,
            "delegates": bool(self._progress.children),
            "timeout": step.timeout - cursor.seconds if step.timeout else None,
        }

    async def dispatch(
        self, name: str, request: GatedWork, cursor: Cursor, quick: bool = False
    ) -> Outcome:
        outcome = await self._control.work(name, request, quick)
        if not outcome.failure:
            self._progress.idle_steps = 0
        cursor.seconds += outcome.seconds
        if outcome.spent:
            self._progress.spend += outcome.spent
        if outcome.ending:
            raise Ended(outcome.ending)
        if outcome.exhausted:
            await self._renew(outcome.exhausted, outcome.used or self._progress.spend)
        return outcome

    async def _back_off(self, step: Step, cursor: Cursor, seconds: float) -> None:
        if step.timeout:
            seconds = min(seconds, step.timeout - cursor.seconds)
        await self._control.sleep(max(seconds, 0.001))
        cursor.seconds += seconds

    async def _renew(self, cap: Cap, used: Spend) -> None:
        """Returns only if a person grants the budget again."""
        progress, mission = self._progress, workflow.info().workflow_id
        reason = cap.describe(used, progress.renewals)
        # Whoever can prompt could as well start a new conversation.
        if cap.pauses or self._terms.converses:
            call = f"{cap.name}:{progress.renewals.get(cap.name, 0)}"
            digest = hashlib.sha256(f"{mission}:{call}".encode()).hexdigest()
            answer = await self._gate.ask(
                Ask(
                    id=ask_id(mission, digest),
                    mission=mission,
                    kind="budget",
                    summary=f"grant {cap.bound} {cap.limit:.12g} once more",
                    text=f"Approving grants {cap.bound} {cap.limit:.12g} once more.",
                    call=call,
                    digest=digest,
                    envelope=cap.envelope,
                    rule=f"compute.{cap.bound}",
                    reason=reason,
                )
            )
            self._gate.settle(call)
            if answer.outcome == "approved":
                progress.renewals[cap.name] = progress.renewals.get(cap.name, 0) + 1
                return
            reason += f"; the ask for more was {answer}"
        raise Ended(Ending(status="stuck", reason=literal(reason), output=progress.history))


def _backoff(policy: Retries, failures: int, failure: Failure) -> float:
    wait = policy.initial_backoff * 2.0 ** min(failures - 1, 64)
    wait = min(wait, policy.max_backoff or wait)
    wait += wait * policy.jitter * workflow.random().random()
    floor = policy.rate_limit_min_wait if failure.kind == "rate_limit" else 0
    return max(min(max(wait, failure.retry_after), _LONGEST_BACKOFF_S), floor)
