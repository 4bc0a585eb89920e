"""A script: the dialog that a scripted backend replays in place of a model."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from remit.definitions.chain import Count
from remit.policies.documents import Authored, Document, Place
from remit.policies.problems import Invalid

MAX_SCRIPT_BYTES = 16 << 20


def _arguments(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        raise ValueError('write the arguments as an object, like {"path": "README.md"}')
    return value


class ScriptedCall(Authored):
    name: str = Field(min_length=1)
    arguments: Annotated[
        str, BeforeValidator(_arguments, json_schema_input_type=dict[str, Any] | str)
    ] = "{}"
    """JSON text. Text in the file is kept as it is, so it may be malformed on purpose."""
    id: str = ""


class Usage(Authored):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0


class Turn(Authored):
    text: str | None = None
    tool_calls: tuple[ScriptedCall, ...] = ()
    usage: Usage = Field(default_factory=Usage)

    @model_validator(mode="after")
    def _is_a_reply(self) -> Self:
        if self.text is None and not self.tool_calls:
            raise ValueError('this turn says nothing. Give it "text", "tool_calls" or both')
        ids = [call.id for call in self.tool_calls if call.id]
        if len(set(ids)) < len(ids):
            raise ValueError('two calls share an "id". Change one, or leave the ids out')
        return self


class Script(Authored):
    turns: tuple[Turn, ...]


class _BareList(Document):
    """A file that is just the turns, read as if they stood under their key."""

    def __init__(self, bare: Document) -> None:
        super().__init__(bare.source, bare.text, {"turns": bare.data})
        self._bare = bare

    @cached_property
    def lines(self) -> Mapping[Place, int]:
        return {("turns", *place): line for place, line in self._bare.lines.items()}


def parse_script(document: Document) -> Script:
    script = (_BareList(document) if isinstance(document.data, list) else document).parse(Script)
    if not script.turns:
        raise Invalid(
            document.problem((), 'the script has no turns. Add one, like {"text": "Hi"}.')
        )
    return script
