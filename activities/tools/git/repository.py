"""One git tool call's hold on a repository: how git is run, and what it may show."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from remit.activities.sandbox.history import Change, Held, blob_ids, changes
from remit.activities.sandbox.job import Finished, Job
from remit.activities.sandbox.repositories import GitConfig, Repository
from remit.activities.sandbox.view import View
from remit.activities.sandbox.workspace import Findings, Workspace
from remit.activities.tools.files.access import FILES, FileSettings, as_text, shown
from remit.activities.tools.settings import Settings, settings
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, Context, ToolError
from remit.policies.containment import under
from remit.policies.verdicts import Action

TOOLSET = "native-git"
_READ_SECONDS = 120
_CHANGE_SECONDS = 600
_NAMES_LISTED = 20
_COMPARING = ("status", "diff", "ls-files")
_PLAIN_DIFF = (
    *("--raw", "-z", "--no-abbrev", "--no-color", "--no-ext-diff", "--no-textconv"),
    *("--submodule=short", "--ignore-submodules=dirty"),
)


class GitSettings(Settings):
    allowed_dir: str = ""


@dataclass
class Git:
    """Paths are relative to the workspace, but for *names*, which are relative to `base`."""

    context: Context
    job: Job
    workspace: Workspace
    repository: Repository
    config: GitConfig
    scope: str
    """The absolute directory that the call must keep to."""
    named: set[str] = field(default_factory=set)
    left_out: set[str] = field(default_factory=set)
    _tracked: set[str] | None = None

    @classmethod
    async def open(cls, context: Context) -> "Git":
        context.sandbox.require()
        root = context.root
        job = Job((), root, context.judge, context.search_path)
        workspace = context.sandbox.workspace(job)
        allowed = settings(context, TOOLSET, GitSettings).allowed_dir
        allowed = allowed or settings(context, FILES, FileSettings).allowed_dir
        scope = os.path.normpath(os.path.join(root.path, root.locate(allowed).resolved))
        if not under(scope, root.path) and not under(root.path, scope):
            raise ToolError(f"_allowed_dir {allowed} is outside the workspace, so git has no place")
        scope = max(scope, root.path, key=len)
        if not workspace.git:
            raise ToolError(
                "git is not installed. Install it, then run `remit down` and `remit up`"
            )
        if not (repository := await asyncio.to_thread(workspace.repository, scope)):
            raise ToolError("this is not a git repository. Use the file tools, or run `git init`")
        config = await asyncio.to_thread(workspace.configs.of, workspace.git, repository)
        if config.fault:
            raise ToolError(config.fault)
        return cls(context, job, workspace, repository, config, scope)

    @property
    def base(self) -> str:
        return max(self.repository.top, self.job.root.path, key=len)

    @property
    def filters(self) -> set[str]:
        keys = (key for key in self.config.values if key.startswith("filter."))
        return {key.rpartition(".")[0] for key in keys}

    def path_of(self, name: str, start: str = "") -> str:
        return os.path.relpath(os.path.join(start or self.base, name), self.job.root.path)

    def name_of(self, path: str) -> str:
        """For a path that the model gave. A link is itself, not what it leads to, as in git."""
        root = self.context.root
        if "\0" in path or not path or len(path) > 4096:
            raise ToolError(f"{path[:80]!r} is not a path. Give one relative to the workspace")
        written, resolved = root.locate(path)
        inside = resolved if written.startswith("/") else written
        full = os.path.normpath(os.path.join(root.path, inside))
        if not under(full, root.path):
            raise ToolError(f"{shown(path)} is outside the workspace. Use a path inside it")
        if inside == ".":
            full = self.scope
        if not under(full, self.scope):
            allowed = self.path_of(self.scope)
            raise ToolError(f"{shown(path)} is outside _allowed_dir. Use a path in {allowed}")
        self.named.add(inside)
        return os.path.relpath(full, self.base)

    def pathspecs(self, paths: Iterable[str] = ()) -> list[str]:
        return [f":(literal){self.name_of(path)}" for path in [*paths] or ["."]]

    def within_scope(self, path: str) -> bool:
        return under(os.path.normpath(os.path.join(self.job.root.path, path)), self.scope)

    def withholds(self, path: str) -> bool:
        """What the envelope asks about is shown only to an approved call that names it."""
        cleared = self.context.approved and path in self.named
        action = self.context.judge.withheld(path)
        closed = self.context.root.is_closed(path)
        return closed or action > (Action.APPROVE if cleared else Action.ALLOW)

    async def held(self) -> Held:
        return await self.context.sandbox.held(self.job, self.repository, await self.find())

    async def find(self) -> Findings:
        return await asyncio.to_thread(self.workspace.find)

    async def inspect(self, *args: str, stdin: bytes = b"") -> Finished:
        """Under the masks, but for what an approval names and what git has to compare."""
        named = self.named if self.context.approved else ()
        unmasked = {path for path in named if self.context.judge.withheld(path) is Action.APPROVE}
        if args[0] in _COMPARING:
            unmasked |= await self._tracked_under_masks()
        done = await self._inspect(args, stdin, unmasked)
        if unmasked and done.exit_code and not done.timed_out:
            # git quotes what it cannot parse, and a link in `.git` may lead to any file.
            return await self._inspect(args, stdin)
        return done

    async def _tracked_under_masks(self) -> set[str]:
        def masked() -> list[str]:
            view = View(replace(self.job, git_tool=True), self.workspace.find())
            view.mask()
            return [os.path.relpath(p, self.base) for p in view.covered if under(p, self.base)]

        if self._tracked is None:
            specs = [f":(literal){name}" for name in await asyncio.to_thread(masked)]
            done = await self._inspect(("ls-files", "-z", "--", *specs)) if specs else None
            said = _succeeded(done, "ls-files").stdout if done else b""
            self._tracked = set(await asyncio.to_thread(self.paths_in, said))
        return self._tracked

    def paths_in(self, names: bytes) -> list[str]:
        return [self.path_of(name) for name in os.fsdecode(names).split("\0")[:-1]]

    async def _inspect(
        self, args: Sequence[str], stdin: bytes = b"", unmasked: Iterable[str] = ()
    ) -> Finished:
        sandbox = self.context.sandbox
        job = sandbox.git_inspection(self.job, self.repository, ("-C", self.base, *args))
        # Even `status` runs a file through its filter.
        blanks = [
            (f"{name}.{key}", "")
            for name in sorted({"filter.lfs", *self.filters})
            for key in ("clean", "smudge", "process", "required")
        ]
        plain = [("core.quotePath", "false"), ("diff.autoRefreshIndex", "true")]
        env = {**job.env, **self._configured(blanks + plain)}
        job = replace(job, env=env, shown=frozenset(unmasked))
        return await sandbox.run(job, timeout=_READ_SECONDS, stdin=stdin, limit=MAX_OUTPUT_BYTES)

    async def read(self, *args: str, stdin: bytes = b"") -> bytes:
        done = _succeeded(await self.inspect(*args, stdin=stdin), args[0])
        if done.cut:
            raise ToolError(f"git {args[0]} gives over {MAX_OUTPUT_BYTES >> 20} MiB. Ask for less")
        return done.stdout

    async def lookup(self, revision: str) -> tuple[str, str] | None:
        """An object's id and type. Asked on stdin, where nothing can pass for an option."""
        if "\n" in revision or "\0" in revision:
            return None
        line = revision.encode(errors="replace") + b"\n"
        done = await self.inspect("cat-file", "--batch-check", stdin=line)
        match done.stdout.decode(errors="replace").split():
            case [found, kind, size] if size.isdecimal():
                return found, kind
        return None

    async def head(self) -> str:
        """The empty tree, before the first commit."""
        found = await self.lookup("HEAD^{commit}")
        return found[0] if found else await self.empty_tree()

    async def empty_tree(self) -> str:
        return (await self.read("hash-object", "-t", "tree", "--stdin")).decode().strip()

    async def changed(self, *sides: str, specs: Sequence[str] = ()) -> dict[str, str]:
        """Path to status letter. With no `specs`, also what lies beyond the workspace."""
        options = ("--no-renames", "--no-relative", *_PLAIN_DIFF)
        raw = await self.read("diff", *options, *sides, "--", *specs)
        top = self.repository.top
        return await asyncio.to_thread(
            lambda: {self.path_of(c.paths[0], top): c.status for c in changes(raw)}
        )

    async def patch(self, *sides: str, specs: Sequence[str]) -> str:
        """The list of files comes from the same run as the patch, so the two cannot differ."""
        blobs, excluded = (await self.held()).blobs, set[str]()
        inner = self.path_of(".") + "/" if self.path_of(".") != "." else ""
        style = ("-p", "-M", "--relative", f"--src-prefix=a/{inner}", f"--dst-prefix=b/{inner}")
        while True:
            without = [f":(exclude,literal){name}" for name in sorted(excluded)]
            done = await self.inspect("diff", *_PLAIN_DIFF, *style, *sides, "--", *specs, *without)
            raw, _, patch = _succeeded(done, "diff").stdout.partition(b"\0\0")
            if len(raw) >= MAX_OUTPUT_BYTES // 2:
                raise ToolError("too many files differ. Name a path")
            secret = await asyncio.to_thread(self._secret_names, changes(raw + b"\0"), blobs)
            if not secret:
                self.left_out |= set(map(self.path_of, excluded))
                return as_text(patch)
            if secret <= excluded:
                raise ToolError("withheld files cannot be left out of this diff. Name a path")
            excluded |= secret

    def _secret_names(self, found: Iterable[Change], blobs: frozenset[str]) -> set[str]:
        names: set[str] = set()
        for change in found:
            paths = [self.path_of(name) for name in change.paths]
            ids = list(change.blobs)
            if blobs and change.status != "D" and not ids[1].strip("0"):  # git has not hashed it
                ids += blob_ids(os.path.join(self.base, change.paths[-1]))
            if any(map(self.withholds, paths)) or self.is_copy(paths, ids, blobs):
                names.update(change.paths)
        return names

    def is_copy(self, paths: Iterable[str], ids: Iterable[str], blobs: frozenset[str]) -> bool:
        """Whether it has a withheld file's content under a name that gives no hint of that."""
        return not blobs.isdisjoint(ids) and not any(map(self.context.judge.withheld, paths))

    async def change(
        self, *args: str, stdin: bytes = b"", hooks: bool = False, unmasked: Iterable[str] = ()
    ) -> Finished:
        more = [] if hooks else [("core.hooksPath", os.devnull)]
        job = replace(
            self.job,
            argv=(self.workspace.git or "git", *args),
            cwd=self.path_of("."),
            env=self._configured([*more, ("core.fsmonitor", "false")]),
            shown=frozenset(unmasked),
            reads_history=True,
            writes_git=True,
            git_tool=True,
        )
        done = await self.context.sandbox.run(job, timeout=_CHANGE_SECONDS, stdin=stdin)
        return _succeeded(done, next(word for word in args if not word.startswith("-")))

    def _configured(self, more: list[tuple[str, str]]) -> dict[str, str]:
        pairs = [*self.config.carried(), *more]
        env = {"GIT_CONFIG_COUNT": str(len(pairs))}
        for number, (key, value) in enumerate(pairs):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env

    def report(self, text: str) -> str:
        """The note comes first, since the end of a long result may be cut."""
        if not self.left_out:
            return text
        return f"[Left out, as the envelope withholds them: {listing(self.left_out)}]\n{text}"


def listing(paths: Iterable[str]) -> str:
    names = sorted(paths)
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(map(shown, names[:_NAMES_LISTED])) + more


def _succeeded(done: Finished, verb: str) -> Finished:
    if done.timed_out:
        raise ToolError(f"git {verb} took too long and was stopped")
    if done.exit_code:
        # Only stderr: what came before a failure on stdout has not been checked.
        said = as_text(done.stderr[-8000:]).strip() or f"exit status {done.exit_code}"
        raise ToolError(f"git {verb} failed: {said}")
    return done
