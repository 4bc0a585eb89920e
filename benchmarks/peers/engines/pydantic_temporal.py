"""pydantic-ai on Temporal. It continues as new when the server suggests it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import uuid4

import work
from pydantic_ai import Agent, RunContext
from pydantic_ai.durable_exec.temporal import (
    PydanticAIPlugin,
    PydanticAIWorkflow,
    TemporalDurability,
)
from pydantic_ai.messages import ModelMessagesTypeAdapter
from scripted import MODEL, UNLIMITED
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions


async def read_file(path: str) -> str:
    """Read a text file."""
    return work.read(path)


def _continue(context: RunContext[None]) -> None:
    workflow.continue_as_new(args=[None, ModelMessagesTypeAdapter.dump_json(context.messages)])


durability = TemporalDurability(continue_as_new=_continue)
agent = Agent(MODEL, name="reader", tools=[read_file], capabilities=[durability])


@workflow.defn
class Reader(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, prompt: str | None, earlier: bytes = b"[]") -> str:
        history = ModelMessagesTypeAdapter.validate_json(earlier)
        return (await agent.run(prompt, message_history=history, usage_limits=UNLIMITED)).output


@asynccontextmanager
async def engine() -> AsyncIterator[work.Run]:
    # Its first use is slow, and inside a workflow could be taken for a deadlock.
    ModelMessagesTypeAdapter.validate_json((await agent.run("2")).all_messages_json())
    client = await Client.connect(work.TEMPORAL, plugins=[PydanticAIPlugin()])
    # Or each run would build the agent again.
    runner = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules(__name__))
    async with Worker(client, task_queue=__name__, workflows=[Reader], workflow_runner=runner):
        yield lambda steps: client.execute_workflow(
            Reader.run, str(steps), id=uuid4().hex, task_queue=__name__
        )
