import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.definitions.chain import Chain
from remit.definitions.routes import Routes
from remit.definitions.vet_chain import check_variables, load_chain, vet_chain
from remit.policies.documents import parse_json
from remit.policies.problems import Invalid


def document(*tasks):
    return parse_json(json.dumps({"id": "c", "tasks": tasks}, indent=1), "c.json")


def task(id="a", handler="noop", to=None, fail="", branch=None, config=None, **fields):
    branches = [branch] if branch else []
    branches += [{"operator": "default", "goto": to}] if to else []
    transition = {"on_failure": fail, "branches": branches}
    rest = {"transition": transition, "execute_config": config}
    return {"id": id, "handler": handler, **rest, **fields}


def bound(edge, when="2"):
    return {"operator": "edge_traversed_at_least", "edge": edge, "when": when}


def equals(when):
    return {"operator": "equals", "when": when}


def policies(toolset, **keys):
    return task(config={"tools_policies": {toolset: keys}})


def hiding(name):
    return task(config={"hide_tools": [name]})


def calling(name, tool_name="", **args):
    return task(handler="tools", tools={"name": name, "tool_name": tool_name, "args": args})


RUN = task("run", "execute_tool_calls")
TOOL = {"name": "local_shell"}


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([], "there are no tasks"),
        ([task(str(n)) for n in range(1001)], "1 to 1,000"),
        ([task("")], "tasks[0].id: the id is empty"),
        ([task("end")], "Choose another id"),
        ([task(), task()], 'tasks[1].id: the id "a" repeats tasks[0]'),
        ([task(handler="chat_complete")], 'Did you mean "chat_completion"?'),
        ([task(branch={"operator": "equal"})], 'Did you mean "equals"?'),
        ([task(to="secnd"), task("second")], 'unknown task "secnd". Did you mean "second"?'),
        ([task(fail="end")], 'cannot go to "end"'),
        ([task(fail="x")], 'on_failure: unknown task "x"'),
        ([task(handler="tools")], "tools.name is missing"),
        ([calling("local_fs", "read_fil")], 'Did you mean "local_fs.read_file"?'),
        ([calling("local_fs")], "tool_name: it is missing. Use one of: edit_file"),
        ([hiding("local_fs.wrte_file")], '"local_fs.write_file"?'),
        ([hiding("local-fs.write_file")], '"local_fs.write_file"?'),
        ([hiding("localshell.local_shell")], '"local_shell.local_shell"?'),
        ([hiding("docs.*")], "hides nothing"),
        ([hiding("native-web")], "hides nothing"),
        ([task(branch=bound("a"))], "is not an edge"),
        ([task(branch=bound("a->x"))], 'edge: unknown task "x"'),
        ([task(branch=bound("a->end"))], "never counted"),
        ([task(to="a", branch=bound("a->a", "-1"))], "no threshold"),
        ([task(handler="route", to="end")], "a route needs labels"),
        ([task(handler="route", branch=equals(""))], "a route needs labels"),
        ([task(handler="chat_completion", branch=equals("tool-call"))], 'mean "tool_call"?'),
        ([task(handler="tools", tools=TOOL, branch=equals("failed"))], "never gives"),
        ([task(handler="raise_error", branch=equals("x"))], "use on_failure"),
        ([task(input_var="inptu")], 'Did you mean "input"?'),
        ([task(to="b", input_var="b"), task("b")], 'no earlier task produces "b"'),
        ([task(print="{{.a}}")], 'no earlier task produces "a"'),
        ([task(to="b"), task("b", prompt_template="{{.last_error}}")], "no earlier task"),
        ([task(prompt_template="{{.nope}}")], 'prompt_template: unknown variable "nope"'),
        ([task(prompt_template="{{range .input}}")], '"range"'),
        ([task(to="run", prompt_template="x"), RUN], "tasks[0].transition.branches[0].goto"),
        ([task(to="b", prompt_template="x"), task("b", to="run"), RUN], "gets text by this edge"),
        ([task(fail="run"), RUN | {"input_var": "a_error"}], 'input_var: "run" needs a chat'),
        ([RUN | {"prompt_template": "x"}], "from this template"),
        ([task(system_instruction="{{edge_count:a->x}}")], 'unknown task "x"'),
        ([task(print="{{edge_count:a->end}}")], "never counted"),
        ([task(to="a", config={"model": "{{edge_count:a->a}}"})], "only in prompts"),
        ([task(config={"model": "{{var:}}"})], "has no name"),
        ([task(config={"think": "lots"})], "not a level of thinking"),
        ([task(config={"max_tokens": -5})], "not a count of tokens"),
        ([task(retry_on_failure=10**6)], "less than or equal to 100"),
        ([task(config={"retry_policy": {"max_backoff": 10**400}})], "out of range"),
        ([task(timeout="soon")], "not a duration"),
        ([policies("local_shell", _denied_command="rm")], 'Did you mean "_denied_commands"?'),
        ([policies("local-shell", _denied_commands="rm")], 'Did you mean "local_shell"?'),
        ([policies("local_fs", _max_read_bytes="1MB")], "Write a whole number"),
        ([policies("native-web", _disallow_redirects="ture")], "Write true or false"),
    ],
)
def test_a_fault_gets_one_error_with_its_line(tasks, expected):
    (error,) = [p for p in vet_chain(document(*tasks)) if not p.warning]
    assert expected in str(error)
    assert error.line > 1


@pytest.mark.parametrize(
    "tasks",
    [
        [task(), task("unreachable", input_var="a")],
        [task(to="a", branch=bound("a -> a"), print="{{.a}} {{edge_count:a->a}}")],
        [task(fail="b"), task("b", prompt_template="{{.a_error}} {{.last_error}} {{.a}}")],
        [task(handler="chat_completion", to="run", prompt_template="{{.input}}"), RUN],
        [task(handler="execute_tool_calls", branch=equals("failed"))],
        [task(handler="tools", tools=TOOL, output_template="{{.x}}", branch=equals("y"))],
        [task(handler="chat_completion", branch={"operator": "starts_with", "when": "tool"})],
        [calling("local_shell", command="docker inspect -f {{.Id}} x")],
        [calling("docs", "search")],
        [task(config={"tools": ["fs"], "hide_tools": ["fs.sed", "docs.delete", "local_shell"]})],
        [policies("local_fs", _max_list_depth=6, _max_read_bytes="-1", **{"//": "why"})],
    ],
)
def test_a_sound_chain_passes(tasks):
    assert vet_chain(document(*tasks)) == []


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (policies("webtools", _max_attempts="3"), 'Write "native-web"'),
        (task(config={"tools": ["*", "!local_shel"]}), 'Did you mean "local_shell"?'),
        (hiding("local_fs.teleport"), "hides no built-in tool"),
        (hiding("fs.write_file"), 'Unless "fs" is an MCP server'),
        (calling("local-fs", "read_file"), 'Did you mean "local_fs"?'),
        (calling("local_fs", "read_file", path="{{var:f}}"), "nothing expands in args"),
        (calling("local_fs", "read_file", path="{{ .input }}"), "nothing expands in args"),
        (task(system_instruction="{{.input}}"), "Use prompt_template"),
        (task(branch=bound("a->a")), "the count stays 0"),
        (task(output_template="x"), 'only the "tools" handler'),
        (hiding("local_fs.grep"), '"native-fs-browse.grep"?'),
        (hiding("git.git_commit"), '"native-git.git_commit"?'),
        (hiding("webtools.web_get"), '"native-web.web_get"?'),
    ],
)
def test_what_has_no_effect_is_a_warning_and_still_loads(written, expected):
    (warning,) = vet_chain(document(written))
    assert warning.warning
    assert expected in warning.message
    assert load_chain(document(written)).id == "c"


def test_faults_of_form_and_of_meaning_come_in_one_pass():
    tasks = [task(handler="chat", to="nowhere", colour=1), 7, task("b", input_var="x", timeout=3)]
    assert sorted(problem.place for problem in vet_chain(document(*tasks))) == [
        "tasks[0]",
        "tasks[0].handler",
        "tasks[0].transition.branches[0].goto",
        "tasks[1]",
        "tasks[2].input_var",
        "tasks[2].timeout",
    ]


def test_many_warnings_do_not_hide_an_error():
    noisy = [task(f"t{n}", output_template="x") for n in range(200)]
    with pytest.raises(Invalid, match="nowhere"):
        load_chain(document(*noisy, task(to="nowhere")))


def test_the_longest_chain_is_vetted():
    tasks = [task(f"t{n}", to=f"t{(n + 1) % 1000}", input_var="t999") for n in range(1000)]
    assert vet_chain(document(*tasks)) == []


def test_firing_names_a_variable_that_is_unset_or_unusable():
    source = document(task(print="{{var:team}}", config={"think": "{{var:think}}"}))
    chain = load_chain(source)
    check_variables(source, chain, {"team": "core", "think": ""})
    with pytest.raises(Invalid, match=r"c.json:\d+: tasks\[0\].print: .*--var team=VALUE"):
        check_variables(source, chain, {})
    with pytest.raises(Invalid, match=r'think: "lots" is not a level.*\{\{var:think\}\}'):
        check_variables(source, chain, {"team": "core", "think": "lots"})


KEYS = st.sampled_from(
    [
        *("id", "handler", "transition", "branches", "operator", "goto", "when", "edge", "tools"),
        *("execute_config", "tools_policies", "hide_tools", "args", "input_var", "timeout", "x"),
    ]
)
WORDS = st.sampled_from([None, 1, True, "", "a", "noop", "route", "default", "a->a"])
ANYTHING = st.recursive(WORDS, lambda s: st.lists(s, max_size=2) | st.dictionaries(KEYS, s))


@settings(max_examples=300)
@given(st.lists(st.dictionaries(KEYS, ANYTHING, max_size=4), min_size=1, max_size=2))
def test_any_json_is_either_refused_with_a_place_or_is_a_chain(parts):
    source = document(*(task(f"t{n}") | part for n, part in enumerate(parts)))
    errors = [problem for problem in vet_chain(source) if not problem.warning]
    assert all(error.place.startswith("tasks[") for error in errors)
    assert errors or load_chain(source) == Chain.model_validate(source.data)


@given(st.lists(st.lists(st.integers(0, 6), max_size=2), min_size=7, max_size=7))
def test_the_earlier_tasks_are_those_that_a_plain_search_finds(targets):
    def after(start):
        found = list(targets[start])
        for n in found:
            found += [m for m in targets[n] if m not in found]
        return set(found)

    tasks = [task(f"t{n}") for n in range(7)]
    for written, gotos in zip(tasks, targets, strict=True):
        written["transition"]["branches"] = [{**equals("noop"), "goto": f"t{n}"} for n in gotos]
    routes, reachable = Routes(Chain.model_validate({"tasks": tasks})), {0} | after(0)
    for reader in reachable:
        earlier = {n for n in reachable if reader in after(n)}
        assert {n for n in range(7) if routes.may_be_set(f"t{n}", reader)} == earlier
