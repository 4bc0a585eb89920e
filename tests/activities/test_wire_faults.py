"""Keys, errors and broken streams, on each provider's wire."""

import asyncio
import gc
import json
import traceback

import google.auth
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth.exceptions import DefaultCredentialsError

from remit.activities.keys import MissingKey
from remit.activities.models.prompt import Prompt
from remit.activities.models.providers import Providers
from remit.definitions.backends import USUAL_VARIABLES
from tests.activities.wired import HELLO, only
from tests.activities.wired import wired as wired
from tests.mock_models import KEY, MockModels, Turn

TOO_LONG = {
    "anthropic": "prompt is too long: 200001 tokens > 200000 maximum",
    "gemini": "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    "vertex-google": "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    "bedrock": "Input is too long for requested model.",
    "responses": "Your input exceeds the context window of this model.",
    "ollama": "the request exceeds the available context size",
}


async def missing(wired):
    with pytest.raises(MissingKey) as caught:
        await wired.ask(Turn("hi"))
    return caught.value.variable


async def test_a_wrong_key_fails_at_once_and_a_changed_one_takes_effect(wired):
    wired.keys["MY_KEY"] = "-".join(["the", "wrong", "key"])
    failure = await wired.failure(Turn("hi"))
    assert failure.kind == "fatal"
    assert "Export a valid key" in str(failure)
    assert "MY_KEY" in str(failure)
    assert wired.keys["MY_KEY"] not in "".join(traceback.format_exception(failure))
    assert len(wired.server.requests) == 1

    wired.keys["MY_KEY"] = f"{KEY}\r\n"
    assert (await wired.ask(Turn("hi"))).message.content == "hi"


@only("gemini")
async def test_a_client_that_was_replaced_does_not_close_the_shared_connections(wired):
    wired.server.key = None
    for key in ("first", "second", "third"):
        wired.keys["MY_KEY"] = key
        await wired.ask(Turn("hi"))
        gc.collect()
    sent = [request.headers["x-goog-api-key"] for request in wired.server.requests]
    assert sent == ["first", "second", "third"]


async def test_a_missing_key_is_waited_for(wired):
    del wired.keys["MY_KEY"]
    assert await missing(wired) == "MY_KEY"
    assert not wired.server.requests


@only("openai")
async def test_a_key_that_no_header_can_carry_is_named_and_not_shown(wired):
    wired.keys["MY_KEY"] = "\u201csecret\u201d"
    failure = await wired.failure(Turn("hi"))
    assert str(failure).startswith("MY_KEY holds characters that no key has")


async def test_only_the_backends_own_key_is_sent(wired, monkeypatch):
    for name in (*USUAL_VARIABLES, "ANTHROPIC_AUTH_TOKEN"):
        if name.endswith(("KEY", "TOKEN", "BEDROCK")):
            wired.keys[name] = "stray-key"
            monkeypatch.setenv(name, "stray-key")
    await wired.ask(Turn("hi"))
    assert "stray-key" not in repr(wired.server.requests)


@only("ollama", "vllm")
async def test_a_local_server_needs_no_key_and_never_gets_openais(wired, monkeypatch):
    wired.change(api_key_env="")
    wired.server.key = None
    wired.keys["OPENAI_API_KEY"] = "stray-key"
    monkeypatch.setenv("OPENAI_API_KEY", "stray-key")
    await wired.ask(Turn("hi"))
    assert "stray-key" not in repr(wired.server.requests)


@only("openai", "vllm")
async def test_a_server_that_turns_out_to_want_a_key_gets_the_usual_one(wired):
    wired.change(api_key_env="")
    variable = await missing(wired)
    assert variable == f"{wired.wire.upper()}_API_KEY"
    wired.keys[variable] = KEY
    assert (await wired.ask(Turn("hi"))).message.content == "hi"


async def test_a_redirect_takes_the_key_nowhere(wired):
    with MockModels([Turn("hi")]) as elsewhere:
        moved = Turn(status=307, headers={"location": f"{elsewhere.url}/v1/messages"})
        failure = await wired.failure(moved)
        assert (failure.kind, "final URL" in str(failure)) == ("fatal", True)
        assert not elsewhere.requests


async def test_http_errors_are_sorted_by_what_can_be_done_and_never_retried_here(wired):
    too_long = TOO_LONG.get(wired.wire, "This model's maximum context length is 8 tokens.")
    cases = [
        (Turn("slow down", status=429, headers={"retry-after": "7"}), "rate_limit", "slow down"),
        (Turn("oops", status=500), "transient", "HTTP 500"),
        (Turn("busy", status=503), "transient", "busy"),
        (Turn("busy", status=529), "transient", "busy"),
        (Turn("late", status=408), "transient", 'backend "b"'),
        (Turn(too_long, status=400), "overflow", '"shift"'),
        (Turn(f"bad\x1b\0\ud800\n{KEY}", status=400), "fatal", "(bad [redacted])"),
        (Turn(status=404, code="model_not_found"), "fatal", "remit config set default-model"),
    ]
    for turn, kind, words in cases:
        failure = await wired.failure(turn)
        assert (failure.kind, words in str(failure)) == (kind, True), failure
        assert failure.retry_after == (7 if kind == "rate_limit" else 0)
    assert len(wired.server.requests) == len(cases)


@only("gemini")
async def test_googles_wait_is_read_from_the_body(wired):
    assert (await wired.failure(Turn('"retryDelay": "21s"', status=429))).retry_after == 21


@only("responses")
async def test_an_empty_account_is_not_a_rate_limit(wired):
    failure = await wired.failure(Turn("no credit", status=429, code="insufficient_quota"))
    assert (failure.kind, "billing" in str(failure)) == ("fatal", True)


@only("bedrock")
async def test_bedrocks_word_for_an_unknown_model_names_the_fix(wired):
    failure = await wired.failure(Turn("The provided model identifier is invalid.", status=400))
    assert "remit config set default-model" in str(failure)


async def test_a_broken_stream_is_never_taken_for_a_reply(wired):
    for fault in ("drop", "end", "error", "garbage"):
        failure = await wired.failure(Turn("half", [("read_file", {"path": "a"})], fault=fault))
        assert failure.kind == "transient", (fault, failure)


async def test_a_refusal_with_no_words_is_fatal(wired):
    failure = await wired.failure(Turn(finish="refusal"))
    assert (failure.kind, "declined" in str(failure)) == ("fatal", True)


async def test_a_server_that_is_down_is_named(wired):
    wired.server._server.RequestHandlerClass = lambda *_: None
    failure = await wired.failure(Turn("hi"))
    assert (failure.kind, wired.server.url in str(failure)) == ("transient", True)


@only("openai", "anthropic", "gemini", "bedrock")
async def test_a_silent_stream_is_given_up(wired):
    wired.providers = Providers(wired.keys, idle_seconds=0.2)
    failure = await wired.failure(Turn("half", fault="hang"))
    assert (failure.kind, "went silent" in str(failure)) == ("transient", True)


@pytest.mark.parametrize("heard", [1, 2])
async def test_a_cancelled_call_hangs_up_between_chunks_or_while_it_waits(wired, heard):
    call = asyncio.create_task(wired.ask(Turn("half a long reply of words", fault="hang")))
    while len(wired.texts) < heard and not call.done():
        await asyncio.sleep(0.0005 if heard == 1 else 0.02)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await asyncio.to_thread(wired.server.requests[0].hung_up.wait, 20)


@only("anthropic")
async def test_a_slow_call_holds_up_no_other(wired):
    slow = asyncio.create_task(wired.ask(Turn("slow", fault="hang")))
    assert await asyncio.to_thread(wired.server.hanging.wait, 60)
    assert (await wired.ask(Turn("quick"))).message.content == "quick"
    wired.server.release()
    assert (await slow).message.content == "slow"


@only("anthropic")
async def test_closing_cancels_what_is_under_way(wired):
    call = asyncio.create_task(wired.ask(Turn("slow", fault="hang")))
    assert await asyncio.to_thread(wired.server.hanging.wait, 60)
    await wired.providers.close()
    with pytest.raises(asyncio.CancelledError):
        await call


@only("anthropic")
async def test_a_fault_in_the_listener_is_not_blamed_on_the_provider(wired):
    wired.server.turns.append(Turn("hi"))
    with pytest.raises(ValueError, match="invalid literal"):
        await wired.providers.complete(Prompt(wired.backend, wired.model, [HELLO]), int)


@only("bedrock")
async def test_bedrock_waits_for_each_part_of_an_aws_account_and_signs_with_it(wired):
    wired.change(api_key_env="")
    wired.keys.clear()
    assert await missing(wired) == "AWS_REGION"
    wired.keys["AWS_DEFAULT_REGION"] = "eu-north-1"
    assert await missing(wired) == "AWS_BEARER_TOKEN_BEDROCK"
    wired.keys["AWS_ACCESS_KEY_ID"] = KEY
    assert await missing(wired) == "AWS_SECRET_ACCESS_KEY"
    wired.keys.update(AWS_SECRET_ACCESS_KEY="secret", AWS_SESSION_TOKEN="session")
    await wired.ask(Turn("hi"))
    headers = wired.server.requests[0].headers
    assert "/eu-north-1/bedrock/" in headers["authorization"]
    assert headers["x-amz-security-token"] == "session"


@only("bedrock")
async def test_bedrock_takes_a_profile(wired, tmp_path):
    (config := tmp_path / "aws").write_text(
        f"[profile work]\nregion=us-west-2\naws_access_key_id={KEY}\naws_secret_access_key=s\n"
    )
    wired.change(api_key_env="")
    wired.keys.clear()
    wired.keys.update(AWS_CONFIG_FILE=str(config), AWS_PROFILE="play")
    assert "AWS_PROFILE" in str(await wired.failure(Turn("hi")))
    wired.keys["AWS_PROFILE"] = "work"
    await wired.ask(Turn("hi"))
    assert "/us-west-2/" in wired.server.requests[0].headers["authorization"]


@only("vertex-google")
@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")
async def test_vertex_signs_in_with_a_service_account(wired, tmp_path, monkeypatch):
    def no_default(*_):
        raise DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", no_default)
    wired.change(api_key_env="")
    assert await missing(wired) == "GOOGLE_APPLICATION_CREDENTIALS"
    wired.keys["GOOGLE_APPLICATION_CREDENTIALS"] = str(path := tmp_path / "account.json")
    assert "GOOGLE_APPLICATION_CREDENTIALS" in str(await wired.failure(Turn("hi")))

    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "own", "client_email": "a@example.invalid"}
    account |= {"private_key": pem.decode(), "token_uri": f"{wired.server.url}/token"}
    # Outside Google's own universe an account signs its tokens itself, and asks no server.
    account |= {"universe_domain": "example.invalid"}
    path.write_text(json.dumps(account))
    wired.server.key = None
    await wired.ask(Turn("hi"))
    assert "/projects/own/locations/global/" in wired.server.requests[-1].path
    assert wired.server.requests[-1].headers["authorization"].startswith("Bearer ")
    wired.change(url=f"{wired.server.url}/v1/projects/named/locations/europe-west4")
    await wired.ask(Turn("hi"))
    assert "/projects/named/locations/europe-west4/" in wired.server.requests[-1].path
