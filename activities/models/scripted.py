"""Replays a script in place of a model."""

from remit.activities.models.prompt import ModelFailure, Reply
from remit.definitions.messages import Message, ToolCall
from remit.definitions.script import Script


def scripted_reply(script: Script, index: int) -> Reply:
    """The reply to a run's model call number `index`, counted from 0."""
    if index >= len(script.turns):
        raise ModelFailure(
            "fatal",
            f"the run went past the end of the script: it asked for turn {index + 1} "
            f"of {len(script.turns)}. Add a turn to the script.",
        )
    turn = script.turns[index]
    calls = tuple(
        ToolCall(id=call.id or f"call_{index + 1}_{n}", name=call.name, arguments=call.arguments)
        for n, call in enumerate(turn.tool_calls, 1)
    )
    return Reply(
        message=Message(role="assistant", content=turn.text or "", calls=calls),
        prompt_tokens=turn.usage.prompt_tokens,
        completion_tokens=turn.usage.completion_tokens,
        cost_usd=0,
    )
