"""The one sandbox, for shell commands, git tools, MCP servers and external agents."""

import asyncio
import functools
import os
import re
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from remit.activities.sandbox import faults, proxy, stays, system
from remit.activities.sandbox.disarm import Disarming
from remit.activities.sandbox.extras import masks_in
from remit.activities.sandbox.history import Held
from remit.activities.sandbox.job import Finished, Job, Running, SandboxError
from remit.activities.sandbox.launch import Layout, Unbuilt, launch, to_the_end
from remit.activities.sandbox.mounts import Kind, Mount, anchored, arrange, mount_points
from remit.activities.sandbox.network import Guard, Resolver, system_resolver
from remit.activities.sandbox.output import Capture
from remit.activities.sandbox.paths import follow
from remit.activities.sandbox.placeholders import hold
from remit.activities.sandbox.protection import Protection
from remit.activities.sandbox.repositories import GitConfigs, Repository, config_text
from remit.activities.sandbox.stamps import Memo, Watch
from remit.activities.sandbox.toolchains import Toolchains
from remit.activities.sandbox.view import View
from remit.activities.sandbox.vigil import vigil
from remit.activities.sandbox.workspace import Findings, Workspace
from remit.policies.containment import Root, under
from remit.policies.judge import Judge

_KEPT_WORKSPACES = 16
_HISTORY_SECONDS = 30
_HISTORY_BYTES = 64 << 20
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}


class Sandbox:
    def __init__(
        self,
        bwrap: Path | None,
        closed: tuple[str, ...],
        own_ports: frozenset[int],
        resolve: Resolver = system_resolver,
    ) -> None:
        """The `closed` directories are never visible, but for a workspace that lies in one."""
        self.bwrap, self.closed = bwrap, tuple(map(os.path.realpath, closed))
        self.guard = Guard(frozenset(own_ports), resolve)
        self._home = os.path.realpath(os.path.expanduser("~"))
        # They run unconfined, so no command may replace them, even in its own workspace.
        self._programs = [os.path.realpath(path) for path in (bwrap, sys.executable) if path]
        self._configs = GitConfigs(self._home)
        self._toolchains: Memo[set[Mount]] = Memo(_KEPT_WORKSPACES)
        self._extras: Memo[set[Mount]] = Memo(_KEPT_WORKSPACES)
        self._workspace = functools.lru_cache(_KEPT_WORKSPACES)(Workspace)

    async def check(self) -> str | None:
        """None if a sandbox can be built here. Otherwise the cause and the fix."""
        with tempfile.TemporaryDirectory() as empty:
            root = Root(os.path.realpath(empty))
            job = Job(("/bin/sh", "-c", ":"), root, Judge((), ""), os.defpath, hosts=[["*"]])
            try:
                done = await self.run(job, timeout=30)
            except (SandboxError, OSError) as error:
                return str(error)
        said = done.stderr.decode(errors="replace").strip()
        return f"/bin/sh fails in the sandbox: {said}" if done.exit_code else None

    async def run(
        self, job: Job, *, timeout: float, stdin: bytes = b"", limit: int = 1 << 20
    ) -> Finished:
        """Runs `job` to its end. `limit` caps each of stdout and stderr, in bytes."""
        stdout, stderr, timed_out = Capture(limit), Capture(limit), False
        async with self.start(job) as running, asyncio.TaskGroup() as reading:
            began = time.monotonic()
            reading.create_task(stdout.drain(running.stdout))
            reading.create_task(stderr.drain(running.stderr))
            running.stdin.write(stdin)
            running.stdin.close()
            try:
                await asyncio.wait_for(running.wait(), timeout)
            except TimeoutError:
                timed_out = True
                running.kill()
            exit_code = await running.wait()
            seconds = time.monotonic() - began
        return Finished(
            exit_code=exit_code,
            stdout=bytes(stdout),
            stderr=bytes(stderr),
            seconds=seconds,
            timed_out=timed_out,
            cut=bool(stdout.missing or stderr.missing),
            masked=running.masked,
            notes=tuple(running.notes),
        )

    @asynccontextmanager
    async def start(self, job: Job) -> AsyncIterator[Running]:
        """A process on pipes. On leaving, it and all its descendants are gone.

        What is masked and protected is settled as it starts. Raises `SandboxError`.
        """
        bwrap, workspace = self.require(), self.workspace(job)
        writes = not (job.inspects or job.judge.read_only or job.stay.read_only)
        found, view, host, settled = await asyncio.to_thread(self._look, job, writes)
        secretive = {} if settled else await self.secretive(job, found)
        view.hide(secretive)
        mounts = self._without_closed([*host, *view.mounts()], job.root.path)
        async with AsyncExitStack() as stack:
            for placeholder in dict.fromkeys(view.placeholders):
                mounts.append(Mount(stack.enter_context(hold(placeholder)), Kind.READ))
            layout = self._layout(job, found, view, mounts, bool(secretive))
            way_out = proxy.Proxy(self.guard, job.hosts, view.notes) if job.online else None
            if writes:
                disarming = Disarming(workspace, found, job.stay.guards_agents)
                stack.push_async_callback(_disarm, disarming, view)
            if job.stay.home:
                await asyncio.to_thread(stays.clear_ways, job.stay, self._home_of(job), mounts)
            try:
                process = await stack.enter_async_context(launch(bwrap, layout, way_out))
            except Unbuilt as error:
                raise SandboxError(faults.explain(str(error), bwrap)) from None
            exposed: set[str] = set()

            def expel(lost: set[str]) -> None:
                process.kill_now()
                exposed.update(lost)
                name = os.path.relpath(min(lost), job.root.path)
                view.notes.append(f"The agent was stopped, since {name} was replaced from outside.")

            if job.stay.home:
                inside = {m.path for m, _ in layout.mounts if under(m.path, job.root.path)}
                guards = {m.path for m in mounts if m.kind >= Kind.READ} & inside
                stack.enter_context(vigil(process.pid, guards, expel))
            yield Running(
                *(process.stdin, process.stdout, process.stderr, process.wait, process.kill),
                outdated=functools.partial(self._outdated, job, process.pid, secretive),
                exposed=exposed,
                masked=tuple(view.masked),
                notes=view.notes,
            )

    def require(self) -> Path:
        if not self.bwrap or not os.access(self.bwrap, os.X_OK):
            raise SandboxError(faults.missing())
        return self.bwrap

    def workspace(self, job: Job) -> Workspace:
        path = job.root.path
        if path == "/" or path in self.closed:
            raise SandboxError(f"{path} cannot be a workspace. Fire from a project's directory")
        if not os.path.isdir(path):
            raise SandboxError(f"the workspace {path} is gone. Restore it, or fire again")
        return self._workspace(path, job.judge, job.search_path, self.closed, self._configs)

    def protection(self, job: Job) -> Protection:
        """It reads the disk: call it off the event loop."""
        return Protection(job.root.path, self.workspace(job).find(), self._programs)

    async def secretive(self, job: Job, found: Findings) -> dict[Repository, Held]:
        """The repositories in sight that hold withheld files."""
        answers = {one: await self.held(job, one, found) for one in sorted(found.repositories)}
        return {one: held for one, held in answers.items() if held}

    async def held(self, job: Job, repository: Repository, found: Findings) -> Held:
        workspace = self.workspace(job)
        if not job.judge.hosts:  # no envelope, so nothing is withheld
            return Held()
        if not workspace.git:
            return Held(doubt="git is not installed to check")

        async def ask(args: Sequence[str], stdin: bytes) -> Finished:
            reading = self.git_inspection(job, repository, ("-C", repository.top, *args))
            return await self.run(
                reading, stdin=stdin, timeout=_HISTORY_SECONDS, limit=_HISTORY_BYTES
            )

        return await workspace.history(repository).held(ask, found.withheld_in(repository))

    def git_inspection(self, job: Job, repository: Repository, args: Sequence[str]) -> Job:
        """git, where it can change nothing, and runs no hook, monitor, pager or transport."""
        argv = (
            *(self.workspace(job).git or "git", "--no-pager", "--no-replace-objects"),
            *(f"--git-dir={repository.git_dir}", f"--work-tree={repository.top}"),
            *("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", *args),
        )
        plain = Job(argv, job.root, job.judge, job.search_path, env=_NO_FETCHING)
        return replace(plain, inspects=True, git_tool=True, reads_history=True)

    async def _outdated(self, job: Job, pid: int, secretive: Mapping[Repository, Held]) -> bool:
        """The kernel drops a mask when its file is replaced from outside, as editors do."""
        found = await asyncio.to_thread(self.workspace(job).find)
        if not job.reads_history and (await self.secretive(job, found)).keys() - secretive.keys():
            return True

        def uncovered() -> bool:
            view = View(job, found)
            view.mask()
            covered = mount_points(pid)
            under_cover = [path for one in secretive for path in one[1:]]
            return any(
                not any(under(path, cover) for cover in under_cover)
                for path in {*view.hidden, *(m.path for m in self._extra_masks(job))} - covered
            )

        return await asyncio.to_thread(uncovered)

    def _look(self, job: Job, writes: bool) -> tuple[Findings, View, list[Mount], bool]:
        """All that reads the disk, in one trip to a thread. Last, whether no history need hide."""
        workspace = self.workspace(job)
        found = workspace.find()
        view = View(job, found)
        view.mask()
        if writes:
            protection = Protection(job.root.path, found, self._programs)
            view.open_for_writing(workspace.survey.sealed, protection)
        settled = job.reads_history or all(
            workspace.history(one).is_clean(found.withheld_in(one)) for one in found.repositories
        )
        return found, view, self._host_mounts(job), settled

    def _host_mounts(self, job: Job) -> list[Mount]:
        path, workspace, judge = job.search_path, job.root.path, job.judge

        def toolchains(watch: Watch) -> set[Mount]:
            return Toolchains(path, workspace, self._home, judge, watch).mounts

        host = list(self._toolchains.get((path, workspace, judge), toolchains))
        writable = [os.path.realpath(path) for path in job.stay.writes]
        for extra in (*job.reads, *job.stay.writes):
            links, real = follow(os.path.join(workspace, extra), workspace)
            host += [Mount(link, Kind.LINK, target) for link, target in links.items()]
            if real and real != "/":
                kind = Kind.READ if any(under(real, top) for top in writable) else Kind.SHOW
                host.append(Mount(real, Kind.WRITE if extra in job.stay.writes else kind))
        host += self._extra_masks(job)
        host = [m for m in host if not any(under(m.path, closed) for closed in self.closed)]
        return [*system.system_mounts(), *stays.mounts(job.stay, self._home_of(job)), *host]

    def _extra_masks(self, job: Job) -> list[Mount]:
        workspace, masks = job.root.path, list[Mount]()
        for extra in (*job.reads, *job.stay.writes):
            real = follow(os.path.join(workspace, extra), workspace)[1]
            # These three are never shown, whoever asks.
            if not real or real in ("/", "/tmp", self._home) or not os.path.isdir(real):
                continue
            if not any(under(real, closed) for closed in self.closed):
                find = functools.partial(masks_in, real, job.judge, (workspace, *self.closed))
                masks += self._extras.get((real, workspace, job.judge), find)
        return masks

    def _without_closed(self, mounts: list[Mount], workspace: str) -> list[Mount]:
        for closed in filter(os.path.isdir, self.closed):
            if under(workspace, closed):
                mounts.append(Mount(closed, Kind.CLOSE))
            else:
                mounts = [mount for mount in mounts if not under(mount.path, closed)]
                mounts.append(Mount(closed, Kind.HIDE_TREE))
        for closed in filter(os.path.isfile, self.closed):
            mounts = [mount for mount in mounts if mount.path != closed]
            mounts.append(Mount(closed, Kind.HIDE_FILE))
        return mounts

    def _layout(
        self, job: Job, found: Findings, view: View, mounts: list[Mount], hides_git: bool
    ) -> Layout:
        home = self._home_of(job)
        env = system.clean_environment(home, job.search_path)
        env |= proxy.ENVIRONMENT if job.online else {}
        env |= {"GOFLAGS": "-buildvcs=false"} if hides_git else {}  # else `go build` stops
        # git passes over what it could neither add nor remove.
        top = found.own.top if found.own else job.root.path
        stuck = sorted({*view.hidden, *(placeholder.path for placeholder in view.placeholders)})
        stuck = [] if job.inspects else stuck  # the git tools name what they leave out
        ignored = [re.sub(r"([^\w/])", r"\\\1", p[len(top) :]) for p in stuck if under(p, top)]
        files = system.system_files(home) | {
            system.GIT_CONFIG: config_text([*system.GIT_SETTINGS, *found.config.carried()]),
            system.GIT_IGNORE: "\n".join([found.config.ignore, *ignored, ""]),
        }
        cwd = os.path.normpath(os.path.join(job.root.path, job.cwd))
        arranged = anchored(arrange(mounts)) if job.stay.nests else arrange(mounts)
        return Layout(job.argv, cwd, env | dict(job.env), arranged, files, job.stay.nests)

    def _home_of(self, job: Job) -> str:
        """At the usual path, where version managers look for their toolchains."""
        taken = self._home == "/" or any(
            under(self._home, p) for p in (job.root.path, *self.closed)
        )
        return system.SPARE_HOME if taken else self._home


async def _disarm(disarming: Disarming, view: View) -> None:
    view.notes += await to_the_end(asyncio.to_thread(disarming.run, view.links))
