"""Numba kernels. The three named here are public, and docs/embedding.md describes them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .public import assign, reduce_centroids, weighted_distances

__all__ = ["assign", "reduce_centroids", "weighted_distances"]


def __getattr__(name: str) -> Any:
    """Import Numba at the first use of a kernel, because `import fastkm` passes through this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import public

    return getattr(public, name)
