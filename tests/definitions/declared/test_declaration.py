import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from remit.definitions.toolsets import granted
from remit.policies.problems import Invalid
from remit.policies.toolsets import TOOLS

CLEAN = """\
---
name: a
description: Prüft Änderungen
tools: Read, Grep
disallowedTools: Write
permissionMode: plan
maxTurns: 5
---

Sei gründlich.
Und kurz.
"""


def load(site, text):
    site.write("work/.remit/agents/a.md", text)
    return site.library.agent("a")


def config(agent):
    return agent.chain.tasks[0].execute_config


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("---\nname", "\ufeff---\nname"),
        ("---\nname", "\n\n--- \n# a comment\nname"),
        ("Read, Grep", "[Read, Grep]"),
        ("Read, Grep", "\n  - Read\n  - Grep"),
        ("Read, Grep", "\n- 'Read, Grep'"),
        ("Read, Grep", '"read,grep,"  # enough'),
        ("Read, Grep", "Read,\n  Grep"),
        ("Read, Grep", "|\n  Read\n  Grep"),
        ("Read, Grep", "Read,\u00a0Grep"),
        ("name: a", 'name : "a" # short'),
        ("Prüft Änderungen", '"Prüft Änderungen"'),
        ("Prüft Änderungen", ">-\n  Prüft\n  Änderungen"),
        ("Prüft Änderungen", "\n  Prüft\n  Änderungen\n"),
        ("tools:", "Tools:"),
        ("tools:", "allowed-tools:"),
        ("disallowedTools", "disallowed_tools"),
        ("plan", "Plan"),
        ("maxTurns: 5", 'maxTurns: "5"\nmodel:\ncolor: blue\nhooks:\n  Stop: [{command: x}]'),
    ],
)
def test_a_file_as_people_type_it_compiles_like_a_clean_one(site, old, new):
    clean, typed = load(site, CLEAN), load(site, CLEAN.replace(old, new))
    assert (typed.document.text, typed.envelope) == (clean.document.text, clean.envelope)


@pytest.mark.parametrize(
    "prose",
    [
        "Use when: a test fails. Example: issue #12",
        '"Quoted" and more',
        '"never closed',
        "[beta] {x} *starred* & so on",
        "no",
        'Examples:\\n<example>user: "hi"</example>',
        'Examples:\n\n<example>\nContext: a bug\nuser: "fix it"\n</example>',
    ],
)
def test_a_description_is_prose_and_swallows_no_field(site, prose):
    agent = load(site, CLEAN.replace("Prüft Änderungen", prose))
    assert agent.description == " ".join(prose.split())
    assert config(agent).tools == ("local_fs", "native-fs-browse", "mission")
    assert agent.warnings == ()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("---\nname", "name", "a.md:1: there is no front matter"),
        ("5\n---", "5", "a.md:1: the front matter is not closed"),
        ("name: a\n", "", 'missing key "name"'),
        ("Prüft Änderungen", "", "a.md:3: description: it is blank"),
        ("Read, Grep", "\n\t- Read", "a.md:5: a tab"),
        ("\ntools:", "\n  tools:", 'a.md:4: "tools" stands inside another field'),
        ("\ntools:", "\n\ttools:", 'a.md:4: "tools" stands inside another field'),
        ("tools: Read", "tools:Read", "a.md:4: this line is not a field"),
        ("tools: Read", "tools Read", "a.md:4: this line is not a field"),
        ("tools:", "tool:", 'a.md:4: tool: unknown field. Did you mean "tools"?'),
        ("permissionMode", "permisionMode", 'Did you mean "permissionMode"?'),
        ("maxTurns: 5", "tools: Bash", 'a.md:7: the key "tools" is repeated'),
        ("maxTurns: 5", "Tools: Bash", 'this repeats "tools"'),
        ("Read, Grep", "", "a.md:4: tools: it is blank"),
        ("Read, Grep", "[Read, Grep", "a.md:4: a quote or bracket is not closed"),
        ("Read, Grep", "Raed", "none of these is a tool"),
        ("Read, Grep", "Bash(git:*)", "none of these is a tool"),
        ("Read, Grep", "*.read_file", "put the value in quotes"),
        ("Read, Grep", "{Read: yes}", "write a list of names"),
        ("Write", "Wirte", 'withholds nothing: remit has no such tool. Did you mean "Write"?'),
        ("Write", "local_fs.wirte_file", 'Did you mean "write_file"?'),
        ("Write", "native-wbe", 'Did you mean "native-web"?'),
        ("Write", "git_*", "withholds nothing"),
        (
            "Write",
            "git.git_commit",
            'Write "native-git.git_commit", or for an MCP server mcp__git__',
        ),
        ("Write", "webtools.web_get", 'Write "native-web.web_get"'),
        ("Write", "local-fs.write_file", 'Write "local_fs.write_file"'),
        ("Write", "localshell.local_shell", 'Write "local_shell.local_shell"'),
        ("Write", "fs.sed", 'Write "local_fs.sed"'),
        ("Write", "webtools.*", 'Write "native-web"'),
        ("Write", "git", 'Did you mean "native-git"?'),
        ("plan", "bypassPermissions", "a.md:6: permissionMode: bypassPermissions is refused"),
        ("permissionMode: plan", "posture: readonly", 'Did you mean "read_only"?'),
        ("permissionMode: plan", "posture: default", "unknown posture"),
        ("Prüft", "Prüft\0", "a.md:3: a control character"),
        ("5", "0", "a.md:7: maxTurns"),
        ("maxTurns: 5", "effort: huge", "not a level of thinking"),
        ("maxTurns: 5", "x: &a [1]\ny: [*a, *a]", "a.md:7: a value starts with"),
        ("maxTurns: 5", "x: !!python/name:os.system", "a value starts with"),
        ("maxTurns: 5", 'x: "\\ud800"', "surrogate"),
        pytest.param("5", "[" * 5000, "nested deeper than 64", id="deep"),
        pytest.param("5", "5" + " " * 70_000, "over 64 KiB", id="long"),
        ("Und kurz.", "{{edge_count:x->y}}", 'a.md: unknown task "x"'),
    ],
)
def test_a_slip_is_refused_with_its_cause(site, old, new, expected):
    with pytest.raises(Invalid) as raised:
        load(site, CLEAN.replace(old, new))
    assert expected in str(raised.value)


@pytest.mark.parametrize("name", ["agent-planner", "../up", "x.json"])
def test_a_name_that_cannot_be_used_is_refused(site, name):
    path = site.declare(name=name, path="work/x.md")
    with pytest.raises(Invalid, match=r"x.md:2: name"):
        site.library.agent(str(path))


@pytest.mark.parametrize(
    ("fields", "tools", "hidden"),
    [
        ("", "* mission", ""),
        ("tools: *", "* mission", ""),
        ("tools: []", "mission", ""),
        ("tools: Bash, WebFetch", "local_shell native-web mission", ""),
        ("tools: view_file, native-git, docs.search", "local_fs native-git docs mission", ""),
        ("tools: mcp__github__create_issue", "github mission", ""),
        ("tools: ['*', '!native-web']", "* mission !native-web", ""),
        ("tools: Glob\nmcpServers: [github]", "native-fs-browse mission github", ""),
        ("disallowedTools: Edit", "* mission", "local_fs.edit_file local_fs.sed"),
        ("disallowedTools: Grep Bash(rm *)", "* mission", "local_shell.local_shell %s.grep"),
        ("disallowedTools: mcp__github, docs.delete", "* mission !github", "docs.delete"),
        ("disallowedTools: mcp__files__read_file", "* mission", "files.read_file"),
        ("disallowedTools: mcp__git__git_commit", "* mission", "git_commit"),
        ("disallowedTools: '*'", "mission", ""),
    ],
)
def test_tool_names_become_toolsets_and_hidden_tools_on_every_task_of_the_loop(
    site, fields, tools, hidden
):
    for task in site.agent(fields).chain.tasks[:4]:
        assert " ".join(task.execute_config.tools) == tools
        assert " ".join(task.execute_config.hide_tools) == hidden.replace("%s", "native-fs-browse")


def test_what_remit_lacks_is_reported_and_grants_nothing(site):
    agent = site.agent("tools: Read, WebSearch, Bash(git:*, ls)\ndisallowedTools: Task\ncolor: red")
    assert config(agent).tools == ("local_fs", "mission")
    assert sorted(warning.line for warning in agent.warnings) == [4, 4, 5, 6]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, CLEAN.index("disallowedTools")), st.sampled_from(["", *" \t\n:-\"'*x[|>"]))
def test_no_slip_of_one_character_grants_another_toolset(site, at, typed):
    path = site.write("work/x.md", CLEAN[:at] + typed + CLEAN[at + (not typed) :])
    try:
        tools = config(site.library.agent(str(path))).tools
    except Invalid:
        tools = ()
    reached = {toolset for toolset in TOOLS if granted(tools, toolset)}
    assert reached <= {"local_fs", "native-fs-browse", "mission"}


SERVERS = """\
tools: Read
mcpServers:
  - github
  - files:
      command: npx
      args: [-y, server, 8080]
      env: {MODE: fast, FILES_TOKEN: "${FILES_TOKEN}"}
  - docs:
      type: sse
      url: https://docs.example/mcp
      authEnvKey: DOCS_TOKEN
      headers: {X-Team: core, X-Api-Key: "${DOCS_KEY}"}
disallowedTools: docs.delete"""


def test_a_declaration_defines_servers_under_its_own_name(site):
    agent = site.agent(SERVERS)
    files, docs = agent.mcp_servers
    assert config(agent).tools[2:] == ("github", "decl-a-files", "decl-a-docs")
    assert config(agent).hide_tools == ("decl-a-docs.delete",)
    assert files.argv == ("env", "MODE=fast", "npx", "-y", "server", "8080")
    assert (files.transport, files.env) == ("stdio", ("FILES_TOKEN",))
    assert (docs.transport, docs.bearer_env) == ("sse", "DOCS_TOKEN")
    assert (docs.headers, docs.header_env) == ({"X-Team": "core"}, {"X-Api-Key": "DOCS_KEY"})
    assert "gives $DOCS_TOKEN to https://docs.example/mcp" in agent.warnings[-1].message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("authEnvKey: DOCS_TOKEN", "authToken: hunter2", '"authToken" is refused'),
        ("DOCS_TOKEN", "sk-hunter2", "not the key"),
        ("${DOCS_KEY}", "hunter2", "must name a variable"),
        ("${FILES_TOKEN}", "hunter2", "can only be passed on"),
        ("https://", "https://me:hunter2@", "holds credentials"),
        ("DOCS_TOKEN", "ANTHROPIC_API_KEY", "a workspace cannot give"),
        ("type: sse", "type: stdio", "a stdio server has a command"),
        ("MODE: fast", "DB_PASSWORD: 1234", "can only be passed on"),
        ("MODE: fast", "API_TOKENS: hunter2", "can only be passed on"),
        ("type: sse", "apiKey: hunter2", 'unknown key "apiKey"'),
        ("type: sse", "excludeTools: [delete]", 'unknown key "excludeTools"'),
        ("command:", "comand:", 'Did you mean "command"'),
    ],
)
def test_a_server_with_a_credential_or_a_fault_is_refused(site, old, new, expected):
    with pytest.raises(Invalid, match=expected) as raised:
        site.agent(SERVERS.replace(old, new))
    assert "hunter2" not in str(raised.value)
