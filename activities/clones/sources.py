"""Where a worker may clone from, and the one git that reaches beyond its machine."""

import asyncio
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from remit.activities.limits import Limits, Unserved
from remit.activities.sandbox.launch import to_the_end
from remit.activities.sandbox.network import Guard, Refused
from remit.activities.worktrees.git import Git, GitError
from remit.activities.worktrees.worktree import HISTORY_COMMITS
from remit.definitions.repos import Repo, check_ref, is_commit, lies_under, remote_of
from remit.policies.containment import under

FETCH_S = 1800
MAX_BYTES, MAX_PATHS = 8 << 30, 1_000_000
"""Of the commit's files. The pack that is fetched may have as many bytes."""
# The input is a pipe that ends with this process. git and its helpers then end too.
_LEASHED = """exec 3<&0 </dev/null; ulimit -c 0; ulimit -f "$1" 2>/dev/null; shift
{ read -r _ <&3; kill -9 0; } >/dev/null 2>&1 &
"$@" 3<&-; code=$?; kill $!; wait 2>/dev/null; exit $code"""
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"),
    *("http.followRedirects=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120"),
    *("protocol.version=2", "fetch.uriProtocols=", "fetch.bundleURI=", "fetch.unpackLimit=1"),
)
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
_TRANSPORT = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS")
_TRUST = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO")
_PINS_ADDRESSES = (2, 37)


class Gone(GitError):
    """The repository answers, and lacks what is wanted. To try again would not help."""


@dataclass(frozen=True)
class Source:
    program: str
    repo: Repo
    address: str
    env: Mapping[str, str]
    settings: Sequence[str] = ()
    options: Sequence[str] = ()

    async def resolve(self) -> str:
        """The commit that the ref names now."""
        if is_commit(ref := self.repo.ref):
            return ref.lower()
        said = await self._git(
            "/", "ls-remote", *self.options, "--", self.address, ref, ref + "^{}"
        )
        ids = {name: id for id, _, name in (line.partition("\t") for line in said.split("\n"))}
        names = (ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}")
        found = {ids.get(name + "^{}", ids[name]) for name in names if name in ids}
        if len(found) > 1:
            raise Gone(f'"{ref}" is both a tag and a branch. Pass --ref refs/heads/{ref}')
        if not found or not is_commit(commit := found.pop()):
            raise Gone(f'it has no branch or tag "{ref}". A commit needs its whole id')
        return commit

    async def fetch(self, commit: str, into: Path) -> None:
        """Makes a bare repository that has the commit, wherever the ref has moved since."""
        git = await asyncio.to_thread(Git.private(self.program, into).create, commit)
        options = (*self.options, "--quiet", "--no-tags", "--no-recurse-submodules")
        fetch = ("--git-dir=.", "fetch", *options, f"--depth={HISTORY_COMMITS}", "--", self.address)
        try:
            await self._git(into, *fetch, commit)
        except GitError as error:
            if any(pack.stat().st_size >= MAX_BYTES for pack in into.glob("objects/pack/*")):
                raise Gone(f"its last commits are over {MAX_BYTES >> 30} GiB") from None
            if not re.search("not our ref|unadvertised object", str(error)):
                raise
            # Some servers give out only what a ref leads to.
            with suppress(GitError):
                await self._git(into, *fetch, self.repo.ref)
        if not await asyncio.to_thread(has_commit, git, commit):
            moved = f', which "{self.repo.ref}" named when the mission began. It was force-pushed'
            raise Gone(f"it has no commit {commit}" + moved * (not is_commit(self.repo.ref)))
        await asyncio.to_thread(_require_room, git, commit)

    async def _git(self, cwd: Path | str, *args: str) -> str:
        leash, held = os.pipe()
        with open(leash, "rb"), open(held, "wb"):
            return await self._run(cwd, args, leash)

    async def _run(self, cwd: Path | str, args: Sequence[str], leash: int) -> str:
        settings = (word for each in (*_SETTINGS, *self.settings) for word in ("-c", each))
        # With no terminal, ssh cannot wait for a password. The group is for ending all of it.
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _LEASHED, "sh", str(MAX_BYTES // 512)),
            *(self.program, *settings, *args),
            cwd=cwd,
            env={**self.env, **_UNATTENDED},
            stdin=leash,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(FETCH_S):
                out, err = await asyncio.gather(_end_of(process.stdout), _end_of(process.stderr))
                await process.wait()
        except BaseException as error:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await to_the_end(process.wait())
            if isinstance(error, TimeoutError):
                raise Gone(f"it takes over {FETCH_S // 60} minutes") from None
            raise
        if process.returncode:
            redirected = ". No redirect is followed: pass the URL that it leads to"
            said = " ".join(err[-600:].decode(errors="replace").replace("fatal: ", "").split())
            raise GitError(said + redirected * (b"error: 30" in err))
        return os.fsdecode(out)


async def source_of(
    repo: Repo, program: str, limits: Limits | None, guard: Guard, closed: Sequence[str] = ()
) -> Source:
    """Without `limits`, the worker is its user's own. Raises `Invalid`, `Unserved`, `GitError`."""
    remote = remote_of(repo.url)
    check_ref(repo.ref)
    own = Git.of_user(program, "/").env
    if remote.scheme == "file":
        found = await asyncio.to_thread(_git_directory, program, remote.path, limits, closed)
        # Or else git would try the name with `/.git` after it, which may be a link.
        exact = ["--upload-pack=git upload-pack --strict"]
        return Source(program, repo, found, {**own, "GIT_ALLOW_PROTOCOL": "file"}, (), exact)
    if not limits or any(lies_under(repo.url, prefix) for prefix in limits.repos):
        transport = {k: v for k, v in os.environ.items() if k.startswith(_TRANSPORT)}
        # The user's `insteadOf` may lead from one of these to another.
        protocols = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
        return Source(program, repo, repo.url, {**own, **transport, **protocols})
    return await _anonymous(repo, program, limits, guard)


def has_commit(git: Git, commit: str) -> bool:
    with suppress(GitError):
        return git.line("cat-file", "-t", commit) == "commit"
    return False


def _require_room(git: Git, commit: str) -> None:
    """A small pack can unfold without end, so the list is read only as far as the limit."""
    argv, size = (git.program, "ls-tree", "-r", "-t", "-l", commit), 0
    with subprocess.Popen(argv, cwd=git.cwd, env=git.env, stdout=subprocess.PIPE) as listing:
        for count, row in enumerate(listing.stdout or (), 1):
            size += int(said) if (said := row.split()[3]).isdigit() else 0
            if size > MAX_BYTES or count > MAX_PATHS:
                raise Gone(f"its files are over {MAX_BYTES >> 30} GiB or {MAX_PATHS} paths")


async def _anonymous(repo: Repo, program: str, limits: Limits, guard: Guard) -> Source:
    """With none of the worker's settings or credentials, and only at the checked addresses."""
    remote, bare = remote_of(repo.url), Git.private(program, Path("/"))
    refusal = Unserved(
        f"worker {limits.worker} clones only from public https hosts, unless a --repos of its "
        f"own covers the URL. Start it with --repos {repo.url}"
    )
    version = re.findall(r"\d+", await asyncio.to_thread(bare.line, "--version"))
    if remote.scheme != "https" or tuple(map(int, version[:2])) < _PINS_ADDRESSES:
        raise refusal
    listed = limits.ceiling.envelope.network.hosts if limits.ceiling else ()
    port = remote.port or 443
    try:
        found = await guard.addresses(remote.host, port, [["*"], listed or ["*"]])
    except Refused:
        raise refusal from None
    except OSError as error:
        raise GitError(f"{remote.host} does not resolve: {error}") from None
    addresses = ",".join(f"[{address}]" if ":" in address else address for address in found)
    env = {name: os.environ[name] for name in _TRUST if name in os.environ}
    env |= {k: v for k, v in bare.env.items() if k != "GIT_DIR"}
    # curl reads the `.netrc` of the account's home where `HOME` is not set.
    env |= {"HOME": os.devnull, "GIT_ALLOW_PROTOCOL": "https"}
    pinned = [f"http.curloptResolve={remote.host}:{port}:{addresses}"]
    return Source(program, repo, repo.url, env, pinned)


def _git_directory(program: str, path: str, limits: Limits | None, closed: Sequence[str]) -> str:
    def require(*paths: str) -> None:
        for real in map(os.path.realpath, paths):
            if any(under(real, top) for top in closed) or (limits and not limits.in_roots(real)):
                raise Unserved(
                    f"{path} leads outside the worker's roots, or into its own state. "
                    "Pass a URL, or start it with another --root"
                )

    require(path)
    if not os.path.isdir(path):
        raise Gone("there is no such directory on the worker")
    above = os.path.dirname(os.path.realpath(path))
    git = Git.of_user(program, path).using(GIT_CEILING_DIRECTORIES=above)
    found = git.line("rev-parse", "--absolute-git-dir")
    require(found, *git.sources())
    return found


async def _end_of(stream: asyncio.StreamReader | None) -> bytes:
    """A server can say as much as it likes."""
    said = b""
    while stream and (more := await stream.read(1 << 16)):
        said = (said + more)[-(1 << 20) :]
    return said
