import pytest
from hypothesis import settings

from remit.worker.stack import programs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bwrap():
    return programs.provide(programs.BUBBLEWRAP)


@pytest.fixture(scope="session")
def _installed():
    for program in (programs.TEMPORAL, programs.POSTGRES, programs.BUBBLEWRAP):
        programs.provide(program)


@pytest.fixture(scope="session")
def _shared_home(_installed, tmp_path_factory):
    from tests.harness import Terminal

    home = tmp_path_factory.mktemp("user") / "remit"
    yield home
    Terminal(home, home.parent).stack.down()


@pytest.fixture
def remit(_shared_home, tmp_path):
    """A terminal in an empty workspace, on a stack that other tests use too."""
    from tests.harness import Terminal

    (tmp_path / "project").mkdir()
    yield (terminal := Terminal(_shared_home, tmp_path / "project"))
    # Every later firing would pin the agents that this test registered.
    for name in terminal.agents_added:
        terminal("agent", "remove", name)


@pytest.fixture
def own(_installed, tmp_path):
    """The same, with a home and a stack of its own to kill."""
    from tests.harness import Terminal

    (tmp_path / "project").mkdir()
    terminal = Terminal(tmp_path / "user" / "remit", tmp_path / "project")
    yield terminal
    terminal.stack.down()
