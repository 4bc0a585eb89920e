import pytest

from remit.policies.problems import Invalid

STRAYS = [
    "disallowed_tools: Bash",
    "allowed-tools: Read",
    "Tools: Read",
    "tools:\n    - Read",
    "disalowedTools: Bash",
    "permission_mode: plan",
    "Max Turns: 3",
]


def described(site, description):
    site.write("work/.remit/agents/a.md", f"---\nname: a\ndescription: {description}\n---\nGo.\n")
    return site.library.agent("a")


@pytest.mark.parametrize("stray", STRAYS)
@pytest.mark.parametrize("before", ["Looks", '"Looks"', "|\n  Looks", "Looks\nhooks:"])
def test_an_indented_narrowing_field_is_refused_however_it_is_spelt(site, before, stray):
    line = 4 + before.count("\n")
    with pytest.raises(Invalid, match=f"a.md:{line}: .* stands inside another field"):
        described(site, f"{before}\n  {stray}")


def test_a_field_that_examples_would_swallow_is_refused(site):
    with pytest.raises(Invalid, match=r"a.md:4: .* stands inside another field"):
        described(site, "Looks\ndisallowed_tools: Bash\n<example>\nx\n</example>")


@pytest.mark.parametrize(
    ("line", "warnings"),
    [("- tools: linters", 0), ("* posture: careful", 0), ("Tools: linters and so on", 1)],
)
def test_a_block_description_may_speak_of_tools(site, line, warnings):
    agent = described(site, f"|\n  Knows of\n  {line}")
    assert (agent.description, len(agent.warnings)) == (f"Knows of\n{line}", warnings)


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ("permissions: read", "permissions"),
        ("permissions:\n  edit: ask", "permissions"),
        ("mcpServers:\n  x: {command: x, timeout: 30}", "mcpServers.x.timeout"),
        ("mcpServers:\n  - x: {command: x, timeout: 30}", "mcpServers[0].x.timeout"),
    ],
)
def test_an_unknown_field_is_reported_and_not_fatal(site, fields, place):
    (warning,) = site.agent(fields).warnings
    assert (warning.place, warning.message) == (place, "remit does not use this field.")


@pytest.mark.parametrize(
    "setting", ["MAX_TOKENS: 5", "TOKENIZERS_FAST: false", "TOKEN_FILE: ./t", "MAX_TURNS: 3"]
)
def test_a_servers_setting_is_neither_a_credential_nor_a_stray_field(site, setting):
    agent = site.agent(f"mcpServers:\n  x:\n    command: x\n    env:\n      {setting}")
    assert agent.mcp_servers[0].argv == ("env", setting.replace(": ", "="), "x")
    assert agent.warnings == ()


@pytest.mark.parametrize(
    ("fields", "places"),
    [
        (
            "name: a\ntools: Raed\nposture: readonly\nmaxTurns: many",
            ["", "maxTurns", "posture", "tools"],
        ),
        ("name: ../a\ndescription: x\ndisallowedTools: Wirte", ["disallowedTools", "name"]),
        ("name: a\ndescription: x\ntools: x\nmcpServers: {x: {type: sse}}", ["mcpServers.x"]),
    ],
)
def test_every_fault_comes_in_one_pass_and_makes_no_other(site, fields, places):
    site.write("work/.remit/agents/a.md", f"---\n{fields}\n---\nGo.\n")
    errors = [problem for problem in site.library.problems() if not problem.warning]
    assert sorted(problem.place for problem in errors) == places
