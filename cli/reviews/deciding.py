"""Lands or discards a patch. Only the process that a person types into does either."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from remit.activities.worktrees import landing
from remit.activities.worktrees.git import Git, GitError
from remit.cli.client import Remit, whoami
from remit.cli.reviews.reading import named, obstacle, resume
from remit.store.reviews import UNDECIDED, Review, Reviews, hash_of
from remit.worker.stack.programs import Unavailable
from remit.workflows.names import REVIEW_SIGNAL

PREFIX_DIGITS = 12
_SIGNAL_S = 5

Reason = Literal[
    "redacted", "binary", "flagged", "branch-exists", "hash-mismatch", "not-pending", "apply-failed"
]


class Refused(Exception):
    """Nothing changed. The text is not yet safe for a terminal."""

    def __init__(self, reason: Reason, why: str) -> None:
        super().__init__(f"{reason}: {why}")
        self.reason = reason


class Cancelled(Exception):
    """What was typed is not how the hash starts, or nothing was."""


def check(review: Review, patch: bytes, allow_flagged: bool) -> None:
    """Raises the refusals that the review itself gives."""
    if review.state != "pending":
        raise _not_pending(review)
    if hash_of(patch) != review.hash:
        raise Refused("hash-mismatch", "the stored patch is not the one that was hashed.")
    if bar := obstacle(review):
        raise Refused(*bar)
    if review.flagged and not allow_flagged:
        why = f"it changes {named(review.flagged)}. Read them, then pass --allow-flagged."
        raise Refused("flagged", why)


def foresee(review: Review) -> str:
    """Raises those that the repository gives, before anyone types. Returns the commit's author."""
    with _as_refusals(review):
        landing.check(git := _git(review), review)
    return landing.identity(git)


async def apply(remit: Remit, run: str, typed: str, allow_flagged: bool = False) -> Review:
    """`run` is a whole id. `typed` must come from a person who was shown the review."""
    async with Reviews(remit.database).hold(run) as held:
        review = held.review
        check(review, held.patch, allow_flagged)
        if typed.strip().lower() != hash_of(held.patch).partition(":")[2][:PREFIX_DIGITS]:
            raise Cancelled(
                "that is not how the hash starts" if typed.strip() else "nothing landed"
            )
        with _as_refusals(review):
            commit = await asyncio.to_thread(landing.land, _git(review), review, held.patch)
        review = await held.land(commit, whoami())
    await _tell_workflow(remit, review)
    return review


async def discard(remit: Remit, run: str) -> Review:
    async with Reviews(remit.database).hold(run) as held:
        if held.review.state not in UNDECIDED:
            raise _not_pending(held.review)
        if landed := await asyncio.to_thread(_unrecorded_landing, held.review):
            review = await held.land(*landed)
        else:
            review = await held.discard(whoami())
    await _tell_workflow(remit, review)
    if landed:
        raise _not_pending(review)
    return review


@contextmanager
def _as_refusals(review: Review) -> Iterator[None]:
    try:
        yield
    except landing.BranchExists as taken:
        why = f"the repository has a branch {taken}. Rename it, and apply again."
        raise Refused("branch-exists", why) from None
    except GitError as error:
        why = f"{error}. The patch is kept: `remit write review {review.id} --patch` prints it."
        raise Refused("apply-failed", why) from None


def _unrecorded_landing(review: Review) -> tuple[str, str] | None:
    """The commit and its maker, where an apply died just after it made the branch."""
    with suppress(GitError):
        if commit := landing.landed_already(git := _git(review), review):
            return commit, landing.committer(git, commit)
    return None


def _git(review: Review) -> Git:
    return Git.of_user(shutil.which("git") or "git", review.repository)


def _not_pending(review: Review) -> Refused:
    became = {
        "landed": f"was landed by {review.by}, on the branch {review.branch}",
        "discarded": f"was discarded by {review.by}",
        "refused": "was refused at capture, and can only be discarded",
    }
    return Refused("not-pending", f"run {review.id} {became.get(review.state, 'has no patch')}.")


async def _tell_workflow(remit: Remit, review: Review) -> None:
    """It is decided whether or not this arrives: the workflow also looks for itself."""
    from temporalio.service import RPCError

    with suppress(RPCError, Unavailable, TimeoutError):
        async with asyncio.timeout(_SIGNAL_S):
            if not await remit.signal(review.id, REVIEW_SIGNAL, review.state) and review.refusal:
                await resume(remit, review.id)  # its worktree may have been kept
