"""Powers of float64 vectors. LLVM would call the C library once for each lane."""

import math

import numpy as np

from fastkm.kernels.runtime.jit import helper

from .vector import Lanes, fma, maximum, minimum, reinterpret, where

_MANTISSA_BITS, _BIAS = 52, 1023
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Adding this rounds a number to a whole one, which then stands in the lowest bits of the sum.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
# Taylor series, the highest term first: of log2((1 + s) / (1 - s)) / s in s * s, and of 2 ** x in x.
_LOG_SERIES = tuple(2 / math.log(2) / (2 * n + 1) for n in reversed(range(9)))
_EXP_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in reversed(range(13)))
_LEAST_EXPONENT = -1000.0


@helper
def _polynomial(series: tuple, x: Lanes) -> Lanes:
    value = fma(x, series[0], series[1])
    for term in series[2:]:
        value = fma(value, x, term)
    return value


@helper
def power(base: Lanes, exponent: float, most_bits: float) -> Lanes:
    """base ** exponent, but at most 2 ** most_bits. A base or a result below 2 ** -1000 gives 0."""
    pattern = reinterpret(base, np.int64)
    octave = (pattern - _ROOT_OF_HALF) >> _MANTISSA_BITS
    near_one = reinterpret(pattern - (octave << _MANTISSA_BITS), np.float64)
    s = (near_one - 1.0) / (near_one + 1.0)
    log2 = fma(s, _polynomial(_LOG_SERIES, s * s), reinterpret(octave + _ROUNDER_BITS, np.float64) - _ROUNDER)

    bits = minimum(maximum(log2 * exponent, _LEAST_EXPONENT), most_bits)
    rounded = bits + _ROUNDER
    whole_power = reinterpret((reinterpret(rounded, np.int64) + _BIAS) << _MANTISSA_BITS, np.float64)
    result = _polynomial(_EXP_SERIES, bits - (rounded - _ROUNDER)) * whole_power
    return where(minimum(bits, log2) > _LEAST_EXPONENT, result, 0.0)
