"""Numba code. Kernels allocate nothing and check nothing: `_engine` hands them valid arrays."""
