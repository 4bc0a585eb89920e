"""What a mission can be given to start from."""

from typing import Any, Literal

from remit.policies.documents import Authored, parse_json

MAX_INPUT_BYTES = 16 << 20

InputType = Literal["text", "json", "chat"]


class Said(Authored):
    role: Literal["system", "user", "assistant"]
    content: str


class Conversation(Authored):
    messages: tuple[Said, ...]


def parse_input(text: str, source: str, kind: InputType) -> Any:
    if kind == "text":
        return text
    document = parse_json(text, source)
    return document.parse(Conversation) if kind == "chat" else document.data
