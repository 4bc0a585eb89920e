import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.judge import Judge
from remit.policies.verdicts import Action
from tests.policies.judging import (
    action,
    allowlist,
    call,
    envelope,
    judge_of,
    line,
    read,
    rule,
    shipped,
    verdict,
    write,
)


def stack(*envelopes):
    return Judge([(f"e{n}", each) for n, each in enumerate(envelopes)], "")


def test_the_earliest_matching_rule_decides_and_says_why():
    judge = judge_of(
        rule("deny", tool="write_file"),
        rule("approve", "glob", "{a,docs}/**", timeout_s=60, reason="Ask the writers."),
        rule("allow"),
    )
    found = verdict(judge, read("docs/x.md"))
    assert (found.action, found.rule, found.timeout_s) == (Action.APPROVE, "rules[1]", 60)
    assert found.reason == (
        'Envelope "test" asks before local_fs.read_file: "docs/x.md" matches docs/**. '
        "Ask the writers."
    )


def test_with_no_matching_rule_the_default_decides():
    found = verdict(judge_of(rule("allow", tools="other"), default_action="deny"), read("a"))
    assert (found.action, found.rule) == (Action.DENY, "default_action")


def test_a_reason_stays_one_short_line_whatever_the_call_holds():
    found = verdict(judge_of(rule("deny", "glob", "**")), read("\x1b[2J\n" + "a" * 3000))
    assert found.reason.isprintable()
    assert len(found.reason) < 250


def test_all_conditions_must_hold_and_an_absent_argument_holds_none():
    when = [{"key": "n", "op": "eq", "value": "3"}, {"key": "on", "op": "eq", "value": "true"}]
    judge = judge_of({"action": "allow", "when": when})
    assert action(judge, call("a.b", n=3, on=True)) == "allow"
    assert action(judge, call("a.b", n=3.0, on="true")) == "allow"
    assert action(judge, call("a.b", n=3)) == "approve"


@pytest.mark.parametrize(
    ("op", "value", "good", "other"),
    [("eq", "a", "a", "b"), ("glob", "a*", "ab", "b"), ("host", "a.test", "//a.test", "//b.test")],
)
def test_one_element_of_a_list_denies_but_only_all_of_them_allow(op, value, good, other):
    allowing, denying = (judge_of(rule(word, op, value, key="k")) for word in ("allow", "deny"))
    lists = [call("a.b", k=items) for items in ([good, good], [good, other], [other], [])]
    assert [action(allowing, each) for each in lists] == ["allow", "approve", "approve", "approve"]
    assert [action(denying, each) for each in lists] == ["deny", "deny", "approve", "approve"]


@pytest.mark.parametrize(
    ("url", "listed"),
    [
        ("https://A.test:8443/x", True),
        ("https://deep.sub.a.test./", True),
        ("https://\uff41.test/", True),
        ("https://xn--bcher-kva.test/", True),
        ("http://192.0.2.1/", True),
        ("http://[2001:db8:0::1]/", True),
        ("https://nota.test/", False),
        ("https://a.test@b.test/a.test", False),
        ("a.test", False),
    ],
)
def test_a_host_rule_covers_a_name_and_its_subdomains(url, listed):
    judge = judge_of(rule("deny", "host", " a.test, 192.0.2.1,2001:db8::1,bücher.test,"))
    assert (action(judge, call("native-web.web_get", url=url)) == "deny") == listed


def test_a_deny_sees_both_ends_of_a_symlink_and_an_allow_only_the_real_one(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/out").symlink_to("../private")
    (tmp_path / "in").symlink_to("docs/a")
    allowing, denying = (judge_of(rule(word, "glob", "docs/**")) for word in ("allow", "deny"))
    paths = [read(path) for path in ("docs/out", "in", "docs/../x", f"{tmp_path}/./docs//a")]
    assert [action(allowing, p, tmp_path) for p in paths] == [
        "approve",
        "allow",
        "approve",
        "allow",
    ]
    assert [action(denying, p, tmp_path) for p in paths] == ["deny", "deny", "approve", "deny"]


@pytest.mark.parametrize(
    "judged",
    [
        call("native-git.git_add", paths=["a", "private/x"]),
        call("native-git.git_restore", paths="private"),
        call("native-git.git_show", ref="HEAD~1:private/x"),
        call("native-git.git_diff"),
        call("native-fs-browse.list_dir", path=""),
        call("native-fs-browse.find_files", pattern="*"),
    ],
)
def test_a_path_rule_sees_the_path_that_a_tool_will_use(judged):
    assert action(judge_of(rule("deny", "glob", "{.,private/**}")), judged) == "deny"


def test_an_empty_stack_allows_everything():
    found = verdict(stack(), line("mkfs /dev/x"))
    assert (found.action, found.rule) == (Action.ALLOW, "auto")
    assert (stack().withheld(".env"), stack().walled(".git"), stack().hosts) == (0, False, ())


def test_of_the_mission_tools_only_mission_start_is_gated():
    judge = judge_of(rule("deny"))
    assert action(judge, call("mission.mission_finish", status="landed")) == "allow"
    assert action(judge, call("mission.mission_start", intent="x")) == "deny"


@given(st.lists(st.sampled_from(list(Action)), min_size=1, max_size=4))
def test_the_strictest_envelope_of_a_stack_wins(actions):
    found = verdict(stack(*(envelope(default_action=str(a)) for a in actions)), read("a"))
    assert (found.action, found.envelope) == (max(actions), f"e{actions.index(max(actions))}")


@pytest.mark.parametrize(
    ("timeouts", "shortest"), [((60, 5, 0), 5), ((-1, 0), 0), ((-1, 600), 600), ((-1, -1), -1)]
)
def test_among_asks_the_shortest_wait_wins(timeouts, shortest):
    found = verdict(stack(*(envelope(rule("approve", timeout_s=t)) for t in timeouts)), read("a"))
    assert (found.timeout_s, len(found.also_asking)) == (shortest, len(timeouts) - 1)


def test_a_stack_runs_the_line_that_one_of_its_envelopes_checked():
    judge = stack(envelope(default_action="allow"), envelope(allowlist("ls")))
    assert verdict(judge, line("ls -l")).argv == ("bash", "-c", "'ls' '-l'")
    assert verdict(stack(envelope(), envelope(allowlist("ls"))), line("ls")).argv is None


def test_a_stack_keeps_each_envelopes_hosts_apart():
    assert stack(envelope(network={"hosts": ["a.test"]}), envelope()).hosts == (("a.test",), ())


def test_what_read_file_asks_about_or_is_denied_is_withheld():
    judge = shipped("default")
    paths = ["src/a.py", "api/.env", ".ssh/config", "/home/u/.aws/credentials"]
    assert [str(judge.withheld(path)) for path in paths] == ["allow", "approve", "deny", "deny"]
    assert [str(judge.withheld_tree(d)) for d in ("src", ".env", "a/.ssh")] == [
        "allow",
        "allow",
        "deny",
    ]
    assert shipped("default", "acpx").withheld(".env") == Action.DENY


def test_a_blanket_verdict_singles_out_no_path():
    for judge in (judge_of(rule("deny")), judge_of(default_action="deny"), judge_of()):
        assert (judge.withheld("a"), judge.withheld_tree("a"), judge.walled("a")) == (0, 0, False)


def test_an_envelope_that_allows_by_path_withholds_and_walls_the_rest():
    judge = judge_of(rule("allow", "glob", "docs/api/**"), default_action="deny")
    assert [judge.withheld(path) for path in ("docs/api/a", "docs/b")] == [0, Action.DENY]
    assert [judge.withheld_tree(d) for d in (".", "docs", "src")] == [0, 0, Action.DENY]
    assert [judge.walled_tree(d) for d in ("docs", "src")] == [False, True]
    assert not judge.read_only


def test_an_absolute_pattern_into_the_workspace_withholds_too():
    judge = judge_of(rule("deny", "glob", "/srv/app/private/**"), workspace="/srv/app")
    assert judge.withheld("private/a") == judge.withheld_tree("private") == Action.DENY
    assert action(judge, read("private/a"), "/srv/app") == "deny"


def test_only_a_rule_that_denies_every_write_makes_a_workspace_read_only():
    assert judge_of(rule("deny", "glob", "a"), rule("deny", tool="write_file")).read_only
    assert not judge_of(default_action="deny").read_only
    assert not judge_of(rule("approve", "glob", "a"), rule("deny")).read_only


PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
RULES = st.builds(
    rule,
    st.sampled_from(["allow", "approve", "deny"]),
    st.just("glob"),
    st.sampled_from(["a/**", "**/b", "a/b/**", "b/*", "**/a/**", "b"]),
)


@given(st.lists(RULES, max_size=4), st.sampled_from(["allow", "approve", "deny"]), PATHS, PATHS)
def test_the_quick_answers_agree_with_the_verdict(rules, default, directory, rest):
    judge, path = judge_of(*rules, default_action=default), f"{directory}/{rest}"
    found = verdict(judge, read(path))
    by_path = found.rule != "default_action" or any(each["action"] == "allow" for each in rules)
    assert judge.withheld(path) == (found.action if by_path else Action.ALLOW)
    assert judge.walled(path) == (by_path and action(judge, write(path)) == "deny")
    assert judge.withheld_tree(directory) <= judge.withheld(path)
    assert judge.walled_tree(directory) <= judge.walled(path)
