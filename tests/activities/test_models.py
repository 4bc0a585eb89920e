"""What is known of models without calling one, and how tools are named for them."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai.messages import ModelRequest, ToolCallPart, ToolReturnPart
from pydantic_ai.models import known_model_names

from remit.activities.keys import Keys
from remit.activities.models.conversation import Conversation, clean
from remit.activities.models.names import WireNames
from remit.activities.models.prompt import Prompt
from remit.activities.models.providers import Providers
from remit.definitions.backends import default_model
from remit.definitions.messages import Message, ToolCall
from remit.definitions.servers import Backend

WORDS = st.text("ab_-.1 é", max_size=4) | st.text("ab", min_size=62, max_size=70)
OFFERS = st.lists(st.tuples(WORDS, WORDS), unique_by=".".join, max_size=8)
IDS = st.sampled_from("xyz")
TEXTS = st.sampled_from(["", " ", "words"])
CALLS = st.lists(IDS, unique=True).map(
    lambda ids: tuple(ToolCall(id=i, name="a.b", arguments="{}") for i in ids)
)
MESSAGES = st.one_of(
    st.builds(Message, role=st.sampled_from(["system", "user"]), content=TEXTS),
    st.builds(Message, role=st.just("assistant"), content=TEXTS, calls=CALLS),
    st.builds(Message, role=st.just("tool"), content=TEXTS, call_id=IDS),
)


@pytest.mark.parametrize(
    ("kind", "prefix"),
    [
        ("openai", "openai"),
        ("anthropic", "anthropic"),
        ("gemini", "google"),
        ("vertex-google", "google-cloud"),
        ("bedrock", "bedrock"),
    ],
)
async def test_each_usual_model_is_known_and_priced_with_no_key(kind, prefix):
    backend, providers = Backend(name="b", type=kind), Providers(Keys())
    model = default_model(backend)
    assert f"{prefix}:{model}" in known_model_names()
    assert await providers.priced(backend, model)
    assert await providers.window(backend, model) >= 200_000


@pytest.mark.parametrize(
    ("kind", "url", "model", "known"),
    [
        ("openai", "", "home-made", False),
        ("vllm", "http://127.0.0.1:1", "gpt-4.1", False),
        ("openai", "http://127.0.0.1:1/v1", "gpt-4.1", True),
        ("openai", "https://api.deepseek.com", "deepseek-chat", True),
    ],
)
async def test_a_price_is_looked_up_by_seller_and_model(kind, url, model, known):
    backend, providers = Backend(name="b", type=kind, url=url), Providers(Keys())
    assert await providers.priced(backend, model) is known
    assert (await providers.window(backend, model) is not None) is known


def test_importing_the_providers_imports_no_sdk():
    code = "import sys, remit.activities.models.providers; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "remit.activities.models.providers" in loaded
    assert not loaded & {"pydantic_ai", "genai_prices", "openai", "anthropic", "botocore"}


@given(OFFERS, WORDS)
def test_any_tools_get_legal_names_that_lead_back_to_them(offers, past):
    names = WireNames(offers)
    offered = [".".join(offer) for offer in offers]
    for name in (*offered, past):
        wire = names.to_wire(name)
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", wire)
        assert names.from_wire(wire) == (name if name in offered else wire)
        assert WireNames(offers[::-1]).to_wire(name) == wire


def test_a_past_call_does_not_pass_for_another_toolsets_tool():
    names = WireNames([("docs", "read_file")])
    assert names.to_wire("docs.read_file") == "read_file"
    assert names.to_wire("local_fs.read_file") == "local_fs__read_file"
    assert names.to_wire("local_fs.sed") == "sed"


@given(st.lists(MESSAGES, max_size=10))
def test_any_history_takes_turns_and_answers_each_call_once(messages):
    history = Conversation(Prompt(Backend(name="b", type="vllm"), "m", messages)).history()
    assert [isinstance(m, ModelRequest) for m in history] == [True, False] * (len(history) // 2) + [
        True
    ]
    assert all(message.parts for message in history)

    def ids(message, kind):
        return sorted(part.tool_call_id for part in message.parts if isinstance(part, kind))

    asked = [[], *(ids(response, ToolCallPart) for response in history[1::2])]
    assert [ids(request, ToolReturnPart) for request in history[::2]] == asked


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [("é😀\ufeff", "é😀\ufeff"), ("\ud83d\ude00", "😀"), ("a\ud83db\0", "a\ufffdb\ufffd")],
)
def test_cleaning_changes_only_what_cannot_be_stored(text, cleaned):
    assert clean(text) == cleaned
