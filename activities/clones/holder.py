"""The activities that choose a clone's worker, make the clone there, and clear it away."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from temporalio import activity

from remit.activities.clones.checkout import Checkout
from remit.activities.clones.fence import HOLD, FencedLedger, Hold
from remit.activities.clones.requests import Placing
from remit.activities.clones.seat import Seat
from remit.activities.clones.sources import Gone, has_commit, source_of
from remit.activities.journal import Journal
from remit.activities.limits import Unserved
from remit.activities.pinned import PinnedMissions
from remit.activities.requests import Outcome, mission_id
from remit.activities.sandbox.job import Job, SandboxError
from remit.activities.sandbox.launch import to_the_end
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.sandbox.toolchains import trusted_program
from remit.activities.worktrees.git import GitError, TooLarge
from remit.activities.worktrees.worktree import remove
from remit.definitions.repos import Repo
from remit.policies.containment import Root
from remit.policies.frozen import Frozen
from remit.policies.judge import Judge
from remit.policies.problems import Invalid
from remit.policies.wording import counted
from remit.store.clones import LEASE_S, RENEW_S, Clone, Clones, Superseded
from remit.store.database import Database, StoreDown
from remit.store.ledger import Entry, append_arguments

ONLY_COPY_S = 3600
"""How long a mission waits for a lost worker whose clone has no snapshot."""
# After an outage of a server every holder looks lost, until it has had time to say otherwise.
_WATCH_S = 2 * RENEW_S
# Before each new try. A takeover has more to lose by an outage of the repository's host.
_FIRST_PAUSES, _TAKEOVER_PAUSES = (1,), (2, 10, 30, 60, 120)

T = TypeVar("T")


class Holder:
    def __init__(
        self,
        database: Database,
        ledger: FencedLedger,
        pinned: PinnedMissions,
        sandbox: Sandbox,
        journal: Journal,
        seat: Seat,
        release: Callable[[str], Awaitable[None]],
    ) -> None:
        self.clones, self.seat, self.holds = Clones(database), seat, ledger.holds
        self._pinned, self._sandbox, self._journal = pinned, sandbox, journal
        self._release = release
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.needed_until = 0.0
        """By a mission that has nothing here yet."""
        self.is_cut_off = False

    @activity.defn
    async def place_clone(self, placing: Placing) -> str:
        """On any worker of the pool. Returns the holder's queue, or nothing if none is needed."""
        mission, limits = await self._pinned.get(mission_id()), self._pinned.limits
        if not mission.charter.repo or mission.charter.writes or (limits and not limits.pools):
            raise Unserved("only a mission on a --repo is cloned, by a worker with a --pool.")
        clone = await self.clones.get(mission.first)
        if placing.ending and not (clone and clone.state == "working"):
            return ""
        if not clone:
            await self.clones.claim(mission.first, self.seat.name)
        elif clone.ended or clone.state in ("closed", "kept"):
            raise Unserved("its clone was closed when the first mission ended.")
        elif clone.seat == self.seat.name:
            await self.renew()
        elif clone.seat == placing.missed and (clone := await self._lost(clone)):
            if clone.lapse and (placing.ending or clone.silent_s > ONLY_COPY_S):
                raise Unserved(f"its worker is lost, and left no snapshot: {clone.lapse}.")
            if clone.lapse:
                raise StoreDown("the clone's worker is out of reach, and may come back")
            await self.clones.claim(mission.first, self.seat.name, clone.epoch)
        return (await self._clone(mission.first)).seat

    @activity.defn
    async def open_clone(self, _: Frozen) -> Outcome:
        """On the holder: clones, takes over, or goes on with what is here."""
        mission = await self._pinned.get(mission_id())
        repo = mission.charter.repo
        assert repo
        async with self.lock(mission.first):
            clone = await self._clone(mission.first)
            if clone.seat != self.seat.name:
                return Outcome()  # the next activity is told that it has moved
            try:
                hold = await self.resume(clone) or await self._create(repo, clone)
            except Superseded:
                return Outcome()
            except (GitError, Invalid, OSError) as error:
                why = self._journal.excerpt(f"{repo} cannot be cloned: {error}", 2000)
                raise Unserved(why) from None
            self.holds[mission.id] = hold
        return Outcome()

    @activity.defn
    async def close_clone(self, _: Frozen) -> Outcome:
        """On the holder, however the mission ends, before its ending is stored."""
        hold, mission = HOLD.get(), mission_id()
        await self._release(mission)
        if mission != hold.first:
            self.holds.pop(mission, None)
            return Outcome()
        # Or whoever holds the lock, and waits for all that runs here, would wait for this.
        hold.running.discard(asyncio.current_task())
        async with self.lock(mission):
            await self.close(hold)
        return Outcome()

    @property
    def is_needed(self) -> bool:
        asked = time.monotonic() < self.needed_until
        return bool(asked or self.holds or self._locks or self.seat.families())

    async def renew(self) -> None:
        try:
            await self.clones.renew(self.seat.name)
        except StoreDown:
            self.is_cut_off = True
            raise
        self.is_cut_off = False

    def lock(self, first: str) -> asyncio.Lock:
        return self._locks.setdefault(first, asyncio.Lock())

    async def resume(self, clone: Clone) -> Hold | None:
        """The clone that this seat holds, if it is here."""
        for hold in self.holds.values():
            if (hold.first, hold.epoch, hold.lost) == (clone.mission, clone.epoch, False):
                return hold
        await self.let_go(clone.mission)
        if clone.state != "working":
            return None
        checkout, stored = self._checkout(clone), await self.clones.paths(clone.mission)
        if await _apart(checkout.resume, clone.epoch, stored, bool(clone.lapse)):
            return Hold(clone.mission, clone.epoch, checkout, clone.lapse)
        return None

    async def close(self, hold: Hold) -> None:
        """Stores its last snapshot and its patch. Only then is the clone removed."""
        first, patch = hold.first, None
        try:
            patch = await _apart(hold.checkout.patch, await self._indexed(hold.checkout))
            text = f"its changes are stored: remit mission diff {first}" if patch else "no changes"
        except (TooLarge, GitError, OSError) as error:
            text = f"no patch is stored: {error}. See remit mission checkout {first}"
        token = HOLD.set(hold)
        try:
            await self._journal.note(first, [self._entry("last", text)])
        finally:
            HOLD.reset(token)
        kept = patch is None and bool(hold.lapse)
        with suppress(Superseded):
            async with self.clones.writing(first, hold.epoch) as writing:
                await writing.set("patch", patch)
                await writing.set("state", "kept" if kept else "closed")
                if kept:
                    note = self._entry("kept", f"the only copy stays in {hold.checkout.path}")
                    await writing.connection.execute(*append_arguments(first, [note]))
        await self.let_go(first)
        if not kept:
            await _apart(self.seat.clear, first)

    async def let_go(self, first: str) -> None:
        """Ends all that runs in that family's clone."""
        for mission, hold in list(self.holds.items()):
            if hold.first == first:
                hold.lost = True
                for task in (running := list(hold.running)):
                    task.cancel()
                if running:
                    await asyncio.wait(running)
                with suppress(Unserved):  # an agent's last words, which are fenced off
                    await self._release(mission)
                self.holds.pop(mission, None)

    async def _lost(self, held: Clone) -> Clone | None:
        """Watches its holder until that is heard of, or has been silent for too long."""
        began = time.monotonic()
        while True:
            watched, clone = time.monotonic() - began, await self._clone(held.mission)
            if clone.epoch != held.epoch or clone.silent_s < watched:
                return None
            if watched > _WATCH_S and clone.silent_s > LEASE_S:
                return clone
            await asyncio.sleep(0.5)

    async def _indexed(self, checkout: Checkout) -> list[str]:
        """What the agent's git tracks. The agent wrote that index, so it is read in the sandbox."""
        argv = (self._git(), "-c", "core.fsmonitor=false", "ls-files", "-z")
        root, path = Root(str(checkout.path), self._sandbox.closed), os.environ.get("PATH", "")
        job = Job(argv, root, Judge((), ""), path, inspects=True, git_tool=True, reads_history=True)
        with suppress(SandboxError):
            listed = await self._sandbox.run(job, timeout=60, limit=64 << 20)
            return os.fsdecode(listed.stdout).split("\0")
        return []

    async def _create(self, repo: Repo, clone: Clone) -> Hold:
        if clone.lapse:
            raise GitError(f"its clone is gone, and left no snapshot: {clone.lapse}")
        source = self.seat.path / f"{clone.mission}.{secrets.token_hex(4)}"
        own = self._checkout(clone).git
        try:
            if clone.state == "working" and await _apart(has_commit, own, clone.commit):
                Path(own.cwd).rename(source)
            else:
                clone = await self._fetch_patiently(repo, clone, source)
            checkout, snapshot = self._checkout(clone), await self.clones.snapshot(clone.mission)
            await _apart(checkout.create, source, snapshot)
        finally:
            await _apart(remove, source)
        who = f"worker {limits.worker}" if (limits := self._pinned.limits) else "the worker"
        commit = f", commit {clone.commit}" * (repo.ref.lower() != clone.commit)
        text = f"{who} has cloned {repo}{commit}"
        if clone.state == "working":
            changed = counted(len(snapshot), "changed path")
            text = f"{who} has taken over: commit {clone.commit}, and {changed}"
        note = self._entry(str(clone.epoch), text, commit=clone.commit, epoch=clone.epoch)
        async with self.clones.writing(clone.mission, clone.epoch) as writing:
            await writing.set("state", "working")
            await writing.connection.execute(*append_arguments(clone.mission, [note]))
        await _apart(checkout.mark, clone.epoch)
        return Hold(clone.mission, clone.epoch, checkout)

    async def _fetch_patiently(self, repo: Repo, clone: Clone, into: Path) -> Clone:
        for pause in _TAKEOVER_PAUSES if clone.state == "working" else _FIRST_PAUSES:
            try:
                return await self._fetch(repo, clone.mission, clone.epoch, into)
            except Gone:
                raise
            except GitError:
                await _apart(remove, into)
                await asyncio.sleep(pause)
        return await self._fetch(repo, clone.mission, clone.epoch, into)

    async def _fetch(self, repo: Repo, first: str, epoch: int, into: Path) -> Clone:
        sandbox, limits = self._sandbox, self._pinned.limits

        source = await source_of(repo, self._git(), limits, sandbox.guard, sandbox.closed)
        if not (commit := (clone := await self._clone(first)).commit):
            commit = await source.resolve()
            async with self.clones.writing(first, epoch) as writing:
                await writing.set("commit", commit)
        await source.fetch(commit, into)
        return clone.model_copy(update={"commit": commit, "epoch": epoch})

    async def _clone(self, first: str) -> Clone:
        if not (clone := await self.clones.get(first)):
            raise Unserved("its clone is not in the store.")
        return clone

    def _checkout(self, clone: Clone) -> Checkout:
        return Checkout(self._git(), self.seat.path / clone.mission, clone.commit)

    def _git(self) -> str:
        return trusted_program("git", os.environ.get("PATH", ""), str(self.seat.path)) or "git"

    def _entry(self, key: str, text: str, **more: object) -> Entry:
        data = {"text": self._journal.excerpt(text, 4000), **more}
        return Entry(key=f"clone/{key}", kind="workspace", data=data)


async def _apart(work: Callable[..., T], *args: object) -> T:
    return await to_the_end(asyncio.to_thread(work, *args))
