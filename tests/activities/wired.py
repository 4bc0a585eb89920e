"""A `Providers` wired to a mock server, once for each type of backend."""

import json
import os

import pytest

from remit.activities.keys import Keys
from remit.activities.models.prompt import ModelFailure, Offer, Prompt
from remit.activities.models.providers import Providers
from remit.definitions.backends import USUAL, default_model
from remit.definitions.messages import Message
from remit.definitions.servers import Backend
from tests.mock_models import KEY, MockModels

# "responses" is OpenAI at its own address.
WIRES = ["responses", "openai", "anthropic", "gemini", "bedrock", "vertex-google", "ollama", "vllm"]
READ = Offer(
    toolset="local_fs",
    tool="read_file",
    description="Reads a file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
HELLO = Message(role="user", content="hello")


def only(*wires):
    return pytest.mark.parametrize("wired", wires, indirect=True)


class Wired:
    def __init__(self, wire, server):
        kind = "openai" if wire == "responses" else wire
        self.wire, self.server = wire, server
        self.backend = Backend(name="b", type=kind, url=server.url_for(kind), api_key_env="MY_KEY")
        self.model = default_model(self.backend) or "qwen3:8b"
        self.keys = Keys(MY_KEY=KEY, AWS_REGION="eu-west-1")
        self.providers = Providers(self.keys)
        self.texts = []

    def change(self, **fields):
        self.backend = self.backend.model_copy(update=fields)

    async def ask(self, turn, messages=(HELLO,), offers=(READ,), **settings):
        self.server.turns.clear()
        self.server.turns.append(turn)
        prompt = Prompt(self.backend, self.model, messages, offers, **settings)
        return await self.providers.complete(prompt, self.texts.append)

    async def failure(self, turn, *more, **settings):
        with pytest.raises(ModelFailure) as caught:
            await self.ask(turn, *more, **settings)
        return caught.value

    @property
    def body(self):
        return self.server.requests[-1].body

    @property
    def sent(self):
        return json.dumps(self.body)


@pytest.fixture(params=WIRES)
async def wired(request, monkeypatch, tmp_path):
    """Nothing of this machine's settings is seen, and no metadata service is asked."""
    for name in list(os.environ):
        mine = name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "OPENAI_", "ANTHROPIC_", "CLOUDSDK_"))
        if mine or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    with MockModels() as server:
        if request.param == "responses":
            itself = USUAL["openai"]._replace(url=server.url_for("openai"))
            monkeypatch.setitem(USUAL, "openai", itself)
        wired = Wired(request.param, server)
        yield wired
        server.release()
        await wired.providers.close()
