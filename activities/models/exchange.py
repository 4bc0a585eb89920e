"""One streamed request to a model, from the prompt to the priced reply."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar

import httpx2
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings

from remit.activities.models import prices
from remit.activities.models.clients import connect
from remit.activities.models.conversation import Conversation, clean
from remit.activities.models.credentials import Credentials
from remit.activities.models.failures import explain
from remit.activities.models.prompt import TIMED_OUT, ModelFailure, Prompt, Reply
from remit.definitions.messages import Message
from remit.definitions.servers import Backend

# On the low side of what tokenizers reach, so that an estimate errs towards the cap.
_BYTES_PER_TOKEN = 3
_OLLAMA_EFFORT = {"off": "none", "minimal": "low", "xhigh": "high"}
_RESPONSES: ContextVar[list[httpx2.Response]] = ContextVar("responses")


class Exchange:
    """Owns the connections. All of its methods run on one event loop."""

    def __init__(self, idle: float) -> None:
        self._idle = idle
        # Google takes the read timeout as the deadline of the whole reply, so it is long.
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(3600, connect=15),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=30),
            event_hooks={"response": [_track, _refuse_redirect]},
        )
        self._models: dict[tuple[Backend, str], tuple[Credentials, Model]] = {}
        self._connecting = asyncio.Lock()

    async def complete(
        self, prompt: Prompt, held: Credentials, on_text: Callable[[str], None]
    ) -> Reply:
        conversation = Conversation(prompt)
        opened: list[StreamedResponse] = []
        _RESPONSES.set(responses := list[httpx2.Response]())
        try:
            async with asyncio.timeout(prompt.timeout) as deadline:
                model = await self._model(prompt, held)
                response = await self._stream(model, prompt, conversation, on_text, opened.append)
            message = conversation.message(response)
            _check_ending(prompt, response, message)
        except Exception as error:
            timed_out = ModelFailure("transient", TIMED_OUT) if deadline.expired() else None
            failure = timed_out or explain(error, prompt, held)
            if opened and isinstance(failure, ModelFailure):
                begun = opened[0].get()
                failure.billed = _reply(prompt, begun, conversation.message(begun))
            # The cause is dropped, since it may quote a key.
            raise failure from None
        finally:
            # Cancelled between two chunks, Google's SDK leaves its stream to the garbage collector.
            for left in responses:
                await left.aclose()
        return _reply(prompt, response, message)

    async def close(self) -> None:
        await self._http.aclose()

    async def _model(self, prompt: Prompt, held: Credentials) -> Model:
        key = (prompt.backend, prompt.model)
        if key not in self._models or self._models[key][0] != held:
            async with self._connecting:
                if key not in self._models or self._models[key][0] != held:
                    model = await asyncio.to_thread(connect, *key, held, self._http, self._idle)
                    self._models[key] = held, model
        return self._models[key][1]

    async def _stream(
        self,
        model: Model,
        prompt: Prompt,
        conversation: Conversation,
        on_text: Callable[[str], None],
        on_open: Callable[[StreamedResponse], None],
    ) -> ModelResponse:
        loop = asyncio.get_running_loop()
        parameters = ModelRequestParameters(function_tools=conversation.tools())
        request = model_request_stream(
            model,
            model.prepare_messages(conversation.history(), parameters),
            model_settings=_settings(prompt, model),
            model_request_parameters=parameters,
            instrument=False,
        )
        async with asyncio.timeout(self._idle) as deadline, request as stream:
            on_open(stream)
            async for event in stream:
                deadline.reschedule(loop.time() + self._idle)
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=text))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                    ) if text:
                        on_text(clean(text))
        return stream.get()


async def _track(response: httpx2.Response) -> None:
    _RESPONSES.get([]).append(response)


async def _refuse_redirect(response: httpx2.Response) -> None:
    """Followed, it would take the key along. Left as it is, some SDKs read it as an empty reply."""
    if response.is_redirect:
        response.status_code = httpx2.codes.MISDIRECTED_REQUEST


def _settings(prompt: Prompt, model: Model) -> ModelSettings:
    settings = ModelSettings(cache=True)
    if prompt.temperature is not None:
        settings["temperature"] = prompt.temperature
        samples = not model.profile.get("anthropic_disallows_sampling_settings")
        if prompt.backend.type == "anthropic" and samples:
            # The last version of the API that takes a temperature.
            settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    if prompt.max_tokens:
        settings["max_tokens"] = prompt.max_tokens
    if prompt.think != "auto" and prompt.backend.type == "ollama":
        # Only the server knows which of its models can think.
        effort = _OLLAMA_EFFORT.get(prompt.think, prompt.think)
        settings["extra_body"] = {"reasoning_effort": effort}
    elif prompt.think != "auto":
        settings["thinking"] = False if prompt.think == "off" else prompt.think
    return settings


def _check_ending(prompt: Prompt, response: ModelResponse, message: Message) -> None:
    who = f'backend "{prompt.backend.name}"'
    if response.finish_reason == "content_filter" and not (message.content or message.calls):
        raise ModelFailure("fatal", f"{who} declined to answer. Reword the task, or change model.")
    if response.finish_reason in (None, "error"):
        raise ModelFailure("transient", f"{who} broke off in the middle of its reply.")


def _reply(prompt: Prompt, response: ModelResponse, message: Message) -> Reply:
    usage = response.usage
    if not usage.input_tokens:
        offers = (o.description + json.dumps(o.parameters) for o in prompt.offers)
        usage.input_tokens = _estimate(prompt.messages, offers)
    if not usage.output_tokens:
        usage.output_tokens = _estimate([message], [response.thinking or ""])
    return Reply(
        message=message,
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cost_usd=prices.cost(prompt.backend, prompt.model, usage),
    )


def _estimate(messages: Iterable[Message], more: Iterable[str]) -> int:
    texts = [*more]
    for message in messages:
        texts += message.content, *(call.name + call.arguments for call in message.calls)
    return 1 + sum(len(text.encode(errors="replace")) for text in texts) // _BYTES_PER_TOKEN
