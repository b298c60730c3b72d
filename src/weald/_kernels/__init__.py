"""Numba code. Kernels allocate nothing and check nothing: their callers hand them valid arrays."""
