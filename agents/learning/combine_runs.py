"""Combine separately trained results into one result with several runs."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from agents.core.mdp import Indices
from agents.learning.learned import Learned
from agents.learning.runtime.training_data import RUN_AXIS, TrainingData, concatenate_estimates


def combine_runs(results: Iterable[Learned]) -> Learned:
    """Combine results as independent runs, so that curves are drawn as a mean with a band.

    Runs of different lengths keep the checkpoints that all of them have, and the episodes up to
    the last of those.

    Args:
        results: Results of `RecordLearning.get_result` or of a learner, from the same env.

    Returns:
        A result whose curves have a first axis of runs. Its other fields are the first run's.

    Raises:
        ValueError: The results differ in their states, actions, discount, horizon or recorded
            tables, or have no checkpoint in common after episode 0.

    Examples:
        >>> import gymnasium as gym, agents
        >>> env = gym.make("FrozenLake-v1")
        >>> results = [agents.sarsa(env, 20, seed=seed) for seed in range(3)]
        >>> agents.combine_runs(results).curves.returns.shape
        (3, 20)
    """
    results = list(results) if isinstance(results, Iterable) else [results]
    if not results or not all(isinstance(result, Learned) for result in results):
        raise ValueError(
            "results must be a non-empty list of learners' results, such as "
            "[env.get_result() for env in recorded_envs]"
        )
    parts = [result._data for result in results]
    if all(part.problem.is_open for part in parts):
        keys = list(dict.fromkeys(key for part in parts for key in part.problem.states.keys))
        parts = [part.index_by_keys(keys) for part in parts]
    expected = _list_settings(parts[0])
    for index, part in enumerate(parts):
        for name, value in _list_settings(part).items():
            if value != expected[name]:
                raise ValueError(
                    f"results[{index}] has {name} {value!r:.60}, but results[0] has "
                    f"{expected[name]!r:.60}. To compare them, pass both to plot_convergence."
                )
    checkpoints = reduce(np.intersect1d, (part.checkpoints for part in parts))
    if not checkpoints.any():
        raise ValueError(
            "The results have no checkpoint in common after episode 0. Record each with the same "
            "checkpoint_interval, or pass each learner the same episodes and checkpoints."
        )
    parts = [_select_checkpoints(part, checkpoints) for part in parts]
    data = replace(
        parts[0],
        runs=sum(len(part.returns) for part in parts),
        seconds=sum(part.seconds for part in parts),
        returns=np.concatenate([part.returns for part in parts]),
        steps=np.concatenate([part.steps for part in parts]),
        first_actions=np.concatenate([part.first_actions for part in parts]),
        estimates=concatenate_estimates([part.estimates for part in parts], RUN_AXIS),
        models=[run for part in parts for run in part.models],
    )
    return Learned(results[0].method, sum(result.seconds for result in results), data)


def _list_settings(data: TrainingData) -> dict[str, object]:
    """Return what must be equal in all runs, by the name that an error message shows."""
    return {
        "the states": tuple(data.problem.states.labels),
        "the actions": tuple(data.problem.actions.labels),
        "gamma": data.gamma,
        "the horizon": data.horizon,
        "the tables": [
            name for name, array in data.estimates._asdict().items() if array is not None
        ],
    }


def _select_checkpoints(data: TrainingData, checkpoints: Indices) -> TrainingData:
    indices, episode_count = np.searchsorted(data.checkpoints, checkpoints), checkpoints[-1]
    steps = data.steps[:, :episode_count]
    return replace(
        data,
        seconds=data.seconds * steps.sum() / data.steps.sum(),
        returns=data.returns[:, :episode_count],
        steps=steps,
        first_actions=data.first_actions[:, :episode_count],
        checkpoints=checkpoints,
        estimates=data.estimates.apply(lambda array: array[:, indices]),
        models=[[run[index] for index in indices] for run in data.models],
    )
