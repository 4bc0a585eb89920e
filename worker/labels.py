"""What makes a mission easy to find and read in Temporal's own UI.

The intent is left out: it may hold a secret, and Temporal holds none.
"""

import re
from datetime import timedelta
from typing import TypedDict

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError

from remit.activities.keywords import keywords_of
from remit.definitions.charter import Charter
from remit.store.missions import Origin
from remit.worker.stack.embedded import TASK_QUEUE


class Labels(TypedDict, total=False):
    static_summary: str
    static_details: str
    search_attributes: TypedSearchAttributes


async def labels(temporal: Client, mission: str, charter: Charter, origin: Origin) -> Labels:
    if charter.queue == TASK_QUEUE:  # that server has no UI
        return {}
    keywords = keywords_of(charter, origin)
    agent, envelope = keywords["RemitAgent"], keywords["RemitEnvelope"]
    said = {"Agent": agent, "Envelope": envelope, "Fired by": origin.fired_by}
    lines = [f"- {name}: {_code(text)}" for name, text in said.items()]
    if not charter.repo:  # a URL may hold a token
        lines.append(f"- Workspace: {_code(charter.workspace)}")
    known = await _attributes(temporal)
    pairs = [
        SearchAttributePair(SearchAttributeKey.for_keyword(name), text)
        for name, text in keywords.items()
        if name in known
    ]
    return {
        "static_summary": f"{_code(agent[:40])} under {_code(envelope[:40])}",
        "static_details": "\n".join([*lines, "", f"Read it with `remit mission show {mission}`."]),
        "search_attributes": TypedSearchAttributes(pairs),
    }


async def _attributes(temporal: Client) -> set[str]:
    """Temporal refuses a workflow with an attribute that its namespace lacks."""
    request = ListSearchAttributesRequest(namespace=temporal.namespace)
    try:
        found = await temporal.operator_service.list_search_attributes(
            request, timeout=timedelta(seconds=5)
        )
    except RPCError:  # not every account may ask
        return set()
    keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    return {name for name, kind in found.custom_attributes.items() if kind == keyword}


def _code(text: str) -> str:
    """The UI reads Markdown."""
    return "`" + re.sub(r"[`\s]", " ", text[:500]) + "`"
