"""No Docker engine or systemd runs here. Their own checkers read the files, and the commands
in them run natively."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from remit.worker.stack import programs
from tests.harness import LAND, REMIT, calls, eventually, sh
from tests.team.rig import DEPLOY, free_port
from tests.team.test_worker import get
from tests.workflows.test_delegation import child, start

COMPOSE = programs.Program("docker-compose", "docker-compose", ">=2.30", r"version v?(\d+)", (2,))
UNITS = sorted((DEPLOY / "systemd").iterdir())

UNDER_SECCOMP = """
import asyncio, ctypes, json, os, pathlib, sys
from remit.activities.sandbox.sandbox import Sandbox

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
for name in json.loads(sys.argv[2]):
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    assert number != -1, name
    seccomp.seccomp_rule_add(rules, 0x00050001, number, 0)
assert seccomp.seccomp_load(rules) == 0
print(asyncio.run(Sandbox(pathlib.Path(sys.argv[1]), (), frozenset()).check()))
"""


def compose(directory, env_file):
    argv = [programs.provide(COMPOSE), "--file", DEPLOY.parent / "docker-compose.yml"]
    argv += ["--env-file", env_file, "config", "--format", "json"]
    return subprocess.run(argv, env={"HOME": str(directory)}, capture_output=True, text=True)


def command_of(unit, key="ExecStart"):
    return shlex.split(re.search(f"^{key}=(.*)", (DEPLOY / "systemd" / unit).read_text(), re.M)[1])


@pytest.fixture
def services(team):
    team.servers.run(DEPLOY / "compose" / "secrets.sh", team.workspace, cwd=team.directory)
    checked = compose(team.directory, team.directory / ".env")
    assert (checked.returncode, checked.stderr) == (0, "")
    return json.loads(checked.stdout)["services"]


def test_compose_has_no_default_password_and_listens_on_loopback_alone(team, services):
    written = (team.directory / ".env").read_text().splitlines()
    for secret in (line for line in written if "PASSWORD" in line):
        (team.directory / "less").write_text("\n".join(set(written) - {secret}))
        assert secret.partition("=")[0] in compose(team.directory, team.directory / "less").stderr
    assert (team.directory / ".env").stat().st_mode & 0o077 == 0
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 5
    volumes = [volume for service in services.values() for volume in service.get("volumes", ())]
    assert all(Path(volume["source"]).exists() for volume in volumes if volume["type"] == "bind")


@pytest.mark.parametrize("way", ["compose", pytest.param("systemd", marks=pytest.mark.long)])
@pytest.mark.long
def test_the_deployed_commands_run_a_mission_that_temporal_can_find(team, services, way):
    me, port = team.member(), free_port(team.directory)
    me.env["TEMPORAL_NAMESPACE"] = team.host
    tools = {"PATH": f"{programs.provide(programs.TEMPORAL).parent}:/usr/bin:/bin"}
    for _ in "12":
        team.servers.run(DEPLOY / "compose" / "namespace.sh", env=me.env | tools)

    def natively(words):
        line = shlex.join(words).replace("0.0.0.0", "127.0.0.1").replace(":9464", ":0")
        line = line.replace("/srv/remit", str(team.workspace))
        return shlex.split(line.replace("--port=8377", f"--port={port}"))

    commands = [services[name]["command"] for name in ("worker", "inbox")]
    if way == "systemd":
        commands = [command_of(f"remit-{name}.service")[1:] for name in ("worker", "inbox")]
    worker, inbox = (team.start(me, *natively(command)) for command in commands)
    assert get(worker.said("worker started")["ports"][0], "/readyz")[0] == 200
    child(me, "scout", [LAND])
    ended = me.run([calls(sh("ls")), start("scout"), LAND])
    assert ended["status"] == "landed"

    def inbox_is_up():
        assert inbox.process.poll() is None, inbox.log.read_text()
        with suppress(OSError):
            return get(port, "/healthz")[0] == 200

    eventually(inbox_is_up)
    query = ("workflow", "list", "-n", team.host, "--query", "RemitEnvelope = 'default'")
    eventually(lambda: ended["id"] in team.servers.cli(*query))
    by_agent = (*query[:-1], "RemitAgent = 'scout'")
    eventually(lambda: ended["children"][0] in team.servers.cli(*by_agent))
    shown = team.servers.cli("workflow", "describe", "-n", team.host, "-w", ended["id"])
    assert "under `default`" in shown
    assert "do it" not in shown
    assert (worker.stop(), inbox.stop()) == (0, 0)


def test_systemd_accepts_the_units(tmp_path):
    for unit in UNITS:
        text = re.sub(r"=\S*/bin/remit ", f"={REMIT} ", unit.read_text())
        (tmp_path / unit.name).write_text(text)
        scope = ["--user"] * (unit.name == "remit.service")
        checked = subprocess.run(
            ["systemd-analyze", *scope, "verify", tmp_path / unit.name],
            env={"PATH": "/usr/bin:/bin", "XDG_RUNTIME_DIR": str(tmp_path), "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert checked.returncode == 0, checked.stderr
        assert unit.name not in checked.stderr


def test_the_sandbox_can_be_built_under_the_seccomp_profile(bwrap):
    [rule] = json.loads((DEPLOY / "seccomp.json").read_text())["syscalls"]

    def fault(refused):
        argv = [sys.executable, "-c", UNDER_SECCOMP, bwrap, json.dumps(refused)]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    assert fault(rule["names"]) == "None\n"
    assert "cannot be built" in fault(["mount"])
