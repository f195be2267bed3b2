"""Double Q-learning (Sutton and Barto, section 6.7): one table selects, the other evaluates."""

from agents.core.mdp import Floats
from agents.jit.objects import copy_into
from agents.learning.learned import Learned
from agents.learning.runtime.arrays import clone
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import (
    ALPHA,
    EPSILON,
    Rate,
)
from agents.learning.runtime.training import InitialQ, Training
from gridworlds.table.wrappers.layers import Env


def learn(run: Run, q1: Floats, q2: Floats) -> None:
    """Run the episodes, updating one of `q1` and `q2` at each step."""
    q, gamma = run.q, run.gamma
    copy_into(q1, q)
    copy_into(q2, q)
    for _ in range(run.episodes):
        state, done = run.reset(), False
        while not done:
            action = run.select_epsilon_greedy(state)
            next_state, reward, terminated, done = run.step(action)
            one, other = (q1, q2) if run.sample_uniform() < 0.5 else (q2, q1)
            future = 0.0 if terminated else other[next_state, run.select_greedy(one, next_state)]
            one[state, action] += run.alpha * (reward + gamma * future - one[state, action])
            q[state, action] = (q1[state, action] + q2[state, action]) / 2
            state = next_state


def double_q_learning(
    env: Env,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    alpha: Rate = ALPHA,
    epsilon: Rate = EPSILON,
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Learn Q values without maximization bias. The result's `q` is the mean of two tables.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        alpha: The step size: a number, a pair (first, last) to decay between, an array with one
            value per episode, or a function of the episode's index.
        epsilon: The probability of a random action, in the same forms as `alpha`.
        initial_q: The initial estimates: a number, or an array or DataFrame of shape (S, A).
        horizon: The maximum steps per episode. Defaults to the env's step limit.
        runs: The number of independent runs. If given, each curve has a first axis of runs.
        checkpoints: When to record the estimates: a count (default 50), or a list of episodes.

    Returns:
        The learned `q`, its `values` and greedy `policy`, and the learning `curves`.

    Raises:
        ValueError: An argument is invalid, a space is continuous, or the estimates diverge.

    Examples:
        >>> import gymnasium as gym, agents, gridworlds
        >>> env = gym.make("FrozenLakeDeterministic-v0")
        >>> learned = agents.double_q_learning(env, 500, seed=0)
        >>> agents.assess(env, learned).success_probability
        1.0
    """
    training = Training("double_q_learning", env, episodes, gamma, seed, horizon, runs, checkpoints)
    run = training.start_control(alpha, epsilon, initial_q)
    return training.train(learn, run, clone(run.q), clone(run.q))
