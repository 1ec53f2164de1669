"""The operations as numba kernels. Each file mirrors the plain definition of the same name, one folder up."""
