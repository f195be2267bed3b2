"""Arguments, histories and the `Solution`."""

import copy
import dataclasses
import math
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import agents
import gridworlds  # noqa: F401
from tests.planning.planners import PLANNERS, every_planner

TEXTBOOK = {name: planner for name, planner in PLANNERS.items() if name != "solve"}
CORRIDOR = [[[(1.0, s - 1, 1.0, False)] if s else [(1.0, 0, 1.0, True)]] for s in range(3)]


@pytest.fixture
def lake():
    return gym.make("FrozenLakeClassic-v0")


@every_planner
@pytest.mark.parametrize("gamma", [-0.1, 1.5, math.nan, "0.9", True])
def test_invalid_gamma_raises(planner, gamma):
    with pytest.raises(ValueError, match="gamma"):
        planner(CORRIDOR, gamma=gamma)


@pytest.mark.parametrize(
    "arguments",
    [
        {"tol": 0},
        {"tol": math.nan},
        {"max_iter": -1},
        {"max_iter": 2.5},
        {"sweeps": 0},
        {"initial_values": [0, 0]},
        {"initial_values": [0, math.nan, 0]},
    ],
)
def test_invalid_argument_is_named_in_the_error(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        agents.modified_policy_iteration(CORRIDOR, **arguments)


def test_oversized_result_raises_with_its_size(lake):
    with pytest.raises(ValueError, match=r"9\.6 GB.*limit is 4 GB"):
        agents.backward_induction(lake, horizon=10**7)
    large_lake = gym.make("FrozenLakeRandom-v0", size=60, map_seed=0)
    assert agents.value_iteration(large_lake, 0.9, max_iter=10**9, history=True).converged
    with pytest.raises(ValueError, match="needs horizon"):
        agents.backward_induction(large_lake)


@pytest.mark.parametrize("planner", TEXTBOOK.values(), ids=TEXTBOOK)
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_max_iter_sets_the_iteration_count(planner, gamma):
    lake = gym.make("FrozenLake8x8-v1")
    if planner is agents.policy_iteration:  # Its default initial policy is almost optimal.
        planner = partial(planner, initial_policy=[0] * 64)
    solution = planner(lake, gamma, max_iter=2, history=True)
    assert (solution.iterations, len(solution.history), solution.converged) == (2, 2, False)
    assert np.array_equal(solution.values, solution.history[-1].values)
    assert planner(lake, gamma, max_iter=10_000).converged


def test_history_records_each_sweep():
    def record_sweeps(**options):
        history = agents.value_iteration(CORRIDOR, history=True, **options).history
        return [(step.values.tolist(), step.residual) for step in history]

    assert record_sweeps() == [([1, 1, 1], 1), ([1, 2, 2], 1), ([1, 2, 3], 1), ([1, 2, 3], 0)]
    assert record_sweeps(in_place=True) == [([1, 2, 3], 3), ([1, 2, 3], 0)]
    assert record_sweeps(initial_values=[5, 5, 5])[0] == ([1, 6, 6], 4)
    iterates = agents.policy_evaluation(CORRIDOR, [0, 0, 0], method="sweeps", history=True)
    assert iterates.tolist() == [[1, 1, 1], [1, 2, 2], [1, 2, 3], [1, 2, 3]]


def test_optimal_initial_values_take_one_iteration(lake):
    best = agents.policy_iteration(lake, 0.99)
    assert agents.q_value_iteration(lake, 0.99, initial_values=best.q).iterations == 1
    assert agents.policy_iteration(lake, 0.99, initial_policy=best).iterations == 1


@pytest.mark.parametrize("planner", [agents.policy_iteration, agents.modified_policy_iteration])
def test_initial_policy_may_be_stochastic(planner, lake):
    solution = planner(lake, 0.99, initial_policy=np.full((16, 4), 0.25), history=True)
    assert solution.history[0].values[0] == pytest.approx(0.012, abs=1e-3)
    assert solution.values[0] == pytest.approx(0.542026, abs=1e-6)


def test_horizon_truncates_policy_evaluation():
    assert agents.policy_evaluation(CORRIDOR, [0, 0, 0], horizon=2).tolist() == [1, 2, 2]


@every_planner
def test_state_and_action_labels_are_preserved(planner):
    P = {
        (0, "dry"): {"wait": [(1.0, (0, "dry"), 0, False)], "go": [(1.0, "home", 1, False)]},
        "home": {"sleep": [(1.0, "bed", 2, True)]},
    }
    original = copy.deepcopy(P)
    solution = planner(P)
    assert (solution((0, "dry")), solution("home")) == ("go", "sleep")
    assert dict(zip(solution.states, solution.values, strict=True))["home"] == 2
    assert np.isneginf(solution.q[list(solution.states).index("bed")]).all()
    assert original == P
    with pytest.raises(ValueError, match="'attic' is not a state"):
        solution("attic")


@every_planner
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_pymdptoolbox_forest_values(planner, form):
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1.0, 0, 0]] * 3
    forest = agents.MDP.from_arrays([form(wait), form(cut)], [[0, 0], [0, 1], [4, 2]])
    assert planner(forest, 0.9).values == pytest.approx([26.244, 29.484, 33.484])


def test_missing_row_does_not_renumber_states():
    env = gym.make("RussellNorvigGridworld-v0")
    expected = agents.solve(env)
    del env.unwrapped.P[5]
    assert agents.solve(env).values == pytest.approx(expected.values)


def test_env_actions_are_integers_even_if_named():
    assert agents.solve(gym.make("JacksCarRental-v0"), 0.9)(20 * 21) == 10
    student = gym.make("StudentDilemma-v0")
    policy = {"leisure": "quit", "class1": "facebook", "class2": "sleep", "class3": "pub"}
    assert agents.policy_evaluation(student, policy, 0.95)[1] == pytest.approx(20.306732)


def test_solution_is_frozen_callable_and_printable(lake):
    solution = agents.value_iteration(lake, 0.99)
    assert solution(np.array(1)) == solution(np.int64(1)) == 3
    assert type(solution(1)) is int
    assert "value_iteration at gamma=0.99: converged" in repr(solution)
    assert "0.542026" in repr(solution)
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.values = None
