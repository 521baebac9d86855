"""The explicit vector type, and its loads, stores and arithmetic."""
