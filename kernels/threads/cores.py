"""How many cores the program around fastkm lets it use."""

import functools
import os
import sys
from collections.abc import Mapping

import threadpoolctl

_MACHINE_CORES = os.cpu_count() or 1


class _Controller(threadpoolctl.LibController):
    """Lets threadpoolctl limit fastkm's threads with the calls that limit those of scikit-learn's `KMeans`."""

    user_api, internal_api = "openmp", "fastkm"
    # threadpoolctl finds a pool by a loaded library. The kernels have no file, so NumPy's stands in.
    filename_prefixes = ("_multiarray_umath",)
    limit = _MACHINE_CORES

    def get_num_threads(self) -> int:
        return _Controller.limit

    def set_num_threads(self, num_threads: int) -> None:
        _Controller.limit = max(1, num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def threadpoolctl_limit() -> int:
    """The limit in force. threadpoolctl ends one by setting the machine's count of cores again."""
    return _Controller.limit if _Controller.limit < _MACHINE_CORES else sys.maxsize


@functools.cache
def usable_cores() -> int:
    """The least of the CPU affinity, the container's quota and OMP_NUM_THREADS."""
    from joblib import cpu_count  # It knows container quotas, and is slow to import.

    # Job schedulers and users of scikit-learn limit threads with OpenMP's variable.
    asked = _own_environment().get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpu_count(), int(asked)) if asked.isdecimal() and int(asked) else cpu_count()


def _own_environment() -> Mapping[str, str]:
    """A local Dask cluster writes its workers' variables into this process. The original ones count then."""
    if "distributed.nanny" in sys.modules:
        for_workers = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ")
        if all(os.environ.get(name) == str(value) for name, value in for_workers.items() if value is not None):
            import psutil

            return psutil.Process().environ()
    return os.environ
