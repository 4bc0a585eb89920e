"""`write_file`, `edit_file` and `sed`: one path from a read version to the next."""

import errno
import hashlib
import os
import secrets
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pydantic import Field

from remit.activities.sandbox.job import Job
from remit.activities.sandbox.protection import has_sealed_name
from remit.activities.tools.files.access import (
    FILES,
    AtPath,
    Missing,
    admit,
    check_range,
    file_settings,
    open_file,
    shown,
    withheld,
)
from remit.activities.tools.files.diff import unified_diff
from remit.activities.tools.files.edit import Replacement, check_size, replace, rewrite
from remit.activities.tools.files.thread import in_thread
from remit.activities.tools.tool import Context, Output, Preview, Seen, ToolError
from remit.policies.containment import Root, sync_directory

_RENAMING = threading.Lock()


class WriteFile(AtPath):
    content: str
    """The whole text of the file."""


class EditFile(AtPath):
    old_string: str = Field(min_length=1)
    """The exact text to replace. It must occur once, unless replace_all is set."""
    new_string: str
    replace_all: bool = False


class Sed(AtPath):
    pattern: str = Field(min_length=1)
    """Literal text, not a regular expression."""
    replacement: str
    all: bool = False
    """Replace every match. Otherwise there must be exactly one."""
    expect_replacements: int | None = Field(None, ge=0)
    """Replace every match, but only if there are exactly this many."""
    start_line: int | None = Field(None, ge=0)
    """The first line to look in, counted from 1."""
    end_line: int | None = Field(None, ge=0)
    """The last line to look in."""


Change = WriteFile | EditFile | Sed


class _Plan(NamedTuple):
    before: bytes | None
    status: os.stat_result | None
    after: bytes
    whole: bool
    """Whether the mission knows all of `after`."""
    extent: str


def screen_change(args: Change, context: Context) -> None:
    """The part that needs no search of the workspace. The plan checks the rest."""
    admit(args.path, context.root, file_settings(context, FILES))
    _refuse(args.path, context.root, has_sealed_name)


def _refuse(path: str, root: Root, protected: Callable[[str], bool]) -> None:
    if any(protected(form) for form in root.locate(path) if not form.startswith("/")):
        raise ToolError(
            f"{path} is part of .git, git's hooks or configuration, .remit or remit's programs, "
            "which no tool may change"
        )


async def preview_change(args: Change, context: Context) -> Preview:
    written, resolved = context.root.locate(args.path)
    seen = await context.last_seen(resolved)
    # Whoever answers may be an agent, so a withheld file shows no more than what changes.
    context_lines = 0 if withheld(args.path, context) else 3

    def work(stop: threading.Event) -> Preview:
        plan = _plan(args, context, seen)
        verb = "create" if plan.before is None else "change"
        link = "" if written == resolved else f", which leads to {shown(resolved)}"
        return Preview(
            summary=f"{verb} {shown(written)}{link} ({plan.extent})",
            text=unified_diff(resolved, plan.before, plan.after, context_lines),
        )

    return await in_thread(work)


async def change_file(args: Change, context: Context) -> Output:
    resolved = context.root.contain(args.path)
    seen = await context.last_seen(resolved)

    def work(stop: threading.Event) -> Output:
        plan = _plan(args, context, seen)
        if plan.after != plan.before and not stop.is_set():
            _store(context.root, args.path, plan)
        verb = "Created" if plan.before is None else "Changed"
        return Output(
            value=f"{verb} {shown(resolved)} ({plan.extent})",
            seen=Seen(path=resolved, sha256=_digest(plan.after), whole=plan.whole),
        )

    return await in_thread(work)


def _plan(args: Change, context: Context, seen: Seen | None) -> _Plan:
    path = args.path
    if path.endswith(("/", "/.")):
        raise ToolError(f"{path} names a directory. Name a file")
    job = Job((), context.root, context.judge, context.search_path)
    _refuse(path, context.root, context.sandbox.protection(job).covers)
    # Until the version is known to have been read, no message may depend on the content.
    try:
        file = open_file(context.root, path)
    except Missing:
        if not isinstance(args, WriteFile):
            raise
        after = rewrite(b"", args.content)
        return _Plan(None, None, after, True, f"{len(after)} bytes")
    with file:
        status = os.fstat(file.fileno())
        check_size(status.st_size)
        before = file.read(status.st_size)
    if not status.st_mode & 0o222:
        raise ToolError(f"{path} is read-only. Make it writable first, if it is meant to change")
    if seen is None:
        raise ToolError(f"{path} exists and has not been read. Read it with read_file first")
    if seen.sha256 != _digest(before):
        raise ToolError(f"{path} has changed since it was read. Read it again first")
    if not seen.whole and withheld(path, context):
        raise ToolError(f"{path} is withheld and was read only in part. Read all of it first")
    if isinstance(args, WriteFile):
        if not seen.whole:
            raise ToolError(
                f"only part of {path} has been read, and write_file replaces all of it."
                " Read it whole in one call, or use edit_file"
            )
        after = rewrite(before, args.content)
        return _Plan(before, status, after, True, f"{len(after)} bytes")
    after, count = replace(before, _replacement(args))
    return _Plan(before, status, after, seen.whole, f"{count} replacement{'s' * (count > 1)}")


def _replacement(args: EditFile | Sed) -> Replacement:
    if isinstance(args, EditFile):
        names = ("old_string", "replace_all")
        return Replacement(args.old_string, args.new_string, args.replace_all, names)
    check_range(args.start_line, args.end_line)
    narrowing = (args.expect_replacements, args.start_line, args.end_line)
    return Replacement(args.pattern, args.replacement, args.all, ("pattern", "all"), *narrowing)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _store(root: Root, path: str, plan: _Plan) -> None:
    """A reader, or a crash, finds the old file or the new one and never a part of either."""
    draft = f".remit-{secrets.token_hex(8)}.tmp"
    with root.parent(path, create=plan.status is None) as (directory, name):
        descriptor, named = _open_draft(directory, draft, 0o600 if plan.status else 0o666)
        try:
            with open(descriptor, "wb") as file:
                file.write(plan.after)
                file.flush()
                if plan.status:
                    _inherit(descriptor, plan.status)
                os.fsync(descriptor)
                with _RENAMING:
                    if _version(_status(directory, name)) != _version(plan.status):
                        raise ToolError(f"{path} changed while it was being written. Read it again")
                    if not named:
                        os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=directory)
                    os.rename(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=directory)
            raise
        sync_directory(directory)


def _open_draft(directory: int, draft: str, mode: int) -> tuple[int, bool]:
    """With no name where the file system allows it: no mask would cover what a kill left."""
    try:
        return os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=directory), False
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
    return os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=directory), True


def _inherit(descriptor: int, status: os.stat_result) -> None:
    for owner in (status.st_uid, -1):  # only root may give a file away; others keep its group
        with suppress(OSError):
            os.fchown(descriptor, owner, status.st_gid)
            break
    # New code must not inherit the right to run as someone else.
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))


def _status(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=directory)
    except FileNotFoundError:
        return None


def _version(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None
