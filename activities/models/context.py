"""What a model is shown: the conversation with this task's instruction, fitted to the limit."""

from typing import Any

from remit.activities.models.prompt import ModelFailure
from remit.activities.values import as_text, cut, oldest_to_drop, unanswered
from remit.definitions.messages import Message
from remit.store.transcripts import Addition, History, count_tokens

_GIST_MESSAGES, _GIST_BYTES = 6, 4000


def opening(value: Any, task: str, instruction: str) -> tuple[History, Addition]:
    """The conversation so far, and what a chat task adds before the model speaks."""
    history = value if isinstance(value, History) else History()
    messages = () if history is value else (Message(role="user", content=as_text(value)),)
    known = not instruction or any(instruction == text for _, text in history.instructions)
    return history, Addition(instruction=None if known else (task, instruction), messages=messages)


def routing(value: Any, instruction: str, labels: list[str]) -> History:
    """A route task's question. It is no part of the conversation that goes on."""
    choice = f"Answer with exactly one of these labels, and nothing else: {', '.join(labels)}"
    if isinstance(value, History):
        messages = (*value.messages, *unanswered(value), Message(role="user", content=choice))
    else:
        messages = (Message(role="user", content=as_text(value)),)
    system = ("route", f"{instruction}\n\n{choice}".strip())
    return History().extended(Addition(instruction=system, messages=messages))


def gist(history: History) -> History:
    """Enough to route a conversation's latest prompt by, at a cost that does not grow."""
    spoken = [m for m in history.messages if m.role != "tool" and m.content.strip()]
    brief = (
        Message(role=m.role, content=cut(m.content, _GIST_BYTES)) for m in spoken[-_GIST_MESSAGES:]
    )
    return History().extended(Addition(messages=tuple(brief)))


def label_for(answer: str, labels: list[str]) -> str:
    """Among substrings the longest wins, so that "unsafe" is not read as "safe"."""
    said = answer.strip().casefold()
    whole = [label for label in labels if label.casefold() == said]
    found = whole or [label for label in labels if label and label.casefold() in said]
    for label in found:
        inside = [other for other in found if label.casefold() in other.casefold()]
        if all(len(other) <= len(label) for other in inside):
            return label
    return answer


def fitted(history: History, limit: int | None, shift: bool, squeeze: int) -> Addition:
    """Which messages to drop. Raises where the conversation cannot be made to fit."""
    used = history.tokens
    if not shift:
        if limit and used > limit:
            raise ModelFailure(
                "overflow",
                f"the conversation has about {used} tokens, over the limit of {limit}. "
                'Raise "token_limit", or set "shift" to drop the oldest messages',
            )
        return Addition()
    # Shifting early and far leaves room for tool results, and spares the prompt cache.
    if not squeeze and not (limit and used > limit - limit // 8):
        return Addition()
    target = min(limit * 5 // 8 if limit else used, used) >> squeeze
    messages = history.messages
    sizes = [count_tokens([message]) for message in messages]
    task = max((n for n, m in enumerate(messages) if m.role == "user"), default=None)
    room = target - (used - history.message_tokens) - (0 if task is None else sizes[task])
    drop = oldest_to_drop(messages, sizes, room)
    addition = Addition(drop=drop, keep=task if task is not None and task < drop else None)
    if limit and (left := history.extended(addition).tokens) > limit:
        raise ModelFailure(
            "fatal",
            f"the latest messages alone have about {left} tokens, over the limit of {limit}. "
            'Raise "token_limit", or shorten the input',
        )
    return addition
