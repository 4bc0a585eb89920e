import os
from dataclasses import replace

import pytest

from remit.activities.hosting.launch import Berth, Launcher
from remit.activities.keys import Keys
from remit.activities.sandbox.sandbox import Sandbox
from remit.definitions.external import Hosted, RunConfig
from remit.definitions.hosting import host
from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.shipped import shipped_envelopes


class Bench:
    """A user with a home and a project in it, whose agent is a shell script."""

    def __init__(self, top, bwrap):
        self.home = top / "home"
        self.workspace, self.remit_home = self.home / "code" / "project", self.home / ".remit"
        self.workspace.mkdir(parents=True)
        self.remit_home.mkdir()
        self.keys, self.closed = Keys(), (str(self.remit_home),)
        self.lookups = {}
        self.sandbox = Sandbox(bwrap, self.closed, frozenset(), self._resolve)
        self.launcher = Launcher(self.sandbox, self.keys, self.remit_home / "agents")

    async def _resolve(self, name, port):
        return [self.lookups.get(name, "127.0.0.1")]

    def plan(self, argv, envelope="auto_edit", berth=(), headless=False, **config):
        if isinstance(envelope, str):
            stack = ((envelope, shipped_envelopes()[envelope]),)
        else:
            stack = (("test", Envelope.model_validate(envelope)),)
        config = RunConfig(transport="stdio", command=argv[0], args=argv[1:], **config)
        agent = Hosted(name="test", config=config, headless=headless)
        usual = Berth("m", Root(str(self.workspace), self.closed), stack, os.defpath)
        return host(agent, self.remit_home, stack, {}, self.keys)[0], replace(usual, **dict(berth))

    async def output(self, *argv, **options):
        async with self.launcher.start(*self.plan(argv, **options)) as running:
            said = (await running.stdout.read()).decode()
            assert not await running.wait(), await running.stderr.read()
        self.notes = running.notes
        return said

    async def sh(self, script, **options):
        return await self.output("bash", "-c", script, **options)

    async def working(self, *lines, **options):
        """Those of `lines` that succeed, each run by itself in one launch."""
        script = "".join(f"({line}) &>/dev/null && echo {n}\n" for n, line in enumerate(lines))
        return [lines[int(n)] for n in (await self.sh(f"{script}true", **options)).split()]


@pytest.fixture
def bench(tmp_path, bwrap, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path.resolve() / "home"))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    return Bench(tmp_path.resolve(), bwrap)
