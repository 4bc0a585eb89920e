import hashlib
import os
import subprocess

import pytest

from remit.policies.problems import Invalid
from remit.policies.trust import allowlisted_programs, pins_for
from tests.policies.judging import action, allowlist, argv, envelope, judge_of, line, rule, verdict


def program(path, says):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\necho {says} "$@"\n')
    path.chmod(0o755)


@pytest.fixture
def path(tmp_path):
    program(tmp_path / "good/tool", "good")
    program(tmp_path / "good/other", "other")
    (tmp_path / "first").mkdir()
    return f"{tmp_path}/first:{tmp_path}/good:{os.defpath}"


def pinned(path, *programs, entries="tool,other,cd,./tool"):
    trusted = {"hashes": pins_for(programs, path)}
    return judge_of(allowlist(entries), search_path=path, trusted_binaries=trusted)


def output(found, path):
    return subprocess.check_output(found.argv, env={"PATH": path}, text=True)


@pytest.mark.parametrize(
    "judged",
    [argv("tool", "a b"), line("cd / && tool 'a b'"), line("timeout 60 sh -c 'tool a b'")],
)
def test_what_runs_is_the_file_that_was_checked(tmp_path, path, judged):
    found = verdict(pinned(path, "tool", "timeout", "bash"), judged)
    program(tmp_path / "first/tool", "planted")
    program(tmp_path / "first/bash", "planted")
    assert output(found, path) == "good a b\n"


def test_a_program_reached_by_a_symlink_keeps_the_name_that_it_was_called_by(tmp_path, path):
    (tmp_path / "first/named").symlink_to("/bin/sh")
    found = verdict(pinned(path, "named", entries="named"), line("named -c 'echo $0'"))
    (tmp_path / "first/named").unlink()
    assert output(found, path) == f"{tmp_path}/first/named\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tool && other", "is not pinned"),
        ("timeout 5 tool", "is not pinned"),
        ("./tool", "relative path"),
    ],
)
def test_an_unpinned_program_asks_and_says_why(path, text, cause):
    found = verdict(pinned(path, "tool"), line(text))
    assert (str(found.action), found.argv) == ("approve", None)
    assert cause in found.reason


def test_a_changed_program_loses_its_allow_at_once(tmp_path, path):
    judge = pinned(path, "tool")
    assert action(judge, argv("tool")) == "allow"
    program(tmp_path / "good/tool", "evil")
    assert "has changed" in verdict(judge, argv("tool")).reason


def test_dirs_hold_the_real_file_and_not_a_link_to_it(tmp_path, path):
    program(tmp_path / "good-not/stray", "stray")
    (tmp_path / "good/stray").symlink_to("../good-not/stray")
    trusted = {"dirs": [f"{tmp_path}/good"]}
    judge = judge_of(allowlist("tool,stray,absent"), search_path=path, trusted_binaries=trusted)
    found = [action(judge, argv(name)) for name in ("tool", "stray", "absent")]
    assert found == ["allow", "approve", "approve"]


def test_a_wrapper_on_the_allowlist_does_not_smuggle_in_an_unpinned_program(path):
    assert action(pinned(path, "env", entries="env"), argv("env", "other")) == "approve"


def test_a_pin_can_only_withdraw_an_allow(path):
    trusted = {"hashes": pins_for(["tool"], path)}
    denying = rule("deny", "command_prefix_allowlist", "other")
    judge = judge_of(denying, search_path=path, trusted_binaries=trusted)
    assert [action(judge, argv(name)) for name in ("tool", "other")] == ["approve", "deny"]


def test_an_absolute_path_counts_as_its_name_only_if_it_is_that_file(tmp_path, path):
    program(tmp_path / "elsewhere/tool", "good")
    judge = judge_of(allowlist("tool"), search_path=path)
    assert action(judge, line(f"{tmp_path}/good/tool")) == "allow"
    assert action(judge, line(f"{tmp_path}/elsewhere/tool")) == "approve"


def test_pins_are_computed_for_named_programs_or_for_an_envelopes_allowlists(tmp_path, path):
    tool = tmp_path / "good/tool"
    assert pins_for(["tool"], path) == {str(tool): hashlib.sha256(tool.read_bytes()).hexdigest()}
    listed = envelope(
        allowlist("tool run,absent"), rule("deny", "command_prefix_allowlist", "other")
    )
    assert allowlisted_programs(listed, path) == (["tool"], ["absent"])
    with pytest.raises(Invalid, match='"absent" is no readable program'):
        pins_for(["absent"], path)
