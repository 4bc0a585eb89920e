"""What to mask in a directory that a job may read beyond its workspace."""

import os
from collections.abc import Collection
from pathlib import Path

from remit.activities.sandbox.mounts import Kind, Mount
from remit.activities.sandbox.paths import in_packages, parents
from remit.activities.sandbox.stamps import Watch
from remit.policies.containment import under
from remit.policies.judge import Judge
from remit.policies.verdicts import Action


def masks_in(top: str, judge: Judge, apart: Collection[str], watch: Watch) -> set[Mount]:
    """The directories in `apart` have rules of their own."""
    # The user chose to show `top`, so only what is withheld more strictly than the rest counts.
    usual, usual_inside = judge.withheld(f"{top}/\x01"), judge.withheld("\x01/\x01")

    def withheld(path: str, is_dir: bool) -> bool:
        """By its real name, or as it would be if `top` were the workspace."""
        ask, name = judge.withheld_tree if is_dir else judge.withheld, path[len(top) + 1 :]
        least = Action.APPROVE if in_packages(name) else Action.ALLOW
        return ask(path) > max(usual, least) or ask(name) > max(usual_inside, least)

    hidden, pending = set[str](), [top]
    while pending:
        watch.add(directory := pending.pop())
        try:
            entries = [entry for entry in os.scandir(directory) if entry.path not in apart]
        except OSError:
            hidden.add(directory)  # anything might be in it
            continue
        for entry in entries:
            is_dir = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
            if withheld(entry.path, is_dir):
                hidden.add(os.path.realpath(entry.path))
            elif entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif not entry.is_symlink() and not entry.is_file() and Path(entry.path).is_socket():
                hidden.add(entry.path)
    return {
        Mount(path, Kind.HIDE_TREE if os.path.isdir(path) else Kind.HIDE_FILE)
        for path in hidden
        if under(path, top) and os.path.exists(path) and hidden.isdisjoint(parents(path))
        if not any(under(path, other) for other in apart if under(other, top))
    }
