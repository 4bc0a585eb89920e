"""Takes an agent's proposal through the checkpoint that a chain's calls pass."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import ConfigDict

from remit.activities.acp.proposals import Proposal
from remit.activities.acp.record import Record
from remit.activities.hosting.berth import Berth
from remit.activities.hosting.walls import walls
from remit.activities.tools.checkpoint import Asking, Checkpoint, Judged, Settled
from remit.activities.tools.files.access import shown
from remit.activities.tools.pending import Pending
from remit.activities.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from remit.policies.containment import Root
from remit.policies.toolsets import TOOLS
from remit.policies.verdicts import Call

_READS = ("local_fs.read_file", "native-fs-browse.grep", "native-web.web_get")
_SHUT = (
    "Denied: for an agent with no profile, what the envelope does not let it write outright is "
    "read-only, whoever approves. Fire it under an envelope that does, such as auto_edit."
)


class _AsGiven(Arguments):
    model_config = ConfigDict(extra="allow")


class Cleared(NamedTuple):
    pending: Pending
    judged: Judged


@dataclass(frozen=True)
class Refused:
    """By one of its calls. For a question, `settled` has the answer."""

    pending: Pending
    settled: Settled


async def decide(
    checkpoint: Checkpoint, record: Record, key: str, proposal: Proposal
) -> list[Cleared] | Refused | Asking:
    """A proposal runs whole or not at all."""
    decisions: list[tuple[Pending, Judged | Asking]] = []
    for index, call in enumerate(proposal.calls):
        tool = None if proposal.is_mission_tool else _stand_in(call, proposal)
        pending = record.pending(f"{key}/{index}", call, tool)
        if proposal.doubt and call.toolset in TOOLS:
            # A standing grant names commands or files, and these are only a guess.
            pending = replace(pending, request=pending.request.model_copy(update={"grants": ()}))
        decision = await checkpoint.decide(pending, record.starts[pending.key])
        if isinstance(decision, Settled):
            return Refused(pending, decision)
        judged = decision if isinstance(decision, Judged) else decision.judged
        if judged.edit:
            return Refused(pending, Settled("denied", _edited(judged), replace(judged, edit=None)))
        if isinstance(decision, Asking) and _is_shut(record, judged):
            return Refused(pending, Settled("denied", _SHUT, judged))
        decisions.append((pending, decision))
    # An ask shows the whole proposal, so its approval covers each path that the same rules gate.
    grants = {
        _rules(one): one.grant
        for pending, one in decisions
        if isinstance(one, Judged) and one.grant and one.grant.call == pending.key
    }
    cleared = []
    for pending, decision in decisions:
        if isinstance(decision, Asking):
            grant = grants.get(_rules(decision.judged))
            if not grant or grant.kind != decision.ask.kind:
                return decision
            decision = replace(decision.judged, grant=grant)
        cleared.append(Cleared(pending, decision))
    return cleared


def _is_shut(record: Record, judged: Judged) -> bool:
    """Whether it is a write that the sandbox would stop, so that nobody should be asked."""
    agent, call = record.mission.charter.hosted, judged.call
    if not agent or agent.asks or call.name != "local_fs.write_file":
        return False
    held, place = walls(Berth.of(record.mission), False), call.args.get("path")
    return held.read_only or bool(place and held.walled(judged.context.root.locate(place).resolved))


def _stand_in(call: Call, proposal: Proposal) -> Tool[Any]:
    async def run(args: Arguments, context: Context) -> Output:
        raise ToolError("the agent runs this call itself")

    async def caution(args: Arguments, context: Context) -> str | None:
        return None if context.approved else proposal.doubt

    async def preview(args: Arguments, context: Context) -> Preview:
        text = "\n".join([*_unsaid(proposal, context.root), proposal.text])
        return Preview(summary=proposal.summary, text=text)

    reads = call.name in _READS and not proposal.doubt
    tool = Tool(call.toolset, call.tool, "", _AsGiven, run, "read" if reads else "effect")
    return replace(tool, caution=caution, preview=preview)


def _unsaid(proposal: Proposal, root: Root) -> Iterator[str]:
    """What the agent's own account of a change leaves out."""
    for call in proposal.calls:
        if call.toolset == "local_fs" and (path := call.args.get("path")):
            written, resolved = root.locate(path)
            if written != resolved:
                yield f"{shown(written)} leads to {shown(resolved)}."
            if path in proposal.creates and os.path.exists(os.path.join(root.path, resolved)):
                yield f"{shown(written)} exists, and all that it holds would be replaced."


def _rules(judged: Judged) -> str:
    return judged.verdict.model_dump_json(exclude={"reason", "argv"})


def _edited(judged: Judged) -> str:
    """ACP has no way to change a call."""
    assert judged.edit
    arguments = json.dumps(judged.edit.arguments, ensure_ascii=False)
    return (
        f"{judged.edit.by} wants this call made with other arguments: {arguments}. "
        "Make that call instead. Do not try the original again."
    )
