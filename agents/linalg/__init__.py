"""Direct and iterative solvers for the linear equations x = b + P x of one policy."""
