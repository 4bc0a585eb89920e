"""Builds a client for each type of backend. Each imports only its own SDK, and blocks."""

import re
from typing import TYPE_CHECKING, Any

import httpx2
from pydantic_ai.models import Model

from remit.activities.keys import MissingKey
from remit.activities.models.credentials import Credentials
from remit.definitions.backends import base_url, is_openai_itself
from remit.definitions.servers import Backend

if TYPE_CHECKING:
    from pydantic_ai.providers import Provider

# Given nothing, OpenAI's client would look in the environment.
_NO_KEY = "none"


def connect(
    backend: Backend, model: str, held: Credentials, http: httpx2.AsyncClient, idle: float
) -> Model:
    match backend.type:
        case "anthropic":
            return _anthropic(backend, model, held, http)
        case "gemini" | "vertex-google":
            return _google(backend, model, held, http)
        case "bedrock":
            return _bedrock(backend, model, held, idle)
        case "openai" | "ollama" | "vllm":
            return _openai(backend, model, held, http)
    raise ValueError(f"a {backend.type} backend has no server")


def _anthropic(backend: Backend, model: str, held: Credentials, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        api_key=held.key, base_url=base_url(backend), http_client=http, max_retries=0
    )
    return AnthropicModel(model, provider=AnthropicProvider(anthropic_client=client))


def _openai(backend: Backend, model: str, held: Credentials, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import (
        OpenAIChatModel,
        OpenAIResponsesModel,
        OpenAIResponsesModelSettings,
    )
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
    from pydantic_ai.providers.vllm import VLLMProvider

    client = AsyncOpenAI(
        api_key=held.key or _NO_KEY,
        base_url=base_url(backend),
        organization=held.others.get("OPENAI_ORG_ID"),
        project=held.others.get("OPENAI_PROJECT_ID"),
        http_client=http,
        max_retries=0,
    )
    if is_openai_itself(backend):
        settings = OpenAIResponsesModelSettings(openai_store=False)
        return OpenAIResponsesModel(
            model, provider=OpenAIProvider(openai_client=client), settings=settings
        )
    provider: Provider[AsyncOpenAI]
    if backend.type == "openai":
        provider = OpenAICompatibleProvider("openai-compatible", openai_client=client)
    else:
        provider = (OllamaProvider if backend.type == "ollama" else VLLMProvider)(
            openai_client=client
        )
    profile = OpenAIModelProfile(
        # Or a stream that was cut would pass for a whole reply.
        openai_chat_streaming_requires_finish_reason=True,
        # OpenAI's models refuse `max_tokens`, and many other servers ignore its successor.
        openai_chat_supports_max_completion_tokens=backend.type == "openai"
        and bool(re.match(r"(openai/)?(gpt-|o)\d", model)),
    )
    return OpenAIChatModel(model, provider=provider, profile=profile)


def _google(backend: Backend, model: str, held: Credentials, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    url = base_url(backend) or None
    if backend.type == "gemini":
        provider = GoogleProvider(api_key=held.key, base_url=url, http_client=http)
        return GoogleModel(model, provider=provider)
    account = {"api_key": held.key} if held.key else _google_account(backend, held)
    cloud = GoogleCloudProvider(base_url=url, http_client=http, **account)
    return GoogleModel(model, provider=cloud)


def _google_account(backend: Backend, held: Credentials) -> dict[str, Any]:
    import google.auth
    from google.auth.exceptions import DefaultCredentialsError

    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    if path := held.others.get("GOOGLE_APPLICATION_CREDENTIALS"):
        account, project = google.auth.load_credentials_from_file(path, scopes)  # type: ignore[no-untyped-call]
    else:
        try:
            account, project = google.auth.default(scopes)
        except DefaultCredentialsError:
            raise MissingKey("GOOGLE_APPLICATION_CREDENTIALS") from None
    project = held.others.get("GOOGLE_CLOUD_PROJECT", project)
    location = held.others.get("GOOGLE_CLOUD_LOCATION", "global")
    if named := re.search(r"/projects/([^/]+)/locations/([^/]+)", backend.url):
        project, location = named.groups()
    if not project:
        raise MissingKey("GOOGLE_CLOUD_PROJECT")
    return {"credentials": account, "project": project, "location": location}


def _bedrock(backend: Backend, model: str, held: Credentials, idle: float) -> Model:
    import botocore.session  # type: ignore[import-untyped]
    from botocore import UNSIGNED
    from botocore.config import Config  # type: ignore[import-untyped]
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    get = held.others.get
    session = botocore.session.Session(profile=get("AWS_PROFILE"))
    files = {"config_file": "AWS_CONFIG_FILE", "credentials_file": "AWS_SHARED_CREDENTIALS_FILE"}
    for setting, variable in files.items():
        if get(variable):
            session.set_config_variable(setting, get(variable))
    named = re.search(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.", backend.url)
    region = named[1] if named else get("AWS_REGION") or get("AWS_DEFAULT_REGION")
    if not (region := region or session.get_config_variable("region")):
        raise MissingKey("AWS_REGION")
    if not held.key and (key_id := get("AWS_ACCESS_KEY_ID")):
        if not (secret := get("AWS_SECRET_ACCESS_KEY")):
            raise MissingKey("AWS_SECRET_ACCESS_KEY")
        session.set_credentials(key_id, secret, get("AWS_SESSION_TOKEN"))
    if not held.key and not session.get_credentials():
        raise MissingKey("AWS_BEARER_TOKEN_BEDROCK")
    config = Config(
        signature_version=UNSIGNED if held.key else "v4",
        retries={"total_max_attempts": 1},
        # Reads block a thread, which has to end some time after the call was given up.
        read_timeout=idle,
    )
    client = session.create_client(
        "bedrock-runtime", region, endpoint_url=base_url(backend) or None, config=config
    )
    if held.key:
        client.meta.events.register(
            "request-created",
            lambda request, **_: request.headers.add_header("Authorization", f"Bearer {held.key}"),
        )
    return BedrockConverseModel(model, provider=BedrockProvider(bedrock_client=client))
