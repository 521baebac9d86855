"""Kernels for dense rows with missing cells, which are NaN."""
