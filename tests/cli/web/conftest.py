import pytest

from tests.cli.web.served import Served
from tests.harness import Terminal


@pytest.fixture(scope="session")
def inbox(_shared_home):
    """One `remit web` on the shared stack."""
    with Served(Terminal(_shared_home, _shared_home.parent)) as served:
        yield served
