"""Numba kernels. The three named here are public, and docs/kernels.md describes them."""

from .public import assign, reduce_centroids, weighted_distances

__all__ = ["assign", "reduce_centroids", "weighted_distances"]
