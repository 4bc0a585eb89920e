import pytest

from remit.policies.problems import Invalid

TREE = "work/.remit/agents/desk"


def tasks(agent):
    return {task.id: task for task in agent.chain.tasks}


def exits(task):
    branches = {branch.when: branch.goto for branch in task.transition.branches}
    return branches | {"failure": task.transition.on_failure}


def plant(site, root="default: ask", fix="posture: auto_edit", ask="posture: read_only"):
    site.declare(root, "Sort it.", "help", f"{TREE}/agent.md")
    site.declare(fix, "Fix it.", "fixer", f"{TREE}/fix/agent.md")
    site.declare(ask, "Answer in {{recovery_rounds_used}}.", "asker", f"{TREE}/ask/agent.md")
    site.write(f"{TREE}/fix/recovery.md", "---\nname: again\n---\nUsed {{rounds_used}}.")
    site.write(f"{TREE}/failure.md", "Apologise.")


def test_a_declaration_is_a_loop_a_recovery_loop_and_a_summary(site):
    found = tasks(site.agent("maxTurns: 7\neffort: max"))
    assert {name: exits(task) for name, task in found.items()} == {
        "a-agent": {
            "executed": "end",
            "tool_call": "a-tools",
            "7": "a-recovery",
            "failure": "a-recovery",
        },
        "a-tools": {"": "a-agent", "failure": "a-recovery"},
        "a-recovery": {
            "executed": "end",
            "tool_call": "a-recovery-tools",
            "10": "a-summarise",
            "failure": "a-summarise",
        },
        "a-recovery-tools": {"": "a-recovery", "failure": "a-summarise"},
        "a-summarise": {"failure": ""},
    }
    assert found["a-agent"].system_instruction == found["a-recovery"].system_instruction
    assert found["a-recovery"].execute_config.think == "xhigh"
    assert "alt_model" in found["a-recovery"].execute_config.model
    assert found["a-summarise"].execute_config.tools == ()


def test_max_turns_never_raises_the_rounds(site):
    assert "60" in exits(site.agent("maxTurns: 500").chain.tasks[0])


def test_a_prompt_gets_its_counts_and_facts(site):
    body = "{{rounds_used}} of {{ main_rounds }}, {{recovery_rounds}}, {{other}}"
    assert site.agent(body=body).chain.tasks[0].system_instruction.split("\n\n") == [
        "{{edge_count:a-agent->a-tools}} of 60, 10, {{other}}",
        "Your tools, by toolset: {{tools}}",
        "The host is {{host:os}} on {{host:arch}}.",
    ]


def test_skills_are_listed_as_text_and_a_bad_one_is_skipped(site):
    site.write("work/.remit/skills/ship/SKILL.md", "---\ndescription: Use: {{var:x}}\n---\nSteps")
    site.write("work/.remit/skills/lint.md", "# Run the linter\nSteps")
    site.write("work/.remit/skills/torn.md", "---\nname: torn")
    agent = site.agent(body="{{skills}}")
    assert agent.chain.tasks[0].system_instruction.splitlines()[1:4] == [
        "- lint: Run the linter (.remit/skills/lint.md)",
        "- ship: Use: ((var:x)) (.remit/skills/ship/SKILL.md)",
        "",
    ]
    assert [warning.file.rpartition("/")[2] for warning in agent.warnings] == ["torn.md"]


def test_a_tree_is_one_agent_that_routes_by_directory(site):
    plant(site)
    assert [a.name for a in site.library.agents() if a.source != "shipped"] == ["help"]
    found = tasks(site.library.agent("help"))
    ask, fix = "help-ask-agent", "help-fix-agent"
    assert exits(found["help-route"]) == {"ask": ask, "fix": fix, "": ask, "failure": ask}
    assert "- fix: About fixer" in found["help-route"].system_instruction
    assert exits(found[ask])["failure"] == "help-summarise"
    assert exits(found[fix])["failure"] == "help-fix-recovery"
    assert found[ask].system_instruction.startswith("Answer in 0.")
    assert (
        f"{{{{edge_count:{fix}->help-fix-tools}}}}" in found["help-fix-recovery"].system_instruction
    )
    assert found["help-summarise"].system_instruction == "Apologise."


def test_each_task_of_a_leaf_runs_under_the_leafs_posture(site):
    plant(site)
    writes = {
        task: site.verdict(envelope, "local_fs.write_file", path="x")
        for task, envelope in site.library.agent("help").task_envelopes.items()
    }
    assert writes == {
        **{f"help-ask-{part}": "deny" for part in ("agent", "tools")},
        **{f"help-fix-{p}": "allow" for p in ("agent", "tools", "recovery", "recovery-tools")},
    }


@pytest.mark.parametrize(("posture", "verdict"), [("read_only", "deny"), ("auto_edit", "approve")])
def test_a_router_only_narrows_a_leaf_that_says_nothing(site, posture, verdict):
    plant(site, f"default: ask\nposture: {posture}\ntools: Read\ndisallowedTools: Write", fix="")
    agent = site.library.agent("help")
    config = tasks(agent)["help-fix-tools"].execute_config
    assert (config.tools, config.hide_tools) == (("local_fs", "mission"), ("local_fs.write_file",))
    assert site.verdict(agent.task_envelopes["help-fix-tools"], "local_fs.sed", path="x") == verdict


def test_routers_nest_and_a_sole_branch_is_the_default(site):
    plant(site)
    site.write(f"{TREE}/ask/deep/agent.md", "---\ndescription: Deep\n---\nDig.")
    found = tasks(site.library.agent(str(site.root / TREE / "ask/deep/agent.md")))
    assert exits(found["help-route"])["ask"] == "help-ask-route"
    assert exits(found["help-ask-route"])[""] == "help-ask-deep-agent"


@pytest.mark.parametrize(
    ("root", "file", "expected"),
    [
        ("", "", "Add default: with one of ask, fix"),
        ("default: aks", "", 'Did you mean "ask"'),
        ("default: ask", "recovery.md", "a router has no loop"),
        ("default: ask", "bad/agent.md", "bad/agent.md:1: there is no front matter"),
    ],
)
def test_a_faulty_tree_is_refused(site, root, file, expected):
    plant(site, root)
    site.write(f"{TREE}/{file or 'notes.md'}", "Text.")
    with pytest.raises(Invalid, match=expected):
        site.library.agent("help")


def test_a_tree_that_links_to_itself_is_refused(site):
    plant(site)
    for name in ("x", "y"):
        (site.root / TREE / name).symlink_to(".")
    with pytest.raises(Invalid, match="at most 8 levels"):
        site.library.agent("help")


def test_a_link_cannot_make_a_secret_into_a_prompt(site):
    plant(site)
    (site.root / TREE / "ask/recovery.md").symlink_to(site.write("work/.env", "KEY=1"))
    with pytest.raises(Invalid, match="not Markdown"):
        site.library.agent("help")
