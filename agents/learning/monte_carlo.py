"""Monte Carlo control (Sutton and Barto, sections 5.3 and 5.4)."""

from agents.learning.learned import Learned
from agents.learning.runtime.episode import Episode
from agents.learning.runtime.mean_returns import MeanReturns
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import ALPHA, EPSILON, AveragingRate, Rate, is_average
from agents.learning.runtime.training import InitialQ, Training
from gridworlds.table.wrappers.layers import Env


def learn(
    run: Run, episode: Episode, means: MeanReturns, exploring_starts: bool, first_visit: bool
) -> None:
    """Run the episodes, updating from each one's returns once it has ended."""
    q, gamma = run.q, run.gamma
    means.clear()
    for _ in range(run.episodes):
        episode.clear()
        state, done = run.reset(), False
        action = run.select_random(state) if exploring_starts else run.select_epsilon_greedy(state)
        while not done:
            next_state, reward, terminated, done = run.step(action)
            episode.add(state, action, reward)
            state, action = next_state, run.select_epsilon_greedy(next_state)
        # A truncated return ends with the estimate of the remaining rewards.
        G, tail_discount = (0.0, 0.0) if terminated else (means.tail_values[state, action], 1.0)
        for t in range(episode.length - 1, -1, -1):
            state, action = episode.states[t], episode.actions[t]
            G, tail_discount = episode.rewards[t] + gamma * G, gamma * tail_discount
            if episode.is_first_visit(t) or not first_visit:
                if means.is_enabled:
                    means.add(state, action, G, tail_discount, 1.0)
                else:
                    q[state, action] += run.alpha * (G - q[state, action])


def monte_carlo(
    env: Env,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    exploring_starts: bool = False,
    first_visit: bool = True,
    alpha: AveragingRate | None = None,
    epsilon: Rate | None = None,
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Learn Q values from the returns of whole episodes.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        exploring_starts: Whether each episode starts in a random state with a random action.
        first_visit: Whether only the first visit in an episode counts, or every visit.
        alpha: A step size as for `q_learning`, or "average" for the mean of the returns. Defaults
            to "average" with exploring starts, else to (0.5, 0.01).
        epsilon: The probability of a random action, as for `q_learning`. Defaults to 0 with
            exploring starts, else to (1, 0.01).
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
        >>> learned = agents.monte_carlo(env, 500, seed=0)
        >>> agents.assess(env, learned).success_probability
        1.0
    """
    if alpha is None:
        alpha = "average" if exploring_starts else ALPHA
    if epsilon is None:
        epsilon = 0.0 if exploring_starts else EPSILON
    training = Training("monte_carlo", env, episodes, gamma, seed, horizon, runs, checkpoints)
    training.add_options(exploring_starts=exploring_starts, first_visit=first_visit)
    run = training.start_control(alpha, epsilon, initial_q, exploring_starts)
    means = MeanReturns(run, is_average(alpha))
    return training.train(
        learn, run, Episode(run), means, bool(exploring_starts), bool(first_visit)
    )
