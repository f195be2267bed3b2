"""Soft values: the optimal total of reward plus temperature × the policy's entropy.

The soft Bellman operator is monotone, and has a unique fixed point if there is a discount or every
cycle is negative (`cycles`). So values that it does not raise are an upper bound, and values that
it does not lower are a lower bound. `bounds` finds such a pair, with rounding errors included.
"""
