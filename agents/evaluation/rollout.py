"""Monte Carlo evaluation of a policy, from episodes of the real env."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from agents.core.errors import attribute_errors_to
from agents.core.mdp import Floats, Indices
from agents.core.validation import check_count, check_gamma
from agents.evaluation.episode_sampler import Batch, EpisodeSampler
from agents.evaluation.estimate import Estimate, estimate_mean, estimate_proportion
from agents.evaluation.start_override import START_ERROR, check_first_steps, override_start
from agents.evaluation.stepping import (
    MAX_EPISODES,
    check_seed,
    check_steppable,
    create_uniform_sampler,
    resolve_step_limit,
)
from agents.evaluation.task import Task, read_goal_states
from agents.evaluation.trajectories import MAX_BYTES, Trajectories
from gridworlds.table.plot_data import VisitData
from gridworlds.table.policies import PolicyLike, check_horizon_covered
from gridworlds.table.starts import Start, States, read_start
from gridworlds.table.types import Env
from gridworlds.table.wrappers import Stepper, get_default_gamma, get_step_limit
from gridworlds.table.wrappers.layers import get_model_layer
from gridworlds.table.wrappers.stepping import watch_observations


@dataclass(frozen=True, eq=False, repr=False)
class Rollout:
    """The result of `rollout`. Each `Estimate` is a float with an interval from `low` to `high`.

    Attributes:
        expected_return: The mean return, discounted by `gamma`.
        total_reward: The mean undiscounted return, which training logs report.
        success_probability: The probability of reaching a goal state; None if no goal is known.
        timeout_probability: The probability that an episode is truncated.
        expected_steps: The mean length of an episode.
        visits: The mean number of steps taken from each state, of shape (S,); None if the states
            cannot be listed.
        returns: The discounted return of each episode.
        steps: The length of each episode.
        gamma: The discount.
        horizon: The step limit.
        confidence: The confidence level of the intervals.
    """

    expected_return: Estimate
    total_reward: Estimate
    success_probability: Estimate | None
    timeout_probability: Estimate
    expected_steps: Estimate
    visits: Floats | None
    returns: Floats
    steps: Indices
    gamma: float
    horizon: int
    confidence: float
    _task: Task | None = field(kw_only=True)
    _trajectories: Trajectories | None = field(kw_only=True)

    @property
    def trajectories(self) -> Trajectories:
        """The steps of each episode. Raises `ValueError` if they exceeded 1 GB."""
        if self._trajectories is None:
            raise ValueError(
                f"These episodes would take more than {MAX_BYTES / 1e9:g} GB, so their steps were "
                "not stored. Pass fewer episodes."
            )
        return self._trajectories

    @property
    @attribute_errors_to("rollout")
    def optimal_return(self) -> float | None:
        """The exact optimal return within the horizon; None without an exact model."""
        return self._task.optimal_return if self._task else None

    @property
    def regret(self) -> Estimate | None:
        """`optimal_return - expected_return`; None without an exact model."""
        optimum, estimate = self.optimal_return, self.expected_return
        if optimum is None:
            return None
        return Estimate(optimum - estimate, optimum - estimate.high, optimum - estimate.low)

    def get_plot_data(self) -> VisitData:
        """Return the visits and episodes that `gridworlds.plot` draws."""
        return VisitData(visits=self.visits, episodes=self._trajectories, metrics=self)

    def __repr__(self) -> str:
        return (
            f"Rollout of {len(self.returns)} episodes at gamma={self.gamma:.12g}, with at most "
            f"{self.horizon} steps and {100 * self.confidence:g}% intervals"
        ) + "".join(f"\n  {name:<20} {getattr(self, name)!r}" for name in PRINTED_FIELDS)


PRINTED_FIELDS = (
    "expected_return",
    "total_reward",
    "success_probability",
    "timeout_probability",
    "expected_steps",
)


def rollout(
    env: Env,
    policy: PolicyLike,
    episodes: int = 1000,
    seed: int | None = None,
    *,
    gamma: float | None = None,
    horizon: float | None = None,
    goal: States | None = None,
    start: Start | None = None,
    confidence: float = 0.95,
) -> Rollout:
    """Evaluate a policy by sampling episodes through the env's `reset` and `step`.

    Args:
        env: A single env. It needs no model.
        policy: An array, list, dict, pandas object, function of the observation, or the result of
            a planner or a learner. A function may be random and may have memory.
        episodes: The number of episodes.
        seed: Seeds the env, the policy's probabilities, and the draws that either makes from
            `random` and `np.random` during the call.
        gamma: The discount. Defaults to the env's `gamma`, or else 0.99.
        horizon: The step limit. Defaults to the env's, or else to ten steps per state, between
            1,000 and 100,000. With `math.inf`, only the env ends an episode.
        goal: A state, several states, or S booleans. Defaults to the env's goal states.
        start: A state, a dict of states and probabilities, or S probabilities. Defaults to the
            start states of the env's `reset`.
        confidence: The confidence level of the intervals.

    Returns:
        Estimates with confidence intervals, and the sampled trajectories.

    Raises:
        ValueError: If an argument is invalid, `policy` does not fit the env, a reward is not a
            number, or `start` is given and the env's state cannot be set.

    Example:
        >>> import gymnasium as gym
        >>> import agents
        >>> env = gym.make("CliffWalking-v1")
        >>> agents.rollout(env, agents.solve(env), episodes=3, seed=0).steps
        array([13, 13, 13])
    """
    check_steppable(env, "rollout")
    episodes, seed = check_count("episodes", episodes, 1, MAX_EPISODES), check_seed(seed)
    gamma = check_gamma(get_default_gamma(env) if gamma is None else gamma)
    if not isinstance(confidence, float) or not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence!r}")
    sample_uniform = create_uniform_sampler(seed)
    sampler = EpisodeSampler(env, policy, sample_uniform)
    world, model = sampler.frame.world, sampler.model
    if start is not None and not sampler.frame.has_table:
        raise ValueError(START_ERROR.format(cause="this env has no table"))
    distribution = None if start is None else read_start(start, world.named_states)
    counter = _VisitCounter(sampler, goal)
    if horizon is None and not (world.step_limit or get_step_limit(env)):
        horizon = sampler.selector.step_count
    horizon = resolve_step_limit(env, horizon, world.table.n_states, world.step_limit)
    check_horizon_covered(sampler.selector.step_count, horizon)

    statistics, batches, byte_count = [], [], 0
    with ExitStack() as stack:
        if distribution is not None:
            stack.enter_context(
                override_start(get_model_layer(env), world, distribution, sample_uniform)
            )
        is_state_hidden = world.observer is not None or bool(world.skipped)
        watcher = (
            stack.enter_context(watch_observations(get_model_layer(env)))
            if is_state_hidden
            else None
        )
        stepper = stack.enter_context(Stepper(env, seed))
        for batch in sampler.sample_batches(stepper, episodes, horizon, watcher):
            if distribution is not None and model is not None:
                check_first_steps(batch, model.table)
            statistics.append((*_compute_returns(batch, gamma), batch.steps, batch.terminated))
            counter.add_batch(batch)
            batches.append(batch)
            if (byte_count := byte_count + batch.byte_count) > MAX_BYTES:
                batches.clear()
    returns, totals, steps, terminated = map(np.concatenate, zip(*statistics, strict=True))

    max_reward = float(np.abs(world.table.reward).max(initial=0))
    has_start = start is not None or world.start is not None
    return Rollout(
        expected_return=estimate_mean(returns, max_reward, confidence),
        total_reward=estimate_mean(totals, max_reward, confidence),
        success_probability=None
        if counter.goals is None
        else estimate_proportion(counter.success_count, episodes, confidence),
        timeout_probability=estimate_proportion(int((~terminated).sum()), episodes, confidence),
        expected_steps=estimate_mean(steps.astype(float), 1.0, confidence),
        visits=None if counter.visits is None else counter.visits / episodes,
        returns=returns,
        steps=steps,
        gamma=gamma,
        horizon=horizon,
        confidence=confidence,
        _task=Task.create(model, distribution, gamma, horizon) if model and has_start else None,
        _trajectories=Trajectories(batches) if batches else None,
    )


class _VisitCounter:
    """Counts the steps from each state, and the episodes that reach a goal."""

    def __init__(self, sampler: EpisodeSampler, goal: States | None) -> None:
        self._sampler, self._world = sampler, sampler.frame.world
        self._has_goal_argument = goal is not None
        self.visits: Floats | None = np.zeros(self._world.table.n_states)
        if sampler.frame.states is None:
            self._discard_visits()
        world = self._world
        self.goals = world.goal_states if goal is None else read_goal_states(world, goal)
        self._is_goal = np.zeros(world.table.n_states, bool)
        self._is_goal[[] if self.goals is None else list(self.goals)] = True
        self.success_count = 0

    def add_batch(self, batch: Batch) -> None:
        if self.visits is None:
            return
        states = batch.paths
        if not self._sampler.records_indices:
            states = [self._world.named_states.find(observation) for observation in states]
            if None in states:
                self._discard_visits()
                return
        paths, last_indices = np.asarray(states), (batch.steps + 1).cumsum() - 1
        successes = np.logical_or.reduceat(self._is_goal[paths], last_indices - batch.steps)
        self.success_count += int(successes.sum())
        np.add.at(self.visits, np.delete(paths, last_indices), 1.0)

    def _discard_visits(self) -> None:
        if self._has_goal_argument:
            raise ValueError("goal names states, but this env's observations cannot be listed")
        self.visits = None


def _compute_returns(batch: Batch, gamma: float) -> tuple[Floats, Floats]:
    """Return the discounted and the undiscounted return of each episode."""
    offsets, discounts = batch.steps.cumsum() - batch.steps, gamma ** np.arange(batch.steps.max())
    times = np.arange(len(batch.rewards)) - offsets.repeat(batch.steps)
    discounted = batch.rewards * discounts.take(times)
    return np.add.reduceat(discounted, offsets), np.add.reduceat(batch.rewards, offsets)
