"""Counts what an agent reports of its own model calls."""

from remit.activities.acp.messages import Usage, UsageUpdate
from remit.policies.compute import Spend


class Meter:
    """A prompt's total comes only at its end, which a stopped agent never reaches.

    Until then, the size of the context stands for each model call: the call has read all of it.
    """

    def __init__(self) -> None:
        self._unrecorded = Spend()
        self._cost = 0.0
        self.begin_prompt()

    def begin_prompt(self) -> None:
        self._estimated = self._itemised = self._counted = self._this_call = 0

    def next_call(self) -> None:
        """A tool has a result, so the model is called again."""
        self._this_call = 0

    def hear(self, update: UsageUpdate) -> None:
        # Several reports of one call each replace the last.
        calls = int(bool(update.used) and not self._this_call)
        self._estimated += max(update.used - self._this_call, 0)
        self._this_call = max(update.used, self._this_call)
        self._itemised += update.usage.tokens
        cost = 0.0
        if update.cost and update.cost.currency == "USD":
            cost = max(update.cost.amount - self._cost, 0)
            self._cost += cost
        self._unrecorded += Spend(model_calls=calls, cost_usd=cost)
        self._reach(max(self._estimated, self._itemised))

    def end_prompt(self, usage: Usage) -> None:
        self._reach(usage.tokens)

    @property
    def unrecorded(self) -> Spend:
        return self._unrecorded

    def take(self) -> Spend:
        taken, self._unrecorded = self._unrecorded, Spend()
        return taken

    def _reach(self, tokens: int) -> None:
        self._unrecorded += Spend(tokens=max(tokens - self._counted, 0))
        self._counted = max(tokens, self._counted)
