"""The type that distinguishes a tabulated env's observations from those of the real env."""


class StateNumber(int):
    """The number of one state, where the equal plain integer is an observation of several."""

    __slots__ = ()
