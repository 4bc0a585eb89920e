import os

import pytest

from tests.agents import namespace
from tests.agents.rig import AGENTS, KEY, Rig
from tests.mock_models import MockModels

INSTALLED = os.environ.get(namespace.MARK, "").split(",")

# `make test` runs these apart, through `python -m tests.agents`. Named outright, they refuse.
collect_ignore_glob = [] if namespace.MARK in os.environ else ["test_*.py"]


def pytest_generate_tests(metafunc):
    """A test that takes `real` runs for each installed agent, or for those of its `AGENTS`."""
    if "real" in metafunc.fixturenames:
        wanted = getattr(metafunc.function, "agents", AGENTS)
        names = [name for name in wanted if name in INSTALLED] or ["claude"]
        metafunc.parametrize("real", [AGENTS[name] for name in names], ids=names)


@pytest.fixture(autouse=True, scope="session")
def _sealed():
    if not namespace.is_sealed():
        pytest.fail("real agents run only with no network. Run `python -m tests.agents`")


@pytest.fixture
def model():
    with MockModels(key=KEY, agents=True) as server:
        yield server


@pytest.fixture
def rig(remit, real, model):
    """The real agent on the shared stack. `Rig(own, real, model)` is the same on one to kill."""
    return Rig(remit, real, model)
