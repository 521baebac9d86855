"""Running a piece of code in a fresh interpreter."""

import ast
import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start(code, package=ROOT, python=(sys.executable,), **variables):
    """The code can import `workload`. It inherits no setting of Numba or OpenMP but the cache's folder."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NUMBA_", "OMP_")) or (name == "NUMBA_CACHE_DIR" and package == ROOT)
    }
    path = os.pathsep.join([str(package), str(Path(__file__).parent)])
    return subprocess.Popen(
        [*python, "-P", "-c", textwrap.dedent(code)],
        env=inherited | {"PYTHONPATH": path} | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, timeout=120):
    """The Python literal on the last line that the process printed."""
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        with contextlib.suppress(ProcessLookupError):  # Its own children may be hanging.
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, err
    return ast.literal_eval(out.splitlines()[-1])


def run(code, timeout=120, **settings):
    return finish(start(code, **settings), timeout)
