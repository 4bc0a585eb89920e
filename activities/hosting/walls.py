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
    texts = tuple(
        (name, envelope.model_dump_json(by_alias=True, exclude_defaults=True))
        for name, envelope in berth.envelopes
    )
    return _walls(texts, asks, berth.search_path, berth.root.path)


# The sandbox keeps what it knows of a workspace by judge, so the same envelopes get the same one.
@lru_cache(16)
def _walls(texts: tuple[tuple[str, str], ...], asks: bool, path: str, workspace: str) -> Judge:
    settled = [(name, _settled(Envelope.model_validate_json(text), asks)) for name, text in texts]
    return Judge(settled, path, workspace)


def _settled(envelope: Envelope, asks: bool) -> Envelope:
    writing = [rule for rule in envelope.rules if rule.applies_to("local_fs", "write_file")]
    first = []
    for rule in (*writing, Rule.model_validate({"action": envelope.default_action})):
        when = tuple(c for c in rule.when if c.key == "path" and c.op in ("glob", "eq"))
        is_open = rule.action == "allow" or (asks and rule.action == "approve")
        # A condition on anything but the path may hold for any file, or for none.
        if when == rule.when or is_open == asks:
            action = "allow" if is_open else "deny"
            first.append(rule.model_copy(update={**_WRITE, "action": action, "when": when}))
    return envelope.model_copy(update={"rules": (*first, *envelope.rules)})
