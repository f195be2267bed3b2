"""Just-in-time compilation: the only package that imports numba."""
