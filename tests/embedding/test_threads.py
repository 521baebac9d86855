"""Threads of fastkm's own, and those of the program around it."""

import os

import pytest

from .process import run

two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs 2 cores"
)


def test_any_number_of_threads_gives_the_same_bits(expected):
    code = """
        import workload
        from fastkm.kernels.threads.limits import limit_threads, thread_count
        found = [workload.fingerprint(n_threads=count) for count in (1, 2, 16)]
        with limit_threads(16):
            print((found, thread_count()))
    """
    assert run(code, NUMBA_NUM_THREADS=16) == ([expected] * 3, 16)


def test_python_threads_fit_at_once(expected):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import workload
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda count: workload.fingerprint(n_threads=count), [None, 2, 4, None]))
        print(found)
    """
    assert run(code, NUMBA_NUM_THREADS=4) == [expected] * 4


def test_python_threads_share_a_model():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import fastkm, workload
        X = workload.rows(20_000, 30, 40)
        model = fastkm.kmeans(X, 40, effort="draft", n_threads=2)
        with ThreadPoolExecutor(4) as pool:
            print(all(pool.map(lambda i: (model.predict(X[i:]) == model.labels[i:]).all(), range(40))))
    """
    assert run(code, NUMBA_NUM_THREADS=4)


def test_fits_in_several_threads_share_the_cores():
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        import joblib
        joblib.cpu_count = lambda: 8
        import fastkm, workload
        from fastkm.kernels.threads.limits import thread_count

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
            from fastkm.kernels.threads.limits import thread_count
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


@two_cores
@pytest.mark.parametrize(
    ("setup", "variables", "count"),
    [
        (_QUOTA.format(100_000), {}, 1),
        (_QUOTA.format(200_000), {}, 2),
        ("\n        import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}, 1),
        ("\n        import numba; numba.set_num_threads(1)", {}, 1),
        ("", {"OMP_NUM_THREADS": 1}, 1),
        ("\n        import fastkm, numpy, threadpoolctl; threadpoolctl.threadpool_limits(1)", {}, 1),
    ],
    ids=["quota of 1", "quota of 2", "affinity", "set_num_threads", "OMP_NUM_THREADS", "threadpoolctl"],
)
def test_limits_from_outside_are_kept(setup, variables, count):
    """Numba is told of 16 cores, as it is in a container on a large host."""
    settings = {"NUMBA_NUM_THREADS": 16, "OPENBLAS_NUM_THREADS": 1}
    assert run(setup + _THREADS_AT_WORK, **settings, **variables) == count


@two_cores
@pytest.mark.parametrize(("user_api", "is_limited"), [(None, True), ("openmp", True), ("blas", False)])
def test_threadpoolctl_limits_threads_inside_its_block(user_api, is_limited):
    code = f"""
        import threadpoolctl
        from fastkm.kernels.threads.limits import limit_threads, thread_count
        with threadpoolctl.threadpool_limits(1, {user_api!r}):
            with limit_threads(2):
                asked = thread_count()
            inside = thread_count()
        print((asked, inside, thread_count()))
    """
    assert run(code, NUMBA_NUM_THREADS=2) == ((1, 1, 2) if is_limited else (2, 2, 2))


@two_cores
@pytest.mark.parametrize(("variables", "count"), [({}, 2), ({"OMP_NUM_THREADS": 1}, 1)])
def test_a_local_dask_cluster_leaves_this_process_its_threads(variables, count):
    code = """
        import os
        from distributed import LocalCluster
        with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None):
            pass
        from fastkm.kernels.threads.limits import thread_count
        print((os.environ["OMP_NUM_THREADS"], thread_count()))
    """
    assert run(code, NUMBA_NUM_THREADS=2, **variables) == ("1", count)


def test_raising_numbas_limit_after_the_first_fit_adds_no_thread(expected):
    code = """
        import os, numba, psutil, workload
        workload.fingerprint(n_threads=2)
        os.environ["NUMBA_NUM_THREADS"] = "8"
        numba.core.config.reload_config()
        print((workload.fingerprint(n_threads=8), psutil.Process().num_threads()))
    """
    variables = {"NUMBA_NUM_THREADS": 2, "NUMBA_THREADING_LAYER": "workqueue", "OPENBLAS_NUM_THREADS": 1}
    assert run(code, **variables) == (expected, 2)


@pytest.mark.skipif(not os.path.exists("/proc/self/comm"), reason="needs Linux")
def test_a_process_name_that_is_cut_inside_a_character(expected):
    code = """
        import numba, workload
        numba.get_num_threads()
        with open("/proc/self/comm", "wb") as name:
            name.write(("\u00e9" * 12).encode())
        print(workload.fingerprint(n_threads=2))
    """
    assert run(code, NUMBA_NUM_THREADS=2) == expected


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux")
def test_no_call_waits_for_a_worker_that_holds_no_task(expected):
    """A signal handler that never returns takes the worker's thread away, as a busy machine does for a while."""
    code = """
        import ctypes, os, signal, time, workload
        workload.fingerprint(n_threads=2)
        (worker,) = set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGUSR1, libc.pause)
        time.sleep(0.2)
        print((libc.tgkill(os.getpid(), worker, signal.SIGUSR1), workload.fingerprint(n_threads=2)))
    """
    assert run(code, NUMBA_NUM_THREADS=2, OPENBLAS_NUM_THREADS=1) == (0, expected)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_many_threads_on_one_core_give_the_same_bits(expected):
    code = """
        import os, workload
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print([workload.fingerprint(n_threads=8) for _ in range(5)])
    """
    assert run(code, NUMBA_NUM_THREADS=8) == [expected] * 5


def test_the_programs_own_parallel_code_can_run_during_a_fit():
    """Under this layer, two parallel regions at once would abort the process."""
    code = """
        import fastkm, numba, numpy as np, workload
        add_one = numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x + 1)
        X, sums = workload.rows(30_000, 8, 6), []
        fastkm.kmeans(X, 20, n_threads=2, callback=lambda _: sums.append(float(add_one(np.ones(1000)).sum())))
        print(set(sums))
    """
    assert run(code, NUMBA_NUM_THREADS=2, NUMBA_THREADING_LAYER="workqueue") == {2000}
