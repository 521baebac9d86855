"""Telling the user that a pause is the compiler's."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Iterator
from typing import Any

from numba.core import event

MESSAGE = "fastkm is compiling its kernels for this CPU, which takes several seconds at their first use."

# In seconds. Kernels that compile with shorter gaps between them make one pause, which is announced once it is long.
_LONGEST_GAP, _LONG_PAUSE = 5.0, 1.0

_log = logging.getLogger("fastkm.compile")
# Without a handler, Python would write the record to the stderr of a program that has not set up logging.
_log.addHandler(logging.NullHandler())


def _announce() -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be None, or closed.
        if "ipykernel" in sys.modules or sys.stderr.isatty():
            print(MESSAGE, file=sys.stderr, flush=True)
            return
    _log.warning(MESSAGE)


class _Pause(event.Listener):
    """Adds up the time spent compiling. It looks at the clock at each call of LLVM, so it needs no thread."""

    def __init__(self) -> None:
        self._seconds, self._last_look, self._is_compiling = 0.0, -math.inf, False

    def _look(self, _: Any = None) -> None:
        before, now = self._seconds, time.monotonic()
        self._seconds, self._last_look = before + now - self._last_look, now
        if before <= _LONG_PAUSE < self._seconds:
            _announce()

    on_start = on_end = _look

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Count the time in this block. The caller holds the compiler's lock."""
        if self._is_compiling:  # One kernel calls another.
            yield
            return
        now = time.monotonic()
        if now - self._last_look > _LONGEST_GAP:
            self._seconds = 0.0
        self._last_look, self._is_compiling = now, True
        try:
            with event.install_listener("numba:llvm_lock", self):
                yield
        finally:
            self._is_compiling = False


announced_if_slow = _Pause().compiling
