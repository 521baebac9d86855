"""A disk cache for compiled kernels that never serves old or broken code.

Numba's own cache hashes only a function's own file, raises where no folder is writable or a
file is cut short, and shares one index between processes. Here each compiled version is one
file, named after everything that went into it.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize
from numba.core.runtime import rtsys


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digest_sources() -> str:
    """Identify this version of the kernels. The result is empty where the code does not come from source files."""
    own = Path(__file__)
    if getattr(sys, "frozen", False) or own.suffix != ".py" or not own.is_file():
        return ""
    kernels = own.parents[1]
    files = [(path.relative_to(kernels).parts, _digest(path.read_bytes())) for path in kernels.rglob("*.py")]
    return _digest(repr(sorted(files)).encode())


# Read at import: an upgrade under a running process must not file the old code as the new.
_SOURCES = _digest_sources()


class _Files:
    """The files of one kernel. Each starts with a line that holds the checksum of the rest."""

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = Path(folder), name

    def _path(self, key: tuple) -> Path:
        signature, cpu = key[:2]
        variant = repr((str(signature), cpu, numba.__version__, config.BOUNDSCHECK, config.OPT))
        return self.folder / f"{self.name}.{_SOURCES}.{_digest(variant.encode())}.nbc"

    def load(self, key: tuple) -> Any:
        with contextlib.suppress(OSError):
            checksum, _, payload = self._path(key).read_bytes().partition(b"\n")
            if checksum == _digest(payload).encode():
                return pickle.loads(payload)
        return None

    def save(self, key: tuple, compiled: Any) -> None:
        payload = serialize.dumps(compiled)
        draft = self.folder / f"{self.name}.{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            draft.write_bytes(_digest(payload).encode() + b"\n" + payload)
            draft.replace(self._path(key))
            for path in self.folder.glob(f"{self.name}.*.nbc"):
                if _SOURCES not in path.name:
                    path.unlink()
        with contextlib.suppress(OSError):  # A full disk leaves a part of the draft.
            draft.unlink()


class KernelCache(caching.NullCache):
    """Finds its folder at the first call, and does without where none is writable or the version is unknown."""

    def __init__(self, function: Callable) -> None:
        self._function = function

    @functools.cached_property
    def _store(self) -> Any:
        if not _SOURCES:
            return caching.NullCache()
        try:
            store = caching.FunctionCache(self._function)
        except RuntimeError:
            return caching.NullCache()
        store._cache_file = _Files(store.cache_path, store._impl.filename_base)
        return store

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that compiling needs, SciPy included. Loading needs only the runtime.
        rtsys.initialize(target_context)
        return self._store._load_overload(sig, target_context) if self._store.cache_path else None

    def save_overload(self, sig: Any, cres: Any) -> None:
        self._store.save_overload(sig, cres)
