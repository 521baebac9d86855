"""Numba's type inference and lowering, without their repeated work."""

import collections
from typing import Any

from llvmlite import ir as llvm_ir
from numba.core import ir, lowering
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering, NopythonTypeInference

from .stand_ins import stand_in_for

_signatures: dict[tuple, Any] = {}


class _RememberingContext:
    """A typing context that resolves each call once. Inference asks again in each of its rounds."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: Any) -> Any:
        key = function, tuple(kinds), tuple(dict(keywords).items())
        if key not in _signatures:
            _signatures[key] = self._context.resolve_function_type(function, kinds, keywords)
        return _signatures[key]


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanInference(NopythonTypeInference):
    _name = "fastkm_inference"

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for line in block.find_insts(ir.Assign):
                if isinstance(found := line.value, ir.Global) and (stand_in := stand_in_for(found.value)):
                    line.value = ir.Global(f"fastkm_{found.name}", stand_in, found.loc)
        context, state.typingctx = state.typingctx, _RememberingContext(state.typingctx)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = context


class _FoldingBuilder(llvm_ir.IRBuilder):
    """Arrays and tuples are taken apart and put together at every call. This hands on the parts that it knows."""

    def extract_value(self, aggregate: Any, index: Any, name: str = "") -> Any:
        source, indices = aggregate, list(index) if isinstance(index, tuple | list) else [index]
        while isinstance(source, llvm_ir.InsertValue) and len(indices) == len(source.indices) == 1:
            if source.indices[0] == indices[0]:
                return source.value
            source = source.aggregate
        return super().extract_value(aggregate, index, name)


class _LeanLower(lowering.Lower):
    """A variable that is assigned once needs no stack slot: in SSA form, that assignment precedes every use."""

    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder.__class__ = _FoldingBuilder
        targets = (line.target.name for block in self.blocks.values() for line in block.find_insts(ir.Assign))
        self._values = {name: None for name, count in collections.Counter(targets).items() if count == 1}

    def _find_singly_assigned_variable(self) -> None:
        """Numba's own search is slow, and finds only those that stay within one block."""
        self._singly_assigned_vars: set[str] = set()
        self._blk_local_varmap: dict[str, Any] = {}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._values:
            self._values[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        if self._values.get(name) is not None:
            return self._values[name]
        self._values.pop(name, None)  # Its assignment may stand in a block that is lowered later.
        return super().loadvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(NativeLowering):
    _name = "fastkm_lowering"
    lowering_class = _LeanLower
