"""The decorators that compile kernels, with their options declared once.

Use `kernel` for what Python calls, and `helper` or `subroutine` for its parts. None of the three can allocate an array
or hold a closure; `cached` is ordinary Numba, which can.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from .cache import KernelCache
from .notice import announced_if_slow
from .pipeline import LeanCompiler

if config.DISABLE_JIT:
    raise ImportError(
        "fastkm cannot run with NUMBA_DISABLE_JIT set, because its kernels use vector instructions "
        "that exist only in compiled code. Unset it."
    )

#: Numba compiles a callee again for each literal and each width of integer, so kernels pass it these.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

#: Held while a kernel compiles or loads. A fork waits for it, or the child would inherit it held for ever.
compiler_lock = global_compiler_lock._lock
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire, after_in_parent=compiler_lock.release, after_in_child=compiler_lock.release
    )

# No fastmath: the error bounds and compensated sums rely on IEEE arithmetic.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy"}
# Kernels allocate nothing, so they can do without reference counts, which are atomic.
_LEAN = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": LeanCompiler}


def cached(function: Callable, **options: Any) -> Any:
    """Compile at the first call, and keep the code on disk."""
    dispatcher = njit(**_OPTIONS | options)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher._compiler.compile = announced_if_slow()(dispatcher._compiler.compile)
    # The first look at a type imports modules. Under the lock, no forked child finds one half imported.
    dispatcher.typeof_pyval = global_compiler_lock(dispatcher.typeof_pyval)
    return dispatcher


def kernel(function: Callable) -> Any:
    """An entry point: called from Python, with every array allocated by the caller."""
    return cached(function, **_LEAN)


def c_function(function: Callable) -> Any:
    """A kernel that C can call too, at its `lowering.c_address`."""
    return cached(function, **_LEAN | {"no_cfunc_wrapper": False})


def helper(function: Callable) -> Any:
    """A part of a kernel, inlined into it."""
    return njit(**_OPTIONS, **_LEAN, no_cpython_wrapper=True, forceinline=True)(function)


def subroutine(function: Callable) -> Any:
    """A part of a kernel that is too large or too cold to inline."""
    # Left unset, forceinline would be inherited from a helper that calls it.
    return njit(**_OPTIONS, **_LEAN, no_cpython_wrapper=True, forceinline=False)(function)
