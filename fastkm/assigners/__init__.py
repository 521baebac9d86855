"""Assigners label rows for given centres, and total up each cluster. Each owns its state."""
