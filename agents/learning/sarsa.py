"""SARSA, SARSA(λ) and n-step SARSA (Sutton and Barto, sections 6.4, 12.7 and 7.2)."""

from agents.learning.learned import Learned
from agents.learning.runtime.episode import Episode
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import ALPHA, EPSILON, Rate
from agents.learning.runtime.traces import Traces
from agents.learning.runtime.training import InitialQ, Training, check_n_steps
from gridworlds.table.wrappers.layers import Env


def learn(run: Run, traces: Traces) -> None:
    """Run the episodes of one-step SARSA or SARSA(λ)."""
    q, gamma = run.q, run.gamma
    for _ in range(run.episodes):
        traces.clear()
        state, done = run.reset(), False
        action = run.select_epsilon_greedy(state)
        while not done:
            next_state, reward, terminated, done = run.step(action)
            next_action = run.select_epsilon_greedy(next_state)
            future = 0.0 if terminated else q[next_state, next_action]
            error = reward + gamma * future - q[state, action]
            if traces.decay == 0:
                q[state, action] += run.alpha * error
            else:
                traces.update(state, action, run.alpha * error)
            state, action = next_state, next_action


def learn_n_step(run: Run, episode: Episode, n_steps: int) -> None:
    """Run the episodes of n-step SARSA."""
    q = run.q
    for _ in range(run.episodes):
        episode.clear()
        state, done = run.reset(), False
        action = run.select_epsilon_greedy(state)
        while not done:
            next_state, reward, terminated, done = run.step(action)
            episode.add(state, action, reward)
            state, action = next_state, run.select_epsilon_greedy(next_state)
            for t in episode.list_due_times(n_steps, done):
                G = episode.compute_return(t, 0.0 if terminated else q[state, action])
                pair = episode.states[t], episode.actions[t]
                q[pair] += run.alpha * (G - q[pair])


def sarsa(
    env: Env,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    n_steps: int = 1,
    trace: float = 0.0,
    accumulating: bool = False,
    alpha: Rate = ALPHA,
    epsilon: Rate = EPSILON,
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Learn the Q values of the ε-greedy policy, on-policy.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        n_steps: The number of rewards in each target, before the estimate of the rest.
        trace: λ, from 0 to 1. It is an alternative to `n_steps`.
        accumulating: Whether a visit adds 1 to a trace. By default it sets the trace to 1.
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
        >>> learned = agents.sarsa(env, 500, seed=0, n_steps=3)
        >>> agents.assess(env, learned).success_probability
        1.0
    """
    n_steps, trace = check_n_steps(n_steps, trace)
    training = Training("sarsa", env, episodes, gamma, seed, horizon, runs, checkpoints)
    training.add_options(n_steps=n_steps, trace=trace, accumulating=accumulating)
    run = training.start_control(alpha, epsilon, initial_q)
    if n_steps > 1:
        return training.train(learn_n_step, run, Episode(run), n_steps)
    return training.train(learn, run, Traces(run, trace, accumulating))
