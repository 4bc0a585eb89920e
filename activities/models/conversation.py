"""Turns a prompt into pydantic-ai's terms, and its response back into a message."""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from remit.activities.models.names import WireNames
from remit.activities.models.prompt import Prompt
from remit.definitions.backends import base_url
from remit.definitions.messages import Message, ToolCall

CUT_OFF = " [the reply was cut off here]"
_EMPTY = "(empty)"
_GO_ON = "Continue."
# Anthropic's note that it dropped stale reasoning. Without it, each later request is refused once.
_KEPT_DETAIL = "input_transformations"


def clean(text: str) -> str:
    """Text that UTF-8 and Postgres can hold. A pair that a stream split in two is mended."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


class Conversation:
    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._names = WireNames([(offer.toolset, offer.tool) for offer in prompt.offers])
        self._maker = f"{prompt.backend.type} {base_url(prompt.backend)} {prompt.model}"

    def tools(self) -> list[ToolDefinition]:
        return [
            ToolDefinition(
                name=self._names.to_wire(offer.name),
                description=clean(offer.description) or clean(offer.name),
                # An MCP server may leave out what some providers insist on.
                parameters_json_schema={"type": "object", "properties": {}}
                | json.loads(clean(json.dumps(offer.parameters, ensure_ascii=False))),
                strict=False,
            )
            for offer in self._prompt.offers
        ]

    def history(self) -> list[ModelMessage]:
        """In the form that all providers take: the user first and last, each call answered."""
        messages = self._prompt.messages
        first = next((n for n, m in enumerate(messages) if m.role != "system"), len(messages))
        system = clean("\n\n".join(m.content for m in messages[:first] if m.content.strip()))
        history: list[ModelMessage] = []
        said: list[ModelRequestPart] = []
        waiting: list[ToolCall] = []
        results: list[ModelRequestPart] = []

        def end_request() -> None:
            results.extend(self._result(call, "This call was not run.") for call in waiting)
            parts = [*results, *said]
            if all(isinstance(part, SystemPromptPart) for part in parts):
                parts.append(UserPromptPart(_GO_ON))
            if system and not history:
                parts.insert(0, SystemPromptPart(system))
            history.append(ModelRequest(parts))
            results.clear()
            said.clear()

        for message in messages[first:]:
            text = clean(message.content) if message.content.strip() else _EMPTY
            if message.role == "assistant":
                if message.calls or message.content.strip():
                    end_request()
                    history.append(self._response(message))
                    waiting = list(message.calls)
            elif message.role == "system":
                said.append(SystemPromptPart(text))
            elif message.role == "user":
                said.append(UserPromptPart(text))
            elif call := next((c for c in waiting if c.id == message.call_id), None):
                waiting.remove(call)
                results.append(self._result(call, text))
            else:
                said.append(UserPromptPart(f"An earlier tool call returned:\n{text}"))
        end_request()
        return history

    def message(self, response: ModelResponse) -> Message:
        taken = {call.id for message in self._prompt.messages for call in message.calls}
        cut = response.finish_reason in ("length", "content_filter")
        texts: list[str] = []
        calls: list[ToolCall] = []
        layout: list[dict[str, Any]] = []
        for part in response.parts:
            entry: dict[str, Any]
            if isinstance(part, TextPart):
                texts.append(clean(part.content))
                entry = {"length": len(texts[-1])}
            elif isinstance(part, ThinkingPart):
                entry = {"thinking": clean(part.content), "signature": part.signature}
            elif isinstance(part, ToolCallPart):
                calls.append(self._call(part, taken, cut and part is response.parts[-1]))
                entry = {}
            else:
                continue
            marks = {"id": part.id, "provider_details": part.provider_details}
            layout.append(entry | {key: value for key, value in marks.items() if value})
        native = None
        if any(entry.keys() - {"length"} for entry in layout):
            kept = {k: v for k, v in (response.provider_details or {}).items() if k == _KEPT_DETAIL}
            by = {"maker": self._maker, "provider": response.provider_name}
            native = {**by, "parts": layout, "details": kept}
        return Message(role="assistant", content="".join(texts), calls=tuple(calls), native=native)

    def _call(self, part: ToolCallPart, taken: set[str], cut: bool) -> ToolCall:
        call_id = clean(part.tool_call_id)
        # Some servers number their calls afresh in each reply.
        if not call_id or call_id in taken:
            call_id = f"call_{secrets.token_hex(12)}"
        taken.add(call_id)
        written = part.args or ""
        text = written if isinstance(written, str) else json.dumps(written, ensure_ascii=False)
        # What came before a cut may well parse. With the mark it cannot, so it never runs.
        arguments = text + CUT_OFF if cut else text.strip() or "{}"
        name = self._names.from_wire(clean(part.tool_name))
        return ToolCall(id=call_id, name=name, arguments=clean(arguments))

    def _result(self, call: ToolCall, text: str) -> ToolReturnPart:
        return ToolReturnPart(self._names.to_wire(call.name), text, clean(call.id))

    def _response(self, message: Message) -> ModelResponse:
        native = message.native
        if not (native and native["maker"] == self._maker and _fits(native["parts"], message)):
            layout = [{"length": len(message.content)}, *({} for _ in message.calls)]
            native = {"parts": layout, "provider": None, "details": None}
        return ModelResponse(
            list(self._parts(message, native["parts"], native["provider"])),
            model_name=self._prompt.model,
            provider_name=native["provider"],
            provider_details=native["details"] or None,
        )

    def _parts(
        self, message: Message, layout: list[dict[str, Any]], provider: str | None
    ) -> Iterator[ModelResponsePart]:
        calls, start = iter(message.calls), 0
        for entry in layout:
            marks: dict[str, Any] = {key: entry.get(key) for key in ("id", "provider_details")}
            marks["provider_name"] = provider
            if "thinking" in entry:
                yield ThinkingPart(entry["thinking"], signature=entry["signature"], **marks)
            elif "length" in entry:
                text = message.content[start : (start := start + entry["length"])]
                if text.strip() or marks["provider_details"]:
                    yield TextPart(clean(text), **marks)
            else:
                call = next(calls)
                name = self._names.to_wire(call.name)
                yield ToolCallPart(name, clean(call.arguments), clean(call.id), **marks)


def _fits(layout: list[dict[str, Any]], message: Message) -> bool:
    """False once a message was trimmed."""
    calls = sum("length" not in entry and "thinking" not in entry for entry in layout)
    length = sum(entry.get("length", 0) for entry in layout)
    return calls == len(message.calls) and length == len(message.content)
