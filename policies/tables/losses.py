"""What a table no longer protects, because its axis took the place of another."""

from collections.abc import Iterable, Iterator

from remit.policies.documents import Place
from remit.policies.globs import expand
from remit.policies.tables.compiler import grants
from remit.policies.tables.form import EnvelopeTable, Grant, HostGrant, PathGrant, ShellGrant
from remit.policies.wording import shown

_DENY = "deny_paths"


def losses(before: EnvelopeTable, after: EnvelopeTable) -> Iterator[tuple[Place, str]]:
    """Both tables hold what they inherit."""
    old = dict(grants(before))
    runs_commands = not after.shell or after.shell.grant != "deny" or after.shell.prefix_allowlist
    for place, axis in grants(after):
        # A denied read still has to name the secrets, for them to be withheld from commands.
        exposed = runs_commands if place == ("files", "read") else _allows_some(axis)
        if place not in old or (axis.grant == "deny" and not exposed):
            continue
        if (group := old[place].approvers) and axis.approvers is None and axis.grant != "deny":
            yield place, f"this drops the inherited approvers {shown(group)}. Restate them here."
        kept = _guards(axis)
        for key, members in _guards(old[place]).items():
            if lost := [m for m in members if m not in kept[key] and m not in kept.get(_DENY, ())]:
                more = f" and {len(lost) - 1} more" if lost[1:] else ""
                cause = f"this replaces the inherited {key}, and so drops {shown(lost[0])}{more}"
                yield place, f"{cause}. Restate them here to keep them."


def _allows_some(axis: Grant) -> bool:
    return isinstance(axis, ShellGrant) and bool(axis.prefix_allowlist or axis.ask_always)


def _guards(axis: Grant) -> dict[str, dict[str, None]]:
    if isinstance(axis, PathGrant):
        return {_DENY: _expanded(axis.deny_paths), "approve_paths": _expanded(axis.approve_paths)}
    if isinstance(axis, ShellGrant):
        return {"blacklist": dict.fromkeys(axis.blacklist)}
    return {"deny_hosts": dict.fromkeys(axis.deny_hosts)} if isinstance(axis, HostGrant) else {}


def _expanded(globs: Iterable[str]) -> dict[str, None]:
    return dict.fromkeys(pattern for glob in globs for pattern in expand(glob))
