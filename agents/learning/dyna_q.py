"""Dyna-Q and Dyna-Q+ (Sutton and Barto, sections 8.2 and 8.3): Q-learning with a sample model."""

import math
from numbers import Real

from agents.core.validation import check_count
from agents.learning.learned import Learned
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.sample_model import SampleModel
from agents.learning.runtime.schedule import (
    ALPHA,
    EPSILON,
    Rate,
)
from agents.learning.runtime.training import InitialQ, Training
from gridworlds.table.wrappers.layers import Env

MAX_PLANNING_STEPS = 10**6
"""Ctrl-C is checked between real steps, and this many updates take a fraction of a second."""


def learn(run: Run, model: SampleModel, planning_steps: int, kappa: float) -> None:
    """Run the episodes, with `planning_steps` simulated updates after each real step."""
    q, gamma = run.q, run.gamma
    model.clear()
    for _ in range(run.episodes):
        state, done = run.reset(), False
        while not done:
            action = run.select_epsilon_greedy(state)
            next_state, reward, terminated, done = run.step(action)
            future = 0.0 if terminated else run.get_max_value(q, next_state)
            q[state, action] += run.alpha * (reward + gamma * future - q[state, action])
            model.add(run, state, action, next_state, reward, terminated)
            for _ in range(planning_steps):
                s, a, next_s, reward, terminated = model.sample(run)
                if kappa > 0:
                    reward += kappa * math.sqrt(model.get_age(s, a))
                future = 0.0 if terminated else run.get_max_value(q, next_s)
                q[s, a] += run.alpha * (reward + gamma * future - q[s, a])
            state = next_state


def dyna_q(
    env: Env,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    planning_steps: int = 5,
    exploration_bonus: float = 0.0,
    latest_only: bool | None = None,
    alpha: Rate = ALPHA,
    epsilon: Rate = EPSILON,
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Learn Q values from real steps, and from steps sampled from a learned model.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        planning_steps: The number of updates from the model after each real step.
        exploration_bonus: κ of Dyna-Q+. Planning adds κ√τ to the reward of a pair that was last
            tried τ steps ago, and includes the untried actions of visited states.
        latest_only: Whether the model keeps only each pair's latest outcome, for an env that
            changes. Otherwise it samples outcomes by frequency. Defaults to True with a bonus.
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
        >>> learned = agents.dyna_q(env, 200, seed=0, planning_steps=10)
        >>> agents.assess(env, learned).success_probability
        1.0
    """
    planning_steps = check_count("planning_steps", planning_steps, 0, MAX_PLANNING_STEPS)
    if not isinstance(exploration_bonus, Real) or not 0 <= float(exploration_bonus) < math.inf:
        raise ValueError(
            f"exploration_bonus must be a finite number ≥ 0, not {exploration_bonus!r}"
        )
    kappa = float(exploration_bonus)
    training = Training("dyna_q", env, episodes, gamma, seed, horizon, runs, checkpoints)
    training.add_options(
        planning_steps=planning_steps, exploration_bonus=kappa, latest_only=latest_only
    )
    run = training.start_control(alpha, epsilon, initial_q)
    latest_only = kappa > 0 if latest_only is None else bool(latest_only)
    model = SampleModel(run, latest_only, includes_untried=kappa > 0)
    return training.train(learn, run, model, planning_steps, kappa)
