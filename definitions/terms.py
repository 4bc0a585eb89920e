"""What a mission's workflow knows of its charter: control flow and counts, and no prompt."""

from collections.abc import Iterable, Mapping

from remit.definitions.chain import Chain
from remit.definitions.charter import Charter, Pinned
from remit.definitions.flow import Flow, flow_of
from remit.policies.compute import Answerers, Cap, answerers_of, caps_of
from remit.policies.envelope import Envelope
from remit.policies.frozen import Frozen


class Terms(Frozen):
    flow: Flow
    is_agent: bool
    caps: tuple[Cap, ...]
    answerers: Answerers
    ceiling_s: float
    converses: bool = False
    speaks_acp: bool = False
    headless: bool = False
    writes: bool = False
    """It makes a worktree first, and its patch waits for a review afterwards."""
    clones: bool = False
    """Its workspace is a clone, on whichever worker of the pool holds it."""


def pins_of(charter: Charter) -> tuple[Pinned, ...]:
    """Every envelope that holds for some task."""
    leaves = charter.task_envelopes.values()
    return (*charter.stack(charter.own_envelope), *leaves, *charter.inherited)


def terms_of(charter: Charter, chain: Chain, envelopes: Mapping[Pinned, Envelope]) -> Terms:
    def named(pins: Iterable[Pinned]) -> list[tuple[str, Envelope]]:
        return [(pin.name, envelopes[pin]) for pin in pins]

    # The interceptor holds a leaf to its own caps. Turns and answers are the whole mission's.
    others = caps_of(named((*charter.task_envelopes.values(), *charter.inherited)))
    turns = (cap for cap in others if cap.bound == "maxTurns")
    hosted = charter.hosted
    return Terms(
        flow=flow_of(chain),
        is_agent=charter.is_agent,
        caps=tuple(dict.fromkeys((*caps_of(named(charter.stack(charter.own_envelope))), *turns))),
        answerers=answerers_of(named(pins_of(charter))),
        ceiling_s=charter.ceiling_s,
        converses=charter.converses,
        speaks_acp=bool(hosted and not hosted.headless),
        headless=bool(hosted and hosted.headless),
        writes=bool(charter.writes and not charter.ancestors),
        clones=bool(charter.repo),
    )
