"""Test whether an env's `step` and `reset` follow its table.

Two tests run on a copy of the env. The first compares the frequencies of sampled outcomes with the
table. The second enumerates the random draws of `step`, which gives exact probabilities.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import scipy

from agents.core.mdp import MDP, Floats, Indices
from agents.core.validation import check_count
from agents.evaluation.stepping import (
    check_seed,
    check_steppable,
    create_state_indexer,
    create_uniform_sampler,
    find_model,
)
from gridworlds.table.checks import SUM_TOLERANCE
from gridworlds.table.probing.draws import require_concrete
from gridworlds.table.progress import track_progress
from gridworlds.table.reachability import find_reachable_states
from gridworlds.table.types import Env
from gridworlds.table.wrappers import Stepper, read_partial_model
from gridworlds.table.wrappers.layers import (
    WrapperEffect,
    classify_wrapper,
    get_model_layer,
    get_state_layer,
    split_layers,
)
from gridworlds.table.wrappers.model_layer import read_start
from gridworlds.table.wrappers.outcomes import (
    Outcome,
    format_outcomes,
    list_outcomes,
    match_outcome,
)
from gridworlds.table.wrappers.probe import Probe
from gridworlds.table.wrappers.stepping import ObservationWatcher, watch_observations

FALSE_POSITIVE_PROBABILITY = 1e-6
"""The maximum probability that one call raises for an env that follows its table."""
MAX_EPISODE_STEPS = 200
"""Episodes are cut here, so that `reset` is also tested where no episode ends."""
RETESTED_PAIR_COUNT = 4
"""The number of worst-fitting pairs that get further samples. More would each get too few."""
MAX_FAILED_ENUMERATIONS = 3
"""A failure can take a second, and shows that other pairs will probably fail too."""
STEPS_PER_ENUMERATION = 25
"""`steps` divided by this limits the enumerations, each of which calls `step` several times."""


@dataclass(frozen=True)
class ModelCheck:
    """The coverage of a `check_model` call that found no difference.

    Attributes:
        steps: The number of sampled steps.
        pairs_tried: The number of state-action pairs that were tested.
        pairs_reachable: The number of pairs that an episode can reach according to the table.
    """

    steps: int
    pairs_tried: int
    pairs_reachable: int


def check_model(env: Env, seed: int | None = None, *, steps: int = 100_000) -> ModelCheck:
    """Compare `env.step` with `P`, and `env.reset` with `initial_state_distrib`.

    A copy of the env runs random episodes. If assigning its `s` or `state` attribute sets its
    state, it also takes steps from every reachable state. Where the random draws of `step` can be
    enumerated, its exact probabilities are compared too.

    Args:
        env: A single env with a transition table.
        seed: The seed of all sampling. By default, each call samples differently.
        steps: About how many steps to sample, at least 100. Default 100,000.

    Returns:
        How many steps were sampled, and how many of the reachable pairs were tested.

    Raises:
        ValueError: If the env differs from its table, with the state and the action in the
            message. For an env that follows its table, the probability of this is below 1e-6.
            Also if the env has no table, or only an estimated one.

    Example:
        >>> import gymnasium as gym
        >>> import agents
        >>> check = agents.check_model(gym.make("FrozenLake-v1"), seed=0, steps=1000)
        >>> check.pairs_tried, check.pairs_reachable
        (44, 44)
    """
    check_steppable(env, "check_model")
    steps, seed = check_count("steps", steps, 100), check_seed(seed)
    # A wrapper that the planners reject can still be compared with the table inside it.
    mdp = find_model(env) or MDP.from_world(read_partial_model(env))
    if mdp.estimated:
        raise ValueError(
            "This table is an estimate, so `step` cannot agree with it exactly. Evaluate its "
            "policy in the real env with `rollout`."
        )
    env = _remove_outer_wrappers(env)
    if env is get_model_layer(env) and (declared_start := read_start(env, mdp.table)) is not None:
        mdp = replace(mdp, start=declared_start)  # The model may have the real start instead.
    seed = int(create_uniform_sampler(None)() * 2**31) if seed is None else seed
    counts: dict[int, _OutcomeCounts] = {}

    with _create_sampler(env, mdp, counts, seed, seeds_env=True) as sampler:
        sampler.sample(sampler.iterate_episodes(), steps // 5)
        if can_set_state := sampler.test_set_state():
            sampler.sample(sampler.iterate_pairs(cycle(sampler.shuffle_pairs())), steps * 2 // 5)
            sampler.sample(sampler.iterate_pairs(cycle(sampler.list_worst_pairs())), steps * 2 // 5)
        else:
            sampler.sample(sampler.iterate_episodes(), steps * 4 // 5)
        sampler.check_frequencies()
        pairs = sampler.shuffle_pairs() if can_set_state else list(counts)
    # A new copy has none of the logs that the samples have filled, so its snapshots are small.
    with _create_sampler(env, mdp, counts, seed + 1, seeds_env=False) as exact_sampler:
        _ExactTest(exact_sampler, can_set_state, steps).run(pairs)
    return ModelCheck(sampler.step_count, len(counts), len(sampler.list_reachable_pairs()))


@contextmanager
def _create_sampler(
    env: Env, mdp: MDP, counts: dict[int, _OutcomeCounts], seed: int, seeds_env: bool
) -> Iterator[_Sampler]:
    """Yield a sampler on a new copy. A seeded env samples faster, but cannot be enumerated."""
    probe = Probe(env)
    with (
        probe.activate(seed),
        watch_observations(get_state_layer(probe.env)) as watcher,
        Stepper(probe.env, seed if seeds_env else None) as stepper,
    ):
        yield _Sampler(probe, stepper, watcher, mdp, counts, seed)


def _remove_outer_wrappers(env: Env) -> Env:
    """Return `env` without the outer step limits, recorders and observation wrappers."""
    wrappers, model_layer = split_layers(env)
    ignored = {WrapperEffect.NOTHING, WrapperEffect.OBSERVATIONS, WrapperEffect.HISTORY}
    return next(
        (w for w in wrappers if {classify_wrapper(w), classify_wrapper(w, "reset")} - ignored),
        model_layer,
    )


@dataclass
class _OutcomeCounts:
    """The table's probabilities for one state-action pair, and the sampled counts."""

    probabilities: dict[Outcome, float]
    counts: Counter[Outcome] = field(default_factory=Counter)

    def find_worst_outcome(self) -> tuple[float, Outcome]:
        """Return the largest Chernoff exponent, and its outcome."""
        counts = np.array([self.counts[outcome] for outcome in self.probabilities])
        exponents = _compute_chernoff_exponents(counts, np.array([*self.probabilities.values()]))
        return exponents.max(), list(self.probabilities)[exponents.argmax()]


class _Sampler:
    """Steps the copy, and counts the outcomes.

    Its `iterate_*` methods yield the next pair with the copy in that pair's state. The caller then
    takes one step, or calls `end_episode`.
    """

    def __init__(
        self,
        probe: Probe,
        stepper: Stepper,
        watcher: ObservationWatcher,
        mdp: MDP,
        counts: dict[int, _OutcomeCounts],
        seed: int,
    ) -> None:
        self.probe, self._stepper, self._watcher, self.mdp = probe, stepper, watcher, mdp
        self._draw_uniform, self._get_state_index = (
            create_uniform_sampler(seed),
            create_state_indexer(mdp.table.states),
        )
        self.counts, self.step_count = counts, 0
        self._start_counts = np.zeros(mdp.n_states, dtype=int)
        self._state, self._terminated, self._truncated = 0, False, False
        stepper.reset()

    def sample(self, pairs: Iterator[int], step_count: int) -> None:
        """Take a step from each of the first `step_count` of `pairs`."""
        for pair in track_progress(islice(pairs, step_count), "check_model", step_count):
            self.sample_step(pair)

    def iterate_episodes(self) -> Iterator[int]:
        """Yield the pairs of episodes with uniformly random actions."""
        available, step_limit = self.mdp.table.available, self.mdp.step_limit or math.inf
        empty_episode_count = 0
        while empty_episode_count < MAX_EPISODE_STEPS:  # No start state may have an action.
            self._stepper.reset()
            self._state = self._get_state_index(self._watcher.observation)
            self._start_counts[self._state] += 1
            empty_episode_count += 1
            for step_count in range(1, MAX_EPISODE_STEPS + 1):
                if not len(actions := np.flatnonzero(available[self._state])):
                    break
                empty_episode_count = 0
                action = int(actions[int(self._draw_uniform() * len(actions))])
                yield (pair := self._state * self.mdp.n_actions + action)
                if self._truncated and not self._terminated and step_count < step_limit:
                    raise self.build_error(
                        pair,
                        f"`step` truncated the episode after {step_count} steps, but the model's "
                        f"step limit is {self.mdp.step_limit}. If that is a fixed limit, declare "
                        f"it with `gymnasium.wrappers.TimeLimit(env, {step_count})`",
                    )
                if self._terminated or self._truncated:
                    break

    def iterate_pairs(self, pairs: Iterable[int], always_reset: bool = False) -> Iterator[int]:
        """Yield each of `pairs`, after assigning its state."""
        self.end_episode()
        for pair in pairs:
            if always_reset or self._terminated or self._truncated:
                self._stepper.reset()
            self.probe.set_state(self.mdp.named_states.get_key(pair // self.mdp.n_actions))
            yield pair

    def test_set_state(self) -> bool:
        """Return whether assigning the state works: pairs that were sampled still fit the table."""
        if self.probe.get_state() is None:
            return False
        try:
            for pair in self.iterate_pairs(list(self.counts)[:500] * 3, always_reset=True):
                self.take_step(pair)
        except Exception:
            return False
        return True

    def take_step(self, pair: int, is_enumerated: bool = False) -> Outcome:
        """Take the action of `pair`, and return the table's outcome that `step` gave."""
        result = self._stepper.step(self.mdp.named_actions.get_key(pair % self.mdp.n_actions))
        values = self._watcher.observation, result[1], result[2], result[3]
        observation, reward, terminated, truncated = (
            require_concrete(values) if is_enumerated else values
        )
        if pair not in self.counts:
            self.counts[pair] = _OutcomeCounts(list_outcomes(self.mdp.table, pair))
        try:
            outcome = self._get_state_index(observation), float(reward), bool(terminated)
        except ValueError as error:
            raise self.build_error(pair, str(error)) from None
        probabilities = self.counts[pair].probabilities
        if (expected := match_outcome(outcome, probabilities)) is None:
            actual, listed = self.format([outcome]), self.format(islice(probabilities, 6))
            raise self.build_error(pair, f"`step` gave {actual}, but `P` lists {listed}")
        self._state, self._terminated, self._truncated = expected[0], expected[2], bool(truncated)
        return expected

    def end_episode(self) -> None:
        """Make the next pair begin with a `reset`."""
        self._terminated = True

    def sample_step(self, pair: int) -> None:
        """Take the action of `pair`, and count its outcome."""
        outcome = self.take_step(pair)
        self.counts[pair].counts[outcome] += 1
        self.step_count += 1

    def list_reachable_pairs(self) -> list[int]:
        """Return the available pairs of the states that an episode can reach."""
        is_start = self._start_counts > 0 if self.mdp.start is None else self.mdp.start > 0
        table = self.mdp.table
        return np.flatnonzero(
            table.available & find_reachable_states(table, is_start)[:, None]
        ).tolist()

    def shuffle_pairs(self) -> list[int]:
        """Return the reachable pairs in random order."""
        generator = np.random.default_rng(int(self._draw_uniform() * 2**31))
        return generator.permutation(self.list_reachable_pairs()).tolist()

    def list_worst_pairs(self) -> list[int]:
        """Return the stochastic pairs whose frequencies fit the table worst."""
        exponents = {pair: exponent for pair, exponent, _ in self._iterate_worst_outcomes()}
        return sorted(exponents, key=exponents.__getitem__, reverse=True)[:RETESTED_PAIR_COUNT]

    def _iterate_worst_outcomes(self) -> Iterator[tuple[int, float, Outcome]]:
        for pair, counts in self.counts.items():
            if len(counts.probabilities) > 1:
                yield pair, *counts.find_worst_outcome()

    def check_frequencies(self) -> None:
        """Raise if the count of an outcome or of a start state is too improbable."""
        # A union bound over outcomes, both tails, and the sample sizes, which depend on the data.
        outcome_count = self.mdp.n_states + sum(len(x.probabilities) for x in self.counts.values())
        test_count = 2 * outcome_count * (self.step_count + 1)
        threshold = math.log(test_count / (FALSE_POSITIVE_PROBABILITY / 2))
        for pair, exponent, outcome in self._iterate_worst_outcomes():
            if exponent > threshold:
                counts, probability = (
                    self.counts[pair].counts,
                    self.counts[pair].probabilities[outcome],
                )
                raise self.build_error(
                    pair,
                    f"`step` gave {self.format([outcome])} in {counts[outcome]} of "
                    f"{counts.total()} samples, but `P` says {probability:.4g}",
                )
        if self.mdp.start is not None:
            exponents = _compute_chernoff_exponents(self._start_counts, self.mdp.start)
            if exponents[state := int(exponents.argmax())] > threshold:
                raise ValueError(
                    f"`reset` gave state {self.mdp.named_states.format_label(state)} in "
                    f"{self._start_counts[state]} of {self._start_counts.sum()} samples, but "
                    f"`initial_state_distrib` says {self.mdp.start[state]:.4g}."
                )

    def format(self, outcomes: Iterable[Outcome]) -> str:
        """Format `outcomes` with the model's state labels."""
        return format_outcomes(outcomes, self.mdp.named_states)

    def build_error(self, pair: int, cause: str) -> ValueError:
        """Return an error that names the state and the action of `pair`."""
        state, action = divmod(pair, self.mdp.n_actions)
        states, actions = self.mdp.named_states, self.mdp.named_actions
        return ValueError(
            f"In state {states.format_label(state)}, action {actions.format_label(action)}: "
            f"{cause}."
        )


class _ExactTest:
    """Compares the enumerated probabilities of `step` with the table.

    They are conditional on the env's hidden variables, such as a card that is already dealt, so
    one difference proves nothing. If the table is right, the ratio of an outcome's enumerated
    probability to the table's has mean 1. By Ville's inequality, the product of these ratios over
    repeated visits then exceeds c with probability at most 1 / c.
    """

    def __init__(self, sampler: _Sampler, can_set_state: bool, steps: int) -> None:
        self._probe, self._sampler, self._can_set_state = sampler.probe, sampler, can_set_state
        self._max_steps, self._max_enumerations = steps // 5, steps // STEPS_PER_ENUMERATION

    def run(self, pairs: list[int]) -> None:
        """Enumerate each of `pairs` once, and then repeat the pairs that differ most."""
        try:
            differences = sorted(self._find_differences(pairs), reverse=True)
            for _, pair, outcome in differences[:RETESTED_PAIR_COUNT]:
                self._check_outcome(pair, outcome)
        except ValueError:
            if self._probe.has_exact_snapshots():  # Otherwise the copy was in a wrong state.
                raise

    def _find_differences(self, pairs: list[int]) -> list[tuple[float, int, Outcome]]:
        """Return the evidence per sampled step, the pair and the outcome of each difference."""
        sampler, differences = self._sampler, []
        failure_count = 0
        for pair, probabilities in self._enumerate_pairs(pairs[: self._max_enumerations], False):
            if probabilities is None:
                failure_count += 1
                if failure_count == MAX_FAILED_ENUMERATIONS:
                    break
                continue
            counts = sampler.counts[pair]
            weight = 1 if self._can_set_state else counts.counts.total()
            differences += [
                (weight * math.log(probability / expected), pair, outcome)
                for outcome, probability in probabilities.items()
                if probability > (expected := counts.probabilities[outcome]) + SUM_TOLERANCE
            ]
        return differences

    def _check_outcome(self, pair: int, outcome: Outcome) -> None:
        expected = self._sampler.counts[pair].probabilities[outcome]
        threshold, ratio_product = RETESTED_PAIR_COUNT / (FALSE_POSITIVE_PROBABILITY / 2), 1.0
        for _, probabilities in islice(self._enumerate_pairs([pair], True), self._max_enumerations):
            probability = 0.0 if probabilities is None else probabilities.get(outcome, 0.0)
            ratio_product *= probability / expected
            if ratio_product < 1:
                return
            if ratio_product > threshold:
                raise self._sampler.build_error(
                    pair,
                    f"`step` gave {self._sampler.format([outcome])} with probability "
                    f"{probability:.6g}, but `P` says {expected:.6g}",
                )

    def _enumerate_pairs(
        self, pairs: list[int], repeats: bool
    ) -> Iterator[tuple[int, dict[Outcome, float] | None]]:
        """Yield a pair and its distribution at its first visit, or at every visit if `repeats`."""
        sampler, pending = self._sampler, set(pairs)
        if self._can_set_state:
            visits = sampler.iterate_pairs(cycle(pairs) if repeats else pairs, always_reset=True)
        else:
            visits = islice(sampler.iterate_episodes(), self._max_steps)
        for pair in visits:
            if pair not in pending:
                sampler.take_step(pair)
                continue
            probabilities = self._probe.enumerate_results(partial(sampler.take_step, pair, True))
            yield pair, probabilities
            if not repeats:
                pending.remove(pair)
            if not pending:
                return
            if probabilities is None or self._can_set_state:
                sampler.end_episode()
            else:
                sampler.take_step(pair)


def _compute_chernoff_exponents(counts: Indices, probabilities: Floats) -> Floats:
    """Return e for each count, such that a count this extreme has probability at most exp(−e)."""
    total, probabilities = counts.sum(), np.minimum(probabilities, 1 - 1e-12)
    return scipy.special.rel_entr(counts, total * probabilities) + scipy.special.rel_entr(
        total - counts, total * (1 - probabilities)
    )
