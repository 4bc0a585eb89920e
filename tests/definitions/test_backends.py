from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.definitions.backends import (
    USUAL,
    USUAL_VARIABLES,
    base_url,
    check_backend,
    default_model,
    needed_key,
    usual_backends,
    variables_of,
)
from remit.definitions.servers import Backend, BackendType
from remit.policies.problems import Invalid


def backend(kind, **fields):
    return Backend(name="b", type=kind, **fields)


def test_every_type_has_its_usual_settings():
    assert set(USUAL) == set(get_args(BackendType))
    assert {v for kind in USUAL for v in variables_of(backend(kind))} == set(USUAL_VARIABLES)


def test_a_usual_key_stands_for_a_backend():
    environ = {"GOOGLE_API_KEY": "g", "OPENAI_API_KEY": "o", "OPENAI_BASE_URL": "http://h/v1"}
    assert usual_backends(environ) == [
        Backend(name="openai", type="openai", url="http://h/v1", api_key_env="OPENAI_API_KEY"),
        Backend(name="gemini", type="gemini", api_key_env="GOOGLE_API_KEY"),
    ]


def test_empty_keys_and_general_cloud_credentials_stand_for_none():
    assert usual_backends({"OPENAI_API_KEY": "", "AWS_ACCESS_KEY_ID": "a"}) == []


@pytest.mark.parametrize(
    ("given_backend", "key"),
    [
        (backend("openai"), "OPENAI_API_KEY"),
        (backend("openai", url="https://api.openai.com/"), "OPENAI_API_KEY"),
        (backend("openai", url="http://h/v1"), None),
        (backend("anthropic", url="http://h"), "ANTHROPIC_API_KEY"),
        (backend("gemini"), "GEMINI_API_KEY"),
        (backend("vllm", api_key_env="MINE"), "MINE"),
        *((backend(kind), None) for kind in ("ollama", "bedrock", "vertex-google", "scripted")),
    ],
)
def test_a_key_is_needed_only_where_no_call_could_do_without(given_backend, key):
    assert needed_key(given_backend) == key


def test_either_of_geminis_variables_will_do():
    assert needed_key(backend("gemini"), {"GOOGLE_API_KEY"}) == "GOOGLE_API_KEY"


def test_a_named_variable_replaces_the_usual_one():
    assert variables_of(backend("anthropic", api_key_env="MINE")) == ("MINE",)


def test_a_backends_own_model_comes_before_the_usual_one():
    assert default_model(backend("openai", model="m")) == "m"
    assert default_model(backend("ollama")) == ""


@pytest.mark.parametrize(
    ("kind", "typed", "used"),
    [
        ("ollama", "", "http://127.0.0.1:11434/v1"),
        ("vllm", "http://h:8000/", "http://h:8000/v1"),
        ("vllm", "http://h:8000/v1/", "http://h:8000/v1"),
        ("openai", "https://api.openai.com", "https://api.openai.com/v1"),
        ("openai", "http://h/api/", "http://h/api"),
        ("anthropic", "http://h/v1", "http://h"),
        ("gemini", "http://h/v1beta/", "http://h"),
        ("vertex-google", "https://h/v1/projects/p/locations/l", "https://h"),
    ],
)
def test_an_address_works_with_or_without_its_version(kind, typed, used):
    assert base_url(backend(kind, url=typed)) == used


@pytest.mark.parametrize(
    ("faulty", "fix"),
    [
        (backend("scripted"), "Add --script"),
        (backend("scripted", script="s", url="http://h"), "Leave out --url"),
        (backend("openai", script="s"), "--type scripted"),
        (backend("vllm"), "Add --url"),
        *(
            (backend("ollama", url=url), "Write it like")
            for url in ("h:1", "ftp://h", "http://", "http://h:x", "http://[", "http://h\n")
        ),
        (backend("openai", url="https://me:hunter2@h"), "--api-key-env"),
        (backend("gemini", url="https://h?key=hunter2"), "--api-key-env"),
        *(
            (backend("openai", api_key_env=key), "not the key")
            for key in ("sk-hunter2", "$KEY", "AIzahunter2", "gsk_" + "hunter2" * 5)
        ),
    ],
)
def test_a_faulty_backend_is_refused_with_the_fix_and_without_the_secret(faulty, fix):
    with pytest.raises(Invalid, match=fix) as caught:
        check_backend(faulty)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", [*USUAL_VARIABLES, "my_key", "TEAM2_OPENROUTER_KEY_2027"])
def test_ordinary_variable_names_pass(name):
    assert check_backend(backend("openai", url="http://[::1]:80/v1", api_key_env=name)) is None


@given(st.text("htps:/@[]?#.19 é\0").map("http://".__add__))
def test_an_accepted_url_holds_no_query_or_control_character(url):
    try:
        check_backend(backend("openai", url=url))
    except Invalid:
        return
    assert not set(url) & set("?# \0")
