import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.documents import parse_json
from remit.policies.durations import format_duration, parse_duration
from remit.policies.problems import Invalid

TEXT = st.text('ab"\\{}[],: \n/é', max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=20,
)


def leaves(data, place=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield from leaves(data[key], (*place, key))
    else:
        yield place, data


@given(JSON, st.sampled_from(["\n", "\r\n"]))
def test_each_value_is_placed_on_the_line_that_holds_it(data, newline):
    text = json.dumps(data, indent=1).replace("\n", newline)
    document, lines = parse_json(text, "f"), text.split(newline)
    for place, value in leaves(data):
        line = lines[document.problem(place, "").line - 1].strip().removesuffix(",")
        key = f"{json.dumps(place[-1])}: " if place and isinstance(place[-1], str) else ""
        assert line == key + json.dumps(value)


@given(JSON, st.integers(0, 200), TEXT)
def test_damaged_json_loads_as_python_reads_it_or_gets_one_line(data, at, junk):
    text = json.dumps(data, indent=1)
    text = text[:at] + junk + text[at + 1 :]
    try:
        loaded = parse_json(text, "f").data
    except Invalid as invalid:
        loaded = invalid
    if isinstance(loaded, Invalid):
        assert loaded.problems[0].line in range(1, text.count("\n") + 2)
    else:
        assert loaded == json.loads(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a": 1,\n"a": 2}', 'f:2: the key "a" is repeated'),
        ('{"a": NaN}', "NaN"),
        ('{"a": "\\ud800"}', "surrogate"),
        ("{'a': 1}", "double quotes"),
        ('{\n// note\n"a": 1}', "f:2: JSON has no comments"),
        ('{"a": "C:\\Users"}', "backslash"),
        ("[" * 65 + "]" * 65, "deeper than 64"),
    ],
)
def test_a_fault_is_named(text, words):
    with pytest.raises(Invalid, match=words):
        parse_json(text, "f")


@given(st.integers(1, 10**8))
def test_a_formatted_duration_reads_back_to_within_its_second_unit(seconds):
    assert seconds * 0.95 < parse_duration(format_duration(seconds)) <= seconds


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), (" 7d ", 604800), ("1.5h", 5400), ("5ms", 0.005)],
)
def test_durations_read_as_written(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "7", "-1s", "1M", "1 week", "9999d"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)
