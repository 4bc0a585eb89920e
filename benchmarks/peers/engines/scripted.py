"""The scripted model, for pydantic-ai."""

import json
from collections.abc import AsyncIterator

import work
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits

UNLIMITED = UsageLimits(request_limit=None)


def _next_call(messages: list[ModelMessage]) -> str | None:
    prompt, last = (message.parts[-1].content for message in (messages[0], messages[-1]))
    return work.next_call(prompt, len(messages), last)


async def _reply(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    call = _next_call(messages)
    part = ToolCallPart(work.TOOL, work.ARGUMENTS, call) if call else TextPart("done")
    # With no usage given, the library would estimate it from every message.
    return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))


async def _stream(
    messages: list[ModelMessage], _: AgentInfo
) -> AsyncIterator[str | DeltaToolCalls]:
    if call := _next_call(messages):
        yield {0: DeltaToolCall(work.TOOL, json.dumps(work.ARGUMENTS), tool_call_id=call)}
    else:
        yield "done"


MODEL = FunctionModel(_reply, stream_function=_stream)
