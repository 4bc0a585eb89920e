import base64
import hmac
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from remit.store.ledger import Entry
from tests.harness import LAND, LOOP, call, calls, eventually
from tests.worker.dispatch.causes import NOOP, bystander, settled, trigger

KEY = bytes(range(24))
SECRET = "whsec_" + base64.b64encode(KEY).decode()
LEAKED = "sk-ant-" + "a1B2" * 8
WRITE = calls(call("write_file", path="a", content="x"))


class Receiver(ThreadingHTTPServer):
    """It takes no note of missions that other tests have left running in other workspaces."""

    def __init__(self, place):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.statuses, self.free = [], [], threading.Event()
        self.place = place
        self.free.set()

    def bodies(self, about, count):
        """Waits for that many that mention `about`."""

        def found():
            bodies = [json.loads(body) for *_, body in self.requests if about.encode() in body]
            return len(bodies) >= count and bodies

        return eventually(found)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        server, workspace = self.server, json.loads(body).get("data", {}).get("workspace")
        if ours := workspace is None or workspace.startswith(server.place):
            server.requests.append((self.path, self.headers, body))
            server.free.wait()
        self.send_response(server.statuses.pop(0) if ours and server.statuses else 204)
        self.send_header("location", f"{self.server.url}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(tmp_path):
    with Receiver(str(tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.free.set()
        server.shutdown()


@pytest.fixture
def hook(remit):
    yield (name := f"h{uuid.uuid4().hex[:8]}")
    remit("notify", "remove", name)


def add(terminal, name, receiver, *more):
    options = ("--url", f"{receiver.url}/in", "--secret-env", "HOOK_SECRET", *more)
    terminal.ok("notify", "add", name, *options, env={"HOOK_SECRET": SECRET})


def log(terminal, name):
    return terminal.ok("notify", "log", name, "--json").json


def test_a_signed_webhook_tells_of_an_ask_its_answer_and_the_end(remit, receiver, hook):
    add(remit, hook, receiver, "--inbox-url", "https://inbox.example/remit/")
    options = remit.options(LOOP, [WRITE, LAND], "default")
    intent = f"use {LEAKED} {'x' * 935} {LEAKED}"  # the card's cut splits the second
    mission = remit.ok("mission", "fire", *options, intent, "--json").json["id"]
    ask = remit.ask(mission)
    remit.respond(ask, "--approve", "--by", "me")
    opened, resolved, ended = receiver.bodies(mission, 3)
    assert [b["type"] for b in (opened, resolved, ended)] == [
        "ask.opened",
        "ask.resolved",
        "mission.ended",
    ]
    assert opened["data"]["url"] == f"https://inbox.example/remit/asks/{ask['id']}"
    assert opened["data"]["summary"] == resolved["data"]["summary"] == ask["summary"]
    assert (resolved["data"]["outcome"], resolved["data"]["by"]) == ("approved", "me")
    assert ended["data"]["url"] == f"https://inbox.example/remit/missions/{mission}"
    assert ended["data"]["status"] == "landed"
    assert ended["data"]["intent"] == f"use [redacted] {'x' * 935} …"
    for _, headers, body in receiver.requests:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{digest}"
    assert SECRET not in remit.ok("notify", "list", "--json").out


def test_only_an_ask_that_is_still_open_is_said_to_be_about_to_expire(remit, receiver, hook):
    add(remit, hook, receiver, "--on", "ask.expiring")
    answered, waiting = (remit.fire([WRITE, LAND]) for _ in "12")
    remit.respond(remit.ask(answered), "--approve")
    remit.wait(answered)
    ask = remit.ask(waiting)

    async def let_six_days_pass(client):
        return await client.database.fetch(
            "UPDATE deliveries d SET at = now(), due_at = now() FROM deliveries old, hooks h"
            " WHERE old.id = d.id AND h.id = d.hook AND name = $1"
            " RETURNING round(extract(epoch FROM old.due_at - now()) / 86400)",
            hook,
        )

    assert log(remit, hook) == []
    assert [row[0] for row in remit.use(let_six_days_pass)] == [6, 6]
    eventually(lambda: [sent["status"] for sent in log(remit, hook)] == ["delivered"])
    [body] = receiver.bodies("ask.expiring", 1)
    assert (body["data"]["ask"], body["data"]["expires_at"]) == (ask["id"], ask["expires_at"])
    remit.ok("mission", "stop", waiting)


def test_an_ask_that_expired_in_an_outage_is_not_said_to_be_about_to(remit, receiver, hook):
    add(remit, hook, receiver, "--on", "ask.expiring", "--on", "mission.ended")
    like = remit.run_chain(NOOP)["id"]
    ask = {"id": "a", "kind": "question", "summary": "s", "text": "s"}
    asked = Entry(key="ask/a", kind="ask", data=ask | {"expires_at": "2020-01-01T00:00:00Z"})
    mission = remit.use(lambda client: bystander(client, like))
    remit.use(lambda client: client.ledger.append(mission, [asked]))
    eventually(lambda: "pending" not in {sent["status"] for sent in log(remit, hook)})
    remit.use(lambda client: client.missions.end(mission, "landed", ""))
    assert [body["type"] for body in receiver.bodies(mission, 1)] == ["mission.ended"]


def test_in_slack_text_stays_text_and_the_url_stays_secret(remit, receiver, hook):
    options = ("--format", "slack", "--url-env", "SLACK_URL", "--on", "ask.opened")
    remit.ok("notify", "add", hook, *options, env={"SLACK_URL": f"{receiver.url}/T0/hush"})
    summary = "<!channel> *now* <https://evil.example|ok> \u202e" + "&" * 3000
    mission = remit.fire([calls(call("mission_ask_attention", summary=summary))])
    [body] = receiver.bodies(mission, 1)
    link, said, _ = body["blocks"]
    page = f"http://127.0.0.1:8377/asks/{remit.ask(mission)['id']}"
    assert link["text"]["text"] == f"*Mission {mission} asks* <{page}|Open the inbox>"
    assert said["text"]["type"] == "plain_text"
    assert said["text"]["text"].startswith("&lt;!channel&gt; *now* &lt;https:")
    assert len(said["text"]["text"]) <= 3000
    assert not {"<", "\u202e"} & set(body["text"])
    assert body["mrkdwn"] is False
    assert "hush" not in remit.ok("notify", "list").out + remit.ok("notify", "log").out
    remit.ok("mission", "stop", mission)


def test_a_receiver_that_hangs_or_fails_holds_nothing_up_and_is_tried_again(remit, receiver, hook):
    add(remit, hook, receiver, "--on", "mission.ended")
    receiver.free.clear()
    receiver.statuses += [500]
    first = remit.run_chain(NOOP)["id"]
    receiver.bodies(first, 1)
    trigger(remit, "told", "report_added")
    remit.ok("trigger", "sync")
    assert remit.run([calls(call("mission_report", summary="x")), LAND])["status"] == "landed"
    assert settled(remit, 1)[0]["status"] == "ok"
    receiver.free.set()
    eventually(lambda: {sent["status"] for sent in log(remit, hook)} == {"delivered"})
    tries = [(h["webhook-id"], body) for _, h, body in receiver.requests if first.encode() in body]
    assert len(tries) >= 2
    assert len(set(tries)) == 1


def test_a_failure_can_be_seen_and_no_redirect_is_followed(remit, receiver, hook):
    add(remit, hook, receiver, "--on", "mission.ended")
    assert remit.ok("notify", "test", hook).out == "delivered\n"
    receiver.statuses += [307, 410]
    redirected = remit("notify", "test", hook)
    assert (redirected.code, redirected.out) == (
        1,
        "failed: HTTP 307: a redirect is not followed\n",
    )
    mission = remit.run_chain(NOOP)["id"]
    gone = (mission, "failed", "HTTP 410")
    eventually(lambda: gone in [(d["mission"], d["status"], d["error"]) for d in log(remit, hook)])
    assert [path for path, *_ in receiver.requests] == ["/in"] * 3
    assert [h["failed"] for h in remit.ok("notify", "list", "--json").json] == [2]


@pytest.mark.long
def test_a_notification_outlives_the_stack_and_waits_for_its_secret(own, receiver):
    add(own, "hook", receiver)
    receiver.statuses += [503] * 100
    mission = own.run_chain(NOOP)["id"]
    eventually(lambda: log(own, "hook")[0]["error"] == "HTTP 503")
    own.kill()
    receiver.statuses.clear()
    eventually(lambda: "waiting for HOOK_SECRET" in log(own, "hook")[0]["error"])
    own.ok("up", env={"HOOK_SECRET": SECRET})
    eventually(lambda: log(own, "hook")[0]["status"] == "delivered")
    assert log(own, "hook")[0]["mission"] == mission


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--secret-env", "S"], "either --url"),
        (["--url", "https://a.example"], "is signed"),
        (["--url", "a.example/hush", "--secret-env", "S"], "no web address"),
        (["--url", "https://me:hush@a.example", "--secret-env", "S"], "holds a password"),
        (["--url", "https://a.example", "--secret-env", "whsec_hush"], "not its value"),
        (["--format", "slack", "--url", "https://a.example/hush"], "is a secret"),
        (["--format", "slack", "--url-env", "https://a.example/hush"], "not its value"),
        (["--format", "slack", "--url-env", "U", "--on", "ask.open"], '"ask.opened"'),
        (["--format", "slack", "--url-env", "U", "--inbox-url", "https://a.example/|x"], "plain"),
    ],
)
def test_a_bad_hook_is_refused_without_repeating_a_secret(remit, options, said):
    result = remit("notify", "add", "bad", *options)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert said in result.err
    assert "hush" not in result.err
