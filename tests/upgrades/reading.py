"""Reads a mission back from the store, for the recorder and again after an upgrade."""

import hashlib
import json


def read_back(remit, mission, head=None):
    """With the `head` of an earlier reading, the chain must still lead through it."""
    shown, record = remit.show(mission), remit.ok("audit", "export", mission).out
    vouched = ("--head", head) if head else ()
    checked = remit.ok("audit", "verify", "-", *vouched, "--json", stdin=record.encode()).json
    entries = checked["entries"] - (checked["after_head"] or 0)
    return {
        "agent": shown["agent"],
        "status": shown["status"],
        "reports": [report["summary"] for report in shown["reports"]],
        "entries": entries,
        "head": head or checked["head"],
        "transcripts": _digest(remit.use(lambda client: _transcripts(client, mission, entries))),
    }


async def _transcripts(client, mission, entries):
    """Each as it stood after each step."""
    found = []
    for entry in await client.ledger.after(mission, 0, entries):
        outcome = entry.data.get("outcome")
        value = outcome.get("value") if isinstance(outcome, dict) else None
        if value and value["type"] == "chat_history":
            history = await client.transcripts.history(mission, value["key"])
            found.append(
                [(m.role, m.content, [c.arguments for c in m.calls]) for m in history.messages]
            )
    return found


def _digest(data):
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]
