import os

import pytest

from remit.activities.tools.tool import Context
from remit.policies.containment import Root
from remit.policies.envelope import Envelope


@pytest.fixture
def workspace(tmp_path):
    path = tmp_path.resolve() / "workspace"
    path.mkdir()
    return path


@pytest.fixture
def seen():
    """What the mission has read or written, by path: the store's part in `Context.last_seen`."""
    return {}


@pytest.fixture
def make_context(workspace, seen, bwrap):
    """Builds one call's `Context`.

    `envelope` is a shipped name, an `Envelope` or its JSON as a dict. `closed` names real
    directories that no tool may enter. Other keywords replace fields of the `Context`.
    """
    from remit.activities.sandbox.sandbox import Sandbox
    from remit.policies.judge import Judge
    from remit.policies.shipped import shipped_envelopes

    async def last_seen(path):
        return seen.get(path)

    def make(envelope="default", *, closed=(), **fields):
        if isinstance(envelope, str):
            named = (envelope, shipped_envelopes()[envelope])
        else:
            named = ("test", Envelope.model_validate(envelope))
        closed = tuple(map(str, closed))
        search_path = fields.get("search_path", os.environ["PATH"])
        usual = {
            "mission": "mission-1",
            "root": Root(str(workspace), closed),
            "judge": Judge([named], search_path, str(workspace)),
            "sandbox": Sandbox(bwrap, closed, frozenset()),
            "search_path": search_path,
            "settings": {},
            "last_seen": last_seen,
        }
        return Context(**usual | fields)

    return make


@pytest.fixture
def run_tool(make_context, seen):
    """Screens and runs a tool as the activity does once the envelope has let the call through."""

    async def run(tool, context=None, /, **args):
        context = context or make_context()
        arguments = tool.arguments.model_validate(args)
        if tool.screen:
            tool.screen(arguments, context)
        output = await tool.run(arguments, context)
        # As in the ledger, reading a part does not undo having read that version whole.
        if (now := output.seen) and seen.get(now.path) != now.model_copy(update={"whole": True}):
            seen[now.path] = now
        return output.value

    return run
