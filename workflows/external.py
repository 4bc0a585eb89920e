"""A turn of an external agent."""

from remit.activities.requests import Ref
from remit.definitions.terms import Terms
from remit.workflows.calls import Calls
from remit.workflows.control import Control
from remit.workflows.gate import Gate
from remit.workflows.state import Cursor, Progress


async def external_turn(
    terms: Terms, progress: Progress, cursor: Cursor, control: Control, gate: Gate, calls: Calls
) -> Ref:
    raise NotImplementedError
