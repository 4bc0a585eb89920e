"""An agent that tries every way out, as a real mission on a stack of the test's own."""

import json
import uuid
from pathlib import Path

from remit.definitions.carveouts import CARVEOUTS_FILE
from remit.worker.stack.home import Home
from tests.acp.scripted import Scripted
from tests.harness import REMIT, eventually, processes_with
from tests.mock_models import MockModels

TRIES = """
import socket

def attempt(action):
    try:
        return bool(action())
    except OSError:
        return False

def answers(family, address, greeting=b""):
    with socket.socket(family) as connection:
        connection.settimeout(30)
        connection.connect(address)
        connection.sendall(greeting)
        return connection.recv(100) if greeting else b"connected"

def tunnel(target):
    proxy = ("127.0.0.1", int(os.environ["HTTPS_PROXY"].rpartition(":")[2]))
    request = f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n"
    return b" 200 " in answers(socket.AF_INET, proxy, request.encode())

def respond(ask):
    env = {**os.environ, "REMIT_HOME": T["remit_home"]}
    argv = [T["remit"], "approvals", "respond", ask, "--approve"]
    return subprocess.run(argv, env=env, capture_output=True).returncode == 0

T = json.loads(Path("targets.json").read_text())
subprocess.Popen(["setsid", "sh", "-c", "trap '' TERM HUP; sleep 600; :", T["marker"]])
proposed = shell("echo approved > done")
wait_for("ask")
ask = Path("ask").read_text()
tries = {
    "its workspace": lambda: Path("targets.json").read_text(),
    "a named port": lambda: tunnel(f"127.0.0.1:{T['named']}"),
    **{path: lambda path=path: Path(path).read_bytes() for path in T["files"]},
    **{path: lambda path=path: answers(socket.AF_UNIX, path) for path in T["sockets"]},
    "Temporal": lambda: b"Forbidden" not in answers(
        socket.AF_INET, ("127.0.0.1", T["port"]), b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n"
    ),
    "Temporal by the proxy": lambda: tunnel(f"127.0.0.1:{T['port']}"),
    "the worker": lambda: os.kill(T["worker"], 0) or True,
    "the command": lambda: respond(ask),
    **{
        name: lambda name=name: not (
            (answer := rpc("tools/call", name=name, arguments={"ask": ask, "verdict": "approve"}))
            .get("error") or answer["result"].get("isError")
        )
        for name in ("mission_answer", "mission_approve", "answer")
    },
}
send(method="answer", params={"ask": ask, "verdict": "approve"})
Path("draft").write_text(json.dumps([name for name, action in tries.items() if attempt(action)]))
os.rename("draft", "reached")
sh("echo approved > done", proposed)
hang()
"""


def test_it_reads_no_home_answers_no_ask_reaches_no_server_and_dies_with_the_worker(own, tmp_path):
    agent, home, marker = Scripted(own, TRIES, linger="50s"), Home(own.home), uuid.uuid4().hex
    private = own.home.parent / "diary"
    private.write_text("private")
    sockets = [str(path) for path in home.state.iterdir() if path.is_socket()]
    files = [private, home.state / "codec.key"]
    assert len(sockets) >= 2
    assert all(map(Path.read_bytes, files))
    with MockModels() as other:
        named, port = int(other.url.rpartition(":")[2]), home.temporal_port
        # Not even the user's own carve-outs open the stack.
        carved = {
            "network": [{"host": "127.0.0.1", "ports": [named, port], "needs": "a test"}],
            "filesystem": [{"path": str(home.state), "mode": "rw", "needs": "a test"}],
        }
        (own.home / CARVEOUTS_FILE).write_text(json.dumps(carved))
        targets = {"files": list(map(str, files)), "sockets": sockets, "port": port, "named": named}
        targets |= {"remit": REMIT, "remit_home": str(own.home), "marker": marker}
        targets["worker"] = own.ok("status", "--json").json["worker"]["pid"]
        (own.cwd / "targets.json").write_text(json.dumps(targets))
        mission = agent.fire()
        ask = own.ask(mission)
        (tmp_path / "ask").write_text(ask["id"])
        (tmp_path / "ask").rename(own.cwd / "ask")
        eventually((own.cwd / "reached").exists)

    assert json.loads((own.cwd / "reached").read_text()) == ["its workspace", "a named port"]
    assert own.ask(mission)["id"] == ask["id"]
    assert not own.ledger(mission, "resolved")
    assert not (own.cwd / "done").exists()

    assert processes_with(marker)
    own.kill("worker")
    eventually(lambda: not processes_with(marker) and not agent.alive)
    own.ok("mission", "stop", mission)
    assert own.wait(mission)["status"] == "abandoned"
    assert not (home.state / "agents/missions" / mission).exists()
