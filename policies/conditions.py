"""Conditions on an argument's text, path or host.

A rule that allows needs every element of a list to hold. For one that asks or denies, one will do.
"""

import ipaddress
from contextlib import suppress

from remit.policies.globs import glob_of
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
    listed = {entry.lower().strip("[]").rstrip(".") for entry in entries(value)}
    listed |= {_as_sent(name) for name in listed}
    # An address has no subdomains, and no name's last label is a number.
    parents = tuple(f".{name}" for name in listed if not name.rpartition(".")[2].isdigit())

    def is_listed(name: str) -> bool:
        return name in listed or name.endswith(parents)

    def test(subject: Subject) -> Hit | None:
        hosts = subject.hosts(key)
        hits = [h for h in hosts if h and (is_listed(h) or (not allows and is_listed(_as_sent(h))))]
        if not hits or (allows and len(hits) < len(hosts)):
            return None
        return Hit(f"the host {shown(hits[0])} is listed")

    return test


def _as_sent(name: str) -> str:
    """The one spelling of an IPv6 address or an international name."""
    if ":" in name or not name.isascii():
        with suppress(ValueError):
            return str(ipaddress.ip_address(name)) if ":" in name else name.encode("idna").decode()
    return name
