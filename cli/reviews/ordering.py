"""Reads and vets a write run, without writing to the user's repository."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from remit.activities.worktrees.git import Git, GitError
from remit.cli.orders import Options, Order, order_for, resolve_workspace
from remit.definitions.config import read_config
from remit.definitions.drivers import driver
from remit.definitions.external import ExternalAgent
from remit.definitions.lookup import Library, NamedEnvelope
from remit.definitions.write_envelopes import BOUNDS, allowing_edits, in_worktree
from remit.definitions.writes import WriteRun
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home


def write_order(
    home: Home, options: Options, setup: str, registered: Sequence[ExternalAgent] = ()
) -> Order:
    name, task = options.target or "", options.intent or ""
    if not task.strip():
        raise Invalid("--task is empty. Say what the agent should do, in quotes.")
    here = resolve_workspace(home, options.workspace)
    top, writes = _start(here, setup)
    # The nearest directory with agents or envelopes of its own.
    way = [path for path in (here, *here.parents) if path.is_relative_to(top)]
    homes = (path for path in way if any(map(os.path.isdir, _shelves(path))))
    library = Library(home.path, next(homes, top), registered, unstated="auto_edit")
    agent = driver(name, read_config(home.path)) or library.agent(name)
    # Without its envelope, no compiled copy of the agent is written into the checkout.
    order = order_for(agent.model_copy(update={"envelope": None}), library, options, task)

    def moved(named: NamedEnvelope) -> NamedEnvelope:
        return in_worktree(named, top, {here, library.workspace})

    leaves = {leaf: moved(named) for leaf, named in agent.task_envelopes.items()}
    own = {"envelope": agent.envelope and moved(agent.envelope), "task_envelopes": leaves}
    envelope = order.envelope and moved(order.envelope)
    if envelope and options.policy is None:
        envelope = allowing_edits(envelope)
    where = (
        f"\n\nThis task was given in the directory {here.relative_to(top)}. "
        "Your workspace is the whole repository, and paths are relative to its top."
    )
    return replace(
        order,
        agent=agent.model_copy(update=own),
        envelope=envelope,
        input=task + where * (here != top),
        workspace=str(top),
        bounds=(BOUNDS,),
        writes=writes,
    )


def _start(here: Path, setup: str) -> tuple[Path, WriteRun]:
    if not (program := shutil.which("git")):
        raise Invalid("a write run needs git. Install it.")
    git = Git.of_user(program, str(here))
    try:
        top = Path(git.line("rev-parse", "--show-toplevel")).resolve()
        base = git.line("rev-parse", "--verify", "--quiet", "HEAD^{commit}", lenient=True)
        if not base:
            raise Invalid(f"{top} has no commit to start from. Commit something first.")
        # A filter would run here, and LFS's writes into the repository.
        filters = git.names(
            "config", "-z", "--name-only", "--get-regexp", r"^filter\.", lenient=True
        )
        blanks = [word for key in filters for word in ("-c", f"{key}=")]
        options = ("--porcelain", "-z", "--no-renames", "-unormal", "--ignore-submodules=dirty")
        dirty = git.names(*blanks, "status", *options)
    except GitError as error:
        raise Invalid(f"a write run starts in a git checkout, and git says: {error}") from None
    return top, WriteRun(base=base, setup=setup.strip(), uncommitted=len(dirty))


def _shelves(directory: Path) -> tuple[Path, Path]:
    return directory / ".remit", directory / ".claude/agents"
