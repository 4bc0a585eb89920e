"""No way round named approvers: what their rules keep from a call that they did not approve."""

from collections.abc import Collection, Iterator

from remit.policies.approvers import Need, need_of
from remit.policies.envelope import Envelope
from remit.policies.reach import Reach
from remit.policies.verdicts import Call

_READ, _WRITE = "read_file", "write_file"


class Guards:
    """One envelope's rules that name approvers for reading or writing files."""

    def __init__(self, name: str, envelope: Envelope) -> None:
        self._envelope = envelope
        self.needs = {
            index: need_of(name, f"rules[{index}]", rule, envelope.approvers)
            for index, rule in enumerate(envelope.rules)
            if rule.approvers and any(rule.applies_to("local_fs", t) for t in (_READ, _WRITE))
        }

    def reaches(self, unmet: Collection[Need]) -> tuple[Reach, Reach]:
        """Of reading and of writing, with the paths of those rules denied."""
        shut = {index for index, need in self.needs.items() if need in unmet}
        by_path = {index for index in shut if self._envelope.rules[index].when}
        return self._denying(shut, _READ), self._denying(by_path, _WRITE)

    def on_reading(self, paths: Collection[str] | None, workspace: str) -> Iterator[Need]:
        """Whose rule withholds any of these paths, or with None any path at all."""
        usual = self._denying((), _READ)
        for index, need in self.needs.items():
            if usual.singles_out and self._envelope.rules[index].applies_to("local_fs", _READ):
                shut = self._denying((index,), _READ)
                if paths is None or any(
                    shut.of(p, workspace) > usual.of(p, workspace) for p in paths
                ):
                    yield need

    def on_every_file(self, call: Call) -> Iterator[Need]:
        """No mask holds a rule on all files. One that covers `call` too has had its turn."""
        for tool in (_READ, _WRITE):
            for index, rule in enumerate(self._envelope.rules):
                if rule.applies_to("local_fs", tool) and not rule.when:
                    if index in self.needs and not rule.applies_to(call.toolset, call.tool):
                        yield self.needs[index]
                    break

    def _denying(self, shut: Collection[int], tool: str) -> Reach:
        rules = tuple(
            rule.model_copy(update={"action": "deny"}) if index in shut else rule
            for index, rule in enumerate(self._envelope.rules)
        )
        return Reach(self._envelope.model_copy(update={"rules": rules}), tool)
