"""temporal-agent-harness with its pydantic-ai integration. Nobody reads its event stream."""

import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

import work
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalAgent
from scripted import MODEL, UNLIMITED
from temporal_agent_harness.ai_sdks.pydantic_ai_harness import (
    HarnessDeps,
    build_harness_toolset,
    harness_event_stream_handler,
)
from temporal_agent_harness.harness import AgentWorkflowRunner, agent
from temporal_agent_harness.harness.agent_client import AgentClient
from temporal_agent_harness.harness.agent_protocol import AgentConfig, ToolApprovalPolicy
from temporal_agent_harness.plugin import AgentHarnessPlugin
from temporal_agent_harness.utils.large_payload import local_payload_storage
from temporalio.client import Client
from temporalio.contrib.workflow_streams import WorkflowStream
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions
from temporalio.workflow import ActivityConfig


@agent.activity_tool_defn(
    inherently_safe=True,
    activity_config=ActivityConfig(start_to_close_timeout=timedelta(minutes=1)),
)
async def read_file(path: str) -> str:
    """Read a text file."""
    return work.read(path)


toolset, tool_config = build_harness_toolset([read_file])
# The harness documents this wrapper, which pydantic-ai has since deprecated.
with warnings.catch_warnings(action="ignore"):
    reader = TemporalAgent(
        Agent(MODEL, deps_type=HarnessDeps, toolsets=[toolset]),
        name="reader",
        event_stream_handler=harness_event_stream_handler,
        tool_activity_config=tool_config,
    )


class Text(BaseModel):
    """A message or its reply."""

    text: str


@agent.defn
class Reader:
    @agent.init
    def __init__(self, config: AgentConfig) -> None:
        policy = ToolApprovalPolicy.allow_inherently_safe()
        self._runner = AgentWorkflowRunner(
            config, stream=WorkflowStream(), approval_policy_default=policy
        )

    @agent.accepts
    async def ask(self, message: Text) -> Text:
        """Read the notes."""
        deps = HarnessDeps(runner=self._runner)
        return Text(text=(await reader.run(message.text, deps=deps, usage_limits=UNLIMITED)).output)


@asynccontextmanager
async def engine() -> AsyncIterator[work.Run]:
    # Its first use is slow, and inside a workflow could be taken for a deadlock.
    await reader.run("1", deps=HarnessDeps())
    offload = local_payload_storage(base_dir=f"{work.DIRECTORY}/payloads")
    plugin = AgentHarnessPlugin(tools=[read_file], large_payload_offload=offload)
    client = await Client.connect(work.TEMPORAL, plugins=[PydanticAIPlugin(), plugin])

    async def run(steps: int) -> None:
        session = client.get_workflow_handle(uuid4().hex)
        await AgentClient(client, session.id).start_and_submit_message(
            "ask",
            {"text": str(steps)},
            workflow_name="Reader",
            task_queue=__name__,
            start_config=AgentConfig(),
        )
        # It closes once the turn is over.
        await session.signal("close")
        await session.result()

    # Or each run would build the agent again.
    runner = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules(__name__))
    async with Worker(
        client,
        task_queue=__name__,
        workflows=[Reader],
        plugins=[AgentPlugin(reader)],
        workflow_runner=runner,
    ):
        yield run
