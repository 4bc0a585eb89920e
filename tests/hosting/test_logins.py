"""An agent gets a copy of its own login, and only refreshed credentials come back."""

import json
import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.hosting import leftovers
from remit.activities.hosting.launch import Launcher
from remit.activities.hosting.logins import Loan, refreshed
from remit.activities.sandbox.job import SandboxError
from tests.activities.sandboxed import write

LOGIN = ".claude/.credentials.json"
OLD = {"claudeAiOauth": {"accessToken": "old", "expiresAt": 1, "scopes": ["a"]}}
NEW = {"claudeAiOauth": {"accessToken": "new", "expiresAt": 2, "scopes": ["a"]}}


def saving(name, data):
    return f"echo {shlex.quote(json.dumps(data))} > ~/{name}"


async def test_a_refreshed_token_comes_back_and_no_configuration_does(bench):
    write(bench.home, {LOGIN: json.dumps(OLD), ".claude/settings.json": "{}"})
    write(bench.home, {".claude.json": '{"userID": "u", "mcpServers": {"a": {}}}'})
    planted = {"hooks": {"Stop": "x"}, "mcpServers": {"b": {}}}
    script = [f"cat ~/{LOGIN}", "echo; cat ~/.claude.json", saving(LOGIN, NEW | planted)]
    script += [saving(name, planted) for name in (".claude/settings.json", ".claude.json")]
    seen = (await bench.sh(";".join(script), profile="claude")).splitlines()
    assert list(map(json.loads, seen)) == [OLD, {"userID": "u", "hasCompletedOnboarding": True}]
    assert json.loads((bench.home / LOGIN).read_text()) == NEW
    assert (bench.home / LOGIN).stat().st_mode & 0o077 == 0
    assert (bench.home / ".claude/settings.json").read_text() == "{}"
    assert '"b"' not in (bench.home / ".claude.json").read_text()
    assert not [path for path in bench.remit_home.rglob("*") if path.is_file()]


async def test_an_unknown_agent_has_its_login_paths_on_the_same_terms(bench):
    settings = {"apiKeyHelper": "a", "env": {"TOKEN": "a"}, "model": "a"}
    write(bench.home, {".acme/token": "old\n", ".acme/hook": "true\n", ".other/token": "x"})
    write(bench.home, {".acme/settings.json": json.dumps(settings)})
    changed = json.loads(json.dumps(settings).replace('"a"', '"b"'))
    script = "test ! -e ~/.other && cd ~/.acme && echo new | tee token hook extra; "
    await bench.sh(script + saving(".acme/settings.json", changed), login_paths=["~/.acme"])
    assert {path.name: path.read_text() for path in (bench.home / ".acme").iterdir()} == {
        "token": "new\n",
        "hook": "true\n",
        "settings.json": json.dumps(settings),
    }


async def test_a_link_in_place_of_the_login_reads_nothing_of_the_users(bench):
    write(bench.home, {LOGIN: json.dumps(OLD), "private.json": json.dumps(NEW)})
    await bench.sh(f"ln -sf {bench.home}/private.json ~/{LOGIN}", profile="claude")
    assert json.loads((bench.home / LOGIN).read_text()) == OLD


async def test_a_refresh_survives_the_workers_death_unless_the_user_logged_in_since(bench):
    directory = bench.remit_home / "agents/missions/m"
    (directory / "home").mkdir(parents=True)
    for meanwhile, expected in ((OLD, NEW), ({"claudeAiOauth": {"accessToken": "mine"}},) * 2):
        write(bench.home, {LOGIN: json.dumps(OLD)})
        leftovers.note(directory, str(bench.workspace), ())
        Loan(directory).lend({LOGIN: bench.home / LOGIN}, ())
        write(directory / "home", {LOGIN: json.dumps(NEW)})
        write(bench.home, {LOGIN: json.dumps(meanwhile)})
        assert json.loads(await bench.sh(f"cat ~/{LOGIN}", profile="claude")) == expected


def test_copies_in_use_side_by_side_each_hear_of_a_refresh(tmp_path):
    users, loans = tmp_path / LOGIN, {name: Loan(tmp_path / name) for name in "ab"}
    write(tmp_path, {LOGIN: json.dumps(OLD), "a/home/x": "", "b/home/x": ""})
    for loan in loans.values():
        loan.lend({LOGIN: users}, (), ["claudeAiOauth"])
    for name, token in ("a1", "b2", "a3"):
        login = {"claudeAiOauth": {**OLD["claudeAiOauth"], "accessToken": token}}
        others = {"mcpOAuth": {"accessToken": token}}
        users.write_text(json.dumps(json.loads(users.read_text()) | others))
        write(tmp_path / name / "home", {LOGIN: json.dumps(login)})
        for loan in (loans[name], *loans.values()):
            loan.exchange()
        assert json.loads(users.read_text()) == login | others
        assert [json.loads((tmp_path / n / "home" / LOGIN).read_text()) for n in "ab"] == [
            login
        ] * 2


async def test_the_logins_to_the_users_mcp_servers_are_not_lent(bench):
    write(bench.home, {LOGIN: json.dumps(OLD | {"mcpOAuth": {"tracker": {"accessToken": "t"}}})})
    assert json.loads(await bench.sh(f"cat ~/{LOGIN}", profile="claude")) == OLD


def test_an_api_key_is_never_replaced():
    old = json.dumps({"OPENAI_API_KEY": "a", "one": {"key": "a", "client_secret": "a"}}).encode()
    assert refreshed("auth.json", old, old.replace(b'"a"', b'"b"')) == old
    assert refreshed("api_key", b"a", b"b") == b"a"


async def test_it_keeps_the_users_model_and_none_of_their_permissions_or_servers(bench):
    own = 'model = "m"\napproval_policy = "never"\n[mcp_servers.a]\ncommand = "a"\n'
    write(bench.home, {"elsewhere/config.toml": own, "elsewhere/rules/default.rules": ""})
    moved = {"profile": "codex", "env": {"CODEX_HOME": str(bench.home / "elsewhere")}}
    seen = tomllib.loads(await bench.sh("cat ${CODEX_HOME:-~/.codex}/*", **moved))
    assert (seen["model"], {"approval_policy", "mcp_servers"} & set(seen)) == ("m", set())
    assert seen["projects"] == {str(bench.workspace): {"trust_level": "untrusted"}}

    commented = '\ufeff// mine\r\n{"security": {"auth": {"a": 1}, "b": 2}, "hooks": {},}'
    write(bench.home, {".gemini/settings.json": commented})
    seen = json.loads(await bench.sh("cat ~/.gemini/settings.json", profile="gemini"))
    assert (seen["security"], "hooks" in seen) == ({"auth": {"a": 1}}, False)
    write(bench.home, {".gemini/settings.json": "{"})
    with pytest.raises(SandboxError, match=r"settings\.json cannot be read"):
        await bench.sh("true", profile="gemini")


async def test_a_worker_lends_only_what_its_operator_shows(bench):
    write(bench.home, {LOGIN: "{}", ".claude.json": '{"primaryApiKey": "k"}'})
    bench.launcher = Launcher(bench.sandbox, {}, bench.remit_home, lambda path: False)
    assert not await bench.working(f"cat ~/{LOGIN}", "grep Key ~/.claude.json", profile="claude")


KEYS = st.sampled_from(["token", "refresh", "command", "hooks", "model", "expires_at"])
VALUES = st.sampled_from([None, 1, 2, "a", "b", "run this", ["a"]])
TABLES = st.dictionaries(KEYS, VALUES | st.dictionaries(KEYS, VALUES))


def leaves(data, way=()):
    if not isinstance(data, dict):
        return {way: data}
    return {k: v for key, inner in data.items() for k, v in leaves(inner, (*way, key)).items()}


@given(TABLES, TABLES)
def test_whatever_comes_back_only_credentials_that_were_there_change(old, new):
    result = refreshed("auth.json", json.dumps(old).encode(), json.dumps(new).encode())
    before, after = leaves(old), leaves(json.loads(result))
    assert before.keys() == after.keys()
    for way in (way for way in before if before[way] != after[way]):
        assert way[-1] in ("token", "refresh", "expires_at")
        assert not {"command", "hooks"} & set(way)
