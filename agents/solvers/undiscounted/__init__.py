"""Methods for gamma=1: the reduction to a stochastic shortest path problem, and its parts."""
