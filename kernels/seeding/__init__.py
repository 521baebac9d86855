"""Sampling rows and choosing starting centres."""
