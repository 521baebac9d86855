import pytest

from . import workload
from .process import run

_HAS_LAYER = """
    from numba.np.ufunc import parallel
    try:
        parallel._launch_threads()
    except ValueError:
        pass
    print(parallel._is_initialized)
"""


@pytest.fixture(scope="session")
def expected():
    """The workload's fingerprint on one thread."""
    return workload.fingerprint(n_threads=1)


@pytest.fixture(scope="session", params=["omp", "workqueue", "tbb"])
def layer(request):
    """The environment for four threads under one of Numba's threading layers."""
    variables = {"NUMBA_THREADING_LAYER": request.param, "NUMBA_NUM_THREADS": 4}
    if request.param != "workqueue" and not run(_HAS_LAYER, **variables):
        pytest.skip(f"Numba cannot load its {request.param} layer here")
    return variables
