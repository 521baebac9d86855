"""The `fastkm` command. Each subcommand is a module with `run(arguments)`, imported only when it is called."""

import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from fastkm.core.files import STANDARD_OUTPUT

from .arguments import build_parser
from .terminal import in_command_terms, tell

_INTERRUPTED, _PIPE_CLOSED = 128 + signal.SIGINT, 141


def program() -> int:
    """`main` as a whole process. Its imports make so many objects that collecting them would take half a second."""
    gc.set_threshold(100_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error."""
    arguments = build_parser().parse_args(argv)
    # Arrow's own allocator reserves a gigabyte, which counts against a limit on memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell(f"warning: {in_command_terms(message)}")
            importlib.import_module(f".{arguments.command.replace('-', '_')}", __name__).run(arguments)
        return 0
    except KeyboardInterrupt:
        tell("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        _discard_standard_output()
        return _PIPE_CLOSED
    except OSError as error:
        if error.filename == STANDARD_OUTPUT:
            _discard_standard_output()
        tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        tell(f"error: out of memory. {error}")
    except (ValueError, ImportError) as error:
        tell(f"error: {in_command_terms(error)}")
    return 1


def _discard_standard_output() -> None:
    """Python flushes it once more at exit, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
