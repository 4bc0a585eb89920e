import pytest

from tests.mock_models import KEY, MockModels, Turn

CHAT = {"tasks": [{"id": "a", "handler": "chat_completion"}]}


@pytest.mark.long
def test_a_usual_key_is_enough_then_a_sole_backend_then_the_one_that_is_named(own):
    chain = own.write("chain.json", CHAT)
    assert "no model is set up" in own("run", chain, "hi").err
    with MockModels([Turn("from the mock")]) as server:
        env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.url}
        assert own.ok("run", chain, "hi", env=env).out == "from the mock\n"

    for name in ("one", "two"):
        script = own.write(f"{name}.json", [{"text": name}])
        own.ok("backend", "add", name, "--type", "scripted", "--script", script)
        result = own("run", chain, "hi")
        assert "scripted" in result.err if name == "one" else "several backends" in result.err
    own.ok("config", "set", "default-backend", "two")
    assert own.ok("run", chain, "hi").out == "two\n"
    assert [b["default"] for b in own.ok("backend", "list", "--json").json] == [False, True]
    assert own("backend", "add", "two", "--type", "ollama").code == 2
    own.ok("backend", "remove", "two")
    assert own.ok("run", chain, "hi").out == "one\n"
    assert own("backend", "remove", "two").code == 2
