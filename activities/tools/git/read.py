"""The git tools that change nothing."""

import asyncio
import os
import re
from datetime import UTC, datetime

from pydantic import Field

from remit.activities.sandbox.paths import unescaped
from remit.activities.tools.files.access import AtPath, as_text, looks_binary, shown
from remit.activities.tools.git.repository import Git
from remit.activities.tools.tool import Arguments, Context, Output, ToolError
from remit.policies.verdicts import Action

_LOG = ("log", "--no-color", "--no-show-signature", "--no-notes", "--no-patch", "--encoding=UTF-8")
_REVISION_AND_PATH = re.compile(r"((?>(?:\{[^}]*+\}|[^:])*)):(.*)", re.DOTALL)


class Nothing(Arguments):
    pass


class Diff(Arguments):
    path: str = ""
    """Only this file or directory."""


class Log(Diff):
    n: int = Field(20, ge=1, le=1000)
    """How many commits."""


class Show(Arguments):
    ref: str
    """A commit, branch or tag; or `ref:path` for a file as it was there."""


async def status(_: Nothing, context: Context) -> Output:
    git = await Git.open(context)
    options = (
        "--porcelain",
        "-z",
        "--branch",
        "--ignore-submodules=dirty",
        "--untracked-files=normal",
    )
    said = await git.read("status", *options, "--", *git.pathspecs())
    branch, *lines = await asyncio.to_thread(_status_lines, said, git)
    clean = "No other changes." if git.left_out else "The working tree is clean."
    return Output(value=git.report("\n".join([branch, *(lines or [clean])])))


def _status_lines(said: bytes, git: Git) -> list[str]:
    rows = iter(os.fsdecode(said).split("\0")[:-1])
    lines = [shown(next(rows))]
    for row in rows:
        code = row[:2]
        names = [next(rows), row[3:]] if "R" in code or "C" in code else [row[3:]]
        paths = [git.path_of(name, git.repository.top) for name in names]
        is_dir = row.endswith("/")
        if any(map(git.withholds, paths)) if not is_dir else _withholds_tree(paths[0], git):
            git.left_out.update(paths)
        else:
            lines.append(f"{code} {' -> '.join(map(shown, paths))}{'/' * is_dir}")
    return lines


def _withholds_tree(path: str, git: Git) -> bool:
    return bool(git.context.judge.withheld_tree(path)) or git.context.root.is_closed(path)


async def diff(args: Diff, context: Context) -> Output:
    git = await Git.open(context)
    specs = git.pathspecs(filter(None, [args.path]))
    patch = await git.patch(await git.head(), specs=specs)
    return Output(value=git.report(patch or "No tracked file differs from HEAD."))


async def log(args: Log, context: Context) -> Output:
    git = await Git.open(context)
    narrowed = args.path or git.scope != git.repository.top
    specs = git.pathspecs(filter(None, [args.path])) if narrowed else []
    if not await git.lookup("HEAD^{commit}"):
        return Output(value="There are no commits yet.")
    style = ("--date=short", "--format=%h %ad %an: %s", f"--max-count={args.n}")
    said = await git.read(*_LOG, *style, "HEAD", "--", *specs)
    return Output(value=as_text(said) or "No commit touches that path.")


async def show(args: Show, context: Context) -> Output:
    git = await Git.open(context)
    if parts := _REVISION_AND_PATH.fullmatch(args.ref):
        commit = await _commit(parts[1], git) if parts[1] else ":0"
        return Output(value=await _show_file(commit, parts[2] or ".", git))
    commit = await _commit(args.ref, git)
    style = "--format=%P%ncommit %H%nAuthor: %an <%ae>%nDate:   %aI%n%n%w(0,4,4)%B"
    said = as_text(await git.read(*_LOG, style, "--max-count=1", commit, "--"))
    parents, _, heading = said.partition("\n")
    before = parents.partition(" ")[0] or await git.empty_tree()
    patch = await git.patch(before, commit, specs=git.pathspecs())
    return Output(value=git.report(f"{heading.rstrip()}\n\n{patch}"))


async def _commit(revision: str, git: Git) -> str:
    """Only commits: a blob or a tree has no path by which it could be judged."""
    match await git.lookup(f"{revision.strip()}^{{commit}}"):
        case (found, "commit"):
            return found
    raise ToolError(
        f"{shown(revision[:200])} is not a commit. Give a branch, a tag or a commit's id, "
        "or ref:path for a file"
    )


async def _show_file(commit: str, written: str, git: Git) -> str:
    name = git.name_of(written)
    path = git.path_of(name)
    from_top = os.path.relpath(os.path.join(git.base, name), git.repository.top)
    match await git.lookup(f"{commit}:{'' if from_top == '.' else from_top}"):
        case (tree, "tree"):
            said = await git.read("ls-tree", "-z", "--full-tree", tree)
            rows = (row.partition("\t") for row in os.fsdecode(said).split("\0")[:-1])
            lines = []
            for about, _, entry in rows:
                inner, is_dir = git.path_of(f"{name}/{entry}"), " tree " in about
                if _withholds_tree(inner, git) if is_dir else git.withholds(inner):
                    git.left_out.add(inner)
                else:
                    lines.append(shown(entry) + "/" * is_dir)
            return git.report("\n".join(lines))
        case (blob, "blob"):
            if git.withholds(path) or git.is_copy([path], [blob], (await git.held()).blobs):
                raise _withheld(path)
            data = await git.read("cat-file", "blob", blob)
            return f"A binary file of {len(data)} bytes." if looks_binary(data) else as_text(data)
    raise ToolError(f"{shown(path)} is not in that commit. Paths are relative to the workspace")


async def branch_list(_: Nothing, context: Context) -> Output:
    git = await Git.open(context)
    style = "--format=%(HEAD) %(refname:short) %(objectname:short) %(contents:subject)"
    said = await git.read("for-each-ref", style, "refs/heads", "refs/remotes")
    return Output(value=as_text(said) or "There are no branches yet.")


async def blame(args: AtPath, context: Context) -> Output:
    git = await Git.open(context)
    name = git.name_of(args.path)
    if git.withholds(git.path_of(name)):
        raise _withheld(args.path)
    directory = context.root.locate(os.path.dirname(git.path_of(name)))
    if directory.written != directory.resolved:
        raise ToolError(f"{shown(args.path)} lies beyond a link. Give the file's real path")
    said = await git.read("blame", "--porcelain", "--no-textconv", "--no-progress", "--", name)
    return Output(value=git.report(await asyncio.to_thread(_blame_lines, said, git)))


def _blame_lines(said: bytes, git: Git) -> str:
    """Blame follows renames, so a line may come from a file that is withheld."""
    commits: dict[bytes, dict[bytes, bytes]] = {}
    lines: list[str] = []
    commit = b""
    for row in said.split(b"\n")[:-1]:
        key, _, value = row.partition(b" ")
        if not commit:
            commit, about = key, commits.setdefault(key, {})
        elif not row.startswith(b"\t"):
            about[key] = value
        else:
            origin = git.path_of(
                unescaped(about[b"filename"].removeprefix(b'"').removesuffix(b'"')),
                git.repository.top,
            )
            text = as_text(row[1:])
            if git.withholds(origin):
                git.left_out.add(origin)
                text = "[left out]"
            day = datetime.fromtimestamp(min(int(about[b"author-time"]), 1 << 37), UTC).date()
            author = as_text(about[b"author"])
            lines.append(f"{commit[:8].decode()} {day} {author} {len(lines) + 1}: {text}")
            commit = b""
    return "\n".join(lines)


def _withheld(path: str) -> ToolError:
    return ToolError(f"the envelope withholds what {shown(path)} holds. Do without it")


def ask_for(path: str, context: Context) -> str | None:
    """An envelope that allows a git tool does not thereby hand over what `read_file` asks for."""
    if path and not context.approved:
        written = context.root.locate(path).written
        if written != "." and context.judge.withheld(written) is Action.APPROVE:
            return f"the envelope asks before {shown(path)} is read"
    return None


async def ask_for_path(args: Diff | AtPath, context: Context) -> str | None:
    return ask_for(args.path, context)


async def ask_for_ref(args: Show, context: Context) -> str | None:
    parts = _REVISION_AND_PATH.fullmatch(args.ref)
    return ask_for(parts[2], context) if parts else None
