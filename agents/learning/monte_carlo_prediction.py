"""Monte Carlo prediction, on-policy and off-policy (Sutton and Barto, sections 5.1 and 5.5)."""

from typing import Literal

from agents.learning.learned import Learned
from agents.learning.runtime.actor import Actor
from agents.learning.runtime.episode import Episode
from agents.learning.runtime.mean_returns import MeanReturns
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import AveragingRate, is_average
from agents.learning.runtime.training import InitialQ, Training
from gridworlds.table.policies import PolicyLike
from gridworlds.table.wrappers.layers import Env


def learn(run: Run, policy: Actor, episode: Episode, means: MeanReturns, first_visit: bool) -> None:
    """Run the episodes, updating from each one's returns once it has ended."""
    values, gamma = run.values, run.gamma
    means.clear()
    for _ in range(run.episodes):
        episode.clear()
        state, done = run.reset(), False
        while not done:
            action = policy.select_action(run, state)
            next_state, reward, terminated, done = run.step(action)
            episode.add(state, action, reward)
            state = next_state
        # A truncated return ends with the estimate of the remaining rewards.
        G, tail_discount = (0.0, 0.0) if terminated else (means.tail_values[state, 0], 1.0)
        ratio = 1.0
        for t in range(episode.length - 1, -1, -1):
            state = episode.states[t]
            G, tail_discount = episode.rewards[t] + gamma * G, gamma * tail_discount
            ratio *= policy.get_ratio(state, episode.actions[t])
            if episode.is_first_visit(t) or not first_visit:
                if means.is_enabled:
                    means.add(state, 0, G, tail_discount, ratio)
                else:
                    values[state] += run.alpha * (ratio * G - values[state])


def monte_carlo_prediction(
    env: Env,
    policy: PolicyLike,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    behavior_policy: PolicyLike | None = None,
    importance_sampling: Literal["weighted", "ordinary"] = "weighted",
    first_visit: bool = True,
    alpha: AveragingRate = "average",
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Estimate the state values of `policy` from the returns of whole episodes.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        policy: The policy to evaluate, in any form that `assess` takes.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        behavior_policy: The policy that acts, if it is not `policy`. It must give a positive
            probability to every action that `policy` takes.
        importance_sampling: With `behavior_policy`: "weighted" divides by the sum of the ratios,
            and "ordinary" by the number of returns.
        first_visit: Whether only the first visit in an episode counts, or every visit.
        alpha: "average" for the mean of the returns, or a step size as for `q_learning`.
        initial_q: The initial estimates: a number, or an array or Series of shape (S,).
        horizon: The maximum steps per episode. Defaults to the env's step limit.
        runs: The number of independent runs. If given, each curve has a first axis of runs.
        checkpoints: When to record the estimates: a count (default 50), or a list of episodes.

    Returns:
        The estimated `values`, and the learning `curves`.

    Raises:
        ValueError: An argument is invalid, a space is continuous, or the estimates diverge.

    Examples:
        >>> import gymnasium as gym, agents, gridworlds
        >>> env = gym.make("RandomWalk-v0")
        >>> learned = agents.monte_carlo_prediction(env, [0] * 7, 1000, seed=0)
        >>> print(learned.values[3].round(1))
        0.5
    """
    if importance_sampling not in ("weighted", "ordinary"):
        raise ValueError(
            f'importance_sampling must be "weighted" or "ordinary", not {importance_sampling!r}'
        )
    is_ordinary = importance_sampling == "ordinary"
    if behavior_policy is not None and not (is_ordinary or is_average(alpha)):
        raise ValueError(
            'Weighted importance sampling sets its own step size. Pass alpha="average" or '
            'importance_sampling="ordinary".'
        )
    training = Training(
        "monte_carlo_prediction", env, episodes, gamma, seed, horizon, runs, checkpoints
    )
    training.add_options(
        behavior_policy=behavior_policy,
        importance_sampling=importance_sampling,
        first_visit=first_visit,
    )
    run, actor = training.start_prediction(policy, alpha, initial_q, behavior_policy)
    means = MeanReturns(run, is_average(alpha), is_ordinary)
    return training.train(learn, run, actor, Episode(run), means, bool(first_visit))
