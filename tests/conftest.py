import pytest
from hypothesis import settings

from remit.worker.stack import programs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bwrap():
    return programs.provide(programs.BUBBLEWRAP)
