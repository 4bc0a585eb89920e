import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.models.prompt import ModelFailure
from remit.activities.models.scripted import scripted_reply
from remit.definitions.script import MAX_SCRIPT_BYTES, Script, parse_script
from remit.policies.documents import parse_json, read_json
from remit.policies.problems import Invalid

TURNS = [
    {"tool_calls": [{"name": "read_file", "arguments": {"path": "é"}}, {"name": "a.b", "id": "x"}]},
    {"text": "done", "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
]


def load(data):
    return parse_script(parse_json(json.dumps(data, indent=1), "s.json"))


def test_both_shapes_of_file_give_the_same_script():
    assert load(TURNS) == load({"turns": TURNS})


def test_a_script_survives_being_stored():
    assert Script.model_validate_json(load(TURNS).model_dump_json()) == load(TURNS)


def test_a_file_with_a_bom_and_crlf_loads_like_a_clean_one(tmp_path):
    path = tmp_path / "s.json"
    path.write_text(json.dumps(TURNS, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert parse_script(read_json(path, MAX_SCRIPT_BYTES)) == load(TURNS)


def test_the_nth_call_gets_the_nth_turn():
    first, second = (scripted_reply(load(TURNS), n) for n in range(2))
    assert [(c.id, c.name, c.arguments) for c in first.message.calls] == [
        ("call_1_1", "read_file", '{"path": "é"}'),
        ("x", "a.b", "{}"),
    ]
    assert second.message.content == "done"
    assert (second.prompt_tokens, second.completion_tokens, second.cost_usd) == (7, 3, 0)


def test_running_past_the_end_is_fatal():
    with pytest.raises(ModelFailure, match=r"past the end of the script.*turn 3 of 2") as caught:
        scripted_reply(load(TURNS), 2)
    assert caught.value.kind == "fatal"


def test_an_empty_reply_can_be_scripted():
    assert scripted_reply(load([{"text": ""}]), 0).message.content == ""


@given(st.text())
def test_arguments_given_as_text_are_kept_as_they_are(text):
    script = load([{"tool_calls": [{"name": "t", "arguments": text}]}])
    assert scripted_reply(script, 0).message.calls[0].arguments == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "s.json:1: the script has no turns"),
        ({"turns": []}, "s.json:1: the script has no turns"),
        ("hi", "Write an object"),
        ({"turn": []}, 's.json:2: unknown key "turn". Did you mean "turns"?'),
        ([{"txet": "a"}], 's.json:3: turns[0]: unknown key "txet". Did you mean "text"?'),
        ([{"tool_calls": [{"name": "a", "argument": {}}]}], 'Did you mean "arguments"?'),
        ({"turns": [{"text": "a"}, {}]}, "s.json:6: turns[1]: this turn says nothing"),
        ([{"tool_calls": [{"name": "a", "arguments": [1]}]}], "arguments as an object"),
        ([{"tool_calls": [{"name": "a", "id": "1"}] * 2}], 'two calls share an "id"'),
        ([{"text": "a", "usage": {"prompt_tokens": -1}}], "[0].usage.prompt_tokens: found -1"),
    ],
)
def test_a_fault_is_named_with_its_place_and_fix(data, message):
    with pytest.raises(Invalid) as caught:
        load(data)
    assert message in str(caught.value)
