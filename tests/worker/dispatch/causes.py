"""Triggers to test with, and missions that cause events for them."""

import json
import secrets

from remit.definitions.events import PREFIX
from remit.store.ledger import Entry
from remit.store.missions import Origin
from tests.harness import eventually

NOOP = [{"id": "a", "handler": "noop"}]
ECHO = {"id": "echo", "tasks": NOOP}


def put(terminal, name, data):
    path = terminal.cwd / ".remit" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def trigger(terminal, name, listens, chain=ECHO, **more):
    put(terminal, f"chain-{name}.json", chain)
    written = {"name": name, "type": "fire_chain", "listen_for": {"type": PREFIX + listens}}
    return put(terminal, f"trigger-{name}.json", {**written, "chain": f"chain-{name}.json", **more})


def calling(tool, **arguments):
    """A plain chain that makes one call."""
    tools = {"name": "local_fs", "tool_name": tool, "args": arguments}
    # An object as its input would be taken for more arguments.
    task = {"id": "a", "handler": "tools", "tools": tools, "prompt_template": "go"}
    return {"id": "caller", "tasks": [task]}


def firings(terminal, *options):
    found = terminal.ok("events", "firings", "--json", "--limit", 100_000, *options).json
    return [firing for firing in reversed(found) if firing["workspace"] == str(terminal.cwd)]


def settled(terminal, count, *options):
    """Waits until there are that many firings, and none runs."""

    def done():
        found = firings(terminal, *options)
        return len(found) >= count and all(f["status"] != "running" for f in found) and found

    found = eventually(done)
    assert len(found) == count
    return found


async def bystander(client, like):
    """A mission in the store alone, in the workspace of the mission `like`. No worker runs it."""
    from remit.activities.enlisting import enlist

    mission, charter = secrets.token_hex(6), await client.missions.charter(like)
    await enlist(client.missions, mission, charter, Origin(intent="\0", fired_by="test"), "")
    return mission


def report(number):
    return Entry(key=f"r{number}", kind="report", data={"kind": "finding", "summary": f"{number}"})
