import hashlib
import json
import os
import subprocess
import sys

import pytest

from remit.definitions.generated import write_generated
from remit.definitions.lookup import Library
from remit.definitions.vet import vet_paths
from remit.definitions.vet_chain import load_chain, vet_chain
from remit.policies.documents import parse_json
from remit.policies.envelope import Envelope
from remit.policies.problems import Invalid

OPEN = '{"default_action": "allow"}'


def chain(id):
    return json.dumps({"id": id, "tasks": [{"id": "t", "handler": "noop"}]})


def test_every_shipped_envelope_loads_back_from_its_pinned_text(site):
    envelopes = site.library.envelopes()
    assert {"default", "strict", "read_only"} < {named.name for named in envelopes}
    for named in envelopes:
        assert parse_json(named.text, "pin").parse(Envelope) == named.envelope
        assert named.sha256 == hashlib.sha256(named.text.encode()).hexdigest()


def test_a_json_envelope_is_found_three_ways_and_hashed_by_its_bytes(site):
    raw = b'\xef\xbb\xbf{\r\n"default_action": "deny"}\r\n'
    path = site.write("work/.remit/hitl-policy-ci.json", raw)
    for reference in ("ci", "hitl-policy-ci.json", str(path)):
        named = site.library.envelope(reference)
        assert (named.name, named.sha256) == ("ci", hashlib.sha256(raw).hexdigest())
        assert parse_json(named.text, "pin").parse(Envelope).default_action == "deny"


def test_the_home_may_replace_a_shipped_envelope(site):
    site.write("home/hitl-policy-strict.json", OPEN)
    site.write("home/agents.toml", "[envelopes.default.compute]\nmax_tool_calls = 7")
    assert site.library.envelope("strict").envelope.default_action == "allow"
    assert site.library.envelope("default").envelope.compute.max_tool_calls == 7


@pytest.mark.parametrize("name", ["strict", "mine"])
@pytest.mark.parametrize(
    ("file", "text"),
    [("hitl-policy-%s.json", OPEN), ("agents.toml", '[envelopes.%s]\ndefault_action = "allow"')],
)
def test_a_workspace_never_redefines_an_envelope(site, name, file, text):
    site.write("home/hitl-policy-mine.json", '{"default_action": "deny"}')
    path = site.write("work/.remit/" + file.replace("%s", name), text.replace("%s", name))
    assert site.library.envelope(name).envelope.default_action == "deny"
    assert [problem.file for problem in site.library.problems()] == [str(path)]


@pytest.mark.parametrize("file", ["hitl-policy-strict.json", "agents.toml"])
def test_a_broken_home_file_does_not_fall_back_to_the_shipped_envelope(site, file):
    site.write(f"home/{file}", "{")
    with pytest.raises(Invalid, match=file):
        site.library.envelope("strict")


def test_a_file_name_that_means_two_envelopes_is_refused(site, monkeypatch):
    site.write("work/hitl-policy-strict.json", OPEN)
    site.write("work/hitl-policy-loose.json", OPEN)
    monkeypatch.chdir(site.workspace)
    with pytest.raises(Invalid, match=r"Write \./hitl-policy-strict.json"):
        site.library.envelope("hitl-policy-strict.json")
    assert site.library.envelope("strict").source == "shipped"
    assert site.library.envelope("hitl-policy-loose.json").envelope.default_action == "allow"


def test_an_unknown_name_gets_a_suggestion(site):
    site.declare(name="tester", path="work/.claude/agents/t.md")
    with pytest.raises(Invalid, match='Did you mean "strict"'):
        site.library.envelope("stirct")
    with pytest.raises(Invalid, match='Did you mean "reviewer"'):
        site.library.agent("reviwer")
    with pytest.raises(Invalid, match='Did you mean "claude-code-tester"'):
        site.library.agent("tester")


def test_the_shipped_agents_are_sound(site):
    agents = site.library.agents()
    assert [agent.name for agent in agents] == ["default", "planner", "reviewer"]
    for agent in agents:
        assert (agent.source, agent.warnings, vet_chain(agent.document)) == ("shipped", (), [])
        assert load_chain(parse_json(agent.document.text, "pin")) == agent.chain
    assert agents[0].envelope is None
    assert site.verdict(agents[2].envelope, "local_fs.write_file", path="x") == "deny"


def test_a_chain_agent_is_named_by_its_id_and_another_chain_is_no_agent(site):
    site.write("work/.remit/chain-agent-x.json", chain("triage"))
    assert site.library.agent("triage").is_agent
    assert "x" not in site.library.sources
    assert not site.library.agent(str(site.write("work/plain.json", chain("p")))).is_agent


def test_the_home_replaces_a_shipped_agent_and_a_workspace_replaces_none(site):
    site.declare(name="planner", path="home/agents/p.md")
    site.write("work/.remit/chain-agent-default.json", chain("default"))
    rivals = [site.declare(name=name) for name in ("planner", "reviewer")]
    assert site.library.agent("planner").source == str(site.home / "agents/p.md")
    assert site.library.agent("default").source == "shipped"
    (warning,) = site.library.agent("reviewer").warnings
    assert (warning.file, "belongs to a shipped" in warning.message) == (str(rivals[1]), True)
    assert len(site.library.problems()) == 3


def test_a_bad_file_is_reported_and_skipped(site):
    site.declare(name="good", path="work/.remit/agents/deep/er/good.md")
    site.declare("posture: wild", name="bad")
    site.write("work/.remit/agents/README.md", "Notes")
    site.write("work/.remit/chain-agent-torn.json", "{")
    os.mkfifo(site.workspace / ".remit/agents/pipe.md")
    (site.workspace / ".remit/agents/loop").symlink_to(".")
    library = site.library
    assert [agent.name for agent in library.agents()] == ["default", "good", "planner", "reviewer"]
    files = sorted(os.path.basename(problem.file) for problem in library.problems())
    assert files == ["bad.md", "chain-agent-torn.json", "pipe.md"]
    assert "bad" in library.sources
    with pytest.raises(Invalid, match=r"bad.md:4: posture"):
        library.agent("bad")


def test_a_home_inside_the_workspace_is_read_once(site):
    site.declare()
    library = Library(site.workspace / ".remit", site.workspace)
    assert (library.agent("a").warnings, library.problems()) == ((), [])


def test_claude_agents_are_scoped_unless_that_is_turned_off(site):
    path = site.declare(name="Code Tester", path="work/.claude/agents/t.md")
    assert site.library.agent(str(path)).name == "claude-code-Code-Tester"
    assert site.library.agent("claude-code-Code-Tester").kind == "declaration"
    site.write("home/agents.toml", "[naming]\nscope_with_dialect = false")
    assert site.library.agent("Code-Tester").chain.id == "Code-Tester"


def test_firing_the_default_agent_loads_no_yaml_and_minds_no_broken_workspace(site):
    site.declare(path="work/.claude/agents/a.md")
    site.write("work/.remit/agents.toml", "[")
    code = (
        "import sys, pathlib; from remit.definitions.lookup import Library;"
        "library = Library(*map(pathlib.Path, sys.argv[1:]));"
        "print(library.agent('default').name, library.envelope('strict').name,"
        " 'yaml' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, site.home, site.workspace])
    assert printed.split() == [b"default", b"strict", b"False"]


def test_the_generated_pair_is_written_and_never_read(site):
    agent = site.agent("posture: read_only")
    chain_file, envelope_file = write_generated(agent, site.library)
    assert chain_file == site.workspace / ".remit/.generated/chain-agent-a.json"
    assert (chain_file.read_text(), envelope_file.read_text()) == (
        agent.document.text,
        agent.envelope.text,
    )
    envelope_file.write_text(OPEN)
    assert site.library.agent("a").envelope == agent.envelope
    shipped = write_generated(site.library.agent("reviewer"), site.library)
    assert shipped[0].parent == site.home / ".generated"


def test_generated_files_are_not_written_through_links(site):
    agent, precious = site.agent(), site.write("work/src/main.py", "mine")
    generated = site.workspace / ".remit/.generated"
    generated.symlink_to(precious.parent)
    assert write_generated(agent, site.library) == []
    generated.unlink()
    generated.mkdir()
    (generated / "chain-agent-a.json").symlink_to(precious)
    assert len(write_generated(agent, site.library)) == 2
    assert (os.listdir(precious.parent), precious.read_text()) == (["main.py"], "mine")


@pytest.mark.parametrize(
    ("owner", "extender", "parent", "table"),
    [
        ("home", "home", "default", ""),
        ("home", "work/.remit", "default", ""),
        ("home", "work/.remit", "corp", "[envelopes.corp]"),
        ("home", "work/.remit", "corp", ""),
        ("work/.remit", "work/.remit", "corp", "[envelopes.corp]"),
    ],
)
def test_a_name_that_a_json_file_owns_cannot_be_extended(site, owner, extender, parent, table):
    site.write(f"{owner}/hitl-policy-{parent}.json", '{"default_action": "deny"}')
    path = site.write(f"{extender}/agents.toml", f'[envelopes.x]\nextends = "{parent}"\n{table}')
    with pytest.raises(Invalid, match=r"agents.toml:2: .* JSON cannot be extended") as raised:
        site.library.envelope("x")
    assert vet_paths([path], site.library)[0].problems == raised.value.problems


def test_json_files_leave_shipped_parents_and_the_homes_tables_to_be_extended(site):
    site.write("home/hitl-policy-ask_always.json", "{}")
    site.write("work/.remit/hitl-policy-strict.json", "{}")
    site.write("work/.remit/agents.toml", '[envelopes.x]\nextends = "strict"')
    assert site.verdict(site.library.envelope("x"), "local_fs.sed", path=".git/config") == "deny"
