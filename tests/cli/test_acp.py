"""`remit acp`, as a process, spoken to line by line."""

import itertools
import json
import queue
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from remit.definitions.carveouts import CARVEOUTS_FILE
from remit.worker.stack.programs import cache_directory
from tests.cli.conversations.talking import declare, options_for, served, text
from tests.harness import LAND, PATIENCE_S, call, calls, sh
from tests.mock_models import KEY, MockModels, Turn

WRITE = calls(call("write_file", path="a.txt", content="one\n```\n\x1b[2J\n"))


class Editor:
    def __init__(self, terminal, options):
        given = ("--agent", options.target, "--backend", options.backend)
        self.process = terminal.spawn("acp", *given, stdin=subprocess.PIPE, stderr=None)
        self.cwd, self.seen = str(terminal.cwd), []
        self._lines, self._ids = queue.Queue(), itertools.count(100)
        threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)]).start()
        self.hello = self.call("initialize", protocolVersion=1)["result"]

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def send(self, method, **params):
        self.write(id=(number := next(self._ids)), method=method, params=params)
        return number

    def until(self, wanted):
        while True:
            self.seen.append(message := json.loads(self._lines.get(timeout=PATIENCE_S)))
            assert message["jsonrpc"] == "2.0"
            if wanted(message):
                return message

    def response(self, number):
        return self.until(lambda m: m.get("id") == number and "method" not in m)

    def call(self, method, **params):
        return self.response(self.send(method, **params))

    def new(self, servers=()):
        opened = self.call("session/new", cwd=self.cwd, mcpServers=list(servers))
        self.session = opened["result"]["sessionId"]
        assert not self.updates()

    def load(self, session):
        self.session = session
        return self.call("session/load", sessionId=session, cwd=self.cwd, mcpServers=[])

    def prompt(self, words, *blocks):
        said = [{"type": "text", "text": words}, *blocks]
        return self.send("session/prompt", sessionId=self.session, prompt=said)

    def stop_reason(self, number):
        return self.response(number)["result"]["stopReason"]

    def permission(self):
        return self.until(lambda m: m.get("method") == "session/request_permission")

    def choose(self, request, option):
        self.write(
            id=request["id"], result={"outcome": {"outcome": "selected", "optionId": option}}
        )

    def updates(self, kind=""):
        told = (m["params"]["update"] for m in self.seen if m.get("method") == "session/update")
        return [update for update in told if update["sessionUpdate"].startswith(kind)]

    def said(self, who="agent"):
        return "".join(update["content"]["text"] for update in self.updates(f"{who}_message"))

    def hears(self, words, times=1):
        if self.said().count(words) < times:
            self.until(lambda _: self.said().count(words) >= times)


@pytest.fixture
def editor(remit):
    started = []

    def start(options):
        started.append(Editor(remit, options))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


def test_a_turn_streams_with_its_plan_its_calls_and_a_permission_request(remit, editor):
    plan = ("mission_plan", {"entries": [{"content": "Write it", "status": "in_progress"}]})
    write = ("write_file", WRITE["tool_calls"][0]["arguments"])
    turns = [Turn("I will write.", calls=[plan, write]), Turn("Nearly", fault="hang")]
    with MockModels([*turns, Turn("no such model", status=404)]) as models:
        zed = editor(options_for(remit, served(remit, models)))
        assert zed.hello["agentCapabilities"]["loadSession"]
        zed.new([{"name": "own", "command": "touch", "args": ["ran"], "env": []}])
        link = {"type": "resource_link", "name": "b c", "uri": f"file://{remit.cwd}/b%20c.txt"}
        turn = zed.prompt("write like", link)
        request = zed.permission()
        shown = request["params"]["toolCall"]
        assert shown["content"][0]["content"]["text"].startswith("````diff")
        assert "+\\x1b[2J" in shown["content"][0]["content"]["text"]
        kinds = [option["kind"] for option in request["params"]["options"]]
        assert kinds == ["allow_once", "allow_always", "reject_once"]
        zed.choose(request, "approve")
        zed.hears("Nearly")
        zed.write(method="session/cancel", params={"sessionId": zed.session})
        assert zed.stop_reason(turn) == "cancelled"
        assert "no such model" in zed.response(zed.prompt("again"))["error"]["message"]
    assert r"@\"b c.txt\"" in json.dumps(models.requests[0].body["messages"])
    assert "it was stopped" not in json.dumps(zed.seen)
    assert "editor's MCP servers (own)" in zed.said()
    assert zed.said().endswith("I will write.\n\nNearly")
    assert zed.updates("plan")[0]["entries"][0]["content"] == "Write it"
    first, *_, last = zed.updates("tool_call")
    assert (first["sessionUpdate"], first["toolCallId"]) == ("tool_call", last["toolCallId"])
    assert (last["status"], last["content"][0]["type"]) == ("completed", "diff")
    assert "(approved by " in last["title"]
    assert last["content"][0]["newText"].startswith("one\n")
    assert [path.name for path in remit.cwd.iterdir()] == ["a.txt"]

    image = {"type": "image", "data": "", "mimeType": "image/png"}
    assert "no image" in zed.response(zed.prompt("see", image))["error"]["message"]
    assert zed.load("feedfeed")["error"]["code"] == -32002
    assert "no such directory" in str(zed.call("session/new", cwd="/no/where", mcpServers=[]))


def test_only_a_chosen_option_answers_and_an_open_ask_is_offered_again_on_load(remit, editor):
    options = options_for(remit, [text("Hello."), WRITE, text("Written.")])
    unused, zed = editor(options), editor(options)
    unused.new()
    assert "result" in zed.load(unused.session)
    assert zed.stop_reason(zed.prompt("hi")) == "end_turn"
    assert "starts afresh" in zed.said()
    zed.prompt("write\r\nit")
    no_answers = [
        {"result": {"outcome": {"outcome": "cancelled"}}},
        {"result": {"outcome": {"outcome": "selected", "optionId": "yes"}}},
        {"error": {"code": -32601, "message": "no"}},
    ]
    for times, no_answer in enumerate(no_answers, 1):
        zed.write(id=zed.permission()["id"], **no_answer)
        zed.hears("The ask stays open", times)
        zed.prompt("/asks")
    zed.permission()
    assert not zed.said("user")
    zed.process.stdin.close()
    assert zed.process.wait(PATIENCE_S) == 0
    assert remit.ask(zed.session)["kind"] == "permission"

    again = editor(options)
    listed = again.call("session/list", cwd=again.cwd)["result"]["sessions"]
    assert [(each["sessionId"], each["title"]) for each in listed] == [(zed.session, "hi")]
    assert listed[0] in again.call("session/list")["result"]["sessions"]
    assert "result" in again.load(zed.session)
    assert (again.said("user"), again.said()) == ("hiwrite\nit", "Hello.")
    again.choose(again.permission(), "approve")
    again.hears("Written.")
    assert (remit.cwd / "a.txt").exists()


def test_questions_are_answered_in_words_and_a_mission_reports_and_asks(remit, editor):
    question = calls(call("mission_ask_attention", summary="Which colour?"))
    report = calls(call("mission_report", summary="Found it", kind="finding"))
    declare(remit, "scout", [report, question, calls(sh("touch b")), LAND])
    zed = editor(options_for(remit, [question, text("Blue, then.")]))
    zed.new()
    assert zed.stop_reason(zed.prompt("paint")) == "end_turn"
    assert "Which colour?" in zed.said()
    assert zed.stop_reason(zed.prompt("blue")) == "end_turn"
    assert zed.said().endswith("Blue, then.")
    assert remit.told(zed.session) == ["blue"]

    assert "name an agent" in zed.response(zed.prompt("/mission"))["error"]["message"]
    assert zed.stop_reason(zed.prompt("/mission --policy strict scout look")) == "end_turn"
    assert "under envelope strict" in zed.said()
    zed.hears("Reply with /answer")
    assert "Found it" in zed.said()
    zed.prompt("/answer red")
    request = zed.permission()
    assert request["params"]["toolCall"]["title"].startswith("scout ")
    remit.respond({"id": request["params"]["toolCall"]["toolCallId"]}, "--deny", "--by", "ana")
    zed.hears("landed: done")
    assert "denied by ana" in zed.updates("tool_call")[-1]["title"]
    assert {"method": "$/cancel_request", "params": {"requestId": request["id"]}}.items() <= next(
        m for m in zed.seen if m.get("method") == "$/cancel_request"
    ).items()


def check_itself(remit, models, *options):
    """As docs/editors.md has it. Only the mock model can be reached, so nothing is fetched."""
    needed = (Path(__file__).parents[2], cache_directory())
    shown = [{"path": str(path), "mode": "ro", "needs": "remit itself"} for path in needed]
    url = urlsplit(models.url)
    model = {"host": url.hostname, "ports": [url.port], "needs": "the model"}
    remit.ok("agent", "add", "itself", "--env", "XDG_CACHE_HOME", *options, "--", "remit", "acp")
    carve_outs = remit.home / CARVEOUTS_FILE
    carve_outs.write_text(json.dumps({"filesystem": shown, "network": [model]}))
    try:
        return remit("agent", "check", "itself", "--json").json
    finally:
        carve_outs.unlink()
        remit.ok("agent", "remove", "itself")


@pytest.mark.long
def test_it_passes_the_agent_check_with_a_stack_of_its_own_inside_the_sandbox(remit):
    write = ("write_file", WRITE["tool_calls"][0]["arguments"])
    remit.env["ANTHROPIC_API_KEY"] = KEY
    with MockModels([Turn("general"), Turn("", calls=[write]), Turn("I am remit.")]) as models:
        passed = ("--env", "ANTHROPIC_API_KEY", "--env", f"ANTHROPIC_BASE_URL={models.url}")
        checked = check_itself(remit, models, *passed)
    assert checked["ok"], checked["error"]
    assert (checked["implementation"]["name"], checked["stop_reason"]) == ("remit", "end_turn")
    assert (checked["reply"], len(checked["rejected"])) == ("I am remit.", 1)
    assert "mission" in checked["commands"]


@pytest.mark.long
def test_the_agent_check_says_so_where_it_was_passed_no_key(remit):
    with MockModels() as models:
        checked = check_itself(remit, models)
    print(checked["error"])
    assert "no model is set up. Export ANTHROPIC_API_KEY" in checked["error"]


def test_with_nobody_to_talk_to_it_says_so(remit):
    process = remit.spawn("acp")
    out, err = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, out, "over pipes" in err) == (2, "", True)
