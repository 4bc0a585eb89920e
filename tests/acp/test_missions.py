import asyncio
import io
import json
import sys

import pytest

from remit.cli.watching import Feed
from remit.store.ledger import Entry
from remit.store.live import Delta
from tests.acp.scripted import Scripted, envelope, results
from tests.harness import LAND, call, calls, eventually

PATIENT = {"linger": "50s"}


def test_an_agent_is_allowed_one_call_denied_another_asks_for_a_third_and_lands(remit):
    story = """
say("Starting."); unasked("README")
sh("touch allowed"); sh("rm allowed"); sh("echo x >> asked")
update("plan", entries=[{"content": "Work", "status": "completed", "priority": "high"}])
say("All done."); update("usage_update", used=70, size=1000)
assert reply_to(begin("fs/read_text_file", path="/etc/hostname"))["error"]["code"] == -32601
tool("mission_report", summary="It is done", kind="result"); land()
"""
    agent = Scripted(remit, story, **PATIENT)
    mission = agent.fire()
    ask = remit.ask(mission)
    assert (ask["summary"], ask["tool"]) == ("echo x >> asked", "local_shell.local_shell")
    assert not (remit.cwd / "asked").exists()
    remit.respond(ask, "--approve")
    ended = remit.wait(mission)

    assert (ended["status"], ended["output"]) == ("landed", "It is done")
    assert (remit.cwd / "allowed").exists()
    assert (remit.cwd / "asked").read_text() == "x\n"
    assert [(r.get("verdict"), r["status"], r.get("unasked")) for r in results(remit, mission)] == [
        (None, "ok", True),
        ("allow", "ok", None),
        ("deny", "denied", None),
        ("approve", "ok", None),
    ]
    assert results(remit, mission)[-1]["ask"] == ask["id"]
    assert [entry["text"] for entry in remit.ledger(mission, "model")] == ["Starting.", "All done."]
    assert remit.ledger(mission, "plan")[0]["entries"][0]["content"] == "Work"
    assert (ended["spend"]["tool_calls"], ended["spend"]["tokens"]) == (4, 70)
    # It went on in place, and learnt why with the next result that had room for it.
    assert len(agent.prompts) == len(agent.heard("initialize")) == 1
    assert "Nothing is removed here" in json.dumps([m for m in agent.heard() if "mcp" in m])
    assert not agent.alive
    replayed = remit("policy", "replay", mission, "--policy", "read_only", "--json")
    assert "touch allowed" in replayed.out

    from acp import schema

    sent = {
        "initialize": schema.InitializeRequest,
        "session/new": schema.NewSessionRequest,
        "session/prompt": schema.PromptRequest,
        "session/cancel": schema.CancelNotification,
    }
    for method, model in sent.items():
        (params,) = agent.heard(method)
        assert model.model_validate(params).model_dump(by_alias=True, exclude_unset=True) == params
    for answer in (message["result"] for message in agent.heard() if "result" in message):
        schema.RequestPermissionResponse.model_validate(answer)


def test_an_agents_words_reach_a_watcher_as_they_come(remit):
    story = 'while not os.path.exists("go"): say("tick "); time.sleep(0.05)\nland()'
    mission = Scripted(remit, story).fire()
    with remit.spawn("mission", "watch", mission, "--json") as watcher:
        seen = next(e for e in map(json.loads, watcher.stdout) if e["kind"] in ("delta", "ended"))
        (remit.cwd / "go").touch()
        watcher.communicate()
    assert seen["data"]["text"].startswith("tick ")


def test_a_silent_agent_gets_one_reminder_in_its_session_and_a_rejection_does_not_use_it(remit):
    agent = Scripted(remit, 'sh("rm x")', 'say("I see")', 'say("I cannot do it")', **PATIENT)
    ended = agent.run()
    assert (ended["status"], ended["reports"][0]["summary"]) == ("stuck", "I cannot do it")
    intent, rejection, reminder = agent.prompts
    assert intent.startswith("do it")
    assert "Nothing is removed here" in rejection
    assert "without a verdict" in reminder
    assert len(agent.heard("session/new")) == 1


def test_an_agent_that_keeps_stopping_at_the_same_rejection_is_not_prompted_for_ever(remit):
    agent = Scripted(remit, 'sh("rm x")')
    assert agent.run(envelope(compute={"maxTurns": 1}))["status"] == "stuck"
    assert len(agent.prompts) == 2


def test_a_change_to_several_files_runs_whole_after_one_ask_or_not_at_all(remit):
    def on(glob, action):
        when = [{"key": "path", "op": "glob", "value": glob}]
        return {"tools": "local_fs", "tool": "write_file", "action": action, "when": when}

    story = 'write(free="1", walled="2"); write(free="3", ask_a="4", ask_b="5"); land()'
    (remit.cwd / "ask_old").write_text("precious")
    (remit.cwd / "ask_b").symlink_to("ask_old")
    mission = Scripted(remit, story, profile="opencode", **PATIENT).fire(
        envelope(rules=[on("walled", "deny"), on("ask_*", "approve")])
    )
    ask = remit.ask(mission)
    assert all(line in ask["text"] for line in ("+3", "+4", "+5"))
    assert ask["text"].startswith("ask_b leads to ask_old.\nask_b exists")
    assert not (remit.cwd / "free").exists()
    remit.respond(ask, "--approve")
    ended = remit.wait(mission)
    assert ended["status"] == "landed", ended["reason"]
    assert [(r["args"]["path"], r["status"], r.get("ask")) for r in results(remit, mission)] == [
        ("walled", "denied", None),
        ("free", "ok", None),
        ("ask_a", "ok", ask["id"]),
        ("ask_b", "ok", ask["id"]),
    ]


def test_nobody_is_asked_about_a_write_that_the_sandbox_would_stop(remit):
    ended = Scripted(remit, 'assert not write(a="1"); land()').run("default")
    assert (ended["status"], ended["answers"]) == ("landed", [])
    assert "auto_edit" in results(remit, ended["id"])[0]["error"]


def test_a_reply_is_printed_once_though_an_earlier_entry_comes_after_its_text():
    feed = Feed(screen := io.StringIO())
    feed(Delta(call="e1", offset=0, text="hello"))
    feed(Entry(key="s", kind="agent", data={"text": "opened"}))
    feed(Delta(call="e1", offset=5, text=" once"))
    feed(Entry(key="e1", kind="model", data={"text": "hello once"}))
    assert [screen.getvalue().count(word) for word in ("hello", "opened", "once")] == [1, 1, 1]


def test_a_request_that_overtakes_its_update_is_judged_with_what_that_tells(remit):
    story = """
call = {"toolCallId": "1", "kind": "execute"}
asked = {**call, "rawInput": {"command": "mkdir a"}}
begin("session/request_permission", toolCall=asked, options=OPTIONS)
update("tool_call_update", **call, status="in_progress",
    rawInput={"command": "mkdir a", "workdir": "sub"})
hang()
"""
    mission = Scripted(remit, story, profile="opencode", **PATIENT).fire()
    ask = remit.ask(mission)
    assert ask["text"].startswith('Run by the agent\'s shell in "sub"')
    remit.ok("mission", "stop", mission)


def test_a_request_that_cannot_be_translated_is_asked_about_though_all_is_allowed(remit):
    story = """
assert not complete(propose(OPTIONS[:2], kind="execute", rawInput={"command": "ls"}))
assert complete(propose(title="mcp__mission__mission_report"))
assert not complete(propose(title="Launch it")); land()
"""
    mission = Scripted(remit, story, **PATIENT).fire({"default_action": "allow"})
    ask = remit.ask(mission)
    assert (ask["summary"], "cannot tell" in ask["reason"]) == ("Launch it", True)
    remit.respond(ask, "--deny")
    assert remit.wait(mission)["status"] == "landed"


def test_two_requests_at_once_each_get_their_own_answer_and_a_grant_covers_the_next_like_it(remit):
    story = """
first, second = shell("echo > a"), shell("mkdir b")
sh("mkdir b", second); sh("echo > a", first); sh("mkdir c"); sh("echo > d"); land()
"""
    agent = Scripted(remit, story, **PATIENT)
    mission = agent.fire()
    remit.ok("approvals", "respond", remit.ask(mission)["id"], "--deny")
    remit.ok("approvals", "respond", remit.ask(mission)["id"], "--approve", "--remember")
    last = remit.ask(mission)
    assert last["summary"] == "echo > d"
    remit.ok("approvals", "respond", last["id"], "--approve", "--args", '{"command": "mkdir e"}')
    assert remit.wait(mission)["status"] == "landed"
    assert sorted(path.name for path in remit.cwd.iterdir()) == ["b", "c", "heard.jsonl"]
    assert "mkdir e" in results(remit, mission)[-1]["error"]


def test_the_missions_server_has_four_tools_and_no_way_to_answer_an_ask(remit):
    story = """
names = [tool["name"] for tool in rpc("tools/list")["result"]["tools"]]
say(" ".join(names))
for name in ("mission_answer", "mission_start", "local_shell"):
    assert "error" in rpc("tools/call", name=name, arguments={})
assert "summary" in tool("mission_report", kind="result")
tool("mission_report", summary=tool("mission_ask_attention", summary="Which?")); land()
"""
    mission = Scripted(remit, story, **PATIENT).fire()
    remit.respond(remit.ask(mission), "--answer", "The left one")
    ended = remit.wait(mission)
    assert (ended["status"], ended["reports"][0]["summary"]) == ("landed", "The left one")
    said = remit.ledger(mission, "model")[0]["text"]
    assert said == "mission_report mission_ask_attention mission_plan mission_finish"


async def test_the_mcp_packages_own_client_can_use_the_missions_server(tmp_path):
    from mcp import Client, StdioServerParameters

    from remit.activities.acp.rpc import Pace
    from remit.activities.acp.server import as_listed, serving
    from remit.activities.tools.mission import TOOLS

    async def deliver(made):
        made.answer(made.call.args["summary"])

    socket = str(tmp_path / "s")
    async with serving(socket, TOOLS, deliver, Pace()), asyncio.timeout(60):
        listed = as_listed(socket)
        async with Client(
            StdioServerParameters(command=listed["command"], args=listed["args"])
        ) as c:
            assert len((await c.list_tools()).tools) == 4
            assert (await c.call_tool("mission_report", {"summary": "é"})).content[0].text == "é"


@pytest.mark.parametrize("takes_http", [True, False])
def test_an_agent_is_given_only_its_listed_servers_and_only_those_it_can_take(remit, takes_http):
    local, far, other = (f"{name}{int(takes_http)}" for name in ("acplocal", "acpfar", "acpother"))
    remit.ok("mcp", "add", local, "--", sys.executable, "-V")
    remit.ok("mcp", "add", other, "--", sys.executable, "-V")
    remit.ok("mcp", "add", far, "--url", "http://127.0.0.1:9/mcp")
    try:
        agent = Scripted(
            remit,
            f'assert not complete(propose(title="mcp__{local}__drop", rawInput={{}})); land()',
            start=f'GREETING["agentCapabilities"]["mcpCapabilities"] = {{"http": {takes_http}}}',
            mcp_servers=[local, far],
        )
        ended = agent.run(envelope(rules=[{"tools": local, "tool": "drop", "action": "deny"}]))
    finally:
        for name in (local, far, other):
            remit.ok("mcp", "remove", name)
    assert ended["status"] == "landed"
    given = [server["name"] for server in agent.heard("session/new")[0]["mcpServers"]]
    assert given == [local, *[far] * takes_http, "mission"]
    notices = [entry["text"] for entry in remit.ledger(ended["id"], "notice")]
    assert any(far in text for text in notices) != takes_http
    assert results(remit, ended["id"])[0]["tool"] == f"{local}.drop"


@pytest.mark.parametrize(
    ("story", "compute"),
    [
        ('sh("touch a"); sh("touch b"); sh("touch over"); land()', {"maxToolCalls": 2}),
        ('[unasked("x") for _ in range(3)]; hang()', {"maxToolCalls": 2}),
        ('say("Hm"); update("usage_update", used=101, size=900); hang()', {"maxTokens": 100}),
        ('STOP["usage"] = {"totalTokens": 101}', {"maxTokens": 100}),
    ],
)
def test_compute_bounds_hold_within_a_turn(remit, story, compute):
    agent = Scripted(remit, story)
    ended = agent.run(envelope(compute=compute))
    assert ended["status"] == "stuck"
    assert next(iter(compute)) in ended["reason"]
    assert not (remit.cwd / "over").exists()
    assert len(agent.prompts) == 1
    assert not agent.alive


def test_a_worker_starts_no_agent_under_a_bound_that_the_firing_client_let_by(remit, monkeypatch):
    monkeypatch.setattr("remit.definitions.hosting.unenforceable", lambda *_: None)
    ended = Scripted(remit, "land()").run(envelope(compute={"modelAllowlist": ["m"]}))
    assert ended["status"] == "stuck"
    assert "modelAllowlist, which cannot be enforced" in ended["reason"]
    assert remit.ledger(ended["id"], "agent") == []


def test_a_renewed_budget_lets_the_waiting_call_run(remit):
    agent = Scripted(remit, 'sh("touch a"); sh("touch b"); land()', **PATIENT)
    mission = agent.fire(envelope(compute={"maxToolCalls": 1, "onExhausted": "pause_ask"}))
    ask = remit.ask(mission)
    assert (ask["kind"], (remit.cwd / "b").exists()) == ("budget", False)
    remit.respond(ask, "--approve")
    ended = remit.wait(mission)
    assert (ended["status"], ended["spend"]["tool_calls"]) == ("landed", 2)
    assert (remit.cwd / "b").exists()


@pytest.mark.parametrize("during", ["a call", "an ask"])
def test_a_stop_is_recorded_and_leaves_no_descendant(remit, during):
    (remit.cwd / "work.sh").write_text("touch began; sleep 600")
    orphan = 'subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", sys.argv[1]]'
    line = "sh work.sh" if during == "a call" else "mkdir a"
    agent = Scripted(remit, f'{orphan}, start_new_session=True); sh("{line}")', **PATIENT)
    mission = agent.fire()
    eventually(lambda: (remit.cwd / "began").exists() or remit.show(mission)["asks"])
    remit.ok("mission", "stop", mission)
    assert remit.wait(mission)["status"] == "abandoned"
    assert not agent.alive
    assert [r["status"] for r in results(remit, mission)] == ["stopped"] * (during == "a call")


def test_an_external_agent_can_be_a_child_and_spends_from_its_parents_budget(remit):
    agent = Scripted(remit, 'sh("touch a"); tool("mission_report", summary="Touched"); land()')
    start = calls(call("mission_start", agent=agent.name, intent="touch it"))
    allowed = envelope(rules=[{"tools": "mission", "action": "allow"}], compute={"maxToolCalls": 2})
    parent = remit.run([start, LAND], allowed)
    assert parent["status"] == "landed"
    assert "Touched" in remit.told(parent["id"])[0]
    (remit.cwd / "a").unlink()

    allowed["compute"]["maxToolCalls"] = 1
    parent = remit.run([start, LAND], allowed)
    assert "shared with mission" in remit.told(parent["id"])[0]
    assert not (remit.cwd / "a").exists()

    allowed["compute"] = {"maxCostUsd": 1}
    parent = remit.run([start, LAND], allowed)
    assert remit.ledger(parent["id"], "child") == []
    assert not (remit.cwd / "a").exists()
