"""fastkm leaves the process as it found it."""

import pytest

from .process import run

_SETTINGS = """
        import logging, multiprocessing, os, signal, sys, warnings
        import numba, numpy as np, psutil

        def settings():
            return repr([
                dict(os.environ), warnings.filters, np.geterr(), np.get_printoptions(), np.random.get_state(),
                multiprocessing.get_start_method(allow_none=True), signal.getsignal(signal.SIGINT),
                logging.root.level, logging.root.handlers, sys.getrecursionlimit(), sys.path,
                [item for item in vars(numba.config).items() if item[0].isupper()],
                np.float64(1e-310) * 0.5,
            ])
"""


@pytest.mark.parametrize(
    "action", ["import fastkm", "sys.argv[1:] = ['--help']; runpy.run_module('fastkm', run_name='__main__')"]
)
def test_import_and_help_load_nothing_heavy(action):
    code = f"""
        import contextlib, runpy, sys, threading
        with contextlib.suppress(SystemExit):
            {action}
        is_light = {{"numba", "sklearn", "scipy"}}.isdisjoint(sys.modules)
        print(("fastkm" in sys.modules, is_light, threading.active_count()))
    """
    assert run(code) == (True, True, 1)


def test_importing_the_functions_compiles_starts_and_changes_nothing():
    code = """
        import scipy.sparse  # It adds a warning filter of its own.
        from numba.core import event

        before, n_threads = settings(), psutil.Process().num_threads()
        with event.install_recorder("numba:compile") as compiling:
            from fastkm import choose_k, kernels, kmeans, load, metrics
        started = psutil.Process().num_threads() - n_threads
        print((len(compiling.buffer), started, numba.np.ufunc.parallel._is_initialized, before, settings()))
    """
    *activity, before, after = run(_SETTINGS + code)
    assert activity == [0, 0, False]
    assert after == before


def test_a_fit_changes_no_setting_and_needs_no_scikit_learn():
    code = """
        import joblib, scipy.linalg, workload  # They set things of their own when they are imported.

        before = settings()
        workload.fingerprint(n_threads=2)
        print((numba.np.ufunc.parallel._is_initialized, "sklearn" in sys.modules, before, settings()))
    """
    has_layer, has_sklearn, before, after = run(_SETTINGS + code, NUMBA_NUM_THREADS=3)
    assert (has_layer, has_sklearn) == (False, False)
    assert after == before
