"""Threads of fastkm's own, and those of the program around it."""

import os

import pytest

from .process import run


def test_any_number_of_threads_gives_the_same_bits(expected):
    code = """
        import workload
        from fastkm.kernels.threads import limit_threads, thread_count
        found = [workload.fingerprint(n_threads=count) for count in (1, 2, 16)]
        with limit_threads(16):
            print((found, thread_count()))
    """
    assert run(code, NUMBA_NUM_THREADS=16) == ([expected] * 3, 16)


def test_python_threads_fit_at_once(layer, expected):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numba, workload
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda count: workload.fingerprint(n_threads=count), [None, 2, 4, None]))
        print((numba.threading_layer(), found))
    """
    assert run(code, **layer) == (layer["NUMBA_THREADING_LAYER"], [expected] * 4)


def test_python_threads_share_a_model(layer):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import fastkm, workload
        X = workload.rows(20_000, 30, 40)
        model = fastkm.kmeans(X, 40, effort="draft", n_threads=2)
        with ThreadPoolExecutor(4) as pool:
            print(all(pool.map(lambda i: (model.predict(X[i:]) == model.labels[i:]).all(), range(40))))
    """
    assert run(code, **layer)


def test_fits_in_several_threads_share_the_cores():
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        import joblib
        joblib.cpu_count = lambda: 8
        import fastkm, workload
        from fastkm.kernels.threads import thread_count

        all_fitting, counts = threading.Barrier(4, timeout=60), []

        def look(_):
            all_fitting.wait()
            counts.append(thread_count())
            all_fitting.wait()
            return True

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: fastkm.kmeans(workload.rows(500, 2, 3), 3, callback=look), range(4)))
        print((counts, thread_count()))
    """
    assert run(code, NUMBA_NUM_THREADS=8) == ([2] * 4, 8)


def test_joblib_workers_share_the_cores():
    code = """
        import joblib, workload
        from sklearn.model_selection import GridSearchCV
        from fastkm import KMeans

        def threads(*_):
            from fastkm.kernels.threads import thread_count
            return thread_count()

        search = GridSearchCV(KMeans(), {"n_clusters": [3, 4]}, scoring=threads, n_jobs=2, cv=2, refit=False)
        found = search.fit(workload.rows(40_000, 4, 4)).cv_results_["mean_test_score"]
        print((found.tolist(), max(1, joblib.cpu_count() // 2)))
    """
    found, share = run(code)
    assert found == [share, share]


_THREADS_AT_WORK = """
        import psutil, workload
        workload.fingerprint()
        print(psutil.Process().num_threads())
"""
# The files in which Linux shows a container its quota, as cgroup version 2 has them.
_QUOTA = """
        import builtins, io, os
        real_open, real_exists, path = open, os.path.exists, "/sys/fs/cgroup/cpu.max"
        builtins.open = lambda name, *a, **k: io.StringIO("{} 100000") if name == path else real_open(name, *a, **k)
        os.path.exists = lambda name: name == path or real_exists(name)
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs 2 cores")
@pytest.mark.parametrize(
    ("setup", "variables", "count"),
    [
        (_QUOTA.format(100_000), {}, 1),
        (_QUOTA.format(200_000), {}, 2),
        ("\n        import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}, 1),
        ("\n        import numba; numba.set_num_threads(1)", {}, 1),
        ("", {"OMP_NUM_THREADS": 1}, 1),
    ],
    ids=["quota of 1", "quota of 2", "affinity", "set_num_threads", "OMP_NUM_THREADS"],
)
def test_limits_from_outside_are_kept(setup, variables, count):
    """Numba is told of 16 cores, as it is in a container on a large host."""
    settings = {"NUMBA_NUM_THREADS": 16, "OPENBLAS_NUM_THREADS": 1, "NUMBA_THREADING_LAYER": "omp"}
    assert run(setup + _THREADS_AT_WORK, **settings, **variables) == count
