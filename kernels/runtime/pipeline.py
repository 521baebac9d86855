"""Numba's compiler without the work that kernels do not need.

Each override takes from 2% to 10% off the first fit, and all together over a third. The `startup` race times that fit.
"""

import gc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, typed_passes, untyped_passes

from .passes import LeanInference, LeanLowering

# Kernels have no closures, no array expressions, and no references whose release IRLegalization would have to place.
# Nor do they have `with` blocks, or anything for Numba itself to inline.
_NEEDLESS_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    untyped_passes.WithLifting,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
)
_LEAN_PASSES = {typed_passes.NopythonTypeInference: LeanInference, typed_passes.NativeLowering: LeanLowering}


class _LeanLibrary(codegen.JITCodeLibrary):
    """The LLVM code of one kernel, helper or subroutine."""

    def __init__(self, codegen: Any, name: str, flags: Any) -> None:
        super().__init__(codegen, name)
        self._is_kernel = not flags.no_cpython_wrapper
        self.is_subroutine = not (self._is_kernel or flags.forceinline)
        #: The subroutines that it calls, directly or not. They are optimised already, so a kernel links them in last.
        self.subroutines: list[_LeanLibrary] = []

    def add_linking_library(self, library: Any) -> None:
        if getattr(library, "is_subroutine", False):
            self.subroutines.append(library)
        else:
            super().add_linking_library(library)
        self.subroutines += getattr(library, "subroutines", [])

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if function.is_declaration:
                continue
            if function.name.startswith("_ZN7cpython"):  # It unpacks Python's arguments, and is long but not hot.
                function.attributes.add("optnone")
                function.attributes.add("noinline")
            else:  # Kernels are vectorised by hand, so unrolling and cloning their loops gains nothing.
                function.attributes.add("optsize")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        """Leave out Numba's round of passes over each function."""
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """A short clean-up and one round of passes, in place of Numba's two. Loops that were left scalar stay so."""
        builder = self._codegen._pass_builder(opt=2, loop_vectorize=False, slp_vectorize=False)
        # The clean-up costs no compile time, and some kernels run 5% slower without it.
        clean_up = llvm.create_new_module_pass_manager()
        clean_up.add_simplify_cfg_pass()
        clean_up.add_sroa_pass()
        clean_up.add_aggressive_dce_pass()
        clean_up.run(self._final_module, builder)
        if not (self._is_kernel or self.is_subroutine):  # A helper is optimised where it is inlined.
            return
        builder = self._codegen._pass_builder(opt=2, loop_vectorize=False, slp_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)
        if self._is_kernel:
            for library in dict.fromkeys(self.subroutines):
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)

    def _finalize_final_module(self) -> None:
        """Only a kernel becomes machine code. Helpers and subroutines are never called on their own."""
        if self._is_kernel:
            super()._finalize_final_module()
        else:
            self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return super().get_pointer_to_function(name) if self._is_kernel else 0

    @property
    def codegen(self) -> Any:
        """Numba asks it to bind a function's environment to the machine code, which only a kernel has."""
        return self._codegen if self._is_kernel or not self._finalized else SimpleNamespace(set_env=lambda *_: None)


class LeanCompiler(compiler.Compiler):
    def define_pipelines(self) -> list:
        state = self.state
        state.library = _LeanLibrary(state.targetctx.codegen(), state.func_id.func_qualname, state.flags)
        state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_LEAN_PASSES.get(step, step), name) for step, name in pipeline.passes if step not in _NEEDLESS_PASSES
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Callable) -> Any:
        """Compiling makes millions of objects, which the garbage collector would go over again and again."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()
