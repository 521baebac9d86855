"""What the CPU that Numba compiles for can do."""

from numba.core import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

HAS_AVX512 = "+avx512f" in _FEATURES

#: 32-bit lanes of one 8-bit dot product instruction; 0 where there is none.
BYTE_DOT_LANES = 16 if "+avx512vnni" in _FEATURES else 8 if "+avxvnni" in _FEATURES else 0
