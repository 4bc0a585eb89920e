"""An envelope's rules on writing, as the sandbox holds an agent to them.

A mount cannot ask. Where the envelope would, it is open to an agent that asks first, and closed
to any other.
"""

from functools import lru_cache

from remit.activities.hosting.berth import Berth
from remit.policies.envelope import Envelope, Rule
from remit.policies.judge import Judge

_WRITE = {"tools": "local_fs", "tool": "write_file"}


def walls(berth: Berth, asks: bool) -> Judge:
    texts = tuple((name, one.model_dump_json(by_alias=True)) for name, one in berth.envelopes)
    return _walls(_Stack(berth, texts), asks, berth.search_path, berth.root.path)


class _Stack:
    """Envelopes as a key. The sandbox keeps what it knows of a workspace by judge."""

    def __init__(self, berth: Berth, texts: tuple[tuple[str, str], ...]) -> None:
        self.envelopes, self._texts = berth.envelopes, texts

    def __hash__(self) -> int:
        return hash(self._texts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Stack) and self._texts == other._texts


@lru_cache(16)
def _walls(stack: _Stack, asks: bool, search_path: str, workspace: str) -> Judge:
    settled = [(name, _settled(envelope, asks)) for name, envelope in stack.envelopes]
    return Judge(settled, search_path, workspace)


def _settled(envelope: Envelope, asks: bool) -> Envelope:
    writing = [rule for rule in envelope.rules if rule.applies_to("local_fs", "write_file")]
    first = []
    for rule in (*writing, Rule.model_validate({"action": envelope.default_action})):
        by_path = all(c.key == "path" and c.op in ("glob", "eq") for c in rule.when)
        is_open = rule.action == "allow" or (asks and rule.action == "approve")
        # A condition on anything but the path may hold for any file, or for none.
        if by_path or is_open == asks:
            when = tuple(c for c in rule.when if c.key == "path" and c.op in ("glob", "eq"))
            action = "allow" if is_open else "deny"
            first.append(rule.model_copy(update={**_WRITE, "action": action, "when": when}))
    return envelope.model_copy(update={"rules": (*first, *envelope.rules)})
