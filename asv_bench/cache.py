"""Arrays that are slow to fetch or compute, kept in the user's cache folder."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np


def cached(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """Return the array stored under `name`, making it on first use."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fastkm-bench"
    path = folder / f"{name}.npy"
    if not path.exists():
        array = make()
        folder.mkdir(parents=True, exist_ok=True)
        # An interrupted write must not leave half an array under the real name.
        partial = folder / f"{name}.{os.getpid()}.npy"
        np.save(partial, array)
        partial.replace(path)
    return np.load(path)
