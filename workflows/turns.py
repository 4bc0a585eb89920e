"""One turn of a mission's agent: a run of its chain, or a prompt to an external agent."""

from remit.activities.requests import Ref
from remit.definitions.terms import Terms
from remit.workflows.calls import Calls
from remit.workflows.chain import ChainRun
from remit.workflows.control import Control
from remit.workflows.external import external_turn
from remit.workflows.gate import Gate
from remit.workflows.headless import headless_turn
from remit.workflows.state import Cursor, Progress


class Turns:
    def __init__(
        self, terms: Terms, progress: Progress, control: Control, gate: Gate, calls: Calls
    ) -> None:
        self._terms, self._progress, self._calls = terms, progress, calls
        self._parts = (control, gate, calls)

    def begin(self, value: Ref) -> Cursor:
        variables = {"input": value, "previous_output": value}
        cursor = Cursor(task=self._terms.flow.first, value=value, variables=variables)
        self._progress.cursor = cursor
        return cursor

    async def run(self, cursor: Cursor) -> Ref:
        terms, progress = self._terms, self._progress
        if cursor.output is None and terms.headless:
            cursor.output = await headless_turn(terms, progress, cursor, *self._parts)
        elif cursor.output is None and terms.speaks_acp:
            cursor.output = await external_turn(terms, progress, cursor, *self._parts)
        elif cursor.output is None:
            cursor.output = await ChainRun(terms.flow, progress, cursor, *self._parts).run()
        # The last reply may be the one that crossed a cap.
        await self._calls.afford()
        return cursor.output
