import contextlib
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.definitions.templates import Macros, TemplateError, render, variables_read

STARTED = datetime(2031, 3, 7, tzinfo=UTC)
MACROS = Macros(variables={"want": "ok"}, started=STARTED)
DATA = {
    "input": "héllo",
    "n": 3,
    "nothing": None,
    "run-tests": {"state": "ok", "success": True, "list": [1, 2]},
    "chat": {"Messages": [{"Role": "user", "Content": "q"}, {"Role": "tool", "Content": "a"}]},
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plain }} text", "plain }} text"),
        ("{{.input}} {{ .n }} [{{.nothing}}]", "héllo 3 []"),
        ("{{.run-tests.success}} {{.run-tests.list}}", "true [1,2]"),
        ('{{if eq .run-tests.state "ok"}}yes{{else}}no{{end}}', "yes"),
        ("{{if eq .n 1 2}}a{{else if eq .n 3}}b{{else}}c{{end}}", "b"),
        ("{{if .nothing}}a{{end}}{{if .n}}{{if eq .nothing 1}}b{{else}}c{{end}}{{end}}", "c"),
        ('{{if eq .run-tests.state "{{var:want}}"}}yes{{end}}', "yes"),
        ("{{.input | toJson}} {{toJson .nothing}}", '"héllo" null'),
        ("{{.input | trunc 2}} {{trunc -2 .input}} {{.input|trunc 0}}.", "hé lo ."),
        ("{{(last .chat.Messages).Content}}", "a"),
        ("{{last .chat.Messages | toJson | trunc 14}}", '{"Content":"a"'),
        ("a \r\n {{- .n -}} \n b", "a3b"),
        ("a {{- /* }} */ -}} b{{/* c */}}", "ab"),
        ('{{"{{"}} {{`}}`}} {{"a\\"b"}}', '{{ }} a"b'),
        ('{"n":{{.n}},"o":{{{.n}}}}', '{"n":3,"o":{3}}'),
        ("{{date}} {{.n}} {{var:want}}", "2031-03-07 3 ok"),
    ],
)
def test_a_template_renders(text, expected):
    assert render(text, MACROS, DATA) == expected


def test_the_dot_is_the_whole_result():
    assert render("{{.}}", MACROS, "text") == "text"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("{{.inptu}}", 'no key "inptu". Did you mean "input"'),
        ("{{.input.length}}", '".length"'),
        ("{{range .chat}}{{end}}", '"range"'),
        ("{{.input | upper}}", '"upper"'),
        ("{{$x := 1}}", r'"\$x"'),
        ("{{nope:macro}}", '"nope:macro"'),
        ("{{if .n}}", "not closed"),
        ("{{if .n}}{{else}}{{else}}{{end}}", "not closed"),
        ("{{if .n}}{{else .n}}{{end}}", "only if may follow"),
        ("{{end}}", "no {{if}}"),
        ("{{.input", "not closed"),
        ("{{(last .n}}", r"a \( is not closed"),
        ("{{.n)}}", r"a \) has no"),
        ("{{}}", "needs one value"),
        ("{{trunc .input}}", "Give it 2"),
        ("{{trunc .input 2}}", "no length"),
        ("{{last .n}}", "no list"),
        ('{{if eq .n "3"}}{{end}}', "a number with text"),
        ('{{"\\ud800"}}', "bad escape"),
        pytest.param("{{" + "(" * 10_000 + "}}", "deeper than", id="parentheses"),
        pytest.param("{{if .n}}" * 10_000, "deeper than", id="ifs"),
        pytest.param("{{.n" + "|toJson" * 10_000 + "}}", "deeper than", id="pipes"),
        ("{{.input" + "|toJson" * 30 + "|trunc 1}}", "grows past"),
    ],
)
def test_what_cannot_be_rendered_is_named(text, named):
    with pytest.raises(TemplateError, match=named):
        render(text, MACROS, DATA)


def test_output_is_bounded():
    with pytest.raises(TemplateError, match="grows past"):
        render("{{.}}" * 1000, MACROS, "x" * (1 << 20))


FRAGMENTS = st.lists(
    st.sampled_from(
        [
            *("{{", "}}", "{{", "}}", " ", " ", "-", "(", ")", "|", '"', "`", "\\", "/*", "*/"),
            *(".n", ".", ".chat.Messages", "if ", "else", "end", "eq ", "last ", "trunc ", "2"),
            *("toJson", "var:want", "date", "\n"),
        ]
    ),
    max_size=14,
).map("".join)


@given(FRAGMENTS.filter(bool))
def test_values_stay_text(value):
    macros = Macros(variables={"x": value}, started=STARTED)
    assert render('{{var:x}}|{{.y}}|{{"{{var:x}}"}}', macros, {"y": value}) == "|".join([value] * 3)


@settings(max_examples=500)
@given(FRAGMENTS)
def test_a_template_renders_the_same_from_only_the_variables_that_it_reads(inner):
    text, outcomes = "{{" + inner + "}}", []
    with contextlib.suppress(TemplateError):
        outcomes.append(render(text, MACROS, DATA))
    if outcomes:
        names = variables_read(text)
        few = DATA if names is None else {name: DATA[name] for name in names}
        assert [render(text, MACROS, few)] == outcomes


def test_the_variables_read_are_the_top_level_names():
    text = '{{if eq .a.b "x"}}{{(last .c.Messages).Content}}{{else}}{{.d | toJson}}{{end}}'
    assert variables_read(text) == {"a", "c", "d"}
    assert variables_read("{{var:x}}") == frozenset()
    assert variables_read("{{.a}}{{toJson .}}") is None
