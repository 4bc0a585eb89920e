"""Finds reviews, and words them for people. Nothing here decides on one."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from remit.cli.client import Remit
from remit.cli.text import one_line, visible
from remit.policies.problems import Invalid
from remit.store.missions import Mission
from remit.store.reviews import UNDECIDED, Change, Review, Reviews, State, hash_of
from remit.workflows.names import REVIEW_WORKFLOW

ALTERED = "The stored patch is not the one that was hashed."
_SALVAGE = timedelta(minutes=1)

Style = Literal["plain", "warning", "file", "hunk", "added", "removed"]


class Line(NamedTuple):
    """Safe for a terminal."""

    text: str
    style: Style = "plain"


class Reading(NamedTuple):
    review: Review
    patch: bytes
    """As stored."""
    lines: list[Line]
    """All that a person is to see before deciding: the facts, then the patch."""


async def pending(remit: Remit, states: tuple[State, ...] = ("pending",)) -> list[Review]:
    """Newest first."""
    return await Reviews(remit.database).among(states)


async def find(remit: Remit, prefix: str) -> Review:
    mission, reviews = await remit.find(prefix), Reviews(remit.database)
    if await reviews.state(mission.id) == "working":
        await salvage(remit, mission)
    if review := await reviews.get(mission.id):
        return review
    if not (await remit.missions.charter(mission.id)).writes or mission.parent:
        raise Invalid(f"mission {mission.id} is not a write run. See `remit write list`.")
    raise Invalid(
        f"run {mission.id} has no patch yet. Follow it with `remit mission watch {mission.id}`."
    )


async def read(remit: Remit, prefix: str) -> Reading:
    review = await find(remit, prefix)
    patch = await Reviews(remit.database).patch(review.id)
    facts, text = summary(review), patch.decode(errors="backslashreplace")
    if patch and hash_of(patch) != review.hash:
        facts.append(Line(ALTERED, "warning"))
    paths = "".join(change.path + change.old_path for change in review.changes)
    shown = visible(text)
    if shown.encode() != patch or one_line(paths) != paths:
        notice = (
            "Notice: control or bidirectional characters, or bytes that are not UTF-8, are shown "
            "as escapes such as \\r and \\u202e. The stored patch has them as they are."
        )
        facts.append(Line(notice, "warning"))
    return Reading(review, patch, [*facts, *[Line("")] * bool(patch), *_styled(shown)])


async def salvage(remit: Remit, mission: Mission) -> None:
    """Has a worker capture a run whose workflow was terminated, and waits a while for that."""
    await remit.reconcile(mission)
    if (await remit.missions.get(mission.id)).status == "open":
        return
    await resume(remit, mission.id)
    # From its start, so that a worker that is gone for good holds up only the first who asks.
    described, reviews = await remit.describe(mission.id), Reviews(remit.database)
    while described and datetime.now(UTC) < described.start_time + _SALVAGE:
        if await reviews.state(mission.id) != "working":
            return
        await asyncio.sleep(0.1)


async def resume(remit: Remit, mission: str) -> None:
    """Unless a workflow with the mission's id still runs."""
    from temporalio.exceptions import WorkflowAlreadyStartedError

    queue = (await remit.missions.charter(mission)).queue
    with suppress(WorkflowAlreadyStartedError):
        await (await remit.temporal()).start_workflow(REVIEW_WORKFLOW, id=mission, task_queue=queue)


def summary(review: Review) -> list[Line]:
    by = f" by {review.by}" if review.by else ""
    fields = {
        "run": review.id,
        "state": review.state + by + (f", on {review.branch}" if review.commit else ""),
        "agent": review.agent,
        "task": review.task,
        "base": f"{review.base} in {review.repository}",
        "hash": review.hash,
    }
    lines = [Line(f"{name + ':':7}{value}") for name, value in fields.items() if value]
    if review.flagged:
        lines.append(Line("Flagged, as they can run code later or steer an agent:", "warning"))
        lines += [Line(f"  {path}", "warning") for path in review.flagged]
    lines += [Line("Files:")] * bool(review.changes)
    lines += [Line(f"  {_described(change)}") for change in review.changes]
    lines += [Line("Left out:")] * bool(review.left_out)
    lines += [Line(f"  {what}") for what in review.left_out]
    lines += [Line(note) for note in review.notes]
    lines += [Line("The agent changed nothing, so no patch is stored.")] * (review.state == "empty")
    if review.refusal:
        lines.append(Line(f"No patch is stored. {review.refusal}", "warning"))
    if review.state in UNDECIDED and (bar := obstacle(review)):
        lines.append(Line(f"It cannot land. {': '.join(bar)}", "warning"))
    return [Line(one_line(text), style) for text, style in lines]


def obstacle(review: Review) -> tuple[Literal["redacted", "binary"], str] | None:
    """The refusal that no option lifts, by name, and its cause."""
    if review.redacted:
        return "redacted", (
            f"a secret was taken out of {named(review.redacted_at, 10)}, so the patch is no "
            "longer what the agent wrote. Discard it and run again, asking for a placeholder such "
            f"as <your-key>, or mend what `remit write review {review.id} --patch` prints by hand."
        )
    if binary := tuple(change.path for change in review.changes if change.binary):
        return "binary", (
            f"it changes {named(binary)}, which nobody can read in a diff. "
            "Discard it and run again, asking the agent to leave binary files alone."
        )
    return None


def named(paths: tuple[str, ...], most: int = 5) -> str:
    return ", ".join(paths[:most]) + f" and {len(paths) - most} more" * (len(paths) > most)


def _described(change: Change) -> str:
    moved = f"{change.old_path} -> " if change.old_path else ""
    kinds = {"100755": "executable", "120000": "symlink", "160000": "submodule"}
    before, after = (kinds.get(mode, "file") for mode in (change.old_mode, change.mode))
    marks = ["binary"] * change.binary + ["gitignored"] * change.gitignored
    if change.old_mode and change.mode and before != after:
        marks.append(f"{before} -> {after}")
    elif change.mode in kinds:
        marks.append(after)
    return f"{change.status:8}{moved}{change.path}" + f" ({', '.join(marks)})" * bool(marks)


def _styled(patch: str) -> list[Line]:
    styles: dict[str, Style] = {"+": "added", "-": "removed", "@": "hunk"}
    lines, in_header = [], False
    for text in patch.split("\n")[:-1]:
        in_header = text.startswith("diff ") or (in_header and not text.startswith("@@"))
        lines.append(Line(text, "file" if in_header else styles.get(text[:1], "plain")))
    return lines
