"""What an agent is told when it has to be prompted again within one turn."""

from collections.abc import Sequence

from remit.activities.acp.proposals import Proposal
from remit.activities.tools.checkpoint import Settled
from remit.activities.values import cut
from remit.definitions.messages import Message

RESTARTED = (
    "Your process was stopped and has been started again. Nobody rejected anything by that. "
    "Do not repeat what is already done."
)
GO_ON = "Go on with the task."

_RECAP_BYTES, _MESSAGE_BYTES = 48_000, 4000


def approved(proposal: Proposal) -> str:
    return (
        "This call was approved and has not run yet. "
        f"Make it again, exactly as before:\n{cut(proposal.text, 4 * _MESSAGE_BYTES)}"
    )


def settled(proposal: Proposal, how: Settled) -> str:
    text, answered = how.text, how.status == "answered"
    if proposal.is_mission_tool:
        question = proposal.calls[0].args.get("summary")
        return f"You asked: {question}\n{'The answer: ' * answered}{text}"
    return f"This call was not run: {cut(proposal.summary, 300)}\n{text}"


def interrupted(call: str) -> str:
    return f"This call was under way, and may or may not have taken effect. Check first: {call}"


def recap(messages: Sequence[Message]) -> str:
    """The first message whole, and as much of the end as fits."""
    first, *rest = messages
    lines: list[str] = []
    room = _RECAP_BYTES
    for message in reversed(rest):
        said = " ".join(f"{call.name} {call.arguments}" for call in message.calls)
        who = "call" if said else _SPEAKERS[message.role]
        lines.append(f"[{who}] {cut(said or message.content, _MESSAGE_BYTES)}")
        if (room := room - len(lines[-1])) < 0:
            lines.append("[earlier steps are left out]")
            break
    opening = "This session continues one that could not be reopened. It began with:"
    steps = ["What has happened since:\n" + "\n".join(reversed(lines))] if lines else []
    return "\n\n".join([opening, first.content, *steps])


_SPEAKERS = {"system": "system", "user": "user", "assistant": "you", "tool": "result"}
