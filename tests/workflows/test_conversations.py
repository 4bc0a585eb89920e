"""A conversation's workflow: turns, cancels, budgets and long lives."""

import json
import os
import signal
import uuid

import pytest
from temporalio.converter import WorkflowSerializationContext
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from remit.activities.conversations import CANCELLED, INTERRUPTED
from remit.activities.models.compaction import HEADING
from remit.cli.conversations.events import Called, Closed, Noted, Prompted, Resolved, Spoke
from remit.policies.problems import Invalid
from remit.worker.codec import data_converter
from remit.workflows.mission import MissionWorkflow
from tests.cli.conversations.talking import (
    command,
    declare,
    options_for,
    served,
    talking,
    text,
    transcript,
    until,
    within,
)
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, LOOP, alive, call, calls, processes_with, sh
from tests.mock_models import MockModels, Turn


def test_prompts_queue_and_each_gets_one_turn_with_no_text_in_temporal(remit):
    options = options_for(remit, [text("one"), LAND, text("two"), text("three")])

    async def work(client):
        async with talking(client, options) as talk:
            conversation = talk.conversation
            assert not await client.missions.starting_with(conversation.id)
            numbers = [await conversation.say(f"private prompt {n}") for n in "abc"]
            for junk in (1, 3, "3", -1, None, {"a": 1}, 10**30):
                await client.signal(conversation.id, "prompt", junk)
            assert (numbers, (await talk.ended(3)).status) == ([1, 2, 3], "done")
            said = [e.text for e in talk.events if isinstance(e, Prompted | Spoke)]
            assert said[1::2] == ["one", "two", "three"]
            assert said[::2] == [f"private prompt {n}" for n in "abc"]
            assert "mission_finish is not among" in talk.of(Called)[0].output
            assert conversation.id not in [m.id for m in await client.missions.latest(1000)]

            await conversation.close()
            await talk.until(lambda: talk.of(Closed))
            assert len(talk.of(Prompted)) == 3
            with pytest.raises(Invalid, match="closed"):
                await conversation.say("more")
        temporal, converter = await client.temporal(), data_converter(client.stack.home.codec_key)
        handle = temporal.get_workflow_handle(conversation.id)
        await handle.result()
        history = await handle.fetch_history()
        replayer = Replayer(
            workflows=[MissionWorkflow],
            data_converter=converter,
            workflow_runner=UnsandboxedWorkflowRunner(),
        )
        await replayer.replay_workflow(history)
        signals = [e.workflow_execution_signaled_event_attributes for e in history.events]
        bound = converter.with_context(WorkflowSerializationContext("default", conversation.id))
        sent = [await bound.decode(s.input.payloads) for s in signals if s.signal_name]
        assert [1] in sent
        assert "private" not in repr(sent)

    within(remit, work)


def test_a_cancel_ends_only_its_turn_and_leaves_every_call_a_true_result(remit):
    word = f"9{uuid.uuid4().int % 10**8}"
    write = call("write_file", path="a.txt", content="a")
    rule = {"tools": "local_fs", "action": "approve"}
    declare(remit, "child", [calls(call("mission_ask_attention", summary="Which?"))])
    turns = [
        calls(sh(f"sleep {word}"), write),
        calls(write),
        calls(call("mission_start", agent="child", intent="wait")),
        text("still here"),
    ]
    options = options_for(remit, turns, {**ALLOW_ALL, "rules": [rule]})

    async def work(client):
        async with talking(client, options) as talk:
            conversation = talk.conversation
            await conversation.say("sleep")
            await talk.until(lambda: processes_with(word))
            await conversation.cancel()
            assert (await talk.ended(1)).status == "cancelled"
            await until(lambda: not processes_with(word))
            said = [m.content for m in (await transcript(client, conversation)).messages]
            assert said[2:] == [INTERRUPTED, "This call was not run.", CANCELLED]

            await conversation.say("write")
            await talk.ask()
            await conversation.cancel(1)
            await conversation.cancel()
            assert (await talk.ended(2)).status == "cancelled"
            assert talk.of(Resolved)[0].resolution.outcome == "withdrawn"

            await conversation.say("delegate")
            child = (await talk.ask()).mission
            await conversation.cancel()
            await talk.ended(3)
            assert (await client.missions.get(child)).status == "abandoned"

            await conversation.cancel(99)
            assert (await talk.turn("hello")).status == "done"
            assert talk.of(Spoke)[-1].text == "still here"

    within(remit, work)
    assert not (remit.cwd / "a.txt").exists()


def test_the_shipped_agent_streams_and_outlives_a_failed_and_a_cancelled_call(remit):
    refused = [Turn("no such model", status=404)] * 3
    turns = [Turn("general"), *refused, Turn("general"), Turn("Half a", fault="hang")]
    with MockModels([*turns, Turn("investigate"), Turn("Fine.")]) as models:
        options = options_for(remit, served(remit, models), chain="default")

        async def work(client):
            async with talking(client, options) as talk:
                failed = await talk.turn("first")
                assert (failed.status, "no such model" in failed.reason) == ("failed", True)
                await talk.conversation.say("second")
                await talk.until(lambda: [e for e in talk.of(Spoke) if e.text == "Half a"])
                await talk.conversation.cancel()
                assert (await talk.ended(2)).status == "cancelled"
                assert (await talk.turn("third")).status == "done"
                assert {e.text for e in talk.of(Spoke) if e.done} == {"Half a", "Fine."}
                assert all(
                    "Half a".startswith(e.text) or "Fine.".startswith(e.text)
                    for e in talk.of(Spoke)
                )
                assert talk.conversation.spend.turns == 3

        within(remit, work)
    last = models.requests[-1].body
    said = ("first", "second", "Half a", CANCELLED, "third")
    assert all(word in json.dumps(last["messages"]) for word in said)
    assert "Search first" in json.dumps(last["system"])
    assert "Look before you act" not in json.dumps(last["system"])
    assert "unattended" not in json.dumps(last)
    tools = {tool["name"] for tool in last["tools"]}
    assert {"mission_plan", "mission_ask_attention", "mission_start"} <= tools
    assert "mission_finish" not in tools


def test_a_spent_budget_asks_and_a_denial_fails_only_that_turn(remit):
    options = options_for(remit, [text("one"), text("two")], {"compute": {"maxTurns": 1}})

    async def work(client):
        async with talking(client, options) as talk:
            await talk.turn("first")
            for number, verdict, status in ((2, "deny", "failed"), (3, "approve", "done")):
                await talk.conversation.say("again")
                ask = await talk.ask()
                assert ask.kind == "budget"
                await talk.conversation.answer(ask, verdict=verdict)
                assert (await talk.ended(number)).status == status
            assert [e.text for e in talk.of(Spoke)] == ["one", "two"]

    within(remit, work)


def test_a_long_conversation_is_summed_up_and_the_store_keeps_all_of_it(remit):
    long = [f"reply {n} " + "word " * 1000 for n in range(5)]
    turns = [*map(Turn, long[:3]), Turn("THE GIST"), Turn(long[3]), Turn(long[4])]
    with MockModels([*turns, Turn("no", status=400), Turn("last")]) as models:
        options = options_for(remit, served(remit, models), chain={**LOOP, "token_limit": 4400})

        async def work(client):
            async with talking(client, options) as talk:
                for n in range(6):
                    assert (await talk.turn(f"prompt {n} " + "x" * 2400 * (n > 3))).status == "done"
                notes = [note.text for note in talk.of(Noted)]
                assert "summed up" in notes[0]
                assert "No summary" in notes[1]
                assert "THE GIST" not in [e.text for e in talk.of(Spoke)]
                assert talk.conversation.spend.model_calls == 7
            async with talking(client, options, talk.conversation.id) as again:
                past = await again.conversation.earlier(1000)
                assert [e.text for e in past if isinstance(e, Spoke)] == [*long, "last"]

        within(remit, work)
    summing, after = (json.dumps(models.requests[n].body["messages"]) for n in (3, 4))
    assert "reply 0" in summing
    assert "tools" not in models.requests[3].body
    assert all(kept in after for kept in (HEADING, "THE GIST", "prompt 3"))
    assert "reply 0" not in after


def test_a_provider_that_finds_it_too_long_gets_a_summary_too(remit):
    overflow = Turn("prompt is too long: 250000 tokens > 200000 maximum", status=400)
    with MockModels([Turn("word " * 2000), overflow, Turn("THE GIST"), Turn("ok")]) as models:
        options = options_for(remit, served(remit, models))

        async def work(client):
            async with talking(client, options) as talk:
                await talk.turn("first")
                assert (await talk.turn("second")).status == "done"

        within(remit, work)
    last = json.dumps(models.requests[-1].body["messages"])
    assert ("THE GIST" in last, "second" in last, "word word" in last) == (True, True, False)


@pytest.mark.long
def test_a_turn_and_the_prompt_behind_it_outlive_every_process(own):
    options = options_for(own, [calls(sh("echo x >> made")), text("one"), text("two")], ASK_ALL)

    async def work(client):
        async with talking(client, options) as talk:
            await talk.conversation.say("first")
            await talk.conversation.say("second")
            ask, first = await talk.ask(), json.loads(await command(own, "status", "--json"))
            pids = [first[part]["pid"] for part in ("worker", "temporal", "postgres")]
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
            await until(lambda: not any(map(alive, pids)))
            await command(own, "approvals", "respond", ask.id, "--approve")
            await talk.ended(2)
            assert [e.text for e in talk.of(Spoke)] == ["one", "two"]

    within(own, work)
    assert (own.cwd / "made").read_text() == "x\n"


@pytest.mark.long
def test_it_says_when_the_stack_was_stopped_and_an_answer_starts_it(own):
    options = options_for(own, [calls(sh("touch made")), text("one")], ASK_ALL)

    async def work(client):
        async with talking(client, options) as talk:
            await talk.conversation.say("first")
            ask = await talk.ask()
            await command(own, "down")
            await talk.until(lambda: [n for n in talk.of(Noted) if "has stopped" in n.text])
            await talk.conversation.answer(ask, verdict="approve")
            assert (await talk.ended(1)).status == "done"

    within(own, work)


def test_it_goes_on_as_new_while_idle_and_while_an_ask_is_open(remit):
    options = options_for(remit, [text("one"), calls(sh("echo hi")), text("two")], ASK_ALL)

    async def roll_over(client, conversation):
        first = (await client.describe(conversation.id)).run_id
        while (await client.describe(conversation.id)).run_id == first:
            # The server suggests it by the history's size too.
            assert await client.signal(conversation.id, "prompt", "x" * 400_000)

    async def work(client):
        async with talking(client, options) as talk:
            await talk.turn("first")
            await roll_over(client, talk.conversation)
            await talk.conversation.say("second")
            ask = await talk.ask()
            await roll_over(client, talk.conversation)
            await talk.conversation.answer(ask, verdict="approve")
            await talk.ended(2)
            roles = [m.role for m in (await transcript(client, talk.conversation)).messages]
            assert roles == ["user", "assistant", "user", "assistant", "tool", "assistant"]
            assert talk.conversation.spend.turns == 2

    within(remit, work)
