"""Ways to judge a clustering."""

from .matching import accuracy

__all__ = ["accuracy"]
