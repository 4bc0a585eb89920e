from remit.activities.tools.builtin import BUILTIN
from remit.policies.toolsets import TOOLS


def test_the_table_of_names_agrees_with_the_tools_themselves():
    listed = {f"{name}.{tool}": set(TOOLS[name][tool]) for name in TOOLS for tool in TOOLS[name]}
    fields = {name: tool.arguments.model_fields for name, tool in BUILTIN.items()}
    built = {name: {f.alias or key for key, f in each.items()} for name, each in fields.items()}
    assert listed == built
