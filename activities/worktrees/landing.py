"""Turns a patch into one commit on a new branch. All that it changes is objects and that ref."""

import tempfile
from pathlib import Path

from remit.activities.worktrees.git import Git, GitError
from remit.store.reviews import Review

_SUBJECT = 72
NOBODY = "remit <remit@localhost>"
"""Who commits where git has no identity."""


class BranchExists(Exception):
    pass


def check(user: Git, review: Review) -> str:
    """Raises what is in a landing's way. Returns the commit of one that was interrupted."""
    if commit := landed_already(user, review):
        return commit
    ref = f"refs/heads/{review.branch}"
    for taken in user.line("for-each-ref", "--format=%(refname)", "refs/heads/external").split():
        if f"{ref}/".startswith(f"{taken}/") or taken.startswith(f"{ref}/"):
            raise BranchExists(taken.removeprefix("refs/heads/"))
    if not _commit_at(user, review.base):
        raise GitError(f"the base commit {review.base[:12]} is no longer in the repository")
    return ""


def land(user: Git, review: Review, patch: bytes) -> str:
    """Returns the commit. One that an interrupted landing left on the branch counts."""
    if commit := check(user, review):
        return commit
    ref = f"refs/heads/{review.branch}"
    with tempfile.TemporaryDirectory(prefix="remit-") as scratch:
        git = Git.private(user.program, Path(scratch, "git")).create(review.base).borrowing(user)
        # The base may be the edge of a shallow clone, and nothing behind it is needed.
        Path(git.cwd, "shallow").write_text(f"{review.base}\n")
        git("read-tree", review.base)
        # A hunk beside a secret has no context on that side.
        git("apply", "--cached", "--whitespace=nowarn", "--unidiff-zero", stdin=patch)
        if git.line("write-tree") != review.tree:
            raise GitError("the patch does not give the files that were captured")
        commit = git.using(**_identities(user)).line(
            "commit-tree", "--no-gpg-sign", "-p", review.base, review.tree, stdin=_message(review)
        )
        wanted = f"{commit}\n^{review.base}\n".encode()
        pack = git("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted)
    # The ledger is about to say that it landed, so a power cut must not undo it.
    durably = ("-c", "core.fsync=loose-object,reference", "-c", "core.fsyncMethod=batch")
    user(*durably, "unpack-objects", "-q", stdin=pack)
    user(*durably, "update-ref", "--no-deref", "-m", "remit write apply", ref, commit, "")
    return commit


def landed_already(user: Git, review: Review) -> str:
    """The commit that holds this very patch, where the branch starts with one."""
    if not (tip := _commit_at(user, f"refs/heads/{review.branch}")):
        return ""
    line = user.line("rev-list", "--first-parent", "--ignore-missing", tip, f"^{review.base}")
    if not (first := line.rpartition("\n")[2]):
        return ""
    commit = user("cat-file", "commit", first)
    same = commit.startswith(f"tree {review.tree}\nparent {review.base}\nauthor ".encode())
    return first if same and commit.endswith(_message(review)) else ""


def committer(user: Git, commit: str) -> str:
    return user.line("log", "-1", "--no-show-signature", "--format=%cn <%ce>", commit)


def identity(user: Git, role: str = "AUTHOR") -> str:
    try:
        return user.line("var", f"GIT_{role}_IDENT").rpartition(">")[0] + ">"
    except GitError:
        return NOBODY


def _commit_at(user: Git, name: str) -> str:
    return user.line("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}", lenient=True)


def _identities(user: Git) -> dict[str, str]:
    variables: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        name, _, email = identity(user, role).removesuffix(">").partition("<")
        variables |= {f"GIT_{role}_NAME": name.strip(), f"GIT_{role}_EMAIL": email}
    return variables


def _message(review: Review) -> bytes:
    task = "".join(c for c in " ".join(review.task.split()) if c.isprintable()) or "Write run"
    subject = task if len(task) <= _SUBJECT else f"{task[: _SUBJECT - 1]}…\n\n{task}"
    return f"{subject}\n\nRemit-Run: {review.id}\nRemit-Patch: {review.hash}\n".encode()
