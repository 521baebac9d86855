"""How kernels are compiled and cached, and what the CPU can do."""
