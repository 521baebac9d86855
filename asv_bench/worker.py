"""A child process that runs module-level functions, keeping one library's thread pools to itself."""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


class WorkerError(RuntimeError):
    """The function raised, or its process died."""


class Worker:
    def __init__(self, env: dict[str, str]) -> None:
        command = [sys.executable, "-m", "asv_bench.worker"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=ROOT)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            pickle.dump((function, args), self.process.stdin)
            self.process.stdin.flush()
            error, result = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            raise WorkerError(f"the process ended with status {self.process.wait()}") from None
        if error:
            raise WorkerError(error)
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    # Some peers print from C++, which would corrupt the replies.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    while sys.stdin.buffer.peek(1):
        function, args = pickle.load(sys.stdin.buffer)
        try:
            reply = None, function(*args)
        except Exception:
            reply = traceback.format_exc(), None
        pickle.dump(reply, replies)
        replies.flush()
        del reply


if __name__ == "__main__":
    serve()
