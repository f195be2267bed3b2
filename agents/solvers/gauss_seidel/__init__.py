"""Gauss–Seidel value iteration, with the states ordered so that values propagate in few sweeps."""
