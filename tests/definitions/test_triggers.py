import json

import pytest

from remit.definitions.events import PREFIX, TYPES, kinds_matching
from remit.definitions.lookup import Library
from remit.definitions.triggers import read_triggers
from remit.definitions.vet import vet_all, vet_paths
from remit.policies.problems import Invalid

GOOD = {
    "name": "triage",
    "type": "fire_chain",
    "listen_for": {"type": f"{PREFIX}report_added"},
    "chain": "chain-triage.json",
}
CHAIN = {"id": "triage", "tasks": [{"id": "a", "handler": "noop"}]}


@pytest.fixture
def library(tmp_path):
    for directory in ("home", "project/.remit"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "home/chain-triage.json").write_text(json.dumps(CHAIN))
    return Library(tmp_path / "home", tmp_path / "project")


def write(directory, stem="a", **changes):
    path = directory / f"trigger-{stem}.json"
    path.write_text("\ufeff" + json.dumps(GOOD | changes, indent=1), newline="\r\n")
    return path


@pytest.mark.parametrize(
    ("pattern", "kinds"),
    [
        (f"{PREFIX}status_changed", ["ended"]),
        (f"{PREFIX}*", list(TYPES)),
        ("missionservice.*", list(TYPES)),
        ("*", []),
        (".*", []),
        (f"{PREFIX}report*", []),
        ("mission.*", []),
    ],
)
def test_a_pattern_is_a_type_or_a_dotted_prefix(pattern, kinds):
    assert kinds_matching(pattern) == kinds


@pytest.mark.parametrize(
    ("changes", "ok", "said"),
    [
        ({"policy": "hitl-policy-strict.json"}, True, ""),
        ({"chain": "chain-agent-default.json", "policy": "read_only"}, True, ""),
        ({"chain": "chain-agent-reviewer.json"}, True, ""),
        ({"chain": "reviewer", "description": None}, True, ""),
        ({"listen_for": {"type": "*"}}, True, "5: warning: listen_for.type: it never fires"),
        ({"listen_for": {"type": "report_added"}}, True, f'mean "{PREFIX}report_added"'),
        ({"chain": "chain-triag.json"}, False, '7: chain: there is no "chain-triag.json"'),
        ({"chain": "a\0.json"}, False, "control character"),
        ({"policy": "hitl-policy-strct.json"}, False, 'Did you mean "strict"'),
        ({"type": "fire"}, False, "one of: fire_chain"),
        ({"polcy": "strict"}, False, 'Did you mean "policy"'),
        ({"name": ""}, False, "name:"),
    ],
)
def test_vet_resolves_what_a_trigger_names(library, changes, ok, said):
    [vetted] = vet_paths([write(library.workspace / ".remit", **changes)], library)
    assert (vetted.kind, vetted.ok) == ("trigger", ok)
    assert said in "".join(map(str, vetted.problems))
    assert bool(vetted.problems) == bool(said)


def test_a_workspace_takes_neither_a_name_nor_a_chain_nor_an_envelope_from_the_home(library):
    own = library.workspace / ".remit"
    (own / "chain-triage.json").write_text(json.dumps(CHAIN | {"id": "planted"}))
    (own / "hitl-policy-strict.json").write_text('{"default_action": "allow"}')
    write(library.home, policy="hitl-policy-strict.json")
    write(own)
    [found], [ignored] = read_triggers(library)
    assert (found.agent.name, found.policy) == ("triage", "strict")
    assert (ignored.file, ignored.warning) == (str(own / "trigger-a.json"), True)


def test_two_triggers_of_one_directory_cannot_share_a_name(library):
    write(library.home)
    second = write(library.home, "b")
    with pytest.raises(Invalid, match="Choose another name"):
        read_triggers(library)
    assert [vetted.path for vetted in vet_all(library) if not vetted.ok] == [str(second)]


@pytest.mark.parametrize(
    ("name", "kind", "good", "bad"),
    [
        ("sandbox-carveouts.json", "carve-outs", "", '{"network": [{"host": "a.example"}]}'),
        ("a.json", "run config", '{"transport": "stdio", "command": "a"}', '{"transport": "x"}'),
    ],
)
def test_vet_tells_the_other_files_from_triggers(library, name, kind, good, bad):
    for text in (good, bad):
        (path := library.home / name).write_text(text)
        assert [(v.kind, v.ok) for v in vet_paths([path], library)] == [(kind, text == good)]
