"""`remit acp`, driven by a client that is not remit's."""

import json
import os
import shlex
import subprocess

import pytest

from tests.cli.conversations.talking import options_for, text
from tests.harness import PATIENCE_S, REMIT, call, calls


@pytest.mark.parametrize(("mode", "outcome"), [("approve", "approved"), ("deny", "denied")])
def test_acpx_drives_a_turn_with_a_permission_request(remit, tmp_path, mode, outcome):
    turns = [calls(call("write_file", path="a.txt", content="hello\n")), text("That is all.")]
    options = options_for(remit, turns)
    agent = shlex.join([REMIT, "acp", "--agent", options.target, "--backend", options.backend])
    done = subprocess.run(
        ["acpx", "--agent", agent, f"--{mode}-all", "--format", "json", "exec", "write a.txt"],
        cwd=remit.cwd,
        env=remit.env | {"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_S,
    )
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert messages[-1].get("result") == {"stopReason": "end_turn"}, done.stdout + done.stderr
    (request,) = (m["params"] for m in messages if m.get("method") == "session/request_permission")
    assert "+hello" in json.dumps(request["toolCall"])
    assert "That is all." in done.stdout
    assert [e["outcome"] for e in remit.ledger(request["sessionId"], "resolved")] == [outcome]
    assert (remit.cwd / "a.txt").exists() == (mode == "approve")
