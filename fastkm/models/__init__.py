"""The result of a fit, and how it is stored."""
