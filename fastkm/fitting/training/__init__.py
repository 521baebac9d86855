"""The mini-batch trainer, which reaches a low RSS in a few cheap passes over encoded rows."""

from .trainer import Trained, train

__all__ = ["Trained", "train"]
