"""`fastkm warmup`: compile every kernel now."""

import sys
import time
from argparse import Namespace

from fastkm.compiling import warmup

from .terminal import write


def run(arguments: Namespace) -> None:
    start = time.perf_counter()
    warmup()
    write(f"The kernels are compiled and cached ({time.perf_counter() - start:.1f} s).", sys.stdout)
