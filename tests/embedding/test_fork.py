"""Fitting in a forked child, whatever the parent was doing."""

import ctypes.util
import os

import pytest

from .process import run

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

_IN_CHILD = """
        import multiprocessing

        def in_child(function, **arguments):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply_async(function, (), arguments).get(30)
"""


def test_fit_fork_fit(expected):
    code = """
        import workload
        before = workload.fingerprint(n_threads=2)
        children = [in_child(workload.fingerprint, n_threads=count) for count in (None, 2)]
        print([before, *children, workload.fingerprint(n_threads=2)])
    """
    assert run(_IN_CHILD + code, NUMBA_NUM_THREADS=4) == [expected] * 4


def test_fork_after_other_parallel_code(expected):
    """The child is the first to import fastkm."""
    code = """
        import numba, numpy as np

        def fit():
            import workload
            return workload.fingerprint(n_threads=2)

        numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x + 1)(np.ones(1000))
        print(in_child(fit))
    """
    assert run(_IN_CHILD + code, NUMBA_NUM_THREADS=4) == expected


@pytest.mark.parametrize("parent", ["pass", "workload.fingerprint(n_threads=2)", "numba.get_num_threads()"])
def test_a_forked_child_has_all_its_threads(parent):
    code = f"""
        import numba, psutil, workload

        def count():
            workload.fingerprint(n_threads=3)
            return psutil.Process().num_threads()

        {parent}
        print(in_child(count))
    """
    assert run(_IN_CHILD + code, NUMBA_NUM_THREADS=3, OPENBLAS_NUM_THREADS=1) == 3


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GNU OpenMP")
def test_fork_after_another_library_used_gnu_openmp(expected):
    code = """
        import ctypes, ctypes.util, workload
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL(ctypes.util.find_library("gomp")).GOMP_parallel(body, None, 2, 0)
        print(in_child(workload.fingerprint, n_threads=2))
    """
    assert run(_IN_CHILD + code, NUMBA_NUM_THREADS=2) == expected


@pytest.mark.parametrize("method", ["KernelCache.load_overload", "Layout.fill"])
def test_fork_while_another_thread_fits(expected, method):
    """The fork falls while that thread holds Numba's lock, or is computing a lazy attribute."""
    code = f"""
        import threading, time, workload
        import fastkm.api
        from fastkm.backends.dense.layout import Layout
        from fastkm.kernels.runtime.cache import KernelCache

        loading, load = threading.Event(), {method}

        def slow_load(*arguments):
            {method} = load
            loading.set()
            time.sleep(0.2)
            return load(*arguments)

        {method} = slow_load
        threading.Thread(target=workload.fingerprint).start()
        loading.wait()
        print(in_child(workload.fingerprint))
    """
    assert run(_IN_CHILD + code, NUMBA_NUM_THREADS=4) == expected
