import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.definitions.macros import MAX_TEXT, Macros, TemplateError, edges_read, expand, uses_tools

STARTED = datetime(2031, 3, 7, 14, 5, 9, 120000, UTC)
MACROS = Macros(
    chain_id="triage",
    variables={"model": "m1", "think": "", "team-name": "core", "blank": ""},
    started=STARTED,
    tools={"local_shell": ["local_shell"], "local_fs": ["write_file", "read_file"]},
    edges={"a->b": 3},
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{var:model}}", "m1"),
        ("{{ var:model }}", "m1"),
        ("{{var:team_name}} {{var:team-name}}", "core core"),
        ("{{var:blank|a|b}}", "a|b"),
        ("{{var:nope|}}", ""),
        ("{{var:nope|var:model}}", "m1"),
        ("{{var:nope|var:blank|last}}", "last"),
        ("{{var:think}}{{var:max_tokens}}{{var:alt_model}}", ""),
        ("{{date}}", "2031-03-07"),
        ("{{now}}", "2031-03-07T14:05:09Z"),
        ("{{date:Mon, 02 Jan 2006}}", "Fri, 07 Mar 2031"),
        ("{{now:Monday January 2 3:04PM MST}}", "Friday March 7 2:05PM UTC"),
        ("{{now:20060102_150405.000 05.999 _2 002 06}}", "20310307_140509.120 09.12  7 066 31"),
        ("{{date:Month 1, 100%}}", "Month 3, 300%"),
        ("{{chain:id}}", "triage"),
        ("{{host:os}}", "linux"),
        ("{{edge_count:a->b}} {{edge_count:a -> b}} {{edge_count:b->a}}", "3 3 0"),
        ("{{tools}}", '{"local_fs":["read_file","write_file"],"local_shell":["local_shell"]}'),
        ("{{toolservice:tools}}", '["local_fs","local_shell"]'),
        ("{{toolservice:tools local_fs}}", '["read_file","write_file"]'),
        ("{{toolservice:tools absent}}", "[]"),
        ('{"model":{{{var:model}}}}', '{"model":{m1}}'),
    ],
)
def test_a_macro_expands(text, expected):
    assert expand(text, MACROS) == expected


@pytest.mark.parametrize(
    "text", ["{{nope}}", "{{host:name}}", "{{chain:x}}", "{{toolservice:toolsx}}", "{{.a}}", "{{"]
)
def test_an_unknown_macro_stays(text):
    assert expand(text, MACROS) == text


def test_the_long_forms_agree_with_the_short_ones():
    assert expand("{{toolservice:list}}", MACROS) == expand("{{tools}}", MACROS)
    host = json.loads(expand("{{host}}", MACROS))
    assert host == {"os": "linux", "arch": expand("{{host:arch}}", MACROS)}


def test_a_system_instruction_gets_no_clock_unless_it_spells_one():
    assert expand("{{now}} {{now:15:04}}", MACROS, date_only=True) == "2031-03-07 14:05"


def test_a_zone_is_written_as_its_layout_asks():
    local = Macros(started=STARTED.astimezone(timezone(timedelta(hours=5, minutes=30))))
    assert expand("{{now}} {{now:-0700 -07}}", local) == "2031-03-07T19:35:09+05:30 +0530 +05"


@pytest.mark.parametrize("text", ["{{var:blank}}", "{{var:blank|var:other}}"])
def test_an_unset_variable_names_the_option_that_sets_it(text):
    with pytest.raises(TemplateError, match="--var blank=VALUE"):
        expand(text, MACROS)


@given(st.lists(st.sampled_from(["{{", "}}", "date", "var:x", "\\1", " "])).map("".join))
def test_a_value_is_never_expanded_again(value):
    macros = Macros(variables={"x": value}, started=STARTED)
    assert expand("<{{var:x|}}>", macros) == f"<{value}>"


def test_expansion_is_bounded():
    macros = Macros(variables={"x": "x" * (MAX_TEXT // 4)}, started=STARTED)
    with pytest.raises(TemplateError, match="grows past"):
        expand("{{var:x}}" * 1000, macros)


def test_what_a_text_needs_is_known_without_expanding_it():
    assert edges_read("{{edge_count:a -> b}} {{edge_count:c->d}} {{date}}") == {"a->b", "c->d"}
    assert uses_tools("{{tools}}")
    assert uses_tools("{{toolservice:tools x}}")
    assert not uses_tools("{{.tools}} tools")
