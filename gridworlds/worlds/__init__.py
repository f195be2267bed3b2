"""One file per family of worlds. Each function's parameters are its options in `gym.make`.

A saved `EnvSpec` refers to these functions by name, so their names must not change.
"""
