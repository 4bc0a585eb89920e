from pathlib import Path

import pytest

from remit.definitions.lookup import Library
from remit.policies.containment import Root
from remit.policies.judge import Judge
from remit.policies.verdicts import Call


class Site:
    """A home and a workspace. Paths start with `home/` or `work/`."""

    def __init__(self, root: Path):
        self.root, self.home, self.workspace = root, root / "home", root / "work"
        self.home.mkdir()
        self.workspace.mkdir()

    @property
    def library(self):
        return Library(self.home, self.workspace)

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def declare(self, fields="", body="Do it.", name="a", path=None):
        text = f"---\nname: {name}\ndescription: About {name}\n{fields}\n---\n{body}\n"
        return self.write(path or f"work/.remit/agents/{name}.md", text)

    def agent(self, fields="", body="Do it."):
        self.declare(fields, body)
        return self.library.agent("a")

    def verdict(self, named, tool, **args):
        toolset, _, tool = tool.partition(".")
        judge = Judge([(named.name, named.envelope)], "/usr/bin:/bin")
        call = Call(toolset=toolset, tool=tool, args=args)
        return str(judge.judge(call, Root(str(self.workspace))).action)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve())
