"""The headless drivers when things go wrong. A script stands in for the vendor's CLI."""

import json
import shlex

import pytest

from remit.activities.headless.codex import Codex, strict_schema, version_objection
from remit.activities.headless.events import Concluded
from tests.activities.sandboxed import write
from tests.harness import ALLOW_ALL, PATIENCE_S, eventually, processes_with
from tests.writes.projects import project

LANDED = {"status": "landed", "summary": "Done", "notes": None}
COMPLETED = {"type": "turn.completed", "usage": {"input_tokens": 70, "output_tokens": 30}}


def message(text):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}


def changed(path):
    item = {"id": path, "type": "file_change", "changes": [{"path": path}], "status": "completed"}
    return {"type": "item.completed", "item": item}


def install(remit, *steps, version="0.177.4"):
    """Each step is a shell line, or an event to print."""
    lines = [s if isinstance(s, str) else f"echo {shlex.quote(json.dumps(s))}" for s in steps]
    head = f'#!/bin/bash\n[ "$1" = --version ] && exec echo codex-cli {version}\n'
    write(remit.cwd.parent, {"tools/bin/codex": head + "\n".join(lines)})
    remit.env["PATH"] = f"{remit.cwd.parent}/tools/bin:{remit.env['PATH']}"
    remit.ok("config", "set", "headless-drivers", "codex-cli")
    project(remit.cwd)


def arguments(remit, policy=ALLOW_ALL):
    options = ("--policy", remit.write("hitl-policy-test.json", policy), "--json")
    return "write", "run", "codex-cli", "--task", "tidy", *options, "--timeout", f"{PATIENCE_S}s"


def run(remit, *policy):
    """The patch's record, and the mission's."""
    patch = remit(*arguments(remit, *policy)).json
    return patch, remit.show(patch["id"])


def open_mission(remit):
    def find():
        listed = remit.ok("mission", "list", "--json").json
        return [m["id"] for m in listed if (m["agent"], m["status"]) == ("codex-cli", "open")]

    return eventually(find)[0]


@pytest.mark.parametrize(
    ("said", "fault"),
    [
        ("codex-cli 0.177.4\n", None),
        ("codex-cli 0.1000.0", None),
        ("codex-cli 2.0.0+build", None),
        ("codex-cli 0.177.3", "too old"),
        ("codex-cli 0.99.9", "too old"),
        ("codex-cli 0.200.0-alpha.1", "a pre-release"),
        ("codex-cli dev", "which is no version"),
        ("", "which is no version"),
    ],
)
def test_only_a_release_as_new_as_the_tested_one_will_do(said, fault):
    wanted = f'says "{said}", {fault}. codex-cli needs a release of 0.177.4 or later'
    assert version_objection(said).endswith(wanted) if fault else not version_objection(said)


def test_codex_is_given_a_strict_schema():
    schema = strict_schema()
    assert schema["required"] == list(schema["properties"]) == ["status", "summary", "notes"]
    assert schema["properties"]["notes"]["type"] == ["string", "null"]
    assert schema["additionalProperties"] is False


@pytest.mark.parametrize(
    ("final", "status", "words"),
    [
        (LANDED, "landed", "Done"),
        ({**LANDED, "status": "stuck", "notes": "n"}, "stuck", "Done"),
        ({**LANDED, "summary": None}, "derailed", "summary: Field required"),
        ({**LANDED, "summary": " "}, "derailed", "summary: "),
        ({**LANDED, "status": "fine"}, "derailed", "status: "),
        ({**LANDED, "more": 1}, "derailed", "more: "),
        ([], "derailed", "no result"),
        ("All done!", "derailed", "it is not JSON"),
    ],
)
def test_only_its_final_message_counts_and_is_checked_in_full(final, status, words):
    driver, text = Codex(), final if isinstance(final, str) else json.dumps(final)
    lines = (message(json.dumps(LANDED)), message(text), COMPLETED)
    [ended] = [e for line in lines for e in driver.read(line) if isinstance(e, Concluded)]
    assert (ended.status, words in ended.summary) == (status, True)


def test_an_old_version_is_refused_before_it_runs_and_a_driver_runs_only_in_a_write_run(remit):
    install(remit, "touch ran", version="0.159.0")
    ended = remit.show(remit(*arguments(remit)).json["id"])
    assert ended["status"] == "derailed"
    assert '"codex-cli 0.159.0", too old' in ended["reason"]
    assert not remit.ledger(ended["id"], "call", "model")
    assert remit("mission", "fire", "codex-cli", "tidy").code == 2


def test_one_that_dies_is_named_with_its_stderr_and_what_it_changed_is_kept(remit):
    install(remit, "echo a banner; cat > task; echo out of luck >&2; exit 7")
    patch, ended = run(remit)
    assert (
        ended["reason"] == "codex-cli: it exited with 7 and no result. Its stderr ends: out of luck"
    )
    assert (ended["status"], len(patch["files"])) == ("derailed", 1)
    assert "mission_finish" not in remit.ok("write", "review", patch["id"]).out


def test_it_is_stopped_at_a_write_that_no_mount_could_refuse(remit):
    install(remit, "touch new.lock", changed("new.lock"), "sleep 600")
    when = [{"key": "path", "op": "glob", "value": "*.lock"}]
    rule = {"tools": "local_fs", "tool": "write_file", "action": "approve", "when": when}
    _, ended = run(remit, {**ALLOW_ALL, "rules": [rule]})
    assert (ended["status"], "does not allow (rules[0])" in ended["reason"]) == ("stuck", True)


def test_it_is_stopped_at_its_budget_and_goes_on_once_that_is_renewed(remit):
    first = [changed("a"), changed("b"), changed("c"), "sleep 600"]
    resumed = f"grep -q partway && echo {shlex.quote(json.dumps(message(json.dumps(LANDED))))}"
    install(remit, f"{resumed} && exec echo {shlex.quote(json.dumps(COMPLETED))}", *first)
    _, ended = run(remit, {**ALLOW_ALL, "compute": {"maxToolCalls": 2}})
    assert (ended["status"], "maxToolCalls 2" in ended["reason"]) == ("stuck", True)

    pausing = {**ALLOW_ALL, "compute": {"maxToolCalls": 2, "onExhausted": "pause_ask"}}
    pausing["compute"]["maxTokens"] = 50  # crossed only with its result, which then stands
    with remit.spawn(*arguments(remit, pausing)) as waiting:
        remit.respond(remit.ask(mission := open_mission(remit)), "--approve")
        ended = remit.wait(mission)
        waiting.communicate()
    assert (ended["status"], ended["output"]) == ("landed", "Done")
    assert (ended["spend"]["tool_calls"], ended["spend"]["tokens"]) == (3, 100)


@pytest.mark.long
def test_after_the_workers_death_it_is_not_run_again_and_its_patch_is_kept(own):
    marker = str(own.cwd.parent / "tools/bin/codex")
    install(own, "echo once >> log", changed("log"), "sleep 600; :")
    with own.spawn(*arguments(own)) as waiting:
        mission = open_mission(own)
        eventually(lambda: own.ledger(mission, "result"))
        assert processes_with(marker)
        own.kill("worker")
        ended = own.wait(mission)
        waiting.communicate()
    assert (ended["status"], "not run twice" in ended["reason"]) == ("derailed", True)
    assert ended["spend"]["tool_calls"] == 1
    assert own.ok("write", "review", mission).out.count("+once") == 1
    assert not processes_with(marker)

    # As if its workflow had been terminated, and had released nothing.
    (left := own.home / "state/agents/missions" / mission).mkdir()
    eventually(lambda: not left.exists())
