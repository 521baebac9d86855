"""The same labels on every instruction set. Each case compiles all kernels anew."""

import os
import platform
import shlex

import pytest

from fastkm.kernels.runtime import host

from . import workload
from .process import run

pytestmark = pytest.mark.slow

AVX2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2"
AVX512 = AVX2 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
CODE = """
    import platform, workload
    from fastkm.kernels.runtime import host
    print((platform.machine(), host.HAS_VNNI, host.BYTE_DOT_LANES, workload.labels_by_case(workload.{})))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
@pytest.mark.parametrize(
    ("name", "features", "lanes"),
    [("skylake-avx512", AVX512, 16), ("haswell", AVX2, 8), ("generic", "", 0)],
    ids=["avx512 without vnni", "avx2", "sse2"],
)
def test_older_x86(name, features, lanes, tmp_path):
    if lanes > host.BYTE_DOT_LANES:
        pytest.skip("needs a newer processor")
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    assert run(CODE.format("SHAPES"), 300, **settings) == ("x86_64", False, lanes, workload.labels_by_case())


@pytest.mark.skipif("FASTKM_ARM_PYTHON" not in os.environ, reason="set FASTKM_ARM_PYTHON as in docs/embedding.md")
def test_arm(tmp_path):
    python = shlex.split(os.environ["FASTKM_ARM_PYTHON"])
    found = run(CODE.format("SMALL_SHAPES"), 1800, python=python, NUMBA_CACHE_DIR=tmp_path)
    assert found == ("aarch64", False, 0, workload.labels_by_case(workload.SMALL_SHAPES))
