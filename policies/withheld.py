"""No way round: a command that names a withheld file gets the verdict of reading that file."""

import os
import posixpath

from remit.policies.approvers import together
from remit.policies.containment import Root
from remit.policies.reach import Reach
from remit.policies.rulebook import Rulebook, Ruling
from remit.policies.shell.files import named_paths
from remit.policies.shell.script import Unreadable
from remit.policies.subject import Subject
from remit.policies.verdicts import Action, Verdict
from remit.policies.wording import shown


def heed_secrets(ruling: Ruling, book: Rulebook, subject: Subject) -> Ruling:
    """Also marks each verdict on a withheld file as `secret`, which keeps grants away from it."""
    verdict, root = ruling.verdict, subject.root
    if verdict.action == Action.DENY or not book.reads.singles_out:
        return ruling
    if subject.call.toolset == "local_shell":
        changed = _on_command(verdict, book, subject)
        return Ruling(changed) if changed else ruling
    forms = [form for located in subject.paths("path") for form in dict.fromkeys(located)]
    if any(book.reads.by_rule(form, root.path) for form in forms):
        ruling = Ruling(verdict.model_copy(update={"secret": True}))
    if book.needs:
        # An approval opens the file to any tool, so it takes the approvers of reading it.
        withheld = (form for form in forms if book.reads.of(form, root.path))
        return ruling.needing(*(book.on_reading(form, root).needs for form in withheld))
    return ruling


def _on_command(verdict: Verdict, book: Rulebook, subject: Subject) -> Verdict | None:
    root, shell = subject.root, subject.shell
    try:
        paths = named_paths(shell.findings.commands, root, shell.invocation.cwd)
    except Unreadable as error:
        reason = f'Envelope "{book.name}" cannot check this command for withheld files: {error}.'
        ask = {"action": Action.APPROVE, "reason": reason, "argv": None, "secret": True}
        return verdict.model_copy(update=ask if verdict.action else ask | {"rule": "caution"})
    withheld = [path for path in paths if _is_withheld(path, book.reads, root)]
    readings = [(book.on_reading(path, root), path) for path in withheld]
    reading, path = max(readings, key=lambda pair: pair[0].action, default=(None, ""))
    if not reading or reading.action == Action.ALLOW:
        return None
    # A command that asks anyway is left to the person, who is told what it names.
    standing = verdict if verdict.action else reading
    lead = f"{verdict.reason} " if verdict.action else ""
    masked = "It is denied, so the sandbox masks it unless git has it and the command runs git."
    cause = masked if standing.action < reading.action else reading.reason
    reason = f"{lead}The command names {shown(path)}. {cause}"
    needs = together(standing.needs, *(each.needs for each, _ in readings))
    return standing.model_copy(update={"reason": reason, "secret": True, "needs": needs})


def _is_withheld(path: str, reads: Reach, root: Root) -> bool:
    full = path if path.startswith("/") else f"{root.path}/{path}"
    if not _exists(full):
        # It may exist in git's history, but a sentence that ends in ".key" is no path.
        lexical = posixpath.normpath(path)
        if lexical.startswith(("/", "..")):
            lexical = root.locate(path).written
        return " " not in path and bool(reads.by_rule(lexical, root.path))
    written, resolved = (path, path) if _is_direct(path, root) else root.locate(path)
    action = reads.by_rule(resolved, root.path)
    if action or (written != resolved and reads.by_rule(written, root.path)):
        return True
    return action is None and bool(reads.otherwise) and os.path.isfile(full)


def _is_direct(path: str, root: Root) -> bool:
    """Whether an existing path is its own resolution, which is quicker to tell than to resolve."""
    place = root.path
    for part in path.split("/"):
        place += f"/{part}"
        if part in ("", ".", "..") or os.path.islink(place):
            return False
    return True


def _exists(path: str) -> bool:
    try:
        return os.access(path, os.F_OK, follow_symlinks=False)
    except ValueError:  # a NUL byte, or half a surrogate pair
        return False
