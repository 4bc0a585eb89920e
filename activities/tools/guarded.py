"""Keeps commands and git tools from the files whose approvers have not approved them."""

import asyncio
import os
from dataclasses import replace
from typing import Any

from remit.activities.sandbox.job import Job
from remit.activities.tools.tool import Arguments, Context, Tool
from remit.policies.approvers import together
from remit.policies.verdicts import Action, Call, Verdict

# The file tools name their one path, so their verdict has its approvers already.
_SANDBOXED = ("local_shell", "native-git")


async def with_guards(
    tool: Tool[Any], args: Arguments, call: Call, verdict: Verdict, context: Context
) -> Verdict:
    """An ask also takes the approvers of what its approval would open, and no mask can hold."""
    judge = context.judge
    acts = tool.toolset in _SANDBOXED and tool.kind == "effect"
    if not (judge.guarded and acts and verdict.action is Action.APPROVE):
        return verdict
    needs = together(verdict.needs, judge.needs_of_every_file(call))
    if judge.needs_of_reading(None) and await _opens_history(tool, args, context):
        needs = together(needs, judge.needs_of_reading(await _in_history(context)))
    return verdict.model_copy(update={"needs": needs})


def confined(context: Context, call: Call, verdict: Verdict) -> Context:
    """A guarded path counts as denied, unless this call's ask takes its approvers."""
    if call.toolset not in _SANDBOXED:
        return context
    needs = verdict.needs if verdict.action is Action.APPROVE else ()
    return replace(context, judge=context.judge.approved_by(needs))


async def _opens_history(tool: Tool[Any], args: Arguments, context: Context) -> bool:
    """A git tool opens it only to hooks and filters, which is what it cautions of."""
    return tool.toolset == "local_shell" or bool(tool.caution and await tool.caution(args, context))


async def _in_history(context: Context) -> list[str] | None:
    """The withheld paths that git has. None if that cannot be told."""
    sandbox, top = context.sandbox, context.root.path
    job = Job((), context.root, context.judge, context.search_path)
    found = await asyncio.to_thread(sandbox.workspace(job).find)
    secretive = await sandbox.secretive(job, found)
    if any(held.doubt for held in secretive.values()):
        return None
    return [
        os.path.join(repository.top, name).removeprefix(f"{top}/")
        for repository, held in secretive.items()
        for name in held.paths
    ]
