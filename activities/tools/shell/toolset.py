"""`local_shell`: runs a command in the sandbox."""

import asyncio
import os
import re
import shlex
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict

from remit.activities.sandbox.history import blob_ids
from remit.activities.sandbox.job import Finished, Job
from remit.activities.sandbox.launch import check_words
from remit.activities.sandbox.network import ANY_PUBLIC
from remit.activities.sandbox.paths import in_packages
from remit.activities.sandbox.repositories import Repository
from remit.activities.sandbox.survey import Sign
from remit.activities.sandbox.workspace import Findings
from remit.activities.tools.files.access import as_text, shown
from remit.activities.tools.git.repository import listing
from remit.activities.tools.shell.screen import TOOLSET, screen_programs
from remit.activities.tools.shell.text import CommandText
from remit.activities.tools.tool import (
    MAX_OUTPUT_BYTES,
    Arguments,
    Context,
    Output,
    Preview,
    Tool,
    ToolError,
)
from remit.policies.containment import Escape, under
from remit.policies.durations import format_duration, parse_duration
from remit.policies.judge import Judge
from remit.policies.trust import resolve
from remit.policies.verdicts import Action

MAX_TIMEOUT = "24h"
STREAM_BYTES = MAX_OUTPUT_BYTES // 2
_MASKS_LISTED = 20
_OFFLINE = re.compile(
    rb"(?i)name resolution|resolve host|EAI_AGAIN|network is unreachable|dial [tu]"
)
_BLOCKED = (b"Read-only file system", b"read-only file system", b"resource busy")
_SHELL_WORD = re.compile(r"[*$]|^[~|&<>]")

# A directory that merely looks like a repository could name a program for git to run.
_NO_PROGRAMS = {
    "GIT_CONFIG_PARAMETERS": "'safe.bareRepository=explicit' 'core.fsmonitor=false' "
    "'core.hooksPath=/dev/null' 'filter.lfs.clean=' 'filter.lfs.process=' 'filter.lfs.required='"
}


class Command(Arguments):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str
    """A program, with or without its arguments. With `shell`, a bash command line."""
    args: list[str] | str = ""
    """More arguments. A string is split as a shell would split it."""
    cwd: str = "."
    """Relative to the workspace."""
    timeout: str = "10m"
    """Such as 90s or 1h."""
    shell: bool = False
    """Run it through bash. Needed for pipes, &&, redirects, globs and variables."""
    stdin: str = ""


async def run(args: Command, context: Context) -> Output:
    seconds, job = _seconds(args.timeout), await _job(args, context)
    stdin = args.stdin.encode(errors="replace")
    done = await context.sandbox.run(job, timeout=seconds, stdin=stdin, limit=STREAM_BYTES)
    error = f"exit status {done.exit_code}" if done.exit_code else ""
    if done.timed_out:
        error = f"timed out after {format_duration(seconds)}. Pass a longer timeout if it needs one"
    result: dict[str, Any] = {
        "exit_code": done.exit_code,
        "success": not error,
        "error": error,
        "duration_seconds": round(done.seconds, 3),
    }
    # Ahead of the output, whose end may be cut to fit the model's window.
    if notes := _notes(args, job, done, context.write_run):
        result["notes"] = notes
    return Output(value=result | {"stdout": as_text(done.stdout), "stderr": as_text(done.stderr)})


async def preview(args: Command, context: Context) -> Preview:
    seconds, job = _seconds(args.timeout), await _job(args, replace(context, approved=True))
    line = job.argv[2] if args.shell else shlex.join(job.argv)
    facts = [
        f"Run {'by bash' if args.shell else 'with no shell'} in {shown(job.cwd)}, "
        f"for at most {format_duration(seconds)}.",
        f"Network: {_network(job)}.",
    ]
    if own := sorted(path for path in job.shown if not in_packages(path)):
        facts.append(f"It can read these withheld files: {', '.join(map(shown, own))}.")
    if packaged := job.shown.difference(own):
        facts.append(f"It can read these files of installed packages: {listing(packaged)}.")
    secretive = await context.sandbox.secretive(job, await _find(job, context))
    for repository, held in secretive.items():
        if not job.reads_history:
            facts.append(f"The worker's ceiling hides {_history_of(repository, job)} from it.")
            continue
        facts.append(f"It can read {_history_of(repository, job)}, which {held}.")
        paths = (os.path.relpath(f"{repository.top}/{name}", job.root.path) for name in held.paths)
        if denied := [path for path in paths if job.judge.withheld(path) is Action.DENY]:
            facts.append(f"That opens what git has of files that are denied: {listing(denied)}.")
    if context.judge.read_only:
        facts.append("The workspace is read-only.")
    # The facts come first, so that nothing in the command can pass for one.
    parts = ["\n".join(facts), f"Command:\n{line}", args.stdin and f"Standard input:\n{args.stdin}"]
    return Preview(summary=" ".join(line[:1000].split()), text="\n\n".join(filter(None, parts)))


async def caution(args: Command, context: Context) -> str | None:
    text = CommandText(args.model_dump())
    if context.approved or not text.runs_git:
        return None
    if (job := await _job(args, context)).reads_history:
        return None
    if context.unasked and await _hides_history(context.unasked, job, context):
        return None  # no answer would open it
    found = await _find(job, context)
    for repository, held in (await context.sandbox.secretive(job, found)).items():
        top = repository.top
        apart = repository != found.own and repository.git_dir == f"{top}/.git"
        entered = under(f"{job.root.path}/{job.cwd}", top) or os.path.basename(top) in text.whole
        if entered or not apart:
            return f"git can read {_history_of(repository, job)}, which {held}"
    return None


def screen(args: Command, context: Context) -> None:
    screen_programs(args.model_dump(), context)


async def _job(args: Command, context: Context) -> Job:
    context.sandbox.require()
    text, approved = CommandText(args.model_dump()), context.approved
    written = text.argv()  # also where the verdict has its own, for what it says of a mistake
    argv = context.argv or written
    check_words(argv)
    hosts = [listed or (("*",) if approved else ()) for listed in context.judge.hosts]
    hosts = hosts or list(ANY_PUBLIC if approved else ())
    job = Job(
        argv,
        context.root,
        context.judge,
        context.search_path,
        cwd=_directory(args.cwd, context),
        hosts=() if context.write_run else hosts,
        reads_history=approved,
        writes_git=not context.write_run and (approved or text.only_changes_git),
    )
    if ceiling := context.unasked if approved else None:
        job = await _held_to(ceiling, job, text, context)
    if not job.reads_history and text.only_lists and await _runs_only_git(job, context):
        ceiling = None  # it needs no approval for this
        job = replace(job, reads_history=True, env=_NO_PROGRAMS)
    if not job.reads_history or not context.judge.hosts:
        return job
    opened = await _unmasked(text, job, context)
    kept = {path for path in opened if ceiling and ceiling.withheld(path.rstrip("/"))}
    return replace(job, shown=opened - kept)


async def _held_to(ceiling: Judge, job: Job, text: CommandText, context: Context) -> Job:
    """Takes back what an approval opened and the ceiling keeps shut."""
    found = await _find(job, context)
    git_dirs = (os.path.relpath(path, job.root.path) for path in found.paths(Sign.GIT_DIRECTORY))
    walled = any(map(ceiling.walled_tree, (".git", *git_dirs)))
    return replace(
        job,
        hosts=(*job.hosts, *ceiling.hosts) if job.hosts else (),
        reads_history=not await _hides_history(ceiling, job, context),
        writes_git=job.writes_git and (text.only_changes_git or not walled),
    )


async def _hides_history(ceiling: Judge, job: Job, context: Context) -> bool:
    alone = replace(job, judge=ceiling)
    return bool(await context.sandbox.secretive(alone, await _find(alone, context)))


async def _runs_only_git(job: Job, context: Context) -> bool:
    """Neither git, nor bash, nor a filter that git would run, can be the workspace's own code."""
    found, path = await _find(job, context), context.search_path
    filters = {key.rpartition(".")[0] for key in found.config.values if key.startswith("filter.")}
    if filters - {"filter.lfs"} or set(found.repositories) - {found.own}:
        return False
    programs = (resolve(name, path) for name in ("git", "bash"))
    return all(part.startswith("/") for part in path.split(":")) and all(
        one and not any(under(form, job.root.path) for form in one) for one in programs
    )


async def _unmasked(text: CommandText, job: Job, context: Context) -> frozenset[str]:
    """Of the withheld files, those that this approval covers."""
    found, workspace = await _find(job, context), job.root.path
    asked = {mark.path for mark in found.marks if mark.sign is Sign.ASKS and not mark.is_dir}
    unchanged: dict[str, str] = {}
    if text.runs_git:
        # git stops at a tracked file that it cannot read, and has this very content anyway.
        for repository, held in (await context.sandbox.secretive(job, found)).items():
            unchanged |= {f"{repository.top}/{name}": blob for name, blob in held.indexed.items()}

    def is_stored(path: str) -> bool:
        return path in unchanged and unchanged[path] in blob_ids(path)

    def covered() -> frozenset[str]:
        named = text.names_among(asked, os.path.join(workspace, job.cwd))
        named |= {os.path.realpath(path) for path in named}
        inside = (os.path.relpath(path, workspace) for path in named if under(path, workspace))
        paths = {path for path in inside if job.judge.withheld(path) < Action.DENY}
        for mark in (mark for mark in found.marks if mark.sign in (Sign.ASKS, Sign.DENIED)):
            path = mark.path[len(workspace) + 1 :]
            if mark.sign is Sign.ASKS and in_packages(path):
                opens = True  # else they could be neither replaced nor removed
            elif mark.sign is Sign.DENIED and mark.is_dir:  # its files have no masks of their own
                tracked = any(under(name, mark.path) for name in unchanged)
                files = (f"{at}/{name}" for at, _, names in os.walk(mark.path) for name in names)
                opens = tracked and all(map(is_stored, files))
            else:
                opens = is_stored(mark.path)
            if opens:
                paths.add(path + "/" * mark.is_dir)
        return frozenset(paths)

    return await asyncio.to_thread(covered)


async def _find(job: Job, context: Context) -> Findings:
    return await asyncio.to_thread(context.sandbox.workspace(job).find)


def _directory(cwd: str, context: Context) -> str:
    try:
        resolved = context.root.contain(cwd or ".")
    except Escape as escape:
        raise ToolError(f"cwd: {escape}") from None
    if not os.path.isdir(os.path.join(context.root.path, resolved)):
        raise ToolError(
            f"cwd: {shown(cwd)} is not a directory. Paths are relative to the workspace"
        )
    if resolved != "." and context.judge.withheld_tree(resolved):
        raise ToolError(f"cwd: the envelope withholds {shown(cwd)}. Run it from another directory")
    return resolved


def _seconds(timeout: str) -> float:
    text = timeout.strip() or "10m"
    try:
        seconds = parse_duration(f"{text}s" if text[-1].isdigit() else text)
    except ValueError as error:
        raise ToolError(f"timeout: {error}") from None
    if not 0 < seconds <= parse_duration(MAX_TIMEOUT):
        raise ToolError(f"timeout: {text} is not between 1ms and {MAX_TIMEOUT}. Write it like 90s")
    return seconds


def _network(job: Job) -> str:
    if not job.online:
        return "none"
    narrowing = [", ".join(listed) for listed in job.hosts if tuple(listed) != ("*",)]
    return " and also within ".join(dict.fromkeys(narrowing)) or "any public host"


def _history_of(repository: Repository, job: Job) -> str:
    top = os.path.relpath(repository.top, job.root.path)
    return "this repository's history" if top == "." else f"the history of {shown(top)}"


def _notes(args: Command, job: Job, done: Finished, write_run: bool) -> list[str]:
    notes = []
    if done.masked:
        names = ", ".join(map(shown, done.masked[:_MASKS_LISTED]))
        more = len(done.masked) - _MASKS_LISTED
        names += f" and {more} more" if more > 0 else ""
        notes.append(f"Masked, so unreadable to this command: {names}.")
    notes += done.notes
    if done.cut:
        notes.append(
            f"Output past {STREAM_BYTES >> 20} MiB was cut from the middle. "
            "Send it to a file, and search that."
        )
    # git often carries on past such a path, and a pipe hides the exit code.
    if any(words in said for words in _BLOCKED for said in (done.stderr, done.stdout[-4000:])):
        notes.append(
            "The sandbox keeps some paths from changing: all outside the workspace and /tmp, "
            "what is masked or denied, git's hooks and config, and .remit. "
            "The command may have done only part of its work."
        )
    if done.exit_code and not done.timed_out:
        said = done.stderr[-4000:]
        if not job.online and _OFFLINE.search(said):
            why = (
                "in a write run none has"
                if write_run
                else "only an approved one, or listed hosts, do"
            )
            notes.append(f"This command had no network: {why}.")
        if not args.shell and any(_SHELL_WORD.search(word) for word in job.argv[:100]):
            notes.append("No shell saw this. For globs, variables or pipes, pass shell: true.")
    return notes


TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        toolset=TOOLSET,
        name="local_shell",
        description=(
            "Run a command in a sandbox that holds the workspace, and return its exit code and "
            "output. Only changes to the workspace last: each call has a fresh home and /tmp, "
            "and no background process outlives it."
        ),
        arguments=Command,
        run=run,
        kind="effect",
        screen=screen,
        caution=caution,
        preview=preview,
    ),
)
