"""An env from a function that lists outcomes."""

from gridworlds.env.table_env import TableEnv
from gridworlds.table.outcomes import (
    DEFAULT_MAX_STATES,
    Actions,
    Goals,
    Outcomes,
    build_world_from_function,
)
from gridworlds.table.starts import Start


def from_function(
    outcomes: Outcomes,
    start: Start,
    actions: Actions,
    *,
    goal_states: Goals = (),
    gamma: float = 0.99,
    max_states: int = DEFAULT_MAX_STATES,
    render_mode: str | None = None,
) -> TableEnv:
    """Build an env of all the states that can be reached from `start`.

    States and actions are any hashables. The env observes and takes integers: an integer label is
    its own number, and other labels are numbered in the order of `state_names` and `action_names`.

    Args:
        outcomes: `outcomes(state, action)` yields or returns tuples of `(probability, next_state,
            reward, terminated)`, or nothing if the action is unavailable.
        start: A state, a list of equally likely states, or a dict of probabilities by state.
        actions: A sequence of at most 1,000,000 actions, or a function from a state to one.
        goal_states: The states in which an episode ends in success: one, several or a predicate.
        gamma: The env's discount.
        max_states: The limit on the number of states. Their memory is limited to 500 MB, or to
            500 bytes times `max_states` if that is more.
        render_mode: "human", "ansi", "rgb_array" or None.

    Returns:
        An env with the table as `P`.

    Raises:
        ValueError: If an outcome or an argument is invalid, or the model exceeds a limit.

    Example:
        >>> def list_outcomes(stock, order):
        ...     yield 1.0, stock + order, -1.0, stock + order >= 3
        >>> env = from_function(list_outcomes, start=1, actions=[1, 2])
        >>> env.reset()[0], env.step(2)[0]
        (1, 3)
    """
    world = build_world_from_function(
        outcomes,
        start=start,
        actions=actions,
        goal_states=goal_states,
        gamma=gamma,
        max_states=max_states,
    )
    return TableEnv(world, render_mode)
