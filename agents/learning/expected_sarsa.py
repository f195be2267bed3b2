"""Expected SARSA (Sutton and Barto, section 6.6): SARSA, averaged over the next action."""

from agents.learning.learned import Learned
from agents.learning.runtime.record import Checkpoints
from agents.learning.runtime.run import Run
from agents.learning.runtime.schedule import ALPHA, EPSILON, Rate
from agents.learning.runtime.training import InitialQ, Training
from gridworlds.table.wrappers.layers import Env


def learn(run: Run) -> None:
    """Run the episodes of Expected SARSA."""
    q, gamma = run.q, run.gamma
    for _ in range(run.episodes):
        state, done = run.reset(), False
        while not done:
            action = run.select_epsilon_greedy(state)
            next_state, reward, terminated, done = run.step(action)
            best, mean = run.get_max_value(q, next_state), run.get_mean_value(q, next_state)
            future = 0.0 if terminated else (1 - run.epsilon) * best + run.epsilon * mean
            q[state, action] += run.alpha * (reward + gamma * future - q[state, action])
            state = next_state


def expected_sarsa(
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
    """Learn the Q values of the ε-greedy policy, from the expected value of the next action.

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
        >>> learned = agents.expected_sarsa(env, 500, seed=0)
        >>> agents.assess(env, learned).success_probability
        1.0
    """
    training = Training("expected_sarsa", env, episodes, gamma, seed, horizon, runs, checkpoints)
    run = training.start_control(alpha, epsilon, initial_q)
    return training.train(learn, run)
