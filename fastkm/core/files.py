"""Writing a file so that readers see either the old content or all of the new."""

import ctypes
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

#: What errors call standard output, in place of a file's name.
STANDARD_OUTPUT = "standard output"

_TERMINATING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# Unlike signal.getsignal, this also sees a handler that C code has installed. The default action gives None.
_installed_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
# Each unfinished file, and the process that writes it. A forked child must leave those of its parent alone.
_drafts: dict[Path, int] = {}


@contextmanager
def errors_naming(name: str | os.PathLike[str], *aliases: str) -> Iterator[None]:
    """Put `name` on the system's errors that name one of the aliases, or no file, as that of a full disk does."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, *aliases):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(name)) from None


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block succeeds.

    A new file gets the permissions that the umask allows; a replaced one keeps its own.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device such as /dev/null must be written to, never replaced.
        with errors_naming(path), open(path, "wb") as stream:
            yield stream
        return

    target = Path(os.path.realpath(path))  # Write through a link, as open() would.
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    with errors_naming(path, str(draft)), _cleanup_on_termination(), _removed_afterwards(draft):
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    _drafts[draft] = os.getpid()
    try:
        yield
    finally:
        draft.unlink(missing_ok=True)
        del _drafts[draft]


@contextmanager
def _cleanup_on_termination() -> Iterator[None]:
    """Remove the drafts before a signal ends the process. A signal that the program handles or ignores is its own."""
    may_handle = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _TERMINATING_SIGNALS if may_handle and _installed_handler(number) is None]
    try:
        for number in unhandled:
            signal.signal(number, _remove_drafts_and_end)
        yield
    finally:
        for number in unhandled:
            if signal.getsignal(number) is _remove_drafts_and_end:  # The program may have set its own meanwhile.
                signal.signal(number, signal.SIG_DFL)


def _remove_drafts_and_end(number: int, _: object) -> None:
    for draft, writer in _drafts.copy().items():
        if writer == os.getpid():
            with suppress(OSError):
                draft.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # The default action does not end the first process of a container.
