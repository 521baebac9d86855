"""JIT options, declared once."""

import gc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import njit
from numba.core import codegen, compiler, config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from .cache import KernelCache

if config.DISABLE_JIT:
    raise ImportError(
        "fastkm cannot run with NUMBA_DISABLE_JIT set, because its kernels use vector instructions "
        "that exist only in compiled code. Unset it."
    )

#: Numba compiles a callee again for each literal and each width of integer, so kernels pass it these.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]


class _LeanLibrary(codegen.JITCodeLibrary):
    """Kernels are vectorised by hand. LLVM's unrolling and cloning of their loops would only slow compiling."""

    def __init__(self, codegen: Any, name: str, flags: Any) -> None:
        super().__init__(codegen, name)
        self._is_kernel = not flags.no_cpython_wrapper
        self.is_subroutine = not (self._is_kernel or flags.forceinline)
        #: All that it calls, directly or not. They are optimised already, so a kernel links them in last.
        self.subroutines: list[_LeanLibrary] = []

    def add_linking_library(self, library: Any) -> None:
        if getattr(library, "is_subroutine", False):
            self.subroutines.append(library)
        else:
            super().add_linking_library(library)
        self.subroutines += getattr(library, "subroutines", [])

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:
                # The wrapper that unpacks Python's arguments is long, and no quicker for being optimised.
                for attribute in ("optnone", "noinline") if function.name.startswith("_ZN7cpython") else ("optsize",):
                    function.attributes.add(attribute)
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """One round of passes, where Numba runs three to prune reference counts."""
        builder = self._codegen._pass_builder(opt=2, loop_vectorize=False, slp_vectorize=False)
        tidy = llvm.create_new_module_pass_manager()
        tidy.add_simplify_cfg_pass()
        tidy.add_sroa_pass()
        tidy.add_aggressive_dce_pass()
        tidy.run(self._final_module, builder)
        builder = self._codegen._pass_builder(opt=2, loop_vectorize=False, slp_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)
        for library in dict.fromkeys(self.subroutines if self._is_kernel else ()):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)

    def _finalize_final_module(self) -> None:
        """Only a kernel becomes machine code. Its pieces are linked into it, and never called on their own."""
        if self._is_kernel:
            super()._finalize_final_module()
        else:
            self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return super().get_pointer_to_function(name) if self._is_kernel else 0

    @property
    def codegen(self) -> Any:
        """Numba asks it to bind a function's environment to the machine code, which a piece does not have."""
        return self._codegen if self._is_kernel or not self._finalized else SimpleNamespace(set_env=lambda *_: None)


class _LeanCompiler(compiler.Compiler):
    def define_pipelines(self) -> list:
        self.state.library = _LeanLibrary(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname, self.state.flags
        )
        self.state.library.enable_object_caching()
        pipelines = super().define_pipelines()
        for pipeline in pipelines:  # Kernels have neither closures nor array expressions.
            pipeline.passes = [
                step for step in pipeline.passes if step[0] not in (InlineClosureLikes, NopythonRewrites)
            ]
            pipeline.finalize()
        return pipelines

    def compile_extra(self, func: Callable) -> Any:
        """Compiling makes millions of objects, which the garbage collector would go over again and again."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()


# No fastmath: the error bounds and compensated sums rely on IEEE arithmetic.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy"}
# Kernels allocate nothing, so they can do without reference counts, which are atomic.
_BARE = {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _LeanCompiler}


def cached(function: Callable, **options: Any) -> Any:
    """Compile at the first call, and keep the code on disk."""
    dispatcher = njit(**_OPTIONS | options)(function)
    dispatcher._cache = KernelCache(function)
    # The first look at a type imports modules. A fork waits for this lock, so no child finds one half imported.
    dispatcher.typeof_pyval = global_compiler_lock(dispatcher.typeof_pyval)
    return dispatcher


def kernel(function: Callable) -> Any:
    """An entry point: called from Python, with every array allocated by the caller."""
    return cached(function, **_BARE)


def helper(function: Callable) -> Any:
    """A piece of a kernel, inlined into it."""
    return njit(**_OPTIONS, **_BARE, no_cpython_wrapper=True, forceinline=True)(function)


def subroutine(function: Callable) -> Any:
    """A piece of a kernel that is too large or too cold to inline."""
    return njit(**_OPTIONS, **_BARE, no_cpython_wrapper=True)(function)
