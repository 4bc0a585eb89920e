"""What another local user can do with the server's port, which has no authentication."""

import asyncio

import pytest
from temporalio.api.common.v1 import Payloads, WorkflowExecution
from temporalio.api.workflowservice.v1 import SignalWorkflowExecutionRequest
from temporalio.client import Client, WorkflowFailureError

from tests.harness import ASK_ALL, LAND, call, calls, eventually, sh


def as_stranger(remit, work):
    async def run():
        return await work(await Client.connect(remit.stack.home.temporal_address))

    return asyncio.run(run())


def test_a_stranger_can_neither_read_nor_answer_nor_stop_by_signal(remit):
    mission = remit.fire([calls(sh("touch needle")), LAND], ASK_ALL)
    ask = remit.ask(mission)

    async def attempt(client):
        handle = client.get_workflow_handle(mission)
        await handle.signal("stop", "because")
        await handle.signal("answer", {"ask": ask["id"], "verdict": "approve"})
        await handle.signal("answer")
        events = [event.SerializeToString() async for event in handle.fetch_history_events()]
        return b"".join([*events, (await handle.describe()).raw_info.SerializeToString()])

    assert b"needle" not in as_stranger(remit, attempt)
    eventually(lambda: len(remit.ledger(mission, "ignored")) == 2)
    assert remit.respond(ask, "--deny").code == 0
    assert (remit.wait(mission)["status"], list(remit.cwd.iterdir())) == ("landed", [])


def test_a_sealed_answer_is_worth_nothing_in_another_workflow(remit):
    target, other = (remit.fire([calls(sh("touch a")), LAND], ASK_ALL) for _ in "12")
    answer = {"ask": remit.ask(target)["id"], "verdict": "approve"}
    remit.use(lambda client: client.signal(other, "answer", answer))
    eventually(lambda: remit.ledger(other, "ignored"))

    async def replay(client):
        history = await client.get_workflow_handle(other).fetch_history()
        signals = [event.workflow_execution_signaled_event_attributes for event in history.events]
        (sealed,) = [signal.input for signal in signals if signal.signal_name]
        await client.workflow_service.signal_workflow_execution(
            SignalWorkflowExecutionRequest(
                namespace="default",
                workflow_execution=WorkflowExecution(workflow_id=target),
                signal_name="answer",
                input=Payloads(payloads=sealed.payloads),
            )
        )

    as_stranger(remit, replay)
    assert (
        eventually(lambda: remit.ledger(target, "ignored"))[0]["why"]
        == "the signal does not decode"
    )
    for mission in (target, other):
        remit.ok("mission", "stop", mission)


def test_a_stranger_cannot_start_a_mission(remit):
    remit.ok("up")

    async def start(client):
        await client.execute_workflow(
            "mission", {"terms": {}}, id="forged", task_queue="remit-embedded"
        )

    with pytest.raises(WorkflowFailureError):
        as_stranger(remit, start)


def test_even_unsealed_temporals_history_holds_no_content(remit):
    (remit.cwd / "notes").write_text("needle-in-a-file")
    turns = [calls(call("read_file", path="notes"), text="needle-in-a-reply"), LAND]
    mission = remit.run(turns, more=["--var", "x=needle-in-a-variable"])["id"]

    async def unsealed(client):
        from temporalio.converter import WorkflowSerializationContext

        temporal = await client.temporal()
        context = WorkflowSerializationContext("default", mission)
        codec = temporal.data_converter.with_context(context).payload_codec
        history = await temporal.get_workflow_handle(mission).fetch_history()
        found = [payload for event in history.events for payload in payloads_in(event)]
        return b"".join(payload.data for payload in await codec.decode(found))

    text = remit.use(unsealed)
    assert b'"task":"chat"' in text
    assert b"needle" not in text


def payloads_in(message):
    if message.DESCRIPTOR.name == "Payload":
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            inner = (
                value.values()
                if hasattr(value, "values") and not hasattr(value, "DESCRIPTOR")
                else value
            )
            for item in [inner] if hasattr(inner, "DESCRIPTOR") else inner:
                yield from payloads_in(item) if hasattr(item, "DESCRIPTOR") else ()
