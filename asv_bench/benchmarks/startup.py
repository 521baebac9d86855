"""Import and first call, each in a new process."""

import subprocess
import sys

from . import ROOT

FIND = f"import sys; sys.path.append({ROOT!r})"
IMPORT = f"{FIND}; import numpy, fastkm; X = numpy.random.default_rng(0).random((150, 4))"
EMPTY_CACHE = "import os, tempfile; cache = tempfile.TemporaryDirectory(); os.environ['NUMBA_CACHE_DIR'] = cache.name"
FIT = "fastkm.kmeans(X, 3, random_state=0)"


def timeraw_import() -> tuple[str, str]:
    return "from fastkm import kmeans", FIND


class FirstCall:
    number = 1
    repeat = 2
    rounds = 1

    def setup_cache(self) -> None:
        subprocess.run([sys.executable, "-c", f"{IMPORT}; {FIT}"], check=True)

    def timeraw_cached(self) -> tuple[str, str]:
        return FIT, IMPORT

    def timeraw_compiling(self) -> tuple[str, str]:
        return FIT, f"{EMPTY_CACHE}; {IMPORT}"
