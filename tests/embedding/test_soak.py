"""A process that fits again and again."""

import pytest

from . import soak
from .process import run


@pytest.mark.parametrize("seed", range(60))
def test_a_random_fit_agrees_with_the_reference(seed):
    soak.check(seed)


@pytest.mark.slow
def test_two_thousand_fits_leave_no_memory_behind():
    code = """
        import sys
        from tests.embedding.soak import megabytes_in_use
        print([(megabytes_in_use(range(i, i + 500)), sys.getallocatedblocks()) for i in range(0, 2000, 500)])
    """
    # The first process fills the cache, since compiling takes memory. glibc is told to return what is freed.
    run("import fastkm; print(fastkm.warmup())", 600)
    (megabytes, blocks), *_, (megabytes_later, blocks_later) = run(code, 900, MALLOC_TRIM_THRESHOLD_=131072)
    assert megabytes_later - megabytes < 10
    assert blocks_later - blocks < 1500  # Less than one Python object for each fit.
