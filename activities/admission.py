"""A run's first activity. Whoever starts a workflow writes its input, so none of it is trusted."""

from temporalio import activity

from remit.activities.enlisting import read_terms
from remit.activities.limits import Unserved
from remit.activities.pinned import PinnedMissions
from remit.activities.redaction import Redactor
from remit.activities.requests import mission_id
from remit.definitions.terms import Terms
from remit.policies.compute import Answerers, Cap, answerers_of
from remit.policies.frozen import Frozen
from remit.store.missions import Missions


class Application(Frozen):
    terms: Terms | None = None
    """Those of a first run."""
    running: bool = False
    """It was admitted before, and asks only what the ceiling is by now."""


class Admitted(Frozen):
    """What of the worker's ceiling the workflow has to enforce."""

    refusal: str = ""
    on_team: bool = False
    caps: tuple[Cap, ...] = ()
    answerers: Answerers | None = None


class Admission:
    def __init__(self, missions: Missions, pinned: PinnedMissions, redactor: Redactor) -> None:
        self._missions, self._pinned, self._redactor = missions, pinned, redactor

    @activity.defn
    async def admit(self, application: Application) -> Admitted:
        if application.terms:
            await self._missions.redact_intent(mission_id(), self._redactor.redact)
        if not self._pinned.limits:  # the embedded stack, whose one user holds the key
            return Admitted()
        if not application.running and (refusal := await self._refusal(application.terms)):
            return Admitted(refusal=refusal)
        if not (ceiling := self._pinned.ceiling):
            return Admitted(on_team=True)
        return Admitted(on_team=True, caps=ceiling.caps, answerers=answerers_of([ceiling.named]))

    async def _refusal(self, terms: Terms | None) -> str | None:
        try:
            charter = (await self._pinned.get(mission_id())).charter
        except Unserved as refusal:
            return str(refusal)[:1000]
        if terms and terms != await read_terms(self._missions, charter):
            return (
                "its workflow was started on other terms than its charter's. "
                "Fire it with the worker's version of remit."
            )
        return None
