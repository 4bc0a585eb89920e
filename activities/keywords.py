"""What a mission can be searched by in Temporal."""

from remit.definitions.charter import Charter
from remit.store.missions import Origin


def keywords_of(charter: Charter, origin: Origin) -> dict[str, str]:
    """By the name of the search attribute."""
    return {
        "RemitAgent": charter.chain.name[:200],
        "RemitEnvelope": charter.envelope.name[:200] if charter.envelope else "--auto",
        "RemitFiredBy": origin.fired_by[:200],
    }
