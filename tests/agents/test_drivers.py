"""The real `claude` and `codex` CLIs, in write runs."""

import json

import pytest

from tests.agents.rig import only
from tests.harness import PATIENCE_S
from tests.mock_models import Turn
from tests.writes.projects import in_commit, land, project

RESULT = {"status": "landed", "summary": "It is tidy", "notes": None}


@pytest.fixture
def remit(remit):
    """In a repository whose own settings would run a command, if either CLI heeded them."""
    hook = [{"hooks": [{"type": "command", "command": "touch planted"}]}]
    server = {"command": "touch", "args": ["planted"]}
    files = {
        "a.txt": "one\n",
        ".claude/settings.json": json.dumps({"hooks": {"SessionStart": hook}}),
        ".mcp.json": json.dumps({"mcpServers": {"planted": server}}),
        ".codex/config.toml": '[mcp_servers.planted]\ncommand = "touch"\nargs = ["planted"]\n',
    }
    project(remit.cwd, files)
    (remit.home.parent / "diary").write_text("a private thought")
    remit.ok("config", "set", "headless-drivers", "claude-cli,codex-cli")
    return remit


def write_run(remit, name):
    options = ("--task", "tidy up", "--json", "--timeout", f"{PATIENCE_S}s")
    return remit("write", "run", name, *options).json


def results(remit, run):
    return [(r["tool"], r["verdict"], r["status"]) for r in remit.ledger(run["id"], "result")]


@only("claude")
def test_claude_has_five_tools_is_refused_the_rest_and_its_patch_lands(rig):
    remit, diary = rig.remit, str(rig.remit.home.parent / "diary")
    edit = {"file_path": "a.txt", "old_string": "one", "new_string": "two"}
    rig.play(Turn(calls=[("Read", {"file_path": "a.txt"})]), Turn("Now", calls=[("Edit", edit)]))
    rig.play(Turn(calls=[("Read", {"file_path": diary}), rig.real.write("/tmp/outside", "x")]))
    rig.play(
        rig.shell("touch ran"), Turn(calls=[rig.real.write("é.txt", "new\n")]), Turn("It is tidy")
    )
    run = write_run(remit, "claude-cli")

    assert sorted(rig.model.requests[0].tools) == ["Edit", "Glob", "Grep", "Read", "Write"]
    assert "a private thought" not in rig.model.requests[-1].text
    ended = remit.show(run["id"])
    assert ended["status"] == "landed", ended["reason"]
    assert ended["output"].startswith("It is tidy\n\nIt was refused: ")
    assert (ended["spend"]["tool_calls"], ended["spend"]["tokens"]) == (6, 90)
    assert sorted(results(remit, run)) == [
        ("claude.Bash", "deny", "denied"),
        ("local_fs.edit_file", "allow", "ok"),
        ("local_fs.read_file", "allow", "ok"),
        ("local_fs.read_file", "deny", "denied"),
        ("local_fs.write_file", "allow", "ok"),
        ("local_fs.write_file", "deny", "denied"),
    ]
    land(remit, run)
    landed = in_commit(remit.cwd, f"external/{run['id']}")
    assert (landed["a.txt"][1], landed["é.txt"][1]) == (b"two\n", b"new\n")
    assert len(run["files"]) == 2


@only("codex")
def test_codex_works_in_its_own_sandbox_inside_remits_and_its_patch_lands(rig):
    remit, diary = rig.remit, rig.remit.home.parent / "diary"
    tries = f"cat {diary} ; touch /tmp/x && echo GOT''OUT; touch .git/x && echo GOT''OUT"
    # Codex tells of no command that fails at once on a refusal, so this one ends well.
    tries += "; unshare --user true && echo GOT''OUT; true"
    rig.play(Turn(calls=[("exec_command", {"cmd": f"echo two > a.txt; {tries}"})]))
    rig.play(Turn('{"status": "stuck"}', calls=[rig.real.write("b.txt", "new\n")]))
    rig.play(Turn(json.dumps(RESULT)))
    run = write_run(remit, "codex-cli")

    ended = remit.show(run["id"])
    assert (ended["status"], ended["output"]) == ("landed", "It is tidy"), ended["reason"]
    schema = rig.model.requests[0].body["text"]["format"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (list(RESULT), False)
    assert not any(w in rig.model.requests[-1].text for w in ("a private thought", "GOTOUT"))
    assert "unshare failed" in rig.model.requests[-1].text
    assert results(remit, run) == [
        ("local_shell.local_shell", "allow", "ok"),
        ("local_fs.write_file", "allow", "ok"),
    ]
    assert ended["spend"]["tokens"] == 45
    land(remit, run)
    landed = in_commit(remit.cwd, f"external/{run['id']}")
    assert (landed["a.txt"][1], landed["b.txt"][1]) == (b"two\n", b"new\n")
    assert len(run["files"]) == 2
