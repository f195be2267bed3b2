"""Q-learning and Watkins's Q(λ) (Sutton and Barto, sections 6.5 and 12.10)."""

from agents.learning.learned import Learned
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import ALPHA, EPSILON, Rate, check_fraction
from agents.learning.runtime.traces import Traces
from agents.learning.runtime.training import InitialQ, Training
from gridworlds.table.wrappers.layers import Env


def learn(run: Run) -> None:
    """Run the episodes of one-step Q-learning."""
    q, gamma = run.q, run.gamma
    for _ in range(run.episodes):
        state, done = run.reset(), False
        while not done:
            action = run.select_epsilon_greedy(state)
            next_state, reward, terminated, done = run.step(action)
            future = 0.0 if terminated else run.get_max_value(q, next_state)
            q[state, action] += run.alpha * (reward + gamma * future - q[state, action])
            state = next_state


def learn_with_traces(run: Run, traces: Traces) -> None:
    """Run the episodes of Watkins's Q(λ)."""
    q, gamma = run.q, run.gamma
    for _ in range(run.episodes):
        traces.clear()
        state, done = run.reset(), False
        action = run.select_epsilon_greedy(state)
        while not done:
            next_state, reward, terminated, done = run.step(action)
            next_action = run.select_epsilon_greedy(next_state)
            max_value = run.get_max_value(q, next_state)
            is_greedy = q[next_state, next_action] == max_value
            future = 0.0 if terminated else max_value
            traces.update(state, action, run.alpha * (reward + gamma * future - q[state, action]))
            if not is_greedy:
                traces.clear()
            state, action = next_state, next_action


def q_learning(
    env: Env,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    trace: float = 0.0,
    accumulating: bool = False,
    alpha: Rate = ALPHA,
    epsilon: Rate = EPSILON,
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Learn the optimal Q values off-policy, from sampled transitions.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        trace: λ of Watkins's Q(λ), from 0 to 1. A non-greedy action clears the traces.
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
        >>> learned = agents.q_learning(env, 500, seed=0)
        >>> agents.assess(env, learned).success_probability
        1.0
    """
    trace = check_fraction("trace", trace)
    training = Training("q_learning", env, episodes, gamma, seed, horizon, runs, checkpoints)
    training.add_options(trace=trace, accumulating=accumulating)
    run = training.start_control(alpha, epsilon, initial_q)
    if trace > 0:
        return training.train(learn_with_traces, run, Traces(run, trace, accumulating))
    return training.train(learn, run)
