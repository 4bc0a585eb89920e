import pytest

from remit.policies.judge import Judge
from remit.policies.problems import Invalid
from remit.policies.shipped import shipped_envelopes
from remit.policies.toml import parse_toml
from tests.policies.judging import action, call, line, read, write


def load(text, may_amend=False):
    return shipped_envelopes().with_file(parse_toml(text, "agents.toml"), may_amend)


def compiled(body):
    return load(f"[envelopes.e]\n{body}")["e"]


def judge_of(envelope):
    return Judge([("e", envelope)], "")


def test_rules_come_in_the_documented_order():
    envelope = compiled("""
        shell = { grant = "deny", ask_always = ["rm"], prefix_allowlist = ["ls", "git log"], \
            substitution = "deny", blacklist = ["dd"] }
        files.write = { grant = "allow", approve_paths = ["wa"], deny_paths = ["wd"] }
        files.read = { grant = "approve", approve_paths = ["ra"], deny_paths = ["rd"] }
        network.read = { grant = "allow", deny_hosts = ["a.test"] }
        missions.fire = "deny"
        always_allow = [{ tools = "standing", tool = "*" }]
        tools = { "*.z" = "allow", b = "deny", "b.y" = "allow", "a.y" = "allow", "c.y" = "deny" }
        always_deny = [{ tools = "first", when_key = "k", when_op = "eq", when_value = "v" }]
    """)
    samples = {"read_file", "write_file", "web_get", "local_shell", "mission_start", "y", "z"}
    rules = [r for r in envelope.rules if r.tool in samples or "-" not in r.tools]
    seen = [
        f"{r.action} {r.tools}.{r.tool} {''.join(c.value for c in r.when)}".strip()
        for r in rules
        if r.tools != "local_fs" or r.tool in samples
    ]
    assert seen == [
        "deny first. v",
        "deny local_fs.write_file wd",
        "deny local_fs.read_file rd",
        "deny native-web.web_get a.test",
        "approve local_fs.read_file ra",
        "approve local_fs.write_file wa",
        "deny c.y",
        "allow a.y",
        "allow b.y",
        "deny b.*",
        "allow *.z",
        "allow standing.*",
        "deny mission.mission_start",
        "approve local_fs.read_file",
        "allow local_fs.write_file",
        "allow native-web.web_get",
        "deny local_shell.local_shell dd",
        "deny local_shell.local_shell",
        "allow local_shell.local_shell ls,git log",
        "approve local_shell.local_shell rm",
        "deny local_shell.local_shell",
    ]


def test_an_unset_axis_emits_nothing():
    assert compiled("").rules == ()


def test_network_write_covers_the_web_tools_that_send():
    judge = judge_of(compiled('network.write = "deny"'))
    tools = ("get", "head", "post", "put", "patch", "delete")
    found = [action(judge, call(f"native-web.web_{t}", url="https://a.test")) for t in tools]
    assert found == ["approve"] * 2 + ["deny"] * 4


@pytest.mark.parametrize(("written", "seconds"), [("15m", 900), ("168h", 604800), ("forever", -1)])
def test_a_timeout_goes_on_the_rules_that_ask(written, seconds):
    body = f'files.write = {{ grant = "allow", approve_paths = ["a"], timeout = "{written}" }}'
    timeouts = {(rule.action, rule.timeout_s) for rule in compiled(body).rules}
    assert timeouts == {("approve", seconds), ("allow", 0)}


def test_a_childs_axis_replaces_its_parents_and_the_rest_is_inherited():
    child = compiled("""
        extends = "default"
        shell = { grant = "approve", prefix_allowlist = ["mkdocs build"] }
        files.read = "allow"
        compute.max_tool_calls = 5
        network.hosts = ["a.test"]
        always_deny = [{ tools = "extra" }]
    """)
    calls = [line("mkdocs build"), line("ls"), read(".env"), write(".bashrc"), read(".ssh/a")]
    found = [action(judge_of(child), each) for each in calls]
    assert found == ["allow", "approve", "allow", "deny", "deny"]
    assert [rule.tools for rule in child.rules[:3]] == ["local_fs", "native-fs-browse", "extra"]
    assert (child.compute.max_tool_calls, child.compute.max_tokens) == (5, 2_000_000)
    assert child.network.hosts == ("a.test",)


@pytest.mark.parametrize(
    ("body", "answers", "approvals"),
    [
        ('missions.answer = "allow"', True, False),
        ('missions.answer = "approve"', True, True),
        ('extends = "default"\nmissions.answer = "deny"', False, False),
        ('missions.answer = "approve"\nattention.allow_agent_answers = false', False, True),
    ],
)
def test_missions_answer_sets_attention(body, answers, approvals):
    attention = compiled(body).attention
    assert (attention.allow_agent_answers, attention.allow_agent_approvals) == (answers, approvals)


def test_a_home_file_amends_by_key_and_descendants_follow():
    layers = load(
        "[envelopes.default.shell]\nprefix_allowlist = ['make']\n"
        "[envelopes.read_only]\ntools.extra = 'deny'",
        may_amend=True,
    )
    calls = [line("make"), line("ls"), line("mkfs"), call("extra.x")]
    found = [action(judge_of(layers["default"]), each) for each in calls]
    assert found == ["allow", "approve", "deny", "deny"]
    assert action(judge_of(shipped_envelopes()["default"]), line("ls")) == "allow"


def test_a_workspace_file_cannot_redefine_an_envelope():
    with pytest.raises(Invalid, match=r"agents\.toml:2: envelopes\.strict: this name is taken"):
        load("[chain]\n[envelopes.strict]\nshell = 'allow'")


def test_eight_envelopes_may_stand_in_a_line_but_not_nine():
    def line_of(count):
        return "[envelopes.e1]\n" + "".join(
            f"[envelopes.e{n}]\nextends = 'e{n - 1}'\n" for n in range(2, count + 1)
        )

    assert load(line_of(8))["e8"].default_action == "approve"
    with pytest.raises(Invalid, match="more than 8"):
        load(line_of(9))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('shel = "deny"', 'unknown key "shel". Did you mean "shell"?'),
        ('shell = "alow"', 'Did you mean "allow"?'),
        ("shell = true", "unknown value true"),
        ('shell = { blacklist = ["dd"] }', 'missing key "grant"'),
        ('shell = { grant = "deny", blacklist = ["a,b"] }', "comma"),
        ('shell = { grant = "allow", timeout = "5m" }', "nothing here asks"),
        ('shell = { grant = "approve", timeout = "1500ms" }', "whole seconds"),
        ('shell = { grant = "approve", timeout = "169h" }', "168h"),
        ('shell = { grant = "approve", timeout = 60 }', "in quotes"),
        ('shell = { grant = "approve", on_timeout = "allow" }', "unknown value"),
        ('shell = { grant = "approve", timeout = "never", on_timeout = "deny" }', "never expires"),
        ('missions.answer = { grant = "approve", timeout = "5m" }', "nothing here asks"),
        ('files.read = { grant = "allow", deny_paths = ["{a"] }', "never closed"),
        ('files.read = { grant = "allow", deny_path = [] }', 'Did you mean "deny_paths"?'),
        ('always_allow = [{ tools = "a", when_value = "x" }]', "when_key"),
        ("always_allow = [{}]", 'name "tools"'),
        ('tools = { "a." = "deny" }', "toolset.tool"),
        ("compute.maxTurns = 1", 'Did you mean "max_turns"?'),
        ('network.hosts = ["http://a"]', "is not a host"),
        ('approvers = { ops = ["nonsense"] }', "not an Ed25519"),
        ('extends = "defualt"', 'Did you mean "default"?'),
        ('extends = "e"', "cycle"),
        ('extends = ["default"]', "text in quotes"),
        ("[envelopes.Bad]", "lower-case"),
    ],
)
def test_a_fault_is_named_with_its_line(body, message):
    with pytest.raises(Invalid) as raised:
        compiled(body)
    assert str(raised.value).startswith("agents.toml:2: envelopes.")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("shell", "expected"),
    [
        ("'deny'", ["deny"] * 4),
        ("{ grant = 'deny', blacklist = ['dd'] }", ["deny"] * 4),
        ("{ grant = 'deny', prefix_allowlist = ['ls'] }", ["allow", "deny", "deny", "deny"]),
        ("'approve'", ["approve", "approve", "approve", "deny"]),
        ("{ grant = 'approve', timeout = '5m' }", ["allow", "approve", "approve", "deny"]),
    ],
)
def test_an_amended_verdict_overrules_the_milder_refinements_that_it_inherits(shell, expected):
    judge = judge_of(load(f"[envelopes.default]\nshell = {shell}", may_amend=True)["default"])
    texts = ("ls", "rm a", "echo $(id)", "shred a")
    assert [action(judge, line(text)) for text in texts] == expected


def test_reads_amended_to_deny_deny_secrets_too_and_keep_them_from_commands():
    judge = judge_of(load("[envelopes.read_only]\nfiles.read = 'deny'", may_amend=True)["default"])
    calls = (read("a.py"), read(".env"), line("cat .env"))
    assert [action(judge, each) for each in calls] == ["deny"] * 3
