"""TD(0), TD(λ) and n-step TD (Sutton and Barto, sections 6.1, 12.2 and 7.1)."""

from agents.learning.learned import Learned
from agents.learning.runtime.actor import Actor
from agents.learning.runtime.episode import Episode
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import ALPHA, Rate
from agents.learning.runtime.traces import Traces
from agents.learning.runtime.training import InitialQ, Training, check_n_steps
from gridworlds.table.policies import PolicyLike
from gridworlds.table.wrappers.layers import Env


def learn(run: Run, policy: Actor, traces: Traces) -> None:
    """Run the episodes of TD(0) or TD(λ)."""
    values, gamma = run.values, run.gamma
    for _ in range(run.episodes):
        traces.clear()
        state, done = run.reset(), False
        while not done:
            next_state, reward, terminated, done = run.step(policy.select_action(run, state))
            future = 0.0 if terminated else values[next_state]
            error = reward + gamma * future - values[state]
            if traces.decay == 0:
                values[state] += run.alpha * error
            else:
                traces.update(state, 0, run.alpha * error)
            state = next_state


def learn_n_step(run: Run, policy: Actor, episode: Episode, n_steps: int) -> None:
    """Run the episodes of n-step TD."""
    values = run.values
    for _ in range(run.episodes):
        episode.clear()
        state, done = run.reset(), False
        while not done:
            action = policy.select_action(run, state)
            next_state, reward, terminated, done = run.step(action)
            episode.add(state, action, reward)
            for t in episode.list_due_times(n_steps, done):
                G = episode.compute_return(t, 0.0 if terminated else values[next_state])
                values[episode.states[t]] += run.alpha * (G - values[episode.states[t]])
            state = next_state


def td_prediction(
    env: Env,
    policy: PolicyLike,
    episodes: int = 10_000,
    gamma: float | None = None,
    seed: int | None = None,
    *,
    n_steps: int = 1,
    trace: float = 0.0,
    accumulating: bool = False,
    alpha: Rate = ALPHA,
    initial_q: InitialQ = 0.0,
    horizon: float | None = None,
    runs: int | None = None,
    checkpoints: Checkpoints = None,
) -> Learned:
    """Estimate the state values of `policy` by temporal-difference learning.

    Args:
        env: A Gymnasium env, or one with the old Gym API, with finite spaces.
        policy: The policy to evaluate, in any form that `assess` takes.
        episodes: The number of episodes in each run.
        gamma: The discount. Defaults to the env's own, else 0.99.
        seed: Seeds the learner and the env.
        n_steps: The number of rewards in each target, before the estimate of the rest.
        trace: λ, from 0 to 1. It is an alternative to `n_steps`.
        accumulating: Whether a visit adds 1 to a trace. By default it sets the trace to 1.
        alpha: The step size: a number, a pair (first, last) to decay between, an array with one
            value per episode, or a function of the episode's index.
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
        >>> learned = agents.td_prediction(env, [0] * 7, 1000, seed=0, alpha=0.01)
        >>> print(learned.values[3].round(1))
        0.5
    """
    n_steps, trace = check_n_steps(n_steps, trace)
    training = Training("td_prediction", env, episodes, gamma, seed, horizon, runs, checkpoints)
    training.add_options(n_steps=n_steps, trace=trace, accumulating=accumulating)
    run, actor = training.start_prediction(policy, alpha, initial_q)
    if n_steps > 1:
        return training.train(learn_n_step, run, actor, Episode(run), n_steps)
    return training.train(learn, run, actor, Traces(run, trace, accumulating))
