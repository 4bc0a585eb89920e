"""`native-git`: git in the sandbox, with what the envelope withholds left out."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from remit.activities.tools.files.access import AtPath
from remit.activities.tools.git import read as git_read
from remit.activities.tools.git import write as git_write
from remit.activities.tools.git.repository import TOOLSET, Git, listing
from remit.activities.tools.tool import A, Context, Output, Preview, Tool, ToolError


def _reading(
    verb: str,
    description: str,
    arguments: type[A],
    run: Callable[[A, Context], Awaitable[Output]],
    caution: Callable[[A, Context], Awaitable[str | None]] | None = None,
) -> Tool[A]:
    return Tool(TOOLSET, f"git_{verb}", description, arguments, run, "read", caution=caution)


def _changing(
    verb: str,
    description: str,
    arguments: type[A],
    plan: Callable[[A, Git], Awaitable[git_write.Plan]],
) -> Tool[A]:
    async def prepare(args: A, context: Context) -> tuple[Git, git_write.Plan]:
        git = await _writable(context)
        planned = await plan(args, git)
        if context.approved and (ceiling := context.unasked):
            if kept := sorted(filter(ceiling.withheld, git.named)):
                raise ToolError(f"the worker's ceiling withholds {listing(kept)}. Leave that out")
            if doubt := await caution(args, replace(context, judge=ceiling, approved=False)):
                raise ToolError(f"the worker's ceiling does not allow this, since {doubt}")
        return git, planned

    async def run(args: A, context: Context) -> Output:
        git, planned = await prepare(args, context)
        return Output(value=git.report(await planned.apply()))

    async def preview(args: A, context: Context) -> Preview:
        git, planned = await prepare(args, replace(context, approved=True))
        return Preview(summary=planned.summary, text=git.report(await planned.describe()).rstrip())

    async def caution(args: A, context: Context) -> str | None:
        """Hooks and filters may run the workspace's own code, with the history in reach."""
        if context.approved:
            return None
        git = await _writable(context)
        hooked = verb == "commit" and _has_hooks(git.workspace.hooks(git.repository))
        if hooked or git.filters - {"filter.lfs"}:
            for held in (await context.sandbox.secretive(git.job, await git.find())).values():
                return f"its {'hooks' if hooked else 'filters'} can read a history that {held}"
        return None

    name = f"git_{verb}"
    return Tool(
        TOOLSET, name, description, arguments, run, "effect", caution=caution, preview=preview
    )


async def _writable(context: Context) -> Git:
    if context.judge.read_only:
        raise ToolError("the envelope denies every write, so git cannot change anything")
    return await Git.open(context)


def _has_hooks(directory: str) -> bool:
    return os.path.isdir(directory) and not all(
        n.endswith(".sample") for n in os.listdir(directory)
    )


TOOLS: tuple[Tool[Any], ...] = (
    _reading(
        "status",
        "Show the branch, and which files are staged, changed or untracked.",
        git_read.Nothing,
        git_read.status,
    ),
    _reading(
        "diff",
        "Show how tracked files differ from HEAD, staged or not. Untracked files are not shown.",
        git_read.Diff,
        git_read.diff,
        git_read.ask_for_path,
    ),
    _reading("log", "List recent commits, newest first.", git_read.Log, git_read.log),
    _reading(
        "show",
        "Show a commit with its diff, or a file as it was in a commit.",
        git_read.Show,
        git_read.show,
        git_read.ask_for_ref,
    ),
    _reading(
        "branch_list",
        "List local and remote branches. A star marks the current one.",
        git_read.Nothing,
        git_read.branch_list,
    ),
    _reading(
        "blame",
        "Show the commit that last changed each line of a file.",
        AtPath,
        git_read.blame,
        git_read.ask_for_path,
    ),
    _changing("add", "Stage new, changed and deleted files.", git_write.Paths, git_write.add),
    _changing("commit", "Commit what is staged.", git_write.Commit, git_write.commit),
    _changing(
        "checkout_branch",
        "Switch to a branch, or create one. Uncommitted changes are kept.",
        git_write.Checkout,
        git_write.checkout_branch,
    ),
    _changing(
        "restore",
        "Discard the unstaged changes to files, or unstage files.",
        git_write.Restore,
        git_write.restore,
    ),
)
