"""Numba's bounds checking cannot see vector loads and stores, so they get checks of their own."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import fastkm
from fastkm.kernels.dense.rows import DTYPES
from tests import reference

OVERRUN = """
import numpy as np, pytest
from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.memory import load, store
from fastkm.kernels.dense.distance import own_distances
from fastkm.kernels.dense.rows import view_rows
from fastkm.kernels.threads.limits import pool_for
from numba import njit

@njit
def copy(array, source, target):
    store(array, target, load(array, source))

copy(np.zeros(20), 4, 0)
for source, target in (5, 0), (0, 5), (-1, 0):
    with pytest.raises(IndexError):
        copy(np.zeros(20), source, target)

# A failure on one thread of a pool must reach the caller, and release the other threads.
X, labels = np.zeros((5000, 3)), np.zeros(5000, np.int32)
labels[4000] = 1
with pytest.raises(IndexError):
    own_distances(pool_for(1e9), view_rows(X), np.zeros((1, 16)), np.zeros(16), labels, np.zeros(5000))
"""


def test_bounds_checking_covers_vectors():
    subprocess.run(
        [sys.executable, "-c", OVERRUN], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True, timeout=200
    )


def fenced(X, at_end):
    """A copy of X that touches a page which may not be read, at its start or its end."""
    size = -(-X.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for offset in 0, mmap.PAGESIZE + size:
        no_access = ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + offset), mmap.PAGESIZE, 0)
        assert no_access == 0
    copy = np.ndarray(X.shape, X.dtype, pages, mmap.PAGESIZE + (size - X.nbytes) * at_end)
    copy[:] = X
    return copy


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_kernel_reads_outside_x(dtype, at_end):
    for d in 1, 3, 9, 37:
        X = fenced(np.random.default_rng(d).integers(100, size=(1003, d)).astype(dtype), at_end)
        for algorithm in "lloyd", "elkan":
            model = fastkm.kmeans(X, 2, effort="plain", algorithm=algorithm, random_state=0)
            reference.assert_nearest(X, model.centers, model.labels)
        np.testing.assert_allclose(model.transform(X) ** 2, reference.squared_distances(X, model.centers), rtol=1e-5)
