"""JIT options, declared once."""

from collections.abc import Callable
from typing import Any

from numba import njit

from .cache import KernelCache

# No fastmath: the error bounds and compensated sums rely on IEEE arithmetic.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy"}
# Kernels allocate nothing, so they can do without reference counts, which are atomic.
_BARE = {"_nrt": False, "no_cfunc_wrapper": True}


def cached(function: Callable, **options: Any) -> Any:
    """Compile at the first call, and keep the code on disk."""
    dispatcher = njit(**_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel(function: Callable) -> Any:
    """An entry point: called from Python, with every array allocated by the caller."""
    return cached(function, **_BARE)


def helper(function: Callable) -> Any:
    """A piece of a kernel, inlined into it."""
    return njit(**_OPTIONS, **_BARE, no_cpython_wrapper=True, forceinline=True)(function)


def subroutine(function: Callable) -> Any:
    """A piece of a kernel that is too large or too cold to inline at every use."""
    return njit(**_OPTIONS, **_BARE, no_cpython_wrapper=True)(function)
