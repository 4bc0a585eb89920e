from remit.activities.tools.builtin import BUILTIN
from remit.policies.toolsets import TOOLS


def test_the_table_of_names_agrees_with_the_tools_themselves():
    listed = {f"{name}.{tool}": set(TOOLS[name][tool]) for name in TOOLS for tool in TOOLS[name]}
    built = {name: set(tool.arguments.model_fields) for name, tool in BUILTIN.items()}
    assert {name: listed.get(name) for name in built} == built
    assert [name for name in listed.keys() - built.keys() if not name.startswith("mission.")] == []
