import base64

import pytest

from remit.worker.stack.home import Home
from remit.worker.team.servers import Team
from tests.harness import LAND, PATIENCE_S, Terminal, calls, eventually, sh
from tests.team.tls import NAME, front, make_certificates
from tests.worker.dispatch.causes import ECHO

ADDRESS = {"TEMPORAL_ADDRESS": "temporal.test:7233"}
URL = "postgresql://remit:hunter2@db.test/remit"
KEY = "ab" * 32


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "project").mkdir()
    return Terminal(tmp_path / "user" / "remit", tmp_path / "project")


def add_default_profile(shell):
    (config := shell.home.parent / ".config" / "temporalio").mkdir(parents=True)
    profile = '[profile.default]\naddress = "other.test:7233"\napi_key = "for-other-work"\n'
    (config / "temporal.toml").write_text(profile)


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"REMIT_DATABASE_URL": URL}, "no Temporal server is named"),
        ({"REMIT_DATABASE_URL": ""}, "no Temporal server is named"),
        ({"TEMPORAL_API_KEY": "hunter2"}, "TEMPORAL_API_KEY is set"),
        ({"TEMPORAL_TLS_CLIENT_KEY_PATH": "k"}, "TEMPORAL_TLS_CLIENT_KEY_PATH is set"),
        ({"TEMPORAL_ADDRESS": ""}, "TEMPORAL_ADDRESS is set, but empty"),
        (ADDRESS, "Set REMIT_DATABASE_URL"),
        (ADDRESS | {"REMIT_CODEC_KEY": ""}, "REMIT_CODEC_KEY is set, but empty"),
        (ADDRESS | {"REMIT_CODEC_KEY": "hunter2"}, "not 32 bytes"),
        (ADDRESS | {"REMIT_DATABASE_URL": "hunter2@db"}, "is not like postgresql://"),
        (ADDRESS | {"REMIT_DATABASE_URL": "postgresql://a:hunter2/x@b/c"}, "Percent-encode"),
        ({"REMIT_STACK": "local"}, 'only be "embedded"'),
    ],
)
def test_a_half_set_environment_gets_one_line_and_starts_nothing(shell, env, said):
    add_default_profile(shell)
    result = shell("mission", "list", env=env)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert said in result.err
    assert "hunter2" not in result.err
    assert not shell.home.exists()


def test_temporal_settings_for_other_work_are_left_alone(shell, monkeypatch):
    add_default_profile(shell)
    for env in ({}, {**ADDRESS, "REMIT_STACK": "embedded"}):
        assert "workers" not in shell.ok("status", "--json", env=env).json
    monkeypatch.setenv("HOME", shell.env["HOME"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert Team(Home(shell.home), shell.env | ADDRESS).profile.api_key is None
    named = Team(Home(shell.home), shell.env | {"TEMPORAL_PROFILE": "default"})
    assert (named.temporal_address, named.profile.api_key) == ("other.test:7233", "for-other-work")


def test_variables_read_the_same_however_they_were_saved(shell):
    spellings = (KEY, f"{KEY.upper()}\r", base64.b64encode(bytes.fromhex(KEY)).decode() + "\n")
    for key in spellings:
        team = Team(Home(shell.home), {**ADDRESS, "REMIT_CODEC_KEY": key})
        assert team.codec_key == bytes.fromhex(KEY)
    urls = {
        f"{URL}\r": [("db.test", 5432)],
        "postgres://a@[::1]:6000,b.test/c?port=7000": [("::1", 6000), ("b.test", 7000)],
        "postgresql:///c?host=/run/Sockets": [("/run/Sockets", 5432)],
    }
    for url, addresses in urls.items():
        assert Team(Home(shell.home), {**ADDRESS, "REMIT_DATABASE_URL": url}).postgres == addresses


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--key", "REMIT_DATABASE_URL"), "the worker's own settings"),
        (("--key", "UNSET"), "it is not set"),
        (("--root", "nowhere"), "no such directory"),
        (("--ceiling", ""), "--ceiling is empty"),
        (("--ceiling", "defualt"), "default"),
        (("--pool", "a b"), "cannot name a pool"),
        (("--listen", "everywhere"), "HOST:PORT"),
        (("--endpoint", "models.test"), "not an HTTP address"),
        (("--program", "'"), "how a command begins"),
        (("--drain", "soon"), "--drain"),
    ],
)
def test_a_worker_with_a_bad_option_does_not_start(shell, options, said):
    result = shell("worker", *options, env=ADDRESS | {"REMIT_DATABASE_URL": URL})
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert said in result.err


def test_up_down_init_and_doctor_make_sense_for_a_team(team):
    me = team.member()
    assert me.ok("up", "--json").json["temporal"]["namespace"] == "default"
    assert "REMIT_STACK=embedded" in me("down").err
    me.ok("init")
    found = {row["check"]: row["state"] for row in me("doctor", "--json").json}
    assert (found["temporal"], found["postgres"], found["workers"]) == ("ok", "ok", "warn")
    assert not (me.home / "state" / "postgres").exists()
    wrong = me.env["REMIT_DATABASE_URL"].replace("s3cret", "wrong")
    for env, part in (
        ({"REMIT_DATABASE_URL": wrong}, "postgres"),
        ({"TEMPORAL_NAMESPACE": "x"}, "temporal"),
    ):
        result = me("up", "--json", env=env)
        assert (result.code, result.json[part]["running"]) == (1, False)
    address = me.env["TEMPORAL_ADDRESS"]
    url = me("approvals", "list", env={"TEMPORAL_ADDRESS": f"http://{address}"})
    assert (url.code, url.err.count("\n"), "HOST:PORT" in url.err) == (2, 1, True)
    busy = me("worker", "--listen", address)
    assert (busy.code, f"--listen {address}: address already in use" in busy.err) == (2, True)
    team.servers.cli("operator", "namespace", "create", "-n", team.host)
    elsewhere = {"TEMPORAL_NAMESPACE": team.host}
    empty = f'No open asks in the namespace "{team.host}" at {address}.'
    eventually(lambda: empty in me("approvals", "list", env=elsewhere).err)


def test_tls_a_client_certificate_and_an_api_key_each_decide_who_gets_in(team):
    files, me, port = team.workspace, team.member(), team.servers.temporal_port
    make_certificates(files)
    trust = {
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": f"{files}/ca.pem",
        "TEMPORAL_TLS_SERVER_NAME": NAME,
    }
    certificate = {
        "TEMPORAL_TLS_CLIENT_CERT_PATH": f"{files}/client.pem",
        "TEMPORAL_TLS_CLIENT_KEY_PATH": f"{files}/client.key",
    }

    def gets_in(address, env):
        return me("up", env={"TEMPORAL_ADDRESS": address, **env}).code == 0

    with front(files, port) as address:
        assert gets_in(address, trust)
        assert not gets_in(address, {"TEMPORAL_TLS": "true", "TEMPORAL_TLS_SERVER_NAME": NAME})
    with front(files, port, mutual=True, api_key="the-teams-key") as address:
        key = {"TEMPORAL_API_KEY": "the-teams-key"}
        assert not gets_in(address, trust | key)
        assert not gets_in(address, trust | certificate | {"TEMPORAL_API_KEY": "another"})

        me.env |= {
            "TEMPORAL_ADDRESS": address,
            "REMIT_CODEC_KEY": KEY,
            **trust,
            **certificate,
            **key,
        }
        worker = team.worker(member=me)
        ended = me.run([calls(sh("cat client.key client.pem")), LAND], "--auto")
        assert "BEGIN CERTIFICATE" in (told := me.told(ended["id"])[0])
        assert "PRIVATE KEY" not in told
        history = team.servers.cli("workflow", "show", "-w", ended["id"], "-o", "json")
        assert base64.b64encode(b"binary/remit-aes-gcm").decode() in history
        assert "another REMIT_CODEC_KEY" in team.member().ok("status").out
        keyless = team.member()
        refused = keyless("run", keyless.write("echo.json", ECHO), "hi")
        assert (refused.code, "another REMIT_CODEC_KEY" in refused.err) == (2, True)
        rival = team.start(keyless, "worker")
        assert rival.process.wait(PATIENCE_S) == 2
        assert "another REMIT_CODEC_KEY" in rival.log.read_text()
        assert worker.stop() == 0
