import os
import re
from pathlib import Path

import pytest

from remit.definitions.vet import vet_all, vet_paths

CHAIN = '{"tasks": [{"id": "t", "handler": "noop"}]}'
AGENT = "---\nname: x\ndescription: X\n---\nDo it."


def summary(results):
    return sorted((os.path.basename(result.path), result.kind, result.ok) for result in results)


@pytest.mark.parametrize(
    ("name", "kind", "good", "bad"),
    [
        ("a.json", "chain", CHAIN, CHAIN.replace("noop", "nop")),
        ("chain-a.json", "chain", CHAIN, '{"taks": []}'),
        ("a.json", "envelope", '{"rules": []}', '{"rules": [{"tool": "g*", "action": "deny"}]}'),
        ("hitl-policy-a.json", "envelope", "{}", "{,}"),
        ("a.json", "script", '[{"text": "Hi"}]', '{"turns": [{}]}'),
        ("a.md", "declaration", AGENT, AGENT.replace("name", "nme")),
        ("t/agent.md", "tree", AGENT, "Do it."),
        ("AGENTS.TOML", "agents.toml", "[envelopes.strict]", "[envelopes.x]\nextends = 'y'"),
        (".remit/agents.toml", "agents.toml", "[envelopes.x]", "[envelopes.strict]"),
    ],
)
def test_each_kind_of_file_is_told_apart_and_judged(site, name, kind, good, bad):
    for text, ok in ((good, True), (bad, False)):
        (result,) = vet_paths([site.write(f"work/{name}", text)], site.library)
        assert (result.kind, result.ok, not result.problems) == (kind, ok, ok)
        assert all(problem.line for problem in result.problems)


def test_what_is_no_definition_is_an_error(site):
    paths = [site.write("work/package.json", '{"name": "x"}'), site.root / "gone.json", site.home]
    assert [result.ok for result in vet_paths(paths, site.library)] == [False] * 3


def test_a_chain_has_the_usual_size_limit_and_a_script_a_larger_one(site):
    padding = " " * (1 << 20)
    paths = [site.write("c.json", CHAIN + padding), site.write("s.json", '[{"text":""}]' + padding)]
    assert [result.ok for result in vet_paths(paths, site.library)] == [False, True]


def test_the_faults_of_envelopes_and_of_other_tables_come_in_one_pass(site):
    path = site.write("home/agents.toml", "[chain]\nmain_round = 1\n[envelopes.x]\nshel = 'deny'")
    (result,) = vet_paths([path], site.library)
    assert sorted(problem.line for problem in result.problems) == [2, 4]


def test_settings_that_have_no_effect_are_warned_of(site):
    text = (
        "policy.always_allow = [{tools = '*'}]\npolicy.postures.read_only = {}\n"
        "agents.reviewer.chain.main_rounds = 2\nagents.reviwer.chain.main_rounds = 2\n"
    )
    (result,) = vet_paths([site.write("work/.remit/agents.toml", text)], site.library)
    assert result.ok
    assert sorted(problem.line for problem in result.problems) == [1, 2, 3, 4]


def test_a_directory_stands_for_the_files_in_it_that_are_ours(site):
    site.write("work/examples/demo.json", CHAIN[:-1])
    site.write("work/.claude/agents/x.md", AGENT)
    site.write("work/.remit/agents/t/agent.md", AGENT)
    site.write("work/.remit/agents/t/leaf/agent.md", AGENT)
    for foreign in ("package.json", "docs/guide.md", "node_modules/chain-x.json", "x.toml"):
        site.write(f"work/{foreign}", "{")
    assert summary(vet_paths([site.workspace], site.library)) == [
        ("demo.json", "unknown", False),
        ("t", "tree", True),
        ("x.md", "declaration", True),
    ]


def test_all_covers_the_home_and_the_workspace_and_says_what_is_ignored(site):
    site.write("home/agents.toml", "version = 1")
    site.write("home/config.json", '{"default-model": "m"}')
    site.write("work/.remit/chain-agent-c.json", CHAIN)
    site.write("work/.remit/hitl-policy-strict.json", "{}")
    site.declare(name="reviewer")
    site.declare("posture: x", path="work/.claude/agents/bad.md")
    results = vet_all(site.library)
    assert summary(results) == [
        ("agents.toml", "agents.toml", True),
        ("bad.md", "declaration", False),
        ("chain-agent-c.json", "chain", True),
        ("hitl-policy-strict.json", "envelope", True),
        ("reviewer.md", "declaration", True),
    ]
    assert sum("ignored" in p.message for result in results for p in result.problems) == 2


@pytest.mark.parametrize("page", ["chains.md", "agents.md"])
def test_the_examples_in_the_manual_are_sound(site, page):
    files = {"json": "work/c.json", "markdown": "home/agents/a.md", "toml": "home/agents.toml"}
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```(json|markdown|toml)\n(.*?)^```", text, re.M | re.S)
    assert examples
    for language, example in examples:
        (result,) = vet_paths([site.write(files[language], example)], site.library)
        assert result.problems == ()
