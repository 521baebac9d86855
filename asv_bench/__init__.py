"""Benchmarks: the asv suite, and the races against other k-means libraries."""
