"""The git tools that change something. Each is planned first, and the plan is its preview."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from remit.activities.sandbox.history import blob_ids
from remit.activities.sandbox.job import Finished
from remit.activities.sandbox.paths import parents
from remit.activities.tools.files.access import as_text, looks_binary, open_file, shown
from remit.activities.tools.files.diff import unified_diff
from remit.activities.tools.git.repository import Git, listing
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, Arguments, ToolError
from remit.policies.containment import under

_NEW_FILES_SHOWN = 1000


class Plan(NamedTuple):
    summary: str
    describe: Callable[[], Awaitable[str]]
    apply: Callable[[], Awaitable[str]]


class Paths(Arguments):
    paths: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = (
        Field(min_length=1, max_length=1000)
    )
    """Files or directories, relative to the workspace. Globs are not expanded."""


class Restore(Paths):
    staged: bool = False
    """Only unstage, and leave the files as they are."""


class Commit(Arguments):
    message: str = Field(pattern=r"\S")


class Checkout(Arguments):
    branch: str
    create: bool = False
    """Start a new branch at HEAD."""


async def add(args: Paths, git: Git) -> Plan:
    specs = git.pathspecs(args.paths)
    tracked = await git.read("ls-files", "-z", "--modified", "--deleted", "--", *specs)
    others = await git.read("ls-files", "-z", "--others", "--exclude-standard", "--", *specs)

    def choose() -> tuple[list[str], list[str]]:
        changed = git.paths_in(tracked)
        for written in args.paths:
            path = git.path_of(git.name_of(written))
            exists = os.path.lexists(f"{git.job.root.path}/{path}")
            if not exists and not any(under(one, path) for one in changed):
                raise ToolError(f"{shown(written)} does not exist. Globs are not expanded")
        new = _without_withheld(git.paths_in(others), git)
        return sorted({*new, *_without_withheld(changed, git)}), new

    paths, new = await asyncio.to_thread(choose)
    if not paths:
        raise ToolError(git.report("nothing to stage: those paths are unchanged, or ignored"))

    async def describe() -> str:
        patch = await git.patch(specs=specs)
        patch += await asyncio.to_thread(_new_files, new, (await git.held()).blobs, git)
        return f"Stage:\n{_lines(paths)}\n\n{patch}"

    async def apply() -> str:
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        names = await asyncio.to_thread(_names, paths, git)
        done = await git.change(*update, stdin=names, unmasked=git.named & {*paths})
        return _told(f"Staged {listing(paths)}.", done)

    return Plan(f"git add {listing(paths)}", describe, apply)


async def commit(args: Commit, git: Git) -> Plan:
    name, email = (git.config.values.get(f"user.{key}") for key in ("name", "email"))
    if not name or not email:
        raise ToolError(
            "git does not know who commits. The user must run `git config --global user.name NAME` "
            "and `git config --global user.email ADDRESS`"
        )
    staged = await git.changed("--cached")
    if not staged and not os.path.exists(f"{git.repository.git_dir}/MERGE_HEAD"):
        raise ToolError("nothing is staged. Call git_add first")
    await asyncio.to_thread(_keep_to_scope, staged, git, "The commit would include")
    subject = args.message.strip().partition("\n")[0]

    async def describe() -> str:
        patch = await git.patch("--cached", specs=git.pathspecs())
        heading = f"Commit on {await _branch(git)} as {name} <{email}>:\n{_statuses(staged)}"
        return f"{heading}\n\nMessage:\n{args.message}\n\n{patch}"

    async def apply() -> str:
        message = args.message.encode(errors="replace")
        done = await git.change("commit", "--quiet", "--file=-", stdin=message, hooks=True)
        made = f"Committed {(await git.head())[:12]} on {await _branch(git)}: {listing(staged)}."
        return _told(made, done)

    return Plan(f"git commit: {subject}", describe, apply)


async def checkout_branch(args: Checkout, git: Git) -> Plan:
    branch, ref = args.branch, f"refs/heads/{args.branch}"
    usable = branch.isprintable() and not branch.startswith("-") and branch not in ("HEAD", "@")
    if not usable or len(branch) > 1000 or (await git.inspect("check-ref-format", ref)).exit_code:
        raise ToolError(f"{shown(branch[:200])} is not a valid branch name. Use one like fix/login")
    said = await git.read("for-each-ref", "--format=%(refname)", ref, f"refs/remotes/*/{branch}")
    refs = [line for line in os.fsdecode(said).splitlines() if line.endswith(f"/{branch}")]
    remote = [line for line in refs if line.startswith("refs/remotes/")]
    if args.create and ref in refs:
        raise ToolError(f"the branch {branch} exists. Leave out create, or choose another name")
    if not args.create and ref not in refs and len(remote) != 1:
        raise ToolError(f"there is no branch {branch}. See git_branch_list, or pass create: true")
    start = [] if args.create else [ref] if ref in refs else remote
    changed = await git.changed(await git.head(), *start) if start else {}
    await asyncio.to_thread(_keep_to_scope, changed, git, "Switching would change")
    await asyncio.to_thread(_keep_to_wall, changed, git)
    # git itself stops at a directory that holds untracked files.
    await asyncio.to_thread(_keep_untracked, changed, (), git)

    async def describe() -> str:
        files = f"These files change:\n{_statuses(changed)}" if changed else "No file changes."
        new = "" if ref in refs else "the new branch "
        return f"Switch from {await _branch(git)} to {new}{branch}. {files}"

    async def apply() -> str:
        careful = ("--quiet", "--no-guess", "--no-overwrite-ignore", "--no-recurse-submodules")
        # Tracking is written to the configuration, which nothing in the sandbox may change.
        target = [branch] if ref in refs else ["--no-track", "--create", branch, *start]
        done = await git.change("switch", *careful, *target, unmasked=changed)
        return _told(f"Now on {branch}. Changed: {listing(changed) or 'no files'}.", done)

    return Plan(f"git switch {'--create ' * args.create}{branch}", describe, apply)


async def restore(args: Restore, git: Git) -> Plan:
    specs, sides = git.pathspecs(args.paths), ["--cached"] if args.staged else []
    changed = await git.changed(*sides, specs=specs)
    paths = sorted(changed)
    if not args.staged:
        # A file that is only marked for adding has no version to go back to.
        older = [path for path in paths if changed[path] != "A"]
        paths = await asyncio.to_thread(_without_withheld, older, git)
        await asyncio.to_thread(_keep_to_wall, paths, git)
        # A directory that counts as merely modified is a submodule.
        files = [path for path in paths if changed[path] != "M"]
        await asyncio.to_thread(_keep_untracked, paths, files, git)
    if not paths:
        kind = "staged" if args.staged else "unstaged"
        raise ToolError(git.report(f"nothing to restore: no tracked file there has {kind} changes"))

    async def describe() -> str:
        what = "Unstage, keeping the files" if args.staged else "Discard for good the changes to"
        return f"{what}:\n{_lines(paths)}\n\n{await git.patch(*sides, specs=specs)}"

    async def apply() -> str:
        reset = (
            "--literal-pathspecs",
            "reset",
            "-q",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        )
        command = reset if args.staged else ("checkout-index", "-f", "-u", "-z", "--stdin")
        unmasked = () if args.staged else git.named & {*paths}
        names = await asyncio.to_thread(_names, paths, git)
        done = await git.change(*command, stdin=names, unmasked=unmasked)
        return _told(f"{'Unstaged' if args.staged else 'Restored'} {listing(paths)}.", done)

    return Plan(f"git restore {'--staged ' * args.staged}{listing(paths)}", describe, apply)


def _without_withheld(paths: Iterable[str], git: Git) -> list[str]:
    every = set(paths)
    git.left_out |= set(filter(git.withholds, every))
    return sorted(every - git.left_out)


def _keep_to_scope(paths: Iterable[str], git: Git, opening: str) -> None:
    if outside := [path for path in paths if not git.within_scope(path)]:
        raise ToolError(
            f"{opening} {listing(outside)}, outside the workspace or _allowed_dir. "
            "Leave that to a person"
        )


def _keep_to_wall(paths: Iterable[str], git: Git) -> None:
    """Checked beforehand, since git would stop halfway at the first read-only file."""
    root, judge = git.context.root, git.context.judge
    protection = git.context.sandbox.protection(git.job)

    def protected(path: str) -> bool:
        return judge.walled(path) or root.is_closed(path) or protection.covers(path)

    if refused := list(filter(protected, paths)):
        raise ToolError(
            f"that would write {listing(refused)}, which no tool may. Leave it to a person"
        )


def _keep_untracked(paths: Collection[str], files: Iterable[str], git: Git) -> None:
    """git deletes a file that stands where `paths` need a directory, and a directory that stands
    in place of one of `files`. No diff shows either."""

    def is_directory(full: str) -> bool:
        return os.path.isdir(full) and not os.path.islink(full)

    top = git.job.root.path
    above = {parent for path in paths for parent in parents(path)}.difference(paths)
    lost = [p for p in above if os.path.lexists(full := f"{top}/{p}") and not is_directory(full)]
    lost += [f"{p}/" for p in files if is_directory(full := f"{top}/{p}") and os.listdir(full)]
    if lost:
        raise ToolError(
            f"that would delete {listing(lost)}, which git does not track. Move it away first"
        )


def _new_files(paths: list[str], secrets: frozenset[str], git: Git) -> str:
    """As a patch. git's own diff passes over what it does not track."""
    root, room, parts = git.context.root, MAX_OUTPUT_BYTES // 2, list[str]()
    for path in paths[:_NEW_FILES_SHOWN]:
        full = f"{root.path}/{path}"
        if os.path.islink(full):
            parts.append(f"{shown(path)} is a link to {shown(os.readlink(full))}.\n")
        elif not os.path.isfile(full) or root.locate(path).resolved != path:
            parts.append(f"{shown(path)} is not a regular file.\n")
        elif secrets and git.is_copy([path], blob_ids(full), secrets):
            parts.append(f"{shown(path)} is a copy of a withheld file.\n")
        else:
            with open_file(root, path) as file:
                data = file.read(8192)
                data += b"" if looks_binary(data) else file.read(room)
            if looks_binary(data) or len(data) > room:
                parts.append(f"{shown(path)} is binary, or too long to show.\n")
            else:
                room -= len(data)
                parts.append(unified_diff(path, None, data))
    more = len(paths) - len(parts)
    return "".join(parts) + f"[The content of {more} more new files is not shown.]\n" * (more > 0)


async def _branch(git: Git) -> str:
    return as_text(await git.read("branch", "--show-current")).strip() or "a detached HEAD"


def _names(paths: Iterable[str], git: Git) -> bytes:
    names = (os.path.relpath(f"{git.job.root.path}/{path}", git.base) for path in paths)
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def _lines(paths: Iterable[str]) -> str:
    return "\n".join(f"  {shown(path)}" for path in paths)


def _statuses(changed: Mapping[str, str]) -> str:
    return "\n".join(f"  {status} {shown(path)}" for path, status in sorted(changed.items()))


def _told(outcome: str, done: Finished) -> str:
    return "\n".join(filter(None, (outcome, *done.notes, as_text(done.stderr[-8000:]).strip())))
