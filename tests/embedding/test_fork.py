"""Fitting in a forked child, whatever the parent was doing."""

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


def test_fit_fork_fit(layer, expected):
    code = """
        import workload
        before = workload.fingerprint(n_threads=2)
        children = [in_child(workload.fingerprint, n_threads=count) for count in (None, 2)]
        print([before, *children, workload.fingerprint(n_threads=2)])
    """
    assert run(_IN_CHILD + code, **layer) == [expected] * 4


def test_fork_after_other_parallel_code(layer, expected):
    """The child is the first to import fastkm."""
    code = """
        import numba, numpy as np

        def fit():
            import workload
            return workload.fingerprint(n_threads=2)

        numba.vectorize(["f8(f8)"], target="parallel")(lambda x: x + 1)(np.ones(1000))
        print(in_child(fit))
    """
    assert run(_IN_CHILD + code, **layer) == expected


def test_a_child_forked_before_any_large_fit_has_threads():
    code = """
        import fastkm
        from fastkm.kernels.threads import limit_threads, thread_count

        def count():
            with limit_threads(2):
                return thread_count()

        fastkm.kmeans([[0], [1], [5]], 2)
        print(in_child(count))
    """
    assert run(_IN_CHILD + code, NUMBA_NUM_THREADS=2) == 2


@pytest.mark.parametrize("method", ["KernelCache.load_overload", "Layout.fill"])
def test_fork_while_another_thread_fits(layer, expected, method):
    """The fork falls while that thread holds Numba's lock, or is computing a lazy attribute."""
    code = f"""
        import threading, time, workload
        import fastkm.api
        from fastkm.assigners.layout import Layout
        from fastkm.kernels.cache import KernelCache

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
    assert run(_IN_CHILD + code, **layer) == expected
