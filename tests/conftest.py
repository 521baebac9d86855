from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastkm.core.memory import MemoryPlan

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def memory_plan(monkeypatch):
    """Call it with fields of a `MemoryPlan`, which all work then follows whatever memory the machine has."""

    def use(**fields):
        plan = MemoryPlan(**fields)
        monkeypatch.setattr(MemoryPlan, "for_job", lambda _=0, center_bytes=0: plan._replace(center_bytes=center_bytes))

    return use
