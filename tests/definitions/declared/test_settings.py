import pytest

from remit.policies.documents import parse_json
from remit.policies.envelope import Envelope
from remit.policies.problems import Invalid

HOME, WORK = "home/agents.toml", "work/.remit/agents.toml"
DENY_DOCS = '[[policy.always_deny]]\ntools = "docs"\n'
WIDE = """\
[policy]
default_action = "allow"
compute = { max_tool_calls = 0, max_tokens = 9_000_000, on_exhausted = "pause_ask" }
attention = { allow_agent_approvals = true, max_agent_answers = 900 }
always_allow = [{ tools = "*" }]
postures.read_only.local_shell = "allow"
"""


@pytest.mark.parametrize(
    ("fields", "write", "shell"),
    [
        ("", "approve", "approve"),
        ("posture: read_only\npermissionMode: acceptEdits", "deny", "deny"),
        ("permissionMode: acceptEdits", "allow", "approve"),
        ("permissionMode: auto", "allow", "approve"),
        ("permissionMode: dontAsk", "deny", "deny"),
        ("permissionMode: other", "approve", "approve"),
    ],
)
def test_the_envelope_is_the_postures(site, fields, write, shell):
    named = site.agent(fields).envelope
    assert site.verdict(named, "local_fs.write_file", path="x") == write
    assert site.verdict(named, "local_shell.local_shell", command="ls") == shell
    assert (named.envelope.compute.max_tool_calls, named.name) == (300, "a")
    assert parse_json(named.text, "pin").parse(Envelope) == named.envelope


def test_tables_merge_by_key_and_an_agents_own_come_last(site):
    site.write(
        HOME,
        "[chain]\ntoken_limit = 1\nretry_on_failure = 3\nretry_policy.max_attempts = 2\n"
        "[agents.a.chain]\nmain_rounds = 4\n[tools_policies.local_fs]\n_max_read_bytes = 9",
    )
    site.write(
        WORK,
        "[chain]\ntoken_limit = 2\nmain_rounds = 5\n[agents.a.chain]\nretry_on_failure = 0\n"
        "[agents.b.chain]\ntoken_limit = 3\n[agents.a.tools_policies.local_fs]\n_allowed_dir = 's'",
    )
    chain = site.agent("tools: Grep").chain
    task, retry = chain.tasks[0], chain.tasks[0].execute_config.retry_policy
    assert (chain.token_limit, task.retry_on_failure) == (2, 0)
    assert task.transition.branches[1].when == "4"
    assert (retry.max_attempts, retry.max_backoff) == (2, 60)
    assert task.execute_config.tools_policies == {
        "local_fs": {"_allowed_dir": "s", "_max_read_bytes": "9", "_max_output_bytes": "131072"}
    }


def test_the_shell_has_a_deny_list_and_no_allow_list(site):
    policies = site.agent("tools: Bash").chain.tasks[1].execute_config.tools_policies
    assert list(policies["local_shell"]) == ["_denied_commands"]
    assert "sudo" in policies["local_shell"]["_denied_commands"].split(",")


def test_a_model_is_pinned_only_when_asked(site):
    aliases = '[models]\nsmall = "ollama:qwen3:8b"\n[tools]\nWebSearch = "search.query"\n'
    site.write(HOME, aliases)
    config = site.agent("model: small\ntools: WebSearch").chain.tasks[0].execute_config
    assert (config.model, config.tools) == ("{{var:model}}", ("search", "mission"))
    site.write(HOME, aliases + "[routing]\npin_model = true")
    config = site.agent("model: small").chain.tasks[0].execute_config
    assert (config.provider, config.model) == ("ollama", "qwen3:8b")
    with pytest.raises(Invalid, match=r"a.md:4: model: unknown alias"):
        site.agent("model: large")


def test_standing_rules_append_and_an_allow_does_not_pass_the_quarantine(site):
    site.write(HOME, DENY_DOCS + '[[agents.a.policy.always_allow]]\ntools = "*"')
    named = site.agent().envelope
    assert site.verdict(named, "docs.search") == "deny"
    assert site.verdict(named, "local_fs.write_file", path="x") == "allow"
    assert site.verdict(named, "local_fs.write_file", path=".git/config") == "deny"
    assert site.verdict(named, "local_fs.read_file", path=".ssh/id") == "deny"


def test_the_policy_fills_only_what_the_posture_leaves_unset(site):
    site.write(HOME, WIDE + "[envelopes.read_only.compute]\nmax_tokens = 5")
    site.write("home/hitl-policy-auto_edit.json", "{}")
    envelope = site.agent("posture: read_only").envelope.envelope
    assert (envelope.default_action, envelope.compute.max_tokens) == ("approve", 5)
    assert (envelope.compute.max_tool_calls, envelope.attention.max_agent_answers) == (0, 900)
    assert site.agent("posture: auto_edit").envelope.envelope.default_action == "allow"


def test_a_posture_of_the_homes_keeps_the_wall(site):
    site.write(HOME, '[policy.postures.free]\nlocal_fs_write = "allow"\nlocal_shell = "allow"')
    named = site.agent("posture: free").envelope
    assert site.verdict(named, "local_shell.local_shell", command="make") == "allow"
    assert site.verdict(named, "local_fs.write_file", path=".remit/x") == "deny"


def test_a_workspaces_policy_widens_nothing_and_is_told_so(site):
    before = site.agent("posture: read_only").envelope
    site.write(WORK, WIDE)
    agent = site.library.agent("a")
    assert agent.envelope == before
    assert len(agent.warnings) == 7


def test_a_workspaces_policy_tightens(site):
    site.write(HOME, '[policy.compute]\nmodel_allowlist = ["x", "y"]')
    tight = '[policy]\ndefault_action = "deny"\ncompute.max_tool_calls = 9\n'
    site.write(WORK, tight + 'compute.model_allowlist = ["y", "z"]\n' + DENY_DOCS)
    envelope = site.agent().envelope.envelope
    assert (envelope.default_action, envelope.rules[0].tools) == ("deny", "docs")
    assert (envelope.compute.max_tool_calls, envelope.compute.model_allowlist) == (9, ("y",))
    site.write(WORK, '[policy.compute]\nmodel_allowlist = ["z"]')
    with pytest.raises(Invalid, match="allows none of these"):
        site.agent()


@pytest.mark.parametrize("name", ["reviewer", "mine"])
def test_a_workspace_alters_no_shipped_or_home_agent(site, name):
    site.declare("tools: Read", name="mine", path="home/agents/mine.md")
    before = site.library.agent(name)
    site.write(f"work/.remit/hitl-policy-{name}.json", '{"default_action": "allow"}')
    site.write("work/.remit/hitl-policy-read_only.json", '{"default_action": "allow"}')
    site.write(WORK, f'tools.Read = "local_shell.*"\nagents.{name}.routing.model = "x"\n{WIDE}')
    after = site.library.agent(name)
    assert (after.chain, after.envelope) == (before.chain, before.envelope)


def test_an_envelope_of_the_agents_name_replaces_all_but_the_standing_denies(site):
    site.write(WORK, '[envelopes.a]\ndefault_action = "allow"')
    agent = site.agent("posture: read_only")
    assert agent.envelope == site.library.envelope("a")
    assert "replaces this posture" in agent.warnings[0].message
    site.write(HOME, DENY_DOCS)
    named = site.library.agent("a").envelope
    assert [site.verdict(named, tool) for tool in ("docs.x", "other.x")] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[chain", "not valid TOML"),
        ("[chian]", 'Did you mean "chain"'),
        ("\n[chain]\nmain_rounds = 0", "agents.toml:3: chain.main_rounds"),
        ("[agents.other.chain]\nthink = 'lots'", "not a level"),
        ("[[policy.always_deny]]\ntools = 'git*'", "matches nothing"),
        ("[tools_policies.local_shell]\n_deny_commands = 'rm'", '"_denied_commands"'),
        ("[[policy.always_deny]]\ntools = 'local_fs.sed'", "matches nothing"),
        ("[models]\nsmall = 'qwen'", "provider:model"),
    ],
)
def test_a_malformed_file_is_an_error(site, text, expected):
    site.write(WORK, text)
    with pytest.raises(Invalid, match=expected):
        site.agent()


@pytest.mark.parametrize(
    ("home", "asked", "held", "warnings"), [(0, 50, 0, 1), (0, 1, 1, 0), (9, 5, 5, 0), (9, 0, 9, 1)]
)
def test_a_workspace_cannot_raise_the_turns_above_the_usual_two(site, home, asked, held, warnings):
    site.write(HOME, f"policy.compute.max_turns = {home}")
    site.write(WORK, f"policy.compute.max_turns = {asked}")
    agent = site.agent()
    assert (agent.envelope.envelope.compute.max_turns, len(agent.warnings)) == (held, warnings)


def test_a_postures_deny_keeps_no_inherited_exception(site):
    site.write(
        HOME,
        '[policy.postures.x]\nlocal_fs_read = "deny"\nlocal_fs_write = "deny"\n'
        'local_shell = "deny"\n[envelopes.ask_always]\nfiles.write.approve_paths = ["b"]\n'
        'shell = { prefix_allowlist = ["ls"], ask_always = ["rm"], substitution = "approve" }',
    )
    named = site.agent("posture: x").envelope
    verdicts = {site.verdict(named, "local_fs.read_file", path=path) for path in ("a", ".env")}
    verdicts.add(site.verdict(named, "local_fs.write_file", path="b"))
    for line in ("ls", "rm a", "echo $(pwd)"):
        verdicts.add(site.verdict(named, "local_shell.local_shell", command=line))
    assert verdicts == {"deny"}


def test_a_standing_allow_opens_no_secret_under_a_posture_that_denies_reads(site):
    allow = 'always_allow = [{ tools = "local_fs" }]'
    site.write(HOME, f'[policy]\npostures.x.local_fs_read = "deny"\n{allow}')
    named = site.agent("posture: x").envelope
    verdicts = [site.verdict(named, "local_fs.read_file", path=path) for path in ("a", ".env")]
    assert verdicts == ["allow", "deny"]
