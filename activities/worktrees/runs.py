"""The activities of a write run. None of them can land a patch."""

import asyncio
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from temporalio import activity

from remit.activities.disk import waits_for_room
from remit.activities.journal import Journal
from remit.activities.pinned import PinnedMission, PinnedMissions
from remit.activities.redaction import Redactor
from remit.activities.requests import Ending, Outcome, literal, mission_id
from remit.activities.sandbox.job import Job, SandboxError
from remit.activities.sandbox.launch import to_the_end
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.sandbox.toolchains import trusted_program
from remit.activities.tools.files.access import as_text
from remit.activities.tools.git.repository import listing
from remit.activities.worktrees.capture import Capture
from remit.activities.worktrees.git import Git, GitError, TooLarge
from remit.activities.worktrees.worktree import Worktree
from remit.definitions.charter import Charter
from remit.definitions.writes import WriteRun
from remit.policies.frozen import Frozen
from remit.policies.judge import Judge
from remit.policies.verdicts import Action, Call
from remit.store.database import Database
from remit.store.ledger import Entry, Ledger
from remit.store.missions import Missions
from remit.store.reviews import UNDECIDED, Findings, Review, Reviews, State, hash_of

SETUP_S = 3600
_SETUP_BYTES = 32 << 10
_SETUP_TAIL = 700
_CAPTURE_ATTEMPTS = 3
_KEEPING = ("too-large", "unreadable")
"""After these refusals the worktree is the only copy of the work, and stays until a discard."""

T = TypeVar("T")


class Nothing(Frozen):
    """These activities work on their own mission, and take nothing from the workflow."""


class WriteRuns:
    def __init__(
        self,
        database: Database,
        pinned: PinnedMissions,
        sandbox: Sandbox,
        journal: Journal,
        redactor: Redactor,
        checkouts: Path,
    ) -> None:
        self._missions, self._ledger = Missions(database), Ledger(database)
        self._reviews, self._pinned, self._sandbox = Reviews(database), pinned, sandbox
        self._journal, self._redactor, self._checkouts = journal, redactor, checkouts
        # An attempt that Temporal has given up on may still be at work.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @activity.defn
    async def prepare_worktree(self, _: Nothing) -> Outcome:
        mission = await self._pinned.get(mission_id())
        worktree = self._worktree(mission.charter)
        async with self._lock():
            await self._reviews.begin(mission.id)
            if await self._ledger.under(mission.id, "worktree/ready"):
                return Outcome() if worktree.is_ready else self._derailed("the worktree is gone")
            try:
                return await self._prepare(mission, worktree)
            except (GitError, SandboxError) as error:
                if waits_for_room(error):
                    raise
                return self._derailed(f"the worktree cannot be made: {error}")

    @activity.defn
    async def capture_worktree(self, _: Nothing) -> None:
        mission = mission_id()
        charter = await self._missions.charter(mission)
        worktree = self._worktree(charter)
        async with self._lock():
            await self._reviews.begin(mission)
            if await self._reviews.state(mission) != "working":
                return
            found, patch = Findings(), b""
            if await self._ledger.under(mission, "worktree/ready"):
                found, patch = await self._capture(worktree)
            state: State = "refused" if found.refusal else "pending" if patch else "empty"
            intent = (await self._missions.get(mission)).intent
            review = Review(
                **dict(found),
                id=mission,
                state=state,
                agent=charter.chain.name,
                task=await _apart(lambda: self._redactor.redact(intent)),
                repository=charter.workspace,
                base=worktree.base,
                hash=hash_of(patch) if patch else None,
                captured_at=datetime.now(UTC),
            )
            await self._reviews.capture(review, patch or None, _told(review))
            if not found.refusal.startswith(_KEEPING):
                await _apart(worktree.put_away)

    @activity.defn
    async def check_review(self, _: Nothing) -> bool:
        """Whether it still waits for a person. Clears away what is no longer needed."""
        if not (review := await self._reviews.get(mission_id())):
            return False
        waits = review.state in UNDECIDED
        if not (waits and review.refusal.startswith(_KEEPING)):
            worktree = self._worktree(await self._missions.charter(review.id))
            async with self._lock():
                await _apart(worktree.remove)
        return waits

    async def _prepare(self, mission: PinnedMission, worktree: Worktree) -> Outcome:
        writes = _writes(mission.charter)
        repository = mission.charter.workspace
        if limits := self._pinned.limits:
            for source in await _apart(Git.of_user(worktree.git.program, repository).sources):
                if not limits.in_roots(source):
                    raise GitError(f"its objects in {source} are outside the worker's roots")
        fresh = await _apart(lambda: worktree.create(repository))
        if writes.setup and (failure := await self._set_up(mission, writes.setup)):
            return self._derailed(f"set-up failed ({failure}), so the agent did not start")
        missing = await _apart(lambda: worktree.mark_ready(fresh, bool(writes.setup)))
        texts = {"ready": f"working in a worktree of {writes.base[:12]}"}
        if writes.uncommitted:
            texts["uncommitted"] = f"uncommitted changes are left out ({writes.uncommitted} paths)"
        if missing.submodules:
            texts["submodules"] = f"submodules are not checked out: {listing(missing.submodules)}"
        if missing.lfs_files:
            texts["lfs"] = f"LFS files are only their pointers: {listing(missing.lfs_files)}"
        notes = [self._entry(key, text) for key, text in texts.items()]
        await self._journal.note(mission.id, notes)
        return Outcome()

    async def _set_up(self, mission: PinnedMission, command: str) -> str:
        """Why it failed, or blank. An attempt after a crash has a fresh worktree."""
        key, path = f"setup/{activity.info().attempt}", mission.charter.search_path
        ceiling = self._pinned.ceiling
        judge = Judge([ceiling.named] if ceiling else [], path, mission.workspace)
        args = {"command": command, "shell": True}
        call = Call(toolset="local_shell", tool="local_shell", args=args)
        if (verdict := judge.judge(call, mission.root())).action is not Action.ALLOW:
            return f"the worker's ceiling does not allow it outright. {verdict.reason}"
        await self._journal.note(mission.id, [self._entry(key, f"running set-up: {command}")])
        # It is the user's own command. An envelope only adds the private hosts that it names.
        named = {host for s in mission.stacks.values() for each in s.judge.hosts for host in each}
        argv = ("bash", "-c", f"exec 2>&1\n{command}")
        job = Job(argv, mission.root(), judge, path, hosts=[("*", *named), *judge.hosts])
        done = await self._sandbox.run(job, timeout=SETUP_S, limit=_SETUP_BYTES)
        said = "\n".join([as_text(done.stdout + done.stderr).rstrip(), *done.notes]).strip()
        output = self._journal.excerpt(said, 2 * _SETUP_BYTES)
        ended = "it timed out after an hour" if done.timed_out else f"exit code {done.exit_code}"
        data = {"task": "set-up", "text": output}
        notes = [Entry(key=f"worktree/{key}/output", kind="print", data=data)] * bool(output)
        notes.append(self._entry(f"{key}/ended", f"set-up ended: {ended}"))
        await self._journal.note(mission.id, notes)
        # The last line is seldom the cause: it tends to say where a log is.
        last = " | ".join(filter(None, map(str.strip, output.splitlines())))
        if len(last) > _SETUP_TAIL:
            last = f"…{last[-_SETUP_TAIL:]}; `remit mission watch {mission.id}` shows the rest"
        return f"{ended}: {last}".removesuffix(": ") if done.exit_code or done.timed_out else ""

    async def _capture(self, worktree: Worktree) -> tuple[Findings, bytes]:
        try:
            return await _apart(lambda: Capture(worktree, self._redactor.redact).run())
        except TooLarge as error:
            why = f"too-large: {error}."
        except Exception as error:  # whatever it is, the mission must get to its end
            if activity.info().attempt < _CAPTURE_ATTEMPTS or waits_for_room(error):
                raise
            why = f"unreadable: {str(error)[:500]}."
        why += f" The files stay in {worktree.path} until you discard." * worktree.path.is_dir()
        return Findings(refusal=self._journal.excerpt(why, 2000)), b""

    def _worktree(self, charter: Charter) -> Worktree:
        if not re.fullmatch(r"[\w-]+", mission_id()):
            raise LookupError("this mission's id cannot name a directory")
        path = self._checkouts / mission_id()
        # It runs unconfined, so it is the worker's own, and not one that the charter leads to.
        git = trusted_program("git", os.environ.get("PATH", ""), str(path))
        return Worktree(git or "git", path, _writes(charter).base)

    def _lock(self) -> asyncio.Lock:
        return self._locks.setdefault(mission_id(), asyncio.Lock())

    def _entry(self, key: str, text: str) -> Entry:
        data = {"text": self._journal.excerpt(text, 4000)}
        return Entry(key=f"worktree/{key}", kind="workspace", data=data)

    def _derailed(self, why: str) -> Outcome:
        reason = literal(self._journal.excerpt(why, 1000))
        return Outcome(ending=Ending(status="derailed", reason=reason))


def _writes(charter: Charter) -> WriteRun:
    if not charter.writes or charter.ancestors:
        raise LookupError("this mission has no worktree of its own")
    return charter.writes


def _told(review: Review) -> str:
    if review.refusal:
        return f"no patch is stored. {review.refusal}"
    if not review.hash:
        return "no change, so no patch is stored"
    files = f"{len(review.files)} file" + "s" * (len(review.files) > 1)
    return f"a patch of {files} waits for review: remit write review {review.id}"


async def _apart(work: Callable[[], T]) -> T:
    return await to_the_end(asyncio.to_thread(work))
