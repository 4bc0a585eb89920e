"""Run configs, profiles, carve-outs, and what firing refuses."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.definitions.carveouts import CARVEOUTS_FILE, CarveOuts, read_carveouts
from remit.definitions.config import Config
from remit.definitions.drivers import driver
from remit.definitions.external import Hosted, RunConfig
from remit.definitions.hosting import host, unenforceable
from remit.definitions.profiles import profiles, read_npx, recognise
from remit.definitions.servers import McpServer
from remit.policies.documents import Document
from remit.policies.envelope import Envelope
from remit.policies.problems import Invalid
from remit.policies.shipped import shipped_envelopes

KEY = "sk-" + "ant-0123456789abcdefghijklmn"


def config(**fields):
    return Document("", "", {"transport": "stdio", "command": "x", **fields}).parse(RunConfig)


@pytest.mark.parametrize(
    ("line", "profile"),
    [
        ("claude-agent-acp", "claude"),
        ("/opt/bin/claude-code-acp --x", "claude"),
        ("npx -y @agentclientprotocol/claude-agent-acp@0.117.1", "claude"),
        ("npx --registry http://localhost:1 @zed-industries/codex-acp@latest", "codex"),
        ("npx -p @agentclientprotocol/codex-acp codex-acp", "codex"),
        ("npm exec --yes -- opencode-ai acp", "opencode"),
        ("pnpm dlx @google/gemini-cli@1 --acp", "gemini"),
        ("node --no-warnings /x/node_modules/@google/gemini-cli/bundle/gemini.js --acp", "gemini"),
        ("env A=b goose acp", "goose"),
        ("my-agent --model gemini", ""),
        ("npx @acme/gemini", ""),
        ("npx -p @google/gemini-cli other", ""),
        ("python gemini", ""),
        ("npx", ""),
    ],
)
def test_an_agent_is_recognised_by_what_is_run(line, profile):
    assert recognise(shlex.split(line)) == profile


@given(st.lists(st.sampled_from(["npx", "npm", "exec", "-p", "--", "-y", "a@1", "@", "", "="])))
def test_any_command_is_read_without_a_fault(argv):
    assert recognise(argv) == ""
    assert not (npx := read_npx(argv)) or npx.specs


def test_the_run_config_can_name_a_profile_or_decline_one():
    assert config(profile="codex").profile_name == "codex"
    assert config(command="gemini", profile="none").profile_name == ""


def test_each_profile_keeps_its_logins_and_settings_in_its_own_places():
    for profile in profiles().values():
        for name in (*profile.logins, *profile.settings):
            assert any(f"{name}/".startswith(f"{place}/") for place in profile.places)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"env": {"ANTHROPIC_API_KEY": "anything"}}, "pass_env"),
        ({"env": {"GH_TOKEN": "anything"}}, "pass_env"),
        ({"env": {"SETTING": KEY}}, "pass_env"),
        ({"env": {"URL": "https://me:hunter2@example.com"}}, "pass_env"),
        ({"env": {"CONFIG": '{"apiKey": "0123456789abcdefgh"}'}}, "pass_env"),
        ({"args": [f"--key={KEY}"]}, "pass_env"),
        ({"pass_env": [KEY]}, "not the name of a variable"),
        ({"pass_env": ["A"], "env": {"A": "b"}}, "Keep one"),
        ({"env": {"HOME": "/"}}, "the sandbox sets HOME"),
        ({"args": ["--api-key", "anything-0123456789"]}, "looks like a credential"),
        ({"command": ""}, 'takes a "command"'),
        ({"transport": "endpoint"}, 'takes a "url"'),
        ({"profile": "cluade"}, 'Did you mean "claude"'),
        ({"cwd": "here"}, "absolute"),
        ({"login_paths": ["~"]}, "inside the home"),
        ({"login_paths": ["~/../x"]}, "inside the home"),
        ({"login_paths": ["~/.config"]}, "holds the login of OpenCode"),
        ({"login_paths": ["~/.codex/auth.json"]}, "holds the login of Codex"),
        ({"linger": "5m"}, "50s or less"),
        ({"mcp_server": []}, 'Did you mean "mcp_servers"'),
    ],
)
def test_a_bad_run_config_is_refused_and_no_credential_is_repeated(fields, complaint):
    with pytest.raises(Invalid, match=complaint) as refusal:
        config(**fields)
    assert not any(secret in str(refusal.value) for secret in (KEY, "hunter2", "anything"))


def test_settings_that_only_sound_like_credentials_are_stored():
    env = {"MAX_TOKENS": "9", "GOOGLE_APPLICATION_CREDENTIALS": "/a", "C": '{"apiKey":"{env:K}"}'}
    assert config(env=env).env == env


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"filesystem": [{"path": "~/a", "mode": "ro"}]}, 'missing key "needs"'),
        ({"filesystem": [{"path": "~/a", "mode": "ro", "needs": " "}]}, "blank"),
        ({"filesystem": [{"path": "~/a/../b", "mode": "ro", "needs": "x"}]}, '".."'),
        ({"filesystem": [{"path": "a", "mode": "ro", "needs": "x"}]}, "whole path"),
        ({"filesystem": [{"path": "~/", "mode": "ro", "needs": "x"}]}, "never shown"),
        ({"filesystem": [{"path": "/a", "mode": "w", "needs": "x"}]}, "unknown value"),
        ({"network": [{"host": "*.example.com", "needs": "x"}]}, "exact name"),
        ({"network": [{"host": "example.com", "ports": [0], "needs": "x"}]}, "ports"),
        ({"networks": []}, 'Did you mean "network"'),
    ],
)
def test_a_bad_carve_out_stops_the_firing(tmp_path, entry, complaint):
    (tmp_path / CARVEOUTS_FILE).write_text(json.dumps(entry))
    with pytest.raises(Invalid, match=complaint):
        host(Hosted(name="a", config=config()), tmp_path, (), {}, {})


def test_carve_outs_may_be_absent_empty_or_saved_by_windows(tmp_path):
    path = tmp_path / CARVEOUTS_FILE
    assert read_carveouts(path) == CarveOuts()
    path.write_text("\n")
    assert read_carveouts(path) == CarveOuts()
    hosts = [
        {"host": "Bücher.Example", "needs": "x"},
        {"host": "::1", "ports": [1, 2], "needs": "x"},
    ]
    path.write_text(json.dumps({"network": hosts}, indent=1), "utf-8-sig", newline="\r\n")
    assert read_carveouts(path).hosts == ("xn--bcher-kva.example", "[::1]:1", "[::1]:2")


def test_firing_pins_settings_by_value_keys_by_name_and_only_the_listed_servers(bench):
    (bench.home / ".codex").mkdir()
    (bench.home / ".codex/config.toml").write_text('[model_providers.a]\nenv_key = "ACME_KEY"')
    environ = {"OPENAI_API_KEY": KEY, "ACME_KEY": KEY, "OPENAI_BASE_URL": "http://a", "OTHER": "x"}
    servers = {name: McpServer(name=name, transport="http") for name in "ab"}
    agent = Hosted(name="a", config=config(command="codex-acp", pass_env=["P"], mcp_servers=["b"]))
    agent, given = host(agent, bench.remit_home, (), servers, environ)
    assert agent.variables == ("P", "OPENAI_API_KEY", "ACME_KEY")
    assert agent.options == {"OPENAI_BASE_URL": "http://a"}
    assert KEY not in agent.model_dump_json()
    assert given == (servers["b"],)


@pytest.mark.parametrize(
    ("fields", "envelope", "complaint"),
    [
        ({"transport": "endpoint", "command": "", "url": "wss://a"}, {}, "stores but cannot run"),
        ({"mcp_servers": ["docs"]}, {}, 'unknown MCP server "docs"'),
        ({}, {"compute": {"modelAllowlist": ["m"]}}, "modelAllowlist, which cannot be enforced"),
        ({}, {"compute": {"backendAllowlist": ["b"]}}, "backendAllowlist"),
        ({}, {"compute": {"maxCostUsd": 1}}, "maxCostUsd"),
        ({}, {"rules": [{"tools": "local_fs", "action": "deny"}]}, "denies every read"),
    ],
)
def test_what_cannot_run_or_be_enforced_is_not_fired(tmp_path, fields, envelope, complaint):
    stack = [("e", Envelope.model_validate(envelope))]
    with pytest.raises(Invalid, match=complaint):
        host(Hosted(name="a", config=config(**fields)), tmp_path, stack, {}, {})


def test_a_driver_is_off_until_the_user_switches_it_on():
    assert driver("reviewer", Config()) is None
    with pytest.raises(Invalid, match="config set headless-drivers claude-cli,codex-cli"):
        driver("codex-cli", Config.model_validate({"headless-drivers": "claude-cli"}))


@pytest.mark.parametrize(
    ("name", "shipped", "called", "objection"),
    [
        ("claude-cli", "auto_edit", "auto_edit", ""),
        ("claude-cli", "read_only", "read_only", ""),
        ("claude-cli", "default", "default", "asks before each write"),
        ("codex-cli", "auto_edit", "auto_edit", "limits the shell"),
        ("codex-cli", "auto_edit", "default+edits", ""),
        ("codex-cli", "read_only", "read_only+edits", "limits the shell"),
    ],
)
def test_a_driver_is_refused_where_it_would_have_to_ask(name, shipped, called, objection):
    agent = driver(name, Config.model_validate({"headless-drivers": name})).hosted
    why = unenforceable(agent, [(called, shipped_envelopes()[shipped])])
    assert objection in why if objection else why is None
