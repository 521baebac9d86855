"""The same labels on every instruction set. Each case compiles all kernels anew."""

import os
import platform
import shlex

import pytest

from . import workload
from .process import run

pytestmark = pytest.mark.slow

AVX2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2"
CODE = """
    import platform, workload
    from fastkm.kernels import host
    print((platform.machine(), host.HAS_AVX512 or host.BYTE_DOT_LANES > 0, workload.labels_by_case(workload.{})))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
@pytest.mark.parametrize(("name", "features"), [("haswell", AVX2), ("generic", "")], ids=["avx2", "sse2"])
def test_older_x86(name, features, tmp_path):
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    assert run(CODE.format("SHAPES"), 300, **settings) == ("x86_64", False, workload.labels_by_case())


@pytest.mark.skipif("FASTKM_ARM_PYTHON" not in os.environ, reason="set FASTKM_ARM_PYTHON as in docs/embedding.md")
def test_arm(tmp_path):
    python = shlex.split(os.environ["FASTKM_ARM_PYTHON"])
    found = run(CODE.format("SMALL_SHAPES"), 1800, python=python, NUMBA_CACHE_DIR=tmp_path)
    assert found == ("aarch64", False, workload.labels_by_case(workload.SMALL_SHAPES))
