import uuid
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from remit.activities.keys import Keys
from remit.activities.requests import Outcome, Ref, ToolRequest
from remit.activities.sandbox.sandbox import Sandbox
from remit.policies.compute import Spend
from remit.worker.interceptor import CLASSES
from remit.worker.wiring import assemble
from remit.workflows.mission import MissionWorkflow
from tests.harness import ASK_ALL, LAND, call, calls, eventually, sh


@workflow.defn
class CallsAnything:
    @workflow.run
    async def run(self, name: str) -> None:
        request = ToolRequest(step="0", task="a", value=Ref(type="nil"), spend=Spend())
        await workflow.execute_activity(
            name,
            request,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )


def parts_of(client):
    return assemble(client.database, Sandbox(None, (), frozenset()), Keys(), client.stack.home)


def failure_of(remit, name, intercepted, more=()):
    async def work(client):
        temporal, queue = await client.temporal(), uuid.uuid4().hex
        async with (
            parts_of(client) as parts,
            Worker(
                temporal,
                task_queue=queue,
                workflows=[CallsAnything],
                activities=[*parts.activities, *more],
                interceptors=[parts.interceptor] * intercepted,
                workflow_runner=UnsandboxedWorkflowRunner(),
            ),
        ):
            with pytest.raises(WorkflowFailureError) as failed:
                await temporal.execute_workflow(CallsAnything.run, name, id=queue, task_queue=queue)
        return str(failed.value.cause.cause)

    return remit.use(work)


def test_every_registered_activity_has_a_class(remit):
    async def names(client):
        async with parts_of(client) as parts:
            return {function.__name__ for function in parts.activities}

    assert remit.use(names) == set(CLASSES)


def test_an_activity_without_a_class_is_refused(remit):
    ran = []

    @activity.defn
    async def unclassified(request: ToolRequest) -> Outcome:
        ran.append(request)
        return Outcome()

    assert "has no class" in failure_of(remit, "unclassified", True, [unclassified])
    assert ran == []


@pytest.mark.parametrize("name", ["call_tool", "call_model"])
def test_nothing_is_called_without_the_interceptor_or_without_a_pinned_mission(remit, name):
    assert "cleared_" in failure_of(remit, name, intercepted=False)
    assert "not open in this worker's store" in failure_of(remit, name, intercepted=True)


def test_a_history_with_reads_asks_an_expiry_and_a_stop_replays(remit):
    policy = {"rules": [{"tool": "write_file", "action": "approve", "timeout_s": 1}]}
    policy["rules"].append({"tool": "stat_file", "action": "allow"})
    turns = [
        calls(call("stat_file", path="."), sh("true")),
        calls(call("write_file", path="a", content="")),
        calls(call("mission_ask_attention", summary="And now?")),
        LAND,
    ]
    mission = remit.fire(turns, ASK_ALL | policy)
    remit.respond(remit.ask(mission), "--approve")
    eventually(lambda: [ask["kind"] for ask in remit.show(mission)["asks"]] == ["question"])
    remit.ok("mission", "stop", mission)

    async def replay(client):
        temporal = await client.temporal()
        replayer = Replayer(
            workflows=[MissionWorkflow],
            data_converter=temporal.data_converter,
            workflow_runner=UnsandboxedWorkflowRunner(),
            namespace="default",
        )
        history = await temporal.get_workflow_handle(mission).fetch_history()
        return await replayer.replay_workflow(history, raise_on_replay_failure=False)

    assert remit.use(replay).replay_failure is None
