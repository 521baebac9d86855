"""Random jobs over all estimators, options and storages, in one process that fits again and again."""

import pytest

from tests.embedding.process import run

from .checks import check

_QUICK_SEEDS = [seed for seed in range(101) if seed != 98]  # That one is a long job.


@pytest.mark.parametrize("seed", _QUICK_SEEDS)
def test_a_random_job_agrees_with_the_reference(seed):
    check(seed)


@pytest.mark.slow
def test_two_thousand_fits_agree_with_the_reference_and_leave_no_memory_behind():
    code = """
        import gc, sys, dask.utils, psutil
        from tests.soak.checks import check

        def after(seeds):
            n_fitted = sum(map(check, seeds))
            dask.utils.key_split.cache_clear()  # Dask remembers the names of 100,000 tasks.
            gc.collect()
            return n_fitted, psutil.Process().memory_info().rss / 1e6, sys.getallocatedblocks()

        print([after(range(first, first + 600)) for first in range(0, 2400, 600)])
    """
    # The first process fills the cache, since compiling takes memory. glibc is told to return what is freed.
    run("import fastkm; print(fastkm.warmup())", 600)
    n_fitted, megabytes, blocks = zip(*run(code, 1200, MALLOC_TRIM_THRESHOLD_=131072), strict=True)
    assert sum(n_fitted) >= 2000
    assert megabytes[-1] - megabytes[1] < 10
    assert blocks[-1] - blocks[1] < 1200  # Less than one Python object for each job.
