import re

import pytest

from remit.activities.tools.builtin import BUILTIN
from remit.activities.tools.files.access import FileSettings
from remit.activities.tools.settings import parse_settings
from remit.activities.tools.tool import ToolError
from remit.activities.tools.web.request import WebSettings
from remit.definitions.toolsets import SETTINGS, granted
from remit.policies.toolsets import TOOLS


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ([], False),
        (["*"], True),
        (["other", " docs "], True),
        (["doc", "docs.search", "doc*"], False),
        (["!docs", "docs", "*"], False),
        (["*", "! docs"], False),
        (["docs", "!*"], False),
        (["!other"], False),
    ],
)
def test_a_toolset_is_granted_by_name_or_star_unless_withheld(patterns, expected):
    assert granted(patterns, "docs") is expected


def test_every_built_in_tool_is_known_to_authors():
    assert set(BUILTIN) <= {f"{name}.{tool}" for name, tools in TOOLS.items() for tool in tools}


@pytest.mark.parametrize(
    ("toolset", "model"), [("local_fs", FileSettings), ("native-web", WebSettings)]
)
def test_vet_takes_the_settings_that_the_tools_take(toolset, model):
    def loads(key, value):
        try:
            parse_settings({key: value}, toolset, model)
        except ToolError:
            return False
        return True

    assert set(SETTINGS[toolset]) == {f"_{name}" for name in model.model_fields}
    for key, (pattern, _) in SETTINGS[toolset].items():
        for value in ("-1", "0", "1", "0.5", "100", "101", "3600", "3601", "True", "off", "x"):
            assert bool(re.fullmatch(pattern, value)) == loads(key, value), (key, value)
