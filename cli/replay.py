"""Judges past missions' calls under another envelope."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from remit.cli.client import Remit
from remit.cli.views import arguments_of
from remit.definitions.charter import Charter
from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.frozen import Frozen
from remit.policies.judge import Judge
from remit.policies.verdicts import Action, Call
from remit.store.ledger import Entry

# These calls were settled before any envelope saw them.
_UNJUDGED = (None, "ungated", "tool")

Stack = Sequence[tuple[str, Envelope]]


class Change(Frozen):
    mission: str
    call: str
    tool: str
    summary: str
    before: str
    after: str
    widened: bool
    envelope: str
    rule: str
    reason: str


class Replay(NamedTuple):
    counts: Counter[str]
    changes: list[Change]


async def replay(remit: Remit, missions: Sequence[str], proposed: Stack) -> Replay:
    """The widest change comes first. A declared agent's own envelope stays stacked."""
    counts = Counter(missions=len(missions), calls=0)
    changes = []
    judges: dict[tuple[Any, ...], Judge] = {}
    for mission in missions:
        charter = await remit.missions.charter(mission)
        async for entry in _judged_calls(remit, mission):
            data = entry.data
            args = data.get("args")
            if args is None:
                args = await remit.transcripts.value(mission, f"{entry.key}/args")
            toolset, _, tool = data["tool"].partition(".")
            judge = await _judge_for(remit, charter, data["task"], proposed, judges)
            now = judge.judge(Call(toolset=toolset, tool=tool, args=args), Root(charter.workspace))
            # The tool asked about such a call after the envelope had allowed it.
            before = Action.ALLOW if data["rule"] == "caution" else Action[data["verdict"].upper()]
            counts["calls"] += 1
            if now.action != before:
                changes.append(
                    Change(
                        mission=mission,
                        call=entry.key,
                        tool=data["tool"],
                        summary=arguments_of(entry),
                        before=str(before),
                        after=str(now.action),
                        widened=now.action < before,
                        **now.model_dump(include={"envelope", "rule", "reason"}),
                    )
                )
    changes.sort(key=lambda change: Action[change.after.upper()] - Action[change.before.upper()])
    return Replay(counts, changes)


async def _judged_calls(remit: Remit, mission: str) -> AsyncIterator[Entry]:
    after = 0
    while entries := await remit.ledger.after(mission, after):
        after = entries[-1].seq
        for entry in entries:
            if entry.kind == "result" and entry.data.get("rule") not in _UNJUDGED:
                yield entry


async def _judge_for(
    remit: Remit, charter: Charter, task: str, proposed: Stack, made: dict[tuple[Any, ...], Judge]
) -> Judge:
    own = charter.task_envelopes.get(task, charter.own_envelope)
    if (key := (own, charter.search_path)) not in made:
        stack = list(proposed)
        if own:
            stack.append((own.name, (await remit.missions.document(own.sha256)).parse(Envelope)))
        made[key] = Judge(stack, charter.search_path)
    return made[key]
