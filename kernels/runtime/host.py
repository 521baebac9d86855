"""What kernels are compiled for: the CPU's instruction sets, and the user's Numba settings."""

from numba.core import config
from numba.core.codegen import get_host_cpu_features
from numba.np.ufunc import parallel

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

HAS_AVX2, HAS_AVX512 = "+avx2" in _FEATURES, "+avx512f" in _FEATURES

#: Whether one instruction takes 8-bit dot products. AVX2 takes three, and one side must then fit in 7 bits.
HAS_VNNI = "+avx512vnni" in _FEATURES or "+avxvnni" in _FEATURES

#: 32-bit lanes of the 8-bit dot products; 0 where there are none.
BYTE_DOT_LANES = 16 if "+avx512bw" in _FEATURES else 8 if HAS_AVX2 else 0


def checks_bounds() -> bool:
    """Whether NUMBA_BOUNDSCHECK is set."""
    return bool(config.BOUNDSCHECK)


def numba_max_threads() -> int:
    """NUMBA_NUM_THREADS, which is the number of cores by default."""
    return config.NUMBA_NUM_THREADS


def numba_thread_limit() -> int:
    """As `numba.get_num_threads`, which would also start Numba's own threads."""
    return parallel._get_num_threads() if parallel._is_initialized else numba_max_threads()
