"""Puts a mission in the store, whoever fires it: a person, a parent, a trigger or a schedule."""

import re
from typing import Any

from remit.activities.redaction import roughly_redacted
from remit.activities.requests import Opening, Ref, type_of
from remit.definitions.chain import Chain
from remit.definitions.charter import Charter
from remit.definitions.inputs import Conversation
from remit.definitions.messages import Message
from remit.definitions.terms import Terms, pins_of, terms_of
from remit.policies.envelope import Envelope
from remit.store.ledger import Item
from remit.store.missions import Card, Missions, Origin
from remit.store.transcripts import Addition, addition_item, value_item


async def enlist(
    missions: Missions, mission: str, charter: Charter, origin: Origin, value: Any
) -> Opening:
    """Returns its workflow's input. For a mission that is there already, it changes nothing.

    The charter's files are pinned beforehand. `value` is text, JSON data or a `Conversation`.
    """
    terms = await read_terms(missions, charter)
    ref, item = _first_value(value)
    # A secret that was cut short is no longer known for one. `admit` redacts the rest.
    intent = roughly_redacted(re.sub(r"[!-~]{8,}…$", "…", origin.intent))
    origin = origin.model_copy(update={"intent": intent})
    await missions.add(mission, Card.of(charter, origin), charter, item)
    return Opening(terms=terms, input=ref)


async def read_terms(missions: Missions, charter: Charter) -> Terms:
    chain = (await missions.document(charter.chain.sha256)).parse(Chain)
    envelopes = {
        pin: (await missions.document(pin.sha256)).parse(Envelope) for pin in set(pins_of(charter))
    }
    return terms_of(charter, chain, envelopes)


def _first_value(value: Any) -> tuple[Ref, Item]:
    if not isinstance(value, Conversation):
        return Ref(type=type_of(value), key="input"), value_item("input", value)
    system = "\n\n".join(said.content for said in value.messages if said.role == "system")
    messages = tuple(Message(**dict(said)) for said in value.messages if said.role != "system")
    addition = Addition(instruction=("", system) if system else None, messages=messages)
    ref = Ref(type="chat_history", key="input", empty=not messages)
    return ref, addition_item("input", None, addition)
