"""What a run may believe of its input, and what its worker's ceiling adds."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from remit.activities.admission import Admitted, Application
from remit.activities.requests import Ending, literal
from remit.workflows.control import Ended
from remit.workflows.state import Progress, Start


def carried(start: Start) -> Progress:
    """Only a run of this workflow can have made progress. A client may merely claim some."""
    return start.progress if start.progress and _is_continued() else Progress()


async def admit(start: Start, progress: Progress) -> None:
    """Raises `Ended` for a mission that this worker does not run."""
    admitted: Admitted = await workflow.execute_local_activity(
        "admit",
        Application(terms=None if _is_continued() else start.terms),
        result_type=Admitted,
        start_to_close_timeout=timedelta(minutes=1),
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=3)),
        local_retry_threshold=timedelta(seconds=1),
    )
    if admitted.refusal:
        raise Ended(Ending(status="derailed", reason=literal(admitted.refusal)))
    progress.ceiling_caps, progress.gate.ceiling = admitted.caps, admitted.answerers


def _is_continued() -> bool:
    """The server also continues a run for a retry or a cron, and then with the client's input."""
    info = workflow.info()
    return bool(info.continued_run_id) and info.attempt == 1 and not info.cron_schedule
