"""Plain Python around the kernels: tables, samples, threads, and fitted trees as flat arrays."""
