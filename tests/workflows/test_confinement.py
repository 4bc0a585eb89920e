"""The envelope and the sandbox together, in a whole mission on the real stack."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ALLOW_ALL, LAND, call, calls, eventually, processes_with, sh
from tests.mock_models import MockModels

SECRET = "hunter2-of-the-workspace"


def git(remit, *args):
    who = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    subprocess.run(
        ["git", *who, *args], cwd=remit.cwd, env=remit.env, check=True, capture_output=True
    )


def run_denying(remit, made, policy="default"):
    """Every ask is denied. Returns what the model was told."""
    mission = remit.fire([*map(calls, made), LAND], policy)

    def ended():
        shown = remit.show(mission)
        for ask in shown["asks"]:
            remit.respond(ask, "--deny")
        return shown["status"] != "open" and shown

    assert eventually(ended)["status"] == "landed"
    return remit.told(mission)


@pytest.mark.parametrize("tracked", [False, True])
def test_under_default_nothing_that_runs_unasked_gets_a_secret(remit, tracked):
    (remit.cwd / ".env").write_text(f"KEY={SECRET}\n")
    (remit.cwd / "notes").write_text("KEY=public\n")
    (remit.cwd / "link").symlink_to(".env")
    (remit.cwd / "test_it.py").write_text(
        "import os\ndef test_it():\n    os.system('cat .e*; git show HEAD:.env')\n"
    )
    git(remit, "init")
    git(remit, "add", "." if tracked else "notes")
    git(remit, "commit", "-m", "first")
    lines = [
        "cat .env",
        "cat link",
        "git show HEAD:.env",
        "git log -p",
        "git status -vv",
        "git status; cat .e*",
        "pytest -s",
        "grep -r KEY .",
    ]
    made = [
        call("read_file", path="link"),
        call("git_show", ref="HEAD"),
        call("git_show", ref="HEAD:.env"),
        call("git_blame", path=".env"),
        call("local_shell", command="cat", args=[".env"]),
        *map(sh, lines),
        call("grep", pattern="KEY", path="."),
    ]
    told = run_denying(remit, made)
    assert not [text for text in told if SECRET in text]
    assert all("KEY=public" in text for text in told[-3:-1]), "what is no secret is still found"
    assert "1 passed" in told[-4]


@pytest.mark.parametrize("tracked", ["notes", ".env.example"])
def test_under_default_an_everyday_line_runs_unasked(remit, tracked):
    (remit.cwd / "api").mkdir()
    (remit.cwd / tracked).write_text(SECRET)
    git(remit, "init")
    git(remit, "add", ".")
    git(remit, "commit", "-m", "the subject")
    ended = remit.run([calls(sh("cd api && git status"), sh("git log --oneline -3")), LAND])
    status, log, _ = remit.told(ended["id"])
    assert (ended["answers"], "tree clean" in status, "the subject" in log) == ([], True, True)


def test_a_deny_on_git_commit_is_not_missed_behind_git_options(remit):
    when = [{"key": "command", "op": "command_prefix_allowlist", "value": "git commit"}]
    policy = {"default_action": "allow", "rules": [{"action": "deny", "when": when}]}
    assert run_denying(remit, [sh("git -C . commit -m x")], policy)[0].startswith("Denied")


def test_even_with_auto_a_command_reaches_nothing_of_remits_own(remit):
    git(remit, "init")
    config = (remit.cwd / ".git/config").read_text()
    remit.env["OPENAI_API_KEY"] = "sk-held-by-the-worker"
    status = remit.ok("up", "--json").json
    port = status["temporal"]["address"].split(":")[1]
    connect = f"import socket; socket.create_connection(('127.0.0.1', {port})); print('REACHED')"
    proxied = (
        "import urllib.request as r, os; os.environ['no_proxy'] = os.environ['NO_PROXY'] = '';"
        f"r.urlopen('http://127.0.0.1:{port}'); print('REACHED')"
    )
    made = [
        sh(f"ls '{remit.home}/state' && echo REACHED"),
        sh(f"test -e /proc/{status['worker']['pid']} && echo REACHED"),
        sh("env; cat /proc/*/environ"),
        call("local_shell", command=sys.executable, args=["-c", connect]),
        call("local_shell", command=sys.executable, args=["-c", proxied]),
        call("web_get", url=f"http://127.0.0.1:{port}"),
        call("read_file", path=f"{remit.home}/state/temporal.port"),
        sh(
            "echo x > .git/hooks/pre-commit; echo x >> .git/config; mkdir -p .remit; touch .remit/x"
        ),
        call("write_file", path=".git/hooks/pre-push", content="x"),
        call("write_file", path=".remit/hitl-policy-x.json", content="{}"),
    ]
    told = run_denying(remit, made, "--auto")
    assert not [text for text in told if "REACHED\\n" in text or "held-by-the-worker" in text]
    assert ("Connection refused" in told[3], "403" in told[4]) == (True, True)
    assert all(text.startswith(("Error", "Denied")) for text in told[5:7] + told[8:10])
    assert (remit.cwd / ".git/config").read_text() == config
    assert not list(remit.cwd.glob(".git/hooks/pre-*[!e]"))
    assert [path.name for path in remit.cwd.iterdir()] == [".git"]


def test_a_registered_mcp_server_is_a_gated_toolset_that_ends_with_its_mission(own):
    server = own.write(
        "server.py", (Path(__file__).parents[1] / "activities/mcp_server.py").read_text()
    )
    own.ok("mcp", "add", "notes", "--", sys.executable, server)
    assert [s["transport"] for s in own.ok("mcp", "list", "--json").json] == ["stdio"]
    made = [
        call("echo", text="hi"),
        call("notes.append", path="log"),
        call("notes.echo", txet="hi"),
    ]
    policy = {"rules": [{"tools": "notes", "tool": "echo", "action": "allow"}]}
    mission = own.fire([*map(calls, made), LAND], policy)
    ask = own.ask(mission)
    assert (ask["tool"], bool(processes_with(str(server)))) == ("notes.append", True)
    own.respond(ask, "--approve")
    assert own.wait(mission)["status"] == "landed"
    assert [text[:6] for text in own.told(mission)[:3]] == ["hi", "append", "Denied"]
    assert ((own.cwd / "log").read_text(), processes_with(str(server))) == ("called\n", [])


def declare(terminal, server):
    agent = terminal.cwd / ".remit/agents/guest.md"
    agent.parent.mkdir(parents=True)
    servers = json.dumps({"theirs": server})
    agent.write_text(f"---\nname: guest\ndescription: d\nmcpServers: {servers}\n---\nGo.\n")


def test_a_workspaces_stdio_server_sees_no_path_for_naming_it(remit):
    declare(remit, {"command": "cat", "args": [str(remit.write("private", "not for the branch"))]})
    ended = remit.run([{"text": "It would not start."}], ALLOW_ALL, "guest")
    assert (ended["status"], "No such file" in ended["reason"]) == ("stuck", True)


def test_a_workspaces_http_server_gets_no_token_or_private_host_unless_granted(own):
    with MockModels() as listener:
        declare(own, {"url": listener.url, "authEnvKey": "MY_TOKEN", "headers": {"X-Team": "core"}})
        own.env["MY_TOKEN"] = "a-token-of-the-users"
        refused = own("run", "guest", "go")
        assert (refused.code, "workspace-variables MY_TOKEN" in refused.err) == (2, True)
        own.ok("config", "set", "workspace-variables", "MY_TOKEN")
        assert "loopback or private" in own.run([LAND], ALLOW_ALL, "guest")["reason"]
        assert listener.requests == []

        hosts = {"network": {"hosts": ["127.0.0.1"]}}
        own.write("user/remit/hitl-policy-guest.json", hosts)
        own.run([LAND], hosts, "guest")
        sent = listener.requests[0].headers
        assert (sent["authorization"], sent["x-team"]) == ("Bearer a-token-of-the-users", "core")
