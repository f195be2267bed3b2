"""The planners: one file per algorithm."""
