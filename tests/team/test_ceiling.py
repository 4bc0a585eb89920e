import hashlib
import os
import socket
import subprocess
import uuid
from contextlib import closing

import pytest
from temporalio.common import RetryPolicy

from remit.activities.enlisting import enlist
from remit.cli.charters import draw_up
from remit.cli.orders import Options, read_order
from remit.policies.compute import Answerers, Spend
from remit.store.missions import Origin
from remit.workflows.names import MISSION_WORKFLOW
from remit.workflows.state import Progress, Start
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, LOOP, call, calls, sh
from tests.team.rig import Rig

CEILING = {
    "default_action": "allow",
    "rules": [
        {"tools": "local_fs", "tool": "write_file", "action": "deny"},
        {
            "tools": "local_fs",
            "tool": "read_file",
            "action": "approve",
            "approvers": "ops",
            "when": [{"key": "path", "op": "glob", "value": "notes"}],
        },
    ],
    "compute": {"maxToolCalls": 3, "maxTurns": 1, "onExhausted": "pause_ask"},
}
LOOK = calls(sh("true"))


@pytest.fixture(scope="module")
def me(servers, tmp_path_factory):
    with closing(Rig(servers, tmp_path_factory.mktemp("capped"))) as team:
        member = team.member()
        key = team.directory / "approver"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        ceiling = {**CEILING, "approvers": {"ops": [key.with_suffix(".pub").read_text().strip()]}}
        team.worker("--ceiling", member.write("hitl-policy-top.json", ceiling))
        yield member


def forge(me, turns, change, **options):
    """Enlists a mission as firing does, and starts its workflow with an input of its own."""
    script = me.backend("--type", "scripted", "--script", me.write("forged.json", turns))
    chain = str(me.write("chain-agent-test.json", LOOP))
    given = Options(chain, "do it", auto=True, workspace=me.cwd, backend=script)
    mission = uuid.uuid4().hex[:12]

    async def start(client):
        order = read_order(client.stack.home, given)
        charter = (await draw_up(client, order, {"PATH": os.defpath})).charter
        opening = await enlist(client.missions, mission, charter, Origin(fired_by="x"), "do it")
        await (await client.temporal()).start_workflow(
            MISSION_WORKFLOW, change(opening), id=mission, task_queue=charter.queue, **options
        )

    me.use(start)
    return me.wait(mission)


def test_the_ceiling_holds_under_auto_and_the_ledger_names_it(me):
    write = calls(call("write_file", path="a.txt", content="x"))
    ended = me.run([write, LOOK, LOOK, LOOK, LAND], "--auto")
    assert not (me.cwd / "a.txt").exists()
    assert me.ledger(ended["id"], "result")[0]["envelope"] == "top (ceiling)"
    assert ended["status"] == "stuck"
    assert 'maxToolCalls 3 in envelope "top (ceiling)"' in ended["reason"]
    body = (me.cwd.parent / "hitl-policy-top.json").read_bytes()
    [pin] = [note["ceiling"] for note in me.ledger(ended["id"], "notice") if "ceiling" in note]
    assert pin == {"name": "top (ceiling)", "sha256": hashlib.sha256(body).hexdigest()}
    assert me.use(lambda client: client.missions.pinned(pin["sha256"])) == body


def test_the_ceilings_turns_and_attention_beat_the_missions(me):
    silent = me.run([{"text": "hm"}, LAND], {**ALLOW_ALL, "compute": {"maxTurns": 5}})
    assert 'maxTurns 1 in envelope "top (ceiling)"' in silent["reason"]

    mission = me.fire([LOOK, LAND], {**ASK_ALL, "attention": {"allowAgentApprovals": True}})
    ask = me.ask(mission)
    assert "attention" in me.respond(ask, "--approve", "--as-agent").err
    assert me.respond(ask, "--approve").code == 0
    assert me.wait(mission)["status"] == "landed"


def test_the_ceilings_approvers_count_even_where_the_mission_asks_too(me):
    (me.cwd / "notes").write_text("read me")
    quick = {"rules": [{"tools": "local_fs", "action": "approve", "timeout_s": 600}]}
    mission = me.fire([calls(call("read_file", path="notes")), LAND], quick)
    ask = me.ask(mission)
    assert me.respond(ask, "--approve").code != 0
    assert me.respond(ask, "--approve", "--key", me.cwd.parent / "approver").code == 0
    assert me.wait(mission)["status"] == "landed"
    assert "read me" in me.told(mission)[0]


def test_approving_the_missions_own_ask_opens_no_network_that_the_ceiling_keeps_shut(me):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        hosts = {"network": {"hosts": [f"127.0.0.1:{listener.getsockname()[1]}"]}}
        mission = me.fire([calls(sh("echo proxy=${HTTPS_PROXY:-none}")), LAND], ASK_ALL | hosts)
        me.respond(me.ask(mission), "--approve")
        me.wait(mission)
    assert "proxy=none" in me.told(mission)[0]


def test_progress_that_a_client_claims_is_not_believed(me):
    credit = Progress(spend=Spend(tool_calls=-100), renewals={"top (ceiling):maxToolCalls": 9})
    ended = forge(
        me,
        [*[LOOK] * 5, LAND],
        lambda opening: Start(**dict(opening), progress=credit),
        retry_policy=RetryPolicy(),
    )
    assert (ended["status"], ended["spend"]["tool_calls"]) == ("stuck", 3)


def test_terms_that_are_not_the_charters_are_refused(me):
    def widened(opening):
        terms = opening.terms.model_copy(update={"answerers": Answerers(approvals=99)})
        return opening.model_copy(update={"terms": terms})

    ended = forge(me, [LAND], widened)
    assert (ended["status"], ended["spend"]["model_calls"]) == ("derailed", 0)
    assert "other terms" in ended["reason"]
