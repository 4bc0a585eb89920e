from contextlib import closing, contextmanager

import pytest

from tests.team.network import Network
from tests.team.rig import HERE, Rig, Servers


@contextmanager
def started(directory, machine=HERE):
    servers = Servers(directory, machine)
    try:
        servers.start()
        yield servers
    finally:
        servers.stop()


@pytest.fixture(scope="session")
def servers(_installed, tmp_path_factory):
    """On loopback, and shared with other tests."""
    with started(tmp_path_factory.mktemp("servers")) as running:
        yield running


@pytest.fixture
def team(servers, tmp_path):
    with closing(Rig(servers, tmp_path)) as rig:
        yield rig


@pytest.fixture
def network():
    with closing(Network()) as made:
        yield made


@pytest.fixture
def spread(_installed, network, tmp_path):
    """A team whose servers have a machine of their own. Give each member `network.machine()`."""
    with (
        started(tmp_path / "servers", network.machine()) as running,
        closing(Rig(running, tmp_path)) as rig,
    ):
        yield rig
