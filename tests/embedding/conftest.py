import pytest

from . import workload


@pytest.fixture(scope="session")
def expected():
    """The workload's fingerprint on one thread."""
    return workload.fingerprint(n_threads=1)
