"""The exact solver, for models whose values the iterative methods cannot prove."""
