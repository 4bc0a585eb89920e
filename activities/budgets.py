"""Whether a mission can afford its next step, together with its ancestors and descendants."""

from remit.activities.pinned import PinnedMission
from remit.activities.requests import Ending, GatedWork, Outcome, literal
from remit.policies.compute import Bound, Spend, exhausted
from remit.store.families import Families, Member

_FREE = Spend()


class Budgets:
    def __init__(self, families: Families) -> None:
        self._families = families

    async def refusal(
        self,
        mission: PinnedMission,
        request: GatedWork,
        draws_on: tuple[Bound, ...],
        cost: Spend = _FREE,
    ) -> Outcome | None:
        """With none, `cost` is set aside: no two of a family can both take the last of a budget."""
        ancestors, caps = mission.charter.ancestors, mission.stacks[request.task].caps

        def objection(family: list[Member]) -> Outcome | None:
            for ancestor in ancestors:
                spent = request.spend + _beside(mission.id, ancestor.mission, family)
                if cap := exhausted(ancestor.caps, spent, {}, draws_on):
                    why = f"{cap.describe(spent, {})}, shared with mission {ancestor.mission}"
                    return Outcome(ending=Ending(status="stuck", reason=literal(why)))
            spent = request.spend + _beside(mission.id, mission.id, family)
            if cap := exhausted(caps, spent, request.renewals, draws_on):
                return Outcome(exhausted=cap, used=spent)
            return None

        if not ancestors and not request.delegates:
            return objection([])
        total = request.spend + cost
        return await self._families.reserve(mission.first, mission.id, total, objection)


def _beside(mission: str, head: str, family: list[Member]) -> Spend:
    """What `head` and its descendants have spent, `mission` aside. Turns are not shared."""
    others = (m for m in family if m.id != mission and head in (m.id, *m.ancestors))
    return sum((member.spend for member in others), Spend()).model_copy(update={"turns": 0})
