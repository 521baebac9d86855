"""How kernels are compiled and cached. This is the only folder that uses Numba's private API."""
