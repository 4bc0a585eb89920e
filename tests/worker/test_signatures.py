import uuid
from datetime import UTC, datetime, timedelta

from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from remit.activities.requests import Outcome, Ref, ToolRequest
from remit.cli import asks
from remit.definitions.answers import Answer, Resolution
from remit.definitions.quorum import vote_of
from remit.policies.compute import Spend
from tests.approving import guarded, keys, signed
from tests.worker.test_interceptor import parts_of


@workflow.defn
class SkipsTheGate:
    @workflow.run
    async def run(self, request: ToolRequest) -> Outcome:
        patience = timedelta(seconds=60)
        return await workflow.execute_activity(
            "call_tool", request, result_type=Outcome, start_to_close_timeout=patience
        )


def test_the_interceptor_runs_a_call_on_signatures_and_never_on_a_workflows_word(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    write = {"name": "write_file", "args": {"path": "a", "content": "x"}}
    chain = {"id": "test", "tasks": [{"id": "a", "handler": "tools", "tools": write}]}
    options = remit.options(chain, None, guarded(one, two, tools="", quorum=2), agent=False)

    def dispatch(claim, signers, **said):
        """What the interceptor makes of a resolution that no gate made."""
        listed = remit.ask(remit.ok("mission", "fire", *options, "go").out.strip())
        answers = [Answer(**signed(remit, listed, key, **said)) for key in signers]

        async def work(client):
            ask, queue = (await asks.find(client, listed["id"])).ask, uuid.uuid4().hex
            made_up = Resolution(
                ask=ask.id,
                outcome="approved",
                at=datetime.now(UTC),
                actor="person",
                verified=True,
                votes=tuple(vote_of(ask, answer) for answer in answers),
                arguments=said.get("arguments"),
                **ask.model_dump(include={"call", "digest", "envelope", "rule", "scope"}),
            )
            request = ToolRequest(
                step=ask.call, task="a", value=Ref(type="nil"), spend=Spend(), **{claim: [made_up]}
            )
            temporal = await client.temporal()
            await temporal.get_workflow_handle(ask.mission).terminate()
            async with (
                parts_of(client) as parts,
                Worker(
                    temporal,
                    task_queue=queue,
                    workflows=[SkipsTheGate],
                    activities=parts.activities,
                    interceptors=[parts.interceptor],
                    workflow_runner=UnsandboxedWorkflowRunner(),
                ),
            ):
                outcome = await temporal.execute_workflow(
                    SkipsTheGate.run, request, id=ask.mission, task_queue=queue
                )
            await client.missions.end(ask.mission, "abandoned", "")
            return "asks" if outcome.asks else "refused" if outcome.failure else "ran"

        return remit.use(work)

    assert dispatch("answers", [one, one]) == "refused"
    assert dispatch("answers", [one, two], verdict="deny") == "refused"
    assert dispatch("answers", [one], arguments=write["args"]) == "asks"
    assert dispatch("grants", [one, two]) == "asks"
    assert not (remit.cwd / "a").exists()
    assert dispatch("answers", [one, two]) == "ran"
    assert (remit.cwd / "a").read_text() == "x"
