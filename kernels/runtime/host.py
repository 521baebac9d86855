"""What the CPU that Numba compiles for can do."""

from numba.core import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

HAS_AVX2, HAS_AVX512 = "+avx2" in _FEATURES, "+avx512f" in _FEATURES

#: Whether one instruction takes 8-bit dot products. AVX2 takes three, and one side must then fit in 7 bits.
HAS_VNNI = "+avx512vnni" in _FEATURES or "+avxvnni" in _FEATURES

#: 32-bit lanes of the 8-bit dot products; 0 where there are none.
BYTE_DOT_LANES = 16 if "+avx512bw" in _FEATURES else 8 if HAS_AVX2 else 0
