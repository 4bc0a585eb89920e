"""Conditions on an argument's text, path or host.

A rule that allows needs every element of a list to hold. For one that asks or denies, one will do.
"""

from remit.policies.globs import glob_of
from remit.policies.hosts import canonical
from remit.policies.subject import Hit, Subject, Test
from remit.policies.wording import entries, shown


def equals(key: str, value: str, allows: bool) -> Test:
    hit = Hit(f"{key} is {shown(value)}")

    def test(subject: Subject) -> Hit | None:
        texts = subject.texts(key)
        return hit if value in texts and not (allows and len(set(texts)) > 1) else None

    return test


def glob(key: str, value: str, allows: bool) -> Test:
    pattern = glob_of(value)
    matches = pattern.matches

    def all_resolved(subject: Subject) -> Hit | None:
        paths, workspace = subject.paths(key), subject.root.path
        for path in paths:
            if not matches(path.resolved, workspace):
                return None
        return hit(paths[0].written, paths[0].resolved, workspace) if paths else None

    def any_form(subject: Subject) -> Hit | None:
        workspace = subject.root.path
        for written, resolved in subject.paths(key):
            if matches(written, workspace):
                return hit(written, written, workspace)
            if resolved != written and matches(resolved, workspace):
                return hit(written, resolved, workspace)
        return None

    def hit(written: str, path: str, workspace: str) -> Hit:
        link = f"{shown(written)} leads to {shown(path)}, which" if written != path else shown(path)
        return Hit(f"{link} matches {pattern.which(path, workspace)}")

    return all_resolved if allows else any_form


def host(key: str, value: str, allows: bool) -> Test:
    listed = set(filter(None, map(canonical, entries(value))))
    # An address has no subdomains, and no name's last label is a number.
    parents = tuple(f".{name}" for name in listed if not name.rpartition(".")[2].isdigit())

    def test(subject: Subject) -> Hit | None:
        hosts = subject.hosts(key)
        hits = [name for name in hosts if name and (name in listed or name.endswith(parents))]
        if hits and (not allows or len(hits) == len(hosts)):
            return Hit(f"the host {shown(hits[0])} is listed")
        if listed and not allows and None in hosts:
            return Hit("the host cannot be read with certainty", tightens_only=True)
        return None

    return test
