import json

import pytest

from tests.harness import ALLOW_ALL, LAND, call, calls, goto, loop, sh


def noop(id, **fields):
    return {"id": id, "handler": "noop", **fields}


def saying(text):
    return noop(text, prompt_template=text)


def chat(id="chat", **fields):
    return {"id": id, "handler": "chat_completion", **fields}


def tool(name, tool_name="", /, args=None, **fields):
    use = {"name": name, "tool_name": tool_name, "args": args or {}}
    return {"id": "use", "handler": "tools", "tools": use, **fields}


def branching(*branches):
    return {"branches": [dict(zip(("operator", "when", "goto"), b, strict=True)) for b in branches]}


def test_a_plain_chain_lands_with_its_last_output_on_stdout(remit):
    tasks = [
        noop("first", prompt_template="{{var:greeting}}, {{.input}}", transition=goto("second")),
        noop(
            "second", prompt_template="{{.first}}! ({{chain:id}})", print="was {{.previous_output}}"
        ),
    ]
    chain = remit.write("chain.json", {"id": "hello", "tasks": tasks})
    result = remit.ok("run", chain, "world", "--var", "greeting={{.input}}")
    assert result.out == "{{.input}}, world! (hello)\n"
    assert "was {{.input}}, world" in result.err
    assert "under envelope default" in result.err


@pytest.mark.parametrize(
    ("answer", "taken"),
    [("SAFE", "safe"), ("It is unsafe.", "unsafe"), ("maybe so", "doubt"), ("no idea", "other")],
)
def test_a_route_matches_whole_then_as_substring_and_tries_default_last(remit, answer, taken):
    ways = branching(
        ("default", "", "other"),
        ("equals", "safe", "safe"),
        ("equals", "unsafe", "unsafe"),
        ("starts_with", "maybe", "doubt"),
    )
    ends = [
        noop(id, prompt_template=id + ":{{.route}}") for id in ("safe", "unsafe", "doubt", "other")
    ]
    tasks = [{"id": "route", "handler": "route", "transition": ways}, *ends]
    assert remit.run_chain(tasks, "given", turns=[{"text": answer}])["output"] == f"{taken}:given"


def test_a_result_that_no_branch_matches_derails_the_run(remit):
    route = {"id": "route", "handler": "route", "transition": branching(("equals", "a", "end"))}
    ended = remit.run_chain([route], "x", turns=[{"text": "zzz"}])
    assert ended["status"] == "derailed"
    assert 'no branch of task "route" matches its result "zzz"' in ended["reason"]


def test_a_tools_task_takes_stdin_and_branches_on_its_rendered_result(remit):
    ways = branching(("ends_with", "no", "wrong"), ("contains", "LOU", "end"))
    use = tool("local_shell", args={"command": "tr a-z A-Z"}, output_template="{{.stdout}}")
    assert (
        remit.run_chain([use | {"transition": ways}, saying("wrong")], "loud")["output"] == "LOUD"
    )


def test_a_tools_task_overlays_its_args_on_an_object_input(remit):
    (remit.cwd / "notes").write_text("one\ntwo\nthree\n")
    given = remit.write("input.json", {"path": "other", "start_line": 2, "end_line": 2})
    ended = remit.run_chain([tool("local_fs", "read_file", {"path": "notes"})], "--input", given)
    assert ended["output"].startswith("two\n")


def test_a_tools_task_is_gated_and_its_denial_is_a_failure(remit):
    use = tool("local_fs", "write_file", {"path": "a", "content": "x"})
    ended = remit.run_chain([use], policy="read_only")
    assert (ended["status"], "Denied: Envelope" in ended["reason"]) == ("derailed", True)
    assert not (remit.cwd / "a").exists()


def test_a_failure_is_retried_and_then_carries_its_input_to_on_failure(remit):
    use = tool("local_fs", "read_file", {"path": "missing"}, retry_on_failure=2)
    tasks = [
        use | {"transition": {"on_failure": "mend"}},
        noop("mend", prompt_template="{{.previous_output}}|{{.last_error}}|{{.use_error}}"),
    ]
    ended = remit.run_chain(tasks, "given")
    given, last, named = ended["output"].split("|")
    assert (given, "missing" in last, named) == ("given", True, last)
    assert len(remit.ledger(ended["id"], "result")) == 3


def test_raise_error_fails_with_the_last_message(remit):
    tasks = [chat(transition=goto("fail")), {"id": "fail", "handler": "raise_error"}]
    ended = remit.run_chain(tasks, "x", turns=[{"text": "it is hopeless"}])
    assert (ended["status"], ended["reason"]) == ("derailed", "it is hopeless")


def test_an_edge_count_bounds_a_loop_and_failure_jumps_count(remit):
    enough = {
        "operator": "edge_traversed_at_least",
        "edge": "fail->check",
        "when": "3",
        "goto": "sum",
    }
    tasks = [
        noop("check", transition={"branches": [enough, {"operator": "default", "goto": "fail"}]}),
        {"id": "fail", "handler": "raise_error", "transition": {"on_failure": "check"}},
        noop("sum", prompt_template="{{edge_count:check->fail}}"),
    ]
    assert remit.run_chain(tasks, "x")["output"] == "3"


@pytest.mark.long
def test_a_loop_that_never_does_anything_is_ended(remit):
    ended = remit.run_chain([noop("spin", transition=goto("spin"))])
    assert (ended["status"], "no answer from a model or tool" in ended["reason"]) == (
        "derailed",
        True,
    )


def test_input_var_and_input_max_bytes_choose_and_trim_the_input(remit):
    tasks = [
        noop("first", prompt_template="other", transition=goto("second")),
        noop("second", input_var="input", input_max_bytes=4),
    ]
    assert remit.run_chain(tasks, "aéé!")["output"] == "aé"


def test_a_trimmed_conversation_keeps_its_newest_part(remit):
    said = [{"role": role, "content": role * 3} for role in ("system", "user", "assistant")]
    tasks = [
        noop("trim", input_max_bytes=30, transition=goto("show")),
        noop("show", prompt_template="{{.trim.Messages | toJson}}"),
    ]
    given = remit.write("chat.json", {"messages": said})
    ended = remit.run_chain(tasks, "--input", given, "--input-type", "chat")
    assert [message["Role"] for message in json.loads(ended["output"])] == ["system", "assistant"]


@pytest.mark.parametrize(
    ("messages", "token"), [([], "noop"), ([{"role": "user", "content": "hi"}], "no_calls_found")]
)
def test_execute_tool_calls_says_when_there_is_nothing_to_run(remit, messages, token):
    ways = branching(*(("equals", word, word) for word in ("noop", "no_calls_found")))
    run = {"id": "run", "handler": "execute_tool_calls", "transition": ways}
    given = remit.write("chat.json", {"messages": messages})
    tasks = [run, saying("noop"), saying("no_calls_found")]
    assert remit.run_chain(tasks, "--input", given, "--input-type=chat")["output"] == token


def test_a_chat_task_first_runs_the_calls_that_are_pending(remit):
    config = {"execute_config": {"tools": ["local_fs"]}}
    turns = [calls(call("write_file", path="a", content="x")), {"text": "written"}]
    tasks = [chat("one", transition=goto("two"), **config), chat("two", **config)]
    assert remit.run_chain(tasks, "x", turns=turns)["output"] == "written"
    assert (remit.cwd / "a").read_text() == "x"


def test_tool_errors_and_unknown_tools_and_arguments_become_results(remit):
    made = [call("read_file", path="missing"), call("read_fiel"), call("read_file", paht="a")]
    ended = remit.run([calls(*made), LAND], ALLOW_ALL)
    missing, unknown, misspelt, _ = remit.told(ended["id"])
    assert missing.startswith("Error:")
    assert 'Did you mean "read_file"?' in unknown
    assert "paht: unknown argument" in misspelt
    assert ended["status"] == "landed"


@pytest.mark.parametrize("arguments", ['{"path": ', "[1]", '{"path": "a", "path": ".env"}'])
def test_malformed_arguments_fail_the_task(remit, arguments):
    ended = remit.run([calls({"name": "read_file", "arguments": arguments}), LAND], ALLOW_ALL)
    assert (ended["status"], "malformed" in ended["reason"]) == ("derailed", True)


@pytest.mark.parametrize(
    "config",
    [
        {"tools": ["native-git"]},
        {"tools": ["!local_fs", "*"]},
        {"hide_tools": ["local_fs.write_file"]},
    ],
)
@pytest.mark.parametrize("name", ["write_file", "local_fs.write_file"])
def test_a_tool_that_the_chain_does_not_grant_is_not_run(remit, config, name):
    turns = [calls(call(name, path="a", content="x")), LAND]
    ended = remit.run(turns, ALLOW_ALL, loop(**config))
    assert "is not among the tools" in remit.told(ended["id"])[0]
    assert (ended["status"], list(remit.cwd.iterdir())) == ("landed", [])


def test_a_denied_command_cannot_be_approved(remit):
    chain = loop()
    policies = {"local_shell": {"_denied_commands": "touch"}}
    chain["tasks"][1]["execute_config"] = {"tools_policies": policies}
    ended = remit.run([calls(sh("true && touch a")), LAND], {}, chain)
    assert (ended["answers"], list(remit.cwd.iterdir())) == ([], [])
    assert remit.told(ended["id"])[0].startswith("Denied")


def test_a_timeout_ends_the_attempt_and_its_command(remit):
    ended = remit.run([calls(sh("sleep 600")), LAND], ALLOW_ALL, loop(timeout="200ms"))
    assert (ended["status"], "timed out" in ended["reason"]) == ("derailed", True)


def test_a_result_is_cut_to_the_token_limit_and_says_how_to_get_the_rest(remit):
    (remit.cwd / "big").write_text("0123456789\n" * 2000)
    chain = loop() | {"token_limit": 2000}
    turns = [calls(call("read_file", path="big"), call("write_file", path="big", content="")), LAND]
    ended = remit.run(turns, ALLOW_ALL, chain)
    assert (remit.cwd / "big").stat().st_size == 22000, "a cut read is not a whole one"
    text, note = remit.told(ended["id"])[0].rsplit("\n", 1)
    assert 3500 < len(text) < 4500
    assert "of 22000 bytes" in note
    assert "line range" in note


@pytest.mark.parametrize(("shift", "status"), [(False, "derailed"), (True, "landed")])
def test_a_conversation_over_the_limit_fails_unless_it_may_shift(remit, shift, status):
    turns = [calls(call("stat_file", path="."), text="word " * 400)] * 8
    ended = remit.run([*turns, LAND], ALLOW_ALL, loop(shift=shift) | {"token_limit": 2000})
    assert ended["status"] == status
    assert shift or "over the limit of 2000" in ended["reason"]


def test_a_file_name_that_is_not_utf_8_derails_nothing(remit):
    (remit.cwd / "caf\udce9").write_text("needle")
    (remit.cwd / "link").symlink_to("caf\udce9")
    made = [
        call("list_dir"),
        call("grep", pattern="needle", path="."),
        call("read_file", path="link"),
    ]
    mission = remit.fire([calls(*made, call("write_file", path="link", content="x")), LAND])
    assert remit.ok("approvals", "respond", remit.ask(mission)["id"], "--approve")
    assert remit.wait(mission)["status"] == "landed"
    assert "caf" in remit.told(mission)[0]
    assert (remit.cwd / "link").read_text() == "x"


def test_a_script_that_runs_out_is_an_error(remit):
    ended = remit.run([calls(call("stat_file", path="."))], ALLOW_ALL)
    assert (ended["status"], "script" in ended["reason"]) == ("derailed", True)


def test_debug_records_each_transition(remit):
    ended = remit.run_chain([noop("a", transition=goto("b")), noop("b")], debug=True)
    assert [(e["task"], e["next"]) for e in remit.ledger(ended["id"], "task")] == [
        ("a", "b"),
        ("b", "end"),
    ]


@pytest.mark.parametrize("field", ["output_template", "print"])
def test_a_retry_never_repeats_a_call_that_succeeded(remit, field):
    use = tool("local_shell", args={"command": "tee -a log"}, retry_on_failure=2)
    ended = remit.run_chain([use | {field: "{{.input.missing}}"}], "ran")
    assert (ended["status"], (remit.cwd / "log").read_text()) == ("derailed", "ran")
