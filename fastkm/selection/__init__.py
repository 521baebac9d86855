"""Choosing the number of clusters."""

from .choice import Choice
from .choosing import choose, choose_k

__all__ = ["Choice", "choose", "choose_k"]
