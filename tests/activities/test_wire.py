"""What goes to each provider, and what is made of its stream."""

import json

import pytest

from remit.activities.models.prompt import Offer
from remit.definitions.messages import Message, ToolCall
from tests.activities.wired import HELLO, READ, WIRES, only
from tests.activities.wired import wired as wired
from tests.mock_models import Turn
from tests.mock_wires import SIGNATURE

SIGNING = only("responses", "anthropic", "gemini", "bedrock", "vertex-google")
CALL = ("read_file", {"path": "é.txt"})


def answered(message):
    results = [Message(role="tool", content=f"result {c.id}", call_id=c.id) for c in message.calls]
    return [message, *results]


def called(name, arguments="{}", call_id="call_1"):
    return Message(role="assistant", calls=(ToolCall(id=call_id, name=name, arguments=arguments),))


async def test_text_streams_and_calls_come_back_under_their_toolset(wired):
    reply = await wired.ask(Turn("let me look", [CALL, ("made_up", {})], usage=(120, 30)))
    assert wired.texts == ["let m", "e look"]
    assert reply.message.content == "let me look"
    assert [(c.name, json.loads(c.arguments)) for c in reply.message.calls] == [
        ("local_fs.read_file", {"path": "é.txt"}),
        ("made_up", {}),
    ]
    assert (reply.prompt_tokens, reply.completion_tokens) == (120, 30)
    assert '"name": "read_file"' in wired.sent
    assert "Reads a file." in wired.sent

    await wired.ask(Turn("done"), [HELLO, *answered(reply.message)])
    assert wired.sent.count("let me look") == 1
    assert all(f"result {call.id}" in wired.sent for call in reply.message.calls)
    assert "local_fs" not in wired.sent


@pytest.mark.parametrize(
    ("wired", "path"),
    [
        ("responses", "/v1/responses"),
        ("openai", "/v1/chat/completions"),
        ("ollama", "/v1/chat/completions"),
        ("anthropic", "/v1/messages"),
        ("gemini", "/v1beta/models/{}:streamGenerateContent"),
        ("vertex-google", "/v1beta1/publishers/google/models/{}:streamGenerateContent"),
        ("bedrock", "/model/{}/converse-stream"),
    ],
    indirect=["wired"],
)
async def test_each_type_speaks_its_own_wire(wired, path):
    await wired.ask(Turn("hi"))
    assert wired.server.requests[0].path.partition("?")[0] == path.format(wired.model)


@only(*WIRES[:6])
async def test_cached_tokens_count_in_full_and_cost_less(wired):
    fresh = await wired.ask(Turn("hi", usage=(10_000, 10)))
    cached = await wired.ask(Turn("hi", usage=(10_000, 10), cached=9_000))
    assert cached.prompt_tokens == fresh.prompt_tokens == 10_000
    assert 0 < cached.cost_usd < fresh.cost_usd / 2


@only("anthropic")
async def test_the_cost_is_the_listed_price(wired):
    wired.model = "claude-haiku-4-5"
    reply = await wired.ask(Turn("hi", usage=(3_000, 1_000), cached=2_000))
    assert reply.cost_usd == pytest.approx((1_000 * 1 + 2_000 * 0.1 + 1_000 * 5) / 1e6)


@only("openai", "ollama")
async def test_a_model_with_no_price_has_no_cost(wired):
    wired.model = "home-made"
    assert (await wired.ask(Turn("hi"))).cost_usd is None


async def test_usage_that_is_not_reported_is_estimated(wired):
    reply = await wired.ask(Turn("b" * 300, usage=None), [Message(role="user", content="a" * 3000)])
    assert 1000 < reply.prompt_tokens < 1100
    assert reply.completion_tokens == 101
    assert (reply.cost_usd is not None) == await wired.providers.priced(wired.backend, wired.model)


@SIGNING
async def test_signed_reasoning_goes_back_to_its_maker_alone(wired):
    reply = await wired.ask(Turn("so I read", [CALL], thinking="hmm"), think="high")
    stored = Message.model_validate_json(reply.message.model_dump_json())
    assert "so I read" not in json.dumps(stored.native)
    assert stored.content == "".join(wired.texts) == "so I read"

    await wired.ask(Turn("ok"), [HELLO, *answered(stored)], think="high")
    assert (wired.sent.count(SIGNATURE), wired.sent.count("so I read")) == (1, 1)

    wired.change(type="vllm")
    await wired.ask(Turn("ok"), [HELLO, *answered(stored)])
    assert SIGNATURE not in wired.sent
    assert "hmm" not in wired.sent
    assert "so I read" in wired.sent


@only("anthropic")
async def test_a_reply_that_was_trimmed_goes_back_as_plain_text(wired):
    reply = await wired.ask(Turn("a long answer", [CALL], thinking="hmm"))
    trimmed = reply.message.model_copy(update={"content": "answer", "calls": ()})
    await wired.ask(Turn("ok"), [HELLO, trimmed, HELLO])
    assert wired.body["messages"][1]["content"] == [{"type": "text", "text": "answer"}]


async def test_a_toolless_task_can_follow_tool_calls(wired):
    reply = await wired.ask(Turn("sorry"), [HELLO, *answered(called(READ.name))], offers=())
    assert reply.message.content == "sorry"
    assert "result call_1" in wired.sent
    assert "Reads a file." not in wired.sent
    if wired.wire == "bedrock":  # It refuses past calls unless some tool is declared.
        assert wired.body["toolConfig"]["tools"]
    else:
        assert not wired.body.get("tools")


async def test_an_untidy_history_is_sent_whole(wired):
    history = [
        Message(role="system", content="first rule"),
        Message(role="system", content="second rule"),
        Message(role="tool", content="orphan", call_id="gone"),
        Message(role="assistant"),
        *answered(called("no such.tool!", '{"broken": ', "functions.x:0")),
        Message(role="system", content="late rule"),
        called(READ.name, call_id="unanswered"),
        Message(role="user", content="half \ud83d and \0 nul"),
        Message(role="assistant", content="last word"),
    ]
    odd = Offer(toolset="mcp", tool="x", description="\udc00", parameters={"title": "\ud800"})
    assert (await wired.ask(Turn("ok"), history, [READ, odd])).message.content == "ok"
    for text in ("first rule\\n\\nsecond rule", "orphan", "broken", "late rule", "last word"):
        assert text in wired.sent
    assert "half \\ufffd and \\ufffd nul" in wired.sent
    assert "no such" not in wired.sent
    if wired.wire == "anthropic":
        assert '"functions.x:0"' not in wired.sent


async def test_what_a_model_writes_can_always_be_stored(wired):
    reply = await wired.ask(Turn("a\0b\ud800", [("read_file", {"path": "\0"})]))
    assert reply.message.content == "".join(wired.texts) == "a\ufffdb\ufffd"
    assert Message.model_validate_json(reply.message.model_dump_json()) == reply.message


async def test_an_empty_reply_is_a_reply(wired):
    message = (await wired.ask(Turn())).message
    assert (message.content, message.calls) == ("", ())


@pytest.mark.parametrize("written", ["", '{"path": "a', '{"path": "a"}'])
async def test_a_call_that_the_output_limit_cut_cannot_be_run(wired, written):
    reply = await wired.ask(Turn(calls=[CALL, ("read_file", written)], finish="length"))
    whole, cut = reply.message.calls
    assert json.loads(whole.arguments) == CALL[1]
    with pytest.raises(json.JSONDecodeError):
        json.loads(cut.arguments)
    assert reply.completion_tokens == 5


@only("responses", "openai", "anthropic", "bedrock")
async def test_arguments_are_kept_as_written_and_none_are_an_empty_object(wired):
    reply = await wired.ask(Turn(calls=[("read_file", "{'a': 1}"), ("read_file", "")]))
    assert [call.arguments for call in reply.message.calls] == ["{'a': 1}", "{}"]


@only("ollama")
async def test_an_id_that_a_server_reuses_is_replaced(wired):
    history = [HELLO, *answered(called(READ.name, call_id="call_1_0"))]
    reply = await wired.ask(Turn(calls=[CALL, CALL]), history)
    assert [call.id == f"call_1_{n}" for n, call in enumerate(reply.message.calls)] == [False, True]


@only("openai")
async def test_tools_that_share_a_name_are_told_apart(wired):
    other = READ.model_copy(update={"toolset": "docs"})
    reply = await wired.ask(Turn(calls=[("docs__read_file", {})]), offers=[READ, other])
    offered = [tool["function"]["name"] for tool in wired.body["tools"]]
    assert offered == ["local_fs__read_file", "docs__read_file"]
    assert reply.message.calls[0].name == "docs.read_file"


@pytest.mark.parametrize(
    ("wired", "model", "cap"),
    [
        ("responses", "gpt-4.1", "max_output_tokens"),
        ("openai", "gpt-4.1", "max_completion_tokens"),
        ("openai", "deepseek-chat", "max_tokens"),
        ("ollama", "llama3", "max_tokens"),
        ("vllm", "llama3", "max_tokens"),
        ("anthropic", "claude-haiku-4-5", "max_tokens"),
        ("gemini", "gemini-3.1-pro-preview", "maxOutputTokens"),
        ("bedrock", "us.amazon.nova-pro-v1:0", "maxTokens"),
    ],
    indirect=["wired"],
)
async def test_temperature_and_the_output_cap_are_sent(wired, model, cap):
    wired.model = model
    await wired.ask(Turn("hi"), temperature=0, max_tokens=77)
    assert f'"{cap}": 77' in wired.sent
    assert '"temperature": 0' in wired.sent


@only("responses", "anthropic", "bedrock")
@pytest.mark.filterwarnings("ignore:Sampling parameters")
async def test_a_temperature_is_kept_from_a_model_that_would_refuse_it(wired):
    await wired.ask(Turn("hi"), temperature=0)
    assert "temperature" not in wired.sent


@only("anthropic")
@pytest.mark.filterwarnings("ignore:Sampling parameters")
async def test_a_temperature_is_kept_from_claude_while_it_thinks(wired):
    wired.model = "claude-haiku-4-5"
    await wired.ask(Turn("hi"), temperature=0, think="low")
    assert "thinking" in wired.body
    assert "temperature" not in wired.body


async def test_think_reaches_the_provider(wired):
    bodies = {}
    for think in ("auto", "off", "low", "high"):
        await wired.ask(Turn("hi"), think=think)
        bodies[think] = wired.sent.lower()
    assert '"high"' in bodies["high"]
    assert '"low"' in bodies["low"]
    assert bodies["off"] not in (bodies["auto"], bodies["high"])


@pytest.mark.parametrize(
    ("wired", "mark"),
    [("anthropic", "cache_control"), ("bedrock", "cachePoint")],
    indirect=["wired"],
)
async def test_prompt_caching_is_on_where_it_has_to_be_asked_for(wired, mark):
    await wired.ask(Turn("hi"))
    assert mark in wired.sent


@only("responses")
async def test_openai_is_asked_to_store_nothing(wired):
    await wired.ask(Turn("hi"))
    assert wired.body["store"] is False
