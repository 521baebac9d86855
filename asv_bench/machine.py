"""The hardware and libraries behind a result, and the environment that shows each at its best."""

import os
import platform
import re
from functools import cache
from importlib import metadata
from pathlib import Path

from . import contestants

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
}


@cache
def _cpu_info(field: str) -> str:
    path = Path("/proc/cpuinfo")
    found = path.exists() and re.search(rf"^{field}\s*: (.*)", path.read_text(), re.MULTILINE)
    return found[1] if found else ""


def cpu_flags() -> set[str]:
    return set((_cpu_info("flags") or _cpu_info("Features")).split())


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def environment(avx2: bool) -> dict[str, str]:
    # Installed peers have their bytecode, so the checkout may write its own.
    env = {
        name: value for name, value in os.environ.items() if name not in ("OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    }
    if avx2:
        return env | AVX2
    # FAISS bundles an OpenBLAS too old to recognise recent CPUs.
    return env | ({"OPENBLAS_CORETYPE": "SkylakeX"} if "avx512f" in cpu_flags() else {})


def hardware(avx2: bool) -> str:
    name = _cpu_info("model name") or platform.machine()
    if _cpu_info("cpu family"):
        name += f" (family {_cpu_info('cpu family')}, model {_cpu_info('model')})"
    vectors = ", ".join(sorted(cpu_flags() & {"avx2", "avx512f", "avx512_vnni", "avx_vnni", "asimddp"}))
    if avx2:
        vectors = "held to AVX2 (except the non-BLAS kernels of intelex and superkmeans)"
    return f"{name}, {cores()} cores, {vectors}. Python {platform.python_version()}, {_version('numpy')}."


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return package


def library(name: str) -> str:
    """Describe a contestant. Call it in the contestant's process, after its work."""
    from threadpoolctl import threadpool_info

    package = contestants.CONTESTANTS[name].package
    if contestants.is_ours(name):
        return f"{_version(package)} ({_version('numba')})"
    if name == "intelex":
        return f"{_version(package)} (oneDAL with its built-in MKL)"
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    bundled = [pool for pool in pools if Path(pool["filepath"]).parent.stem == package.replace("-", "_")]
    kernels = {f"{p['internal_api']} {p['version']} {p.get('architecture', '')}" for p in bundled or pools}
    return f"{_version(package)} ({', '.join(sorted(kernels))})"
