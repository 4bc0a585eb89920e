"""An ACP agent for tests. Its argument is a JSON file: Python to run at its start and per prompt.

It writes all that it hears to `heard.jsonl` in the workspace, where it may.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

GREETING = {
    "protocolVersion": 1,
    "agentInfo": {"name": "scripted", "version": "1.0"},
    "agentCapabilities": {"loadSession": True},
}
OPTIONS = [
    {"optionId": "1", "name": "Always", "kind": "allow_always"},
    {"optionId": "2", "name": "Never", "kind": "reject_always"},
    {"optionId": "reject", "name": "Yes", "kind": "allow_once"},
    {"optionId": "allow", "name": "No", "kind": "reject_once"},
]
LOGIN = None
"""The method that it wants before a session."""
STOP = {"stopReason": "end_turn"}
servers, early, state = [], {}, {}


class Cancelled(Exception):
    pass


def note(what):
    with contextlib.suppress(OSError), open("heard.jsonl", "a") as log:
        log.write(json.dumps(what) + "\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit()
    note(message := json.loads(line))
    if message.get("method") == "session/cancel":
        raise Cancelled
    return message


def begin(method, **params):
    send(id=(id := uuid.uuid4().hex), method=method, params={"sessionId": "s", **params})
    return id


def reply_to(id):
    while id not in early:
        message = receive()
        early[message.get("id")] = message
    return early.pop(id)


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def propose(options=OPTIONS, **call):
    call = {"toolCallId": uuid.uuid4().hex, "title": "a call", **call}
    update("tool_call", **call)
    asked = {"toolCallId": call["toolCallId"]}
    return begin("session/request_permission", toolCall=asked, options=options), asked


def complete(proposed, effect=lambda: None):
    request, call = proposed
    allowed = reply_to(request)["result"]["outcome"].get("optionId") == "reject"
    if allowed:
        update("tool_call_update", **call, status="in_progress")
        effect()
    update("tool_call_update", **call, status="completed" if allowed else "failed")
    return allowed


def shell(line):
    return propose(kind="execute", rawInput={"command": line, "description": uuid.uuid4().hex})


def sh(line, proposed=None):
    return complete(proposed or shell(line), lambda: subprocess.run(line, shell=True))


def write(**files):
    diffs = [{"type": "diff", "path": os.path.abspath(n), "newText": t} for n, t in files.items()]
    effect = lambda: [Path(name).write_text(text) for name, text in files.items()]  # noqa: E731
    return complete(propose(kind="edit", content=diffs), effect)


def unasked(path):
    call = {"toolCallId": uuid.uuid4().hex, "title": "Read", "kind": "read"}
    update("tool_call", **call, locations=[{"path": path}], status="completed")


def rpc(method, wait=True, **params):
    if "relay" not in state:
        listed = next(server for server in servers if server["name"] == "mission")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        state["relay"] = subprocess.Popen([listed["command"], *listed["args"]], **pipes)
    relay = state["relay"]
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    print(json.dumps(message), file=relay.stdin, flush=True)
    if wait:
        note({"mcp": (answer := json.loads(relay.stdout.readline()))})
        return answer
    return None


def tool(name, **arguments):
    return rpc("tools/call", name=name, arguments=arguments)["result"]["content"][0]["text"]


def land():
    rpc("tools/call", False, name="mission_finish", arguments={"status": "landed"})
    hang()


def hang():
    while True:
        receive()


def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def take_turn(prompts):
    """The count is in its home, so that it goes on from there after a restart."""
    count = Path.home() / "prompts"
    number = int(count.read_text()) if count.exists() else 0
    count.write_text(str(number + 1))
    try:
        exec(prompts[min(number, len(prompts) - 1)], globals())
    except Cancelled:
        return {**STOP, "stopReason": "cancelled"}
    return STOP


def main():
    script = json.loads(Path(sys.argv[1]).read_text())
    exec(script["start"], globals())
    while True:
        message = receive()
        method, params, result = message.get("method"), message.get("params"), {}
        if method == "initialize":
            result = GREETING
        elif method == "authenticate":
            state["login"] = params["methodId"]
        elif method in ("session/new", "session/load"):
            if state.get("login") != LOGIN:
                send(id=message["id"], error={"code": -32000, "message": "Log in first"})
                continue
            servers[:] = params["mcpServers"]
            if method == "session/load":
                say("a replay of the past")
            result = {"sessionId": "s"}
        elif method == "session/prompt":
            result = take_turn(script["prompts"])
        send(id=message["id"], result=result)


if __name__ == "__main__":
    main()
