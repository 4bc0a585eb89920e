import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.tools.shell import toolset as shell
from remit.activities.tools.shell.text import CommandText
from remit.activities.tools.tool import ToolError
from tests.activities import sandboxed
from tests.activities.sandboxed import SECRET, SHELL, bash, commit, write

home = sandboxed.home


@pytest.mark.parametrize(
    ("args", "stdout"),
    [
        ({"command": "printf", "args": ["%s|", "a b", "$HOME", ";", 3]}, "a b|$HOME|;|3|"),
        ({"command": "printf %s,", "args": "'a | b' X=1"}, "a | b,X=1,"),
        ({"command": r"echo 'a\nb'"}, "a\\nb\n"),
        ({"command": "echo é | tr -d x", "shell": "yes"}, "é\n"),
        ({"command": "cat", "stdin": "ü" * 200_000}, "ü" * 200_000),
        ({"command": "true", "stdin": "unread" * 200_000}, ""),
        ({"command": "cat"}, ""),
        ({"command": "ls", "cwd": "sub", "timeout": 30}, "a\n"),
        ({"command": r"printf '\377\0'"}, "\ufffd\ufffd"),
    ],
    ids=range(9),
)
async def test_a_command_runs_as_written(run_tool, workspace, args, stdout):
    write(workspace, {"sub/a": ""})
    result = await run_tool(SHELL, **args)
    assert (result["stdout"], result["stderr"], result["success"]) == (stdout, "", True)


async def test_a_failure_is_a_result(make_context):
    result = await bash(make_context(), "echo out; echo err >&2; exit 3")
    assert result.pop("duration_seconds") >= 0
    assert result == {
        "exit_code": 3,
        "success": False,
        "error": "exit status 3",
        "stdout": "out\n",
        "stderr": "err\n",
    }


async def test_a_missing_program_is_a_result_too(run_tool):
    result = await run_tool(SHELL, command="no-such-program")
    assert result["exit_code"] == 127
    assert "no-such-program" in result["stderr"]


async def test_what_was_judged_runs_in_place_of_the_text(make_context):
    assert (await bash(make_context(argv=("echo", "judged")), "echo written"))[
        "stdout"
    ] == "judged\n"


async def test_a_flood_of_output_keeps_its_two_ends(make_context, monkeypatch):
    monkeypatch.setattr(shell, "STREAM_BYTES", 1 << 20)
    result = await bash(make_context(), "echo first; yes | head -c 30000000; echo last")
    assert result["stdout"].startswith("first\n")
    assert result["stdout"].endswith("last\n")
    assert len(result["stdout"]) < (1 << 20) + 100
    assert "past 1 MiB was cut" in result["notes"][0]


@pytest.mark.parametrize(
    "command",
    ["ls | wc", "a && b", "a; b", "echo x > f", "a 2>&1", "echo $(id)", "X=1 a", "cd sub", "a\nb"],
)
async def test_shell_syntax_without_a_shell_is_explained_before_anyone_is_asked(
    make_context, command
):
    for step in (SHELL.preview, SHELL.run):
        with pytest.raises(ToolError, match="Pass shell: true"):
            await step(SHELL.arguments(command=command), make_context())


async def test_a_glob_that_no_shell_expanded_gets_a_hint(run_tool):
    assert "pass shell: true" in (await run_tool(SHELL, command="ls *.py"))["notes"][0]


@given(st.lists(st.text("ab |&;<>$(`'\"\\\n=", max_size=6), max_size=4))
def test_quoted_text_is_never_taken_for_syntax(words):
    argv = ["echo", *words]
    assert CommandText({"command": shlex.join(argv), "args": ""}).argv() == argv


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"command": " "}, "empty"),
        ({"command": "echo 'a"}, "quote"),
        ({"command": "echo a\0"}, "NUL"),
        ({"command": "echo", "args": ["a" * 200_000]}, "128 KiB"),
        ({"command": "echo", "args": ["a"] * 5000}, "4000 words"),
        ({"command": "ls", "cwd": ".."}, "outside the workspace"),
        ({"command": "ls", "cwd": "absent"}, "not a directory"),
        ({"command": "ls", "timeout": "soon"}, "not a duration"),
        ({"command": "ls", "timeout": "2d"}, "24h"),
        ({"command": "ls", "timeout": "0"}, "24h"),
    ],
    ids=range(10),
)
async def test_bad_input_names_its_cause(run_tool, args, cause):
    with pytest.raises(ToolError, match=cause):
        await run_tool(SHELL, **args)


async def test_the_preview_shows_all_that_an_approval_covers(make_context, workspace):
    commit(workspace, {"api/.env": SECRET})
    line = "cat .env\n" + "echo " + "x" * 10_000
    args = SHELL.arguments(command=line, shell=True, cwd="api", stdin="fed in", timeout="90s")
    shown = await SHELL.preview(args, make_context())
    assert "\n" not in shown.summary
    assert shown.text == (
        "Run by bash in api, for at most 1m30s.\n"
        "Network: any public host.\n"
        "It can read these withheld files: api/.env.\n"
        "It can read this repository's history, which holds withheld files (api/.env).\n\n"
        f"Command:\n{line}\n\nStandard input:\nfed in"
    )


async def test_the_preview_of_a_line_that_an_allowlist_rewrote_is_quoted_once(make_context):
    context = make_context(argv=("bash", "-c", "'sh' 'work.sh'"))
    shown = await SHELL.preview(SHELL.arguments(command="sh work.sh", shell=True), context)
    assert shown.summary == "'sh' 'work.sh'"


async def test_the_preview_names_the_envelopes_hosts_and_quotes_an_argv(make_context):
    context = make_context({"network": {"hosts": ["a.test", "*.b.test"]}})
    shown = await SHELL.preview(SHELL.arguments(command="rm", args=["a b"]), context)
    assert shown.text.endswith("Network: a.test, *.b.test.\n\nCommand:\nrm 'a b'")


@pytest.mark.parametrize(
    ("policies", "line", "refusal"),
    [
        ({"_denied_commands": "rm, git push"}, "ls && git status; bash build.sh", None),
        ({"_denied_commands": "rm"}, "grep rm log", None),
        ({"_denied_commands": "rm"}, "ls; /bin/rm x", "lists rm"),
        ({"_denied_commands": "rm"}, "ls | xargs sh -c 'r\\m x'", "lists rm"),
        ({"_denied_commands": "rm"}, "$(echo r)m x", "cannot be checked"),
        ({"_denied_commands": "rm"}, "ls (", "cannot be checked"),
        ({"_denied_commands": "git push"}, "git push", "lists git push"),
        ({"_denied_commands": "ls", "_allowed_commands": "ls"}, "ls", "lists ls"),
        ({"_allowed_commands": "ls,wc"}, "ls | /usr/bin/wc", None),
        ({"_allowed_commands": "ls"}, "ls $(id)", "id is not in _allowed_commands"),
        ({"_allowed_commands": "ls"}, "./ls", "not in _allowed_commands"),
        ({"_allowed_commands": "bash"}, "bash script", "does not name"),
        ({"_allowed_dir": "tools"}, "tools/ok", None),
        ({"_allowed_dir": "tools"}, "tools/ok; ls", "ls is not a program in _allowed_dir"),
        ({"_allowed_dir": "tools"}, "tools/link", "not a program in _allowed_dir"),
        ({"_allowed_dir": "tools"}, "cd sub; tools/ok", "not a program in _allowed_dir"),
        ({"_denied_comands": "rm"}, "ls", 'Did you mean "_denied_commands"'),
    ],
)
def test_tools_policies_apply_to_every_command(make_context, workspace, policies, line, refusal):
    write(workspace, {"tools/ok": "#!/bin/sh\n"})
    os.symlink("/bin/sh", workspace / "tools/link")
    context = make_context(settings={"local_shell": policies}, approved=True)
    args = SHELL.arguments(command=line, shell=True)
    if refusal is None:
        assert SHELL.screen(args, context) is None
    else:
        with pytest.raises(ToolError, match=refusal):
            SHELL.screen(args, context)
