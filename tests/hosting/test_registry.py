"""`agent add`, `show`, `list`, `edit`, `enable`, `disable` and `remove`."""

import json
import re
import uuid
from pathlib import Path

import pytest


@pytest.fixture
def name():
    return f"a{uuid.uuid4().hex[:8]}"


def config(remit, name):
    return remit.ok("agent", "show", name, "--json").json["config"]


def test_an_agent_is_added_as_typed_listed_disabled_enabled_and_removed(remit, name):
    argv = ["npx", "-y", "@agentclientprotocol/codex-acp", "--json", "two words", "./é", ""]
    options = ("--env", "MY_KEY", "--env", "LEVEL=a=b", "--login-path", f"{remit.env['HOME']}/.a")
    assert "profile is codex" in remit.ok("agent", "add", name, *options, "--", *argv).err
    stored = config(remit, name)
    assert [stored["command"], *stored["args"]] == argv
    assert (stored["pass_env"], stored["env"]) == (["MY_KEY"], {"LEVEL": "a=b"})
    assert stored["login_paths"] == ["~/.a"]
    assert "is taken" in remit("agent", "add", name, "--", "other").err
    faulty = b'{"transport": "stdio", "command": "x",\n"one": 1,\n"two": 2,\n"three": 3}'
    (told,) = remit("agent", "edit", name, "--config-file", "-", stdin=faulty).err.splitlines()
    assert re.search('input:2: .*"one".* line 3: .*"two".* line 4: .*"three"', told)

    def listed():
        return {a["name"]: a["enabled"] for a in remit.ok("agent", "list", "--json").json}

    remit.ok("agent", "disable", name)
    assert (listed()[name], listed()["reviewer"]) == (False, True)
    assert re.search(f"{name} +external +registered, disabled", remit.ok("agent", "list").out)
    assert re.search("enabled: +no", remit.ok("agent", "show", name).out)
    assert "is disabled" in remit("mission", "fire", name, "do it").err
    remit.ok("agent", "enable", name)
    assert listed()[name]
    remit.ok("agent", "remove", name)
    assert name not in listed()
    for verb in ("remove", "enable", "edit", "check"):
        refused = remit("agent", verb, name)
        assert (refused.code, "is not registered" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["add", "reviewer", "--", "x"], "belongs to an agent of remit's own"),
        (["add", "codex-cli", "--", "x"], "belongs to an agent of remit's own"),
        (["add", "a/b", "--", "x"], "cannot be a name"),
        (["add", "a", "--env", "MY_TOKEN=abc", "--", "x"], "is a credential"),
        (["check", "claude-cli"], "is a built-in headless driver"),
        (["disable", "reviewer"], "is no external agent"),
    ],
)
def test_a_bad_registration_is_refused(remit, words, complaint):
    refused = remit("agent", *words)
    assert (refused.code, complaint in refused.err) == (2, True), refused.err


def test_the_name_of_one_of_the_users_own_agents_is_refused(own):
    (own.home / "agents").mkdir(parents=True)
    (own.home / "agents/mine.md").write_text("---\nname: mine\ndescription: d\n---\nHello")
    assert "agents/mine.md. Choose another" in own("agent", "add", "mine", "--", "x").err


def test_a_run_config_is_edited_from_a_file_or_in_an_editor_and_a_bad_one_loses_nothing(
    remit, name
):
    remit.ok("agent", "add", name, "--", "first")
    remit.ok("agent", "edit", name, env={"EDITOR": "sed -i s/first/second/"})
    assert config(remit, name)["command"] == "second"

    refused = remit("agent", "edit", name, env={"EDITOR": "sed -i s/args/argz/"})
    kept = Path(re.search(r"kept in (\S+), ", refused.err)[1])
    assert (refused.code, 'Did you mean "args"' in refused.err) == (2, True)
    assert "argz" in kept.read_text()
    assert "exited with 1" in remit("agent", "edit", name, env={"EDITOR": "false"}).err
    assert config(remit, name)["command"] == "second"

    endpoint = {"transport": "endpoint", "url": "wss://agent.example"}
    kept.write_text(json.dumps(endpoint, indent=1), "utf-8-sig", newline="\r\n")
    remit.ok("agent", "edit", name, "--config-file", kept)
    kept.unlink()
    kept.parent.rmdir()
    assert config(remit, name)["url"] == endpoint["url"]
    for words in (("mission", "fire", name, "do it"), ("agent", "check", name)):
        refused = remit(*words)
        assert (refused.code, "stores but cannot run" in refused.err) == (2, True)
