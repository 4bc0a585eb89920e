"""Decides what becomes of a tool call: it runs, it is refused, or someone is asked."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from remit.activities.children import Children, Stores
from remit.activities.journal import Journal
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.tools.catalogue import Catalogue
from remit.activities.tools.delegation import START
from remit.activities.tools.guarded import confined, with_guards
from remit.activities.tools.mission import QUESTION
from remit.activities.tools.pending import Pending
from remit.activities.tools.signatures import UNPROVEN, stands, without_firer
from remit.activities.tools.tool import Arguments, Context, Preview, Seen, Tool, ToolError
from remit.definitions.answers import Ask, AskKind, Resolution, ask_id, call_digest
from remit.definitions.quorum import grants_call
from remit.definitions.statements import hash_of
from remit.policies.documents import parse_json
from remit.policies.grants import Scope, covers, scope_of
from remit.policies.problems import Invalid
from remit.policies.verdicts import Action, Call, Verdict

_ASK_TEXT_LIMIT = 4000
_UNGATED = Verdict(action=Action.ALLOW, envelope="", rule="ungated", reason="a mission tool")


@dataclass(frozen=True)
class Judged:
    """A call that names a real tool, with valid arguments and its verdict."""

    tool: Tool[Any]
    args: Arguments
    call: Call
    verdict: Verdict
    context: Context
    grant: Resolution | None = None
    """The answer that let it through, or stopped it."""
    edit: Resolution | None = None
    """The answer that changed its arguments."""


@dataclass(frozen=True)
class Settled:
    """The call gets this result without running."""

    status: Literal["answered", "denied", "error", "malformed", "unknown"]
    text: str
    judged: Judged | None = None


@dataclass(frozen=True)
class Asking:
    ask: Ask
    whole_text: str
    judged: Judged


class Checkpoint:
    def __init__(
        self, catalogue: Catalogue, sandbox: Sandbox, stores: Stores, journal: Journal
    ) -> None:
        self._catalogue, self._sandbox = catalogue, sandbox
        self._stores, self._journal = stores, journal

    async def decide(self, pending: Pending, starts: int = 0) -> Judged | Settled | Asking:
        """`starts` is how often the call began and left no result. A `Judged` call may run."""
        answers = [answer for answer in pending.request.answers if answer.call == pending.key]
        edit = next((a for a in reversed(answers) if a.arguments is not None), None)
        try:
            arguments = edit.arguments if edit else _parse(pending.arguments)
        except Invalid as error:
            return Settled("malformed", f"the arguments are malformed: {error}")
        judged = None
        try:
            judged = await self._judge(pending, arguments)
            verdict = without_firer(judged.verdict, pending.mission, pending.task.id)
            judged = replace(judged, verdict=verdict, edit=edit)
            return await self._gate(pending, judged, answers, starts)
        except (ToolError, OSError) as error:
            earlier = " An earlier attempt started and its outcome is unknown." if starts else ""
            return Settled("unknown" if starts else "error", explain(error) + earlier, judged)

    async def _judge(self, pending: Pending, arguments: Any) -> Judged:
        mission, task = pending.mission, pending.task
        tool = pending.tool or await self._catalogue.find(mission, task, pending.name)
        args = tool.read(arguments)
        # The envelope sees the arguments as the tool will: `"yes"` has become `true` by now.
        judged = args.model_dump(mode="json", by_alias=True, exclude_unset=True)
        call = Call(toolset=tool.toolset, tool=tool.name, args=judged)
        context = Context(
            mission=mission.id,
            root=mission.root(),
            judge=mission.stacks[task.id].judge,
            sandbox=self._sandbox,
            search_path=mission.charter.search_path,
            settings=task.execute_config.tools_policies,
            last_seen=partial(self._last_seen, mission.id),
            approved=not mission.stacks[task.id].envelopes,
            write_run=bool(mission.charter.writes),
            children=partial(Children, self._stores, mission, pending.request, pending.key),
        )
        try:
            if tool.screen:
                tool.screen(args, context)
        except ToolError as error:
            verdict = Verdict(action=Action.DENY, envelope="", rule="tool", reason=str(error))
            return Judged(tool, args, call, verdict, context)
        ungated = tool.toolset == "mission" and tool is not START
        verdict = _UNGATED if ungated else context.judge.judge(call, context.root)
        if ceiling := mission.stacks[task.id].ceiling:
            said = ceiling.judge(call, context.root)
            # What it cannot check, it has not asked about.
            if said.action is Action.ALLOW or said.rule == "caution":
                context = replace(context, unasked=ceiling, argv=said.argv)
        if verdict.action is Action.ALLOW:
            cleared = replace(context, argv=verdict.argv)
            if not (tool.caution and (doubt := await tool.caution(args, cleared))):
                return Judged(tool, args, call, verdict, confined(cleared, call, verdict))
            update = {"action": Action.APPROVE, "rule": "caution", "reason": doubt, "argv": None}
            verdict = verdict.model_copy(update=update)
        if not pending.tool:  # an external agent runs its calls in a sandbox of its own
            verdict = await with_guards(tool, args, call, verdict, context)
        context = confined(replace(context, approved=True), call, verdict)
        return Judged(tool, args, call, verdict, context)

    async def _gate(
        self, pending: Pending, judged: Judged, answers: list[Resolution], starts: int
    ) -> Judged | Settled | Asking:
        verdict = judged.verdict
        if verdict.action is Action.DENY and not starts:
            return Settled("denied", f"Denied: {verdict.reason}", judged)
        if verdict.action is Action.DENY:
            raise ToolError(verdict.reason)
        if refusal := next((a for a in answers if a.outcome in ("denied", "expired")), None):
            status: Literal["unknown", "denied"] = "unknown" if starts else "denied"
            return Settled(status, _refused(refusal), replace(judged, grant=refusal))
        if judged.tool is QUESTION:
            if answer := next((a for a in answers if a.outcome == "answered"), None):
                words = await self._stores.ledger.words(answer)
                return Settled("answered", words, replace(judged, grant=answer))
            return await self._ask("question", pending, judged)
        if not starts:
            if verdict.action is Action.ALLOW:
                return replace(judged, grant=judged.edit)
            if grant := _standing_grant(pending, judged):
                return replace(judged, grant=grant)
        asking = await self._ask(
            "outcome_unknown" if starts else "permission", pending, judged, starts
        )
        for answer in answers:
            if answer.outcome == "approved" and answer.digest == asking.ask.digest:
                if verdict.needs and not grants_call(asking.ask, answer.votes):
                    return Settled("unknown" if starts else "denied", UNPROVEN, judged)
                # An agent's word lets the call run, but opens neither the network nor a mask.
                approved = judged.context.approved and answer.actor == "person"
                return replace(
                    judged, grant=answer, context=replace(judged.context, approved=approved)
                )
        return asking

    async def _ask(
        self, kind: AskKind, pending: Pending, judged: Judged, starts: int = 0
    ) -> Asking:
        call, verdict, root = judged.call, judged.verdict, judged.context.root
        try:
            shown = await _preview(judged)
        except (ToolError, OSError):
            if not starts:
                raise
            shown = _plain_preview(call)  # the first attempt may have changed what it works on
        exact = [pending.mission.id, pending.key, starts, call.name, call.args]
        exact += [sorted(root.located.items()), judged.edit and judged.edit.ask]
        binding = hash_of([*exact, [need.model_dump() for need in verdict.needs]])
        summary, reason = " ".join(shown.summary[:4000].split()), verdict.reason
        if starts:
            summary = f"outcome unknown: {summary}"
            reason = (
                "This call started, and its worker was lost before it left a result. "
                "Check whether it took effect. Approving runs it again."
            )
        scopable = kind == "permission" and verdict.rule != "caution"
        kin = scope_of(call, verdict, root, judged.context.judge) if scopable else None
        scope = kin.model_dump(mode="json") if kin else None
        # A scope goes into the memo, where no secret may.
        scope = scope if self._journal.redacted(scope) == scope else None
        # What was shown is part of the call: if it has changed by dispatch, the grant is void.
        digest = call_digest(binding, shown.text, scope)
        text = self._journal.excerpt(shown.text, _ASK_TEXT_LIMIT)
        gated = kind == "permission"
        ask = Ask(
            id=ask_id(pending.mission.id, digest),
            mission=pending.mission.id,
            kind=kind,
            summary=self._journal.excerpt(summary, 200),
            text=text,
            partial=text != shown.text,
            call=pending.key,
            tool=call.name,
            digest=digest,
            envelope=verdict.envelope if gated else "",
            rule=verdict.rule if gated else "",
            reason="" if kind == "question" else self._journal.excerpt(reason, 1000),
            scope=scope,
            needs=verdict.needs,
            binding=binding if verdict.needs else "",
            timeout_s=verdict.timeout_s,
        )
        return Asking(ask, shown.text, judged)

    async def _last_seen(self, mission: str, path: str) -> Seen | None:
        version = await self._stores.ledger.last_seen(mission, path)
        return Seen(**version._asdict()) if version else None


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def _parse(arguments: str) -> Any:
    data = parse_json(arguments.strip() or "{}", "").data
    if not isinstance(data, dict):
        raise Invalid("they are not a JSON object")
    return data


def _standing_grant(pending: Pending, judged: Judged) -> Resolution | None:
    verdict, edit = judged.verdict, judged.edit
    # Whoever wrote the arguments has approved them, unless another rule now has a say.
    same_rule = edit and (edit.envelope, edit.rule) == (verdict.envelope, verdict.rule)
    if edit and same_rule and stands(edit, verdict, pending.mission.id):
        return edit
    root, judge = judged.context.root, judged.context.judge
    for grant in () if pending.key in pending.request.asking else pending.request.grants:
        covered = covers(Scope.model_validate(grant.scope), judged.call, verdict, root, judge)
        if covered and stands(grant, verdict, pending.mission.id):
            return grant
    return None


async def _preview(judged: Judged) -> Preview:
    if judged.tool.preview:
        return await judged.tool.preview(judged.args, judged.context)
    return _plain_preview(judged.call)


def _plain_preview(call: Call) -> Preview:
    dump = partial(json.dumps, call.args, ensure_ascii=False)
    return Preview(summary=f"{call.name} {dump()}", text=f"{call.name} {dump(indent=2)}")


def _refused(answer: Resolution) -> str:
    if answer.outcome == "expired":
        said = "Nobody answered in time"
        said += "." if answer.kind == "question" else ", so the call is denied."
    else:
        said = f"{'Declined' if answer.kind == 'question' else 'Denied'} by {answer.by}"
        said += f": {answer.text}" if answer.text else "."
    if answer.kind == "outcome_unknown":
        return f"This call was interrupted and may have taken effect. It was not run again. {said}"
    return said
