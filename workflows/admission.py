"""What a run may believe of its input, and what its worker's ceiling adds."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from remit.activities.admission import Admitted, Application
from remit.activities.requests import Ending, literal
from remit.policies.compute import Cap
from remit.workflows.control import Ended
from remit.workflows.state import GateState, Progress, Start


def carried(start: Start) -> Progress:
    """Only a run of this workflow can have made progress. A client may merely claim some."""
    return start.progress if start.progress and _is_continued() else Progress()


async def admit(start: Start, progress: Progress) -> None:
    """Raises `Ended` for a mission that this worker does not run."""
    admitted = await _apply(Application(terms=None if _is_continued() else start.terms))
    if admitted.refusal:
        raise Ended(Ending(status="derailed", reason=literal(admitted.refusal)))
    progress.gate.on_team, progress.gate.ceiling = admitted.on_team, admitted.answerers


async def heed_ceiling(gate: GateState) -> tuple[Cap, ...]:
    """Takes its `attention`, and returns its caps. A worker may have restarted with another."""
    if not gate.on_team:
        return ()
    admitted = await _apply(Application(running=True))
    gate.ceiling = admitted.answerers
    return admitted.caps


async def _apply(application: Application) -> Admitted:
    admitted: Admitted = await workflow.execute_local_activity(
        "admit",
        application,
        result_type=Admitted,
        start_to_close_timeout=timedelta(minutes=1),
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=3)),
        local_retry_threshold=timedelta(seconds=1),
    )
    return admitted


def _is_continued() -> bool:
    """The server also continues a run for a retry or a cron, and then with the client's input."""
    info = workflow.info()
    return bool(info.continued_run_id) and info.attempt == 1 and not info.cron_schedule
