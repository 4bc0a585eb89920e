import base64
import hashlib
import json

from tests.approving import next_ask
from tests.harness import LAND, LOOP, call, calls, sh

PLACES = (
    *("intent", "variable", "chain", "file", "command", "scope", "reason", "answer", "edit"),
    *("question", "report", "plan", "error", "name", "reply", "verdict", "stop"),
)
KEYS = {
    place: "sk-ant-api03-" + base64.b32encode(hashlib.sha512(place.encode()).digest()).decode()[:93]
    for place in PLACES
}


def in_temporal(remit, mission):
    """Every payload of its history and memo, with the seal taken off."""

    def payloads(message):
        if message.DESCRIPTOR.name == "Payload":
            yield message
            return
        for field, value in message.ListFields():
            if field.message_type:
                held = [*value.values()] if hasattr(value, "values") else value
                for each in held if hasattr(held, "__len__") else [held]:
                    yield from payloads(each) if hasattr(each, "DESCRIPTOR") else ()

    async def read(client):
        from temporalio.converter import WorkflowSerializationContext

        temporal = await client.temporal()
        handle = temporal.get_workflow_handle(mission)
        await handle.result()
        messages = [*(await handle.fetch_history()).events, (await handle.describe()).raw_info]
        context = WorkflowSerializationContext(namespace="default", workflow_id=mission)
        codec = temporal.data_converter.payload_codec.with_context(context)
        opened = await codec.decode([each for message in messages for each in payloads(message)])
        return "\n".join([*map(str, messages), *(each.data.decode() for each in opened)])

    return remit.use(read)


def test_no_planted_key_reaches_the_ledger_the_log_an_export_or_temporal(remit):
    (remit.cwd / "notes").write_text(f"token {KEYS['file']}\n")
    step = {"content": f"use {KEYS['plan']}", "status": "pending", "priority": "low"}
    turns = [
        calls(call("read_file", path="notes"), text=f"I found {KEYS['reply']}"),
        calls(call("write_file", path="notes", content="emptied")),
        calls(sh(f"make deploy {KEYS['scope']}")),
        calls(sh(f"echo {KEYS['command']} >&2; exit 1")),
        calls(call("mission_ask_attention", summary=f"Is it {KEYS['question']}?")),
        calls(call("read_file", path=KEYS["error"])),
        calls(call("read_file", **{KEYS["name"]: 1}), call(KEYS["name"])),
        calls(call("mission_plan", entries=[step])),
        calls(call("mission_report", summary=KEYS["report"], detail=f"see {KEYS['report']}")),
        calls(call("mission_finish", status="landed", reason=f"with {KEYS['verdict']}")),
    ]
    chain = {**LOOP, "description": f"calls with {KEYS['chain']}"}
    policy = {"rules": [{"tool": "read_file", "action": "allow"}]}
    scanned = "dop_v1_" + hashlib.sha256(b"known only to the scanner").hexdigest()
    fire = (*remit.options(chain, turns, policy), f"deploy with {KEYS['intent']} or {scanned}")
    mission = remit.ok("mission", "fire", *fire, "--var", f"k={KEYS['variable']}").out.strip()

    ask = remit.ask(mission)
    card = remit.ok("mission", "show", mission, "--json").json
    assert card["intent"] == "deploy with [redacted] or [redacted]"
    edit = json.dumps({"path": "notes", "content": KEYS["edit"]})
    assert "holds a credential" in remit.respond(ask, "--approve", "--args", edit).err
    for answer in (
        ("--deny", "--reason", f"use {KEYS['reason']}"),
        ("--deny",),
        ("--approve",),
    ):
        assert remit.respond(ask, *answer).code == 0
        ask = next_ask(remit, ask)
    assert remit.respond(ask, "--answer", f"no, {KEYS['answer']}").code == 0
    assert remit.wait(mission)["status"] == "landed"
    assert f"no, {KEYS['answer']}" in remit.told(mission), "the agent gets an answer whole"

    stopped = remit.fire([calls(sh("true")), LAND], policy)
    remit.ask(stopped)
    remit.ok("mission", "stop", stopped, "--reason", f"{KEYS['stop']} leaked")
    fails = {"id": "a", "handler": "raise_error"}
    failed = remit.run_chain([fails], f"it broke on {KEYS['error']}")["id"]

    missions = (mission, stopped, failed)
    exports = [remit.ok("audit", "export", each).out for each in missions]
    kept = {
        "ledger": json.dumps([remit.ledger(each) for each in missions]),
        "log": "".join(log.read_text() for log in remit.home.rglob("worker*.log")),
        "list": remit.ok("mission", "list", "--json").out,
        "export": "".join(exports),
        "audit show": "".join(remit.ok("audit", "show", each, "--json").out for each in missions),
        "files": remit.ok("audit", "show", mission, "--files").out,
        "temporal": "".join(in_temporal(remit, each) for each in missions),
    }
    assert "make deploy [redacted]" in kept["temporal"], "the payloads were opened"
    assert kept["log"]
    leaks = [(place, at) for place, key in KEYS.items() for at in kept if key[20:50] in kept[at]]
    assert leaks == []
    checked = remit.ok("audit", "verify", "-", "--json", stdin=exports[0].encode()).json
    assert checked["redacted_files"] == ["charter", "test"]
