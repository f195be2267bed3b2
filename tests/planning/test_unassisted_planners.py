"""A textbook planner converges by its own algorithm, or `finished_by` names the fallback."""

import sys

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.solvers.bellman import BellmanOperator
from benchmarks import families
from gridworlds.env.registration import WORLDS
from tests.bounds.test_hard_tables import make_terminal_transition, make_transition
from tests.planning.planners import PLANNERS

TEXTBOOK = {name: planner for name, planner in PLANNERS.items() if name != "solve"}
every_textbook_planner = pytest.mark.parametrize("planner", TEXTBOOK.values(), ids=TEXTBOOK)
WORLD_IDS = [name for name in WORLDS if not name.startswith("Custom")]

# At gamma = 1/2 the optimum is (8, 8, 4), by actions (0, 1, 0).
SMALL_TABLE = [
    [make_transition(0, 4), make_terminal_transition(5)],
    [make_terminal_transition(1), [(0.5, 0, 4, False), (0.5, 2, 6, False)]],
    [make_transition(1, 0), make_terminal_transition(2)],
]


def record_iterates(planner, count, **options):
    history = planner(SMALL_TABLE, 0.5, max_iter=count, history=True, **options).history
    return [step.values.tolist() for step in history]


@pytest.mark.usefixtures("route")
def test_iterates_match_precomputed_sweeps():
    expected = [[5, 5, 2], [6.5, 6.75, 2.5], [7.25, 7.25, 3.375]]
    assert record_iterates(agents.value_iteration, 3) == expected
    assert record_iterates(agents.q_value_iteration, 3) == expected
    assert record_iterates(agents.modified_policy_iteration, 3, sweeps=1) == expected
    assert record_iterates(agents.value_iteration, 2, in_place=True) == [
        [5, 6.25, 3.125],
        [6.5, 7.40625, 3.703125],
    ]
    assert record_iterates(agents.modified_policy_iteration, 2, sweeps=2) == [
        [5, 6.75, 2],
        [7.25, 7.46875, 3.375],
    ]
    np.testing.assert_allclose(
        record_iterates(agents.policy_iteration, 5), [[5, 6.75, 2], [8, 8, 4]]
    )
    # State 0 is updated first, which raises its own and state 1's priority above state 2's.
    assert record_iterates(agents.prioritized_sweeping, 1) == [[5, 6.25, 3.125]]
    rows = agents.policy_evaluation(
        SMALL_TABLE, [0, 1, 0], 0.5, method="sweeps", history=True, in_place=True
    )
    assert rows[:2].tolist() == [[4, 6, 3], [6, 7.25, 3.625]]
    assert rows[:2].initial_values.tolist() == [0, 0, 0]
    assert rows[1:].initial_values is None


def test_prioritized_sweeping_propagates_against_state_order():
    corridor = [[make_transition(state + 1)] for state in range(29)] + [
        [make_terminal_transition(1)]
    ]
    first = agents.prioritized_sweeping(corridor, 0.9, max_iter=1)
    np.testing.assert_allclose(first.values, 0.9 ** np.arange(29, -1, -1))


@pytest.mark.parametrize("world", WORLD_IDS)
def test_each_planner_converges_unassisted_to_the_policy_of_solve(world):
    mdp = agents.MDP.from_env(gym.make(world))
    best = agents.solve(mdp)
    for planner in TEXTBOOK.values():
        solution = planner(mdp, finish=False, history=mdp.n_states < 100)
        assert solution.finished_by == solution.method
        np.testing.assert_allclose(solution.values, best.values, rtol=2e-8, atol=2e-8)
        assert np.array_equal(solution.policy, best.policy)
        assert np.array_equal(solution.optimal_actions, best.optimal_actions)
        for last in solution.history[-1:]:
            assert np.array_equal(solution.values, last.values)


def inject_wrong_discount(monkeypatch):
    initialize = BellmanOperator.__init__
    monkeypatch.setattr(
        BellmanOperator, "__init__", lambda self, mdp, gamma: initialize(self, mdp, gamma * 0.9)
    )


def inject_min_for_max(monkeypatch):
    best, max_and_greedy = BellmanOperator.max_over_actions, BellmanOperator.compute_max_and_greedy
    monkeypatch.setattr(
        BellmanOperator, "max_over_actions", lambda self, q: -best(self, -np.asarray(q))
    )
    monkeypatch.setattr(
        BellmanOperator,
        "compute_max_and_greedy",
        lambda self, q, *rest: (
            -best(self, -np.asarray(q)),
            max_and_greedy(self, -np.asarray(q), *rest)[1],
        ),
    )


def inject_skipped_update(monkeypatch):
    monkeypatch.setattr(
        BellmanOperator, "compute_q_values", lambda self, values: 0 * self.model.rewards
    )


@pytest.mark.parametrize(
    "fault", [inject_wrong_discount, inject_min_for_max, inject_skipped_update]
)
@pytest.mark.parametrize(
    "method",
    ["value_iteration", "q_value_iteration", "policy_iteration", "modified_policy_iteration"],
)
def test_faulty_algorithm_raises_or_reports_finished_by_solve(method, fault, monkeypatch):
    fault(monkeypatch)
    planner = getattr(agents, method)
    with pytest.raises(agents.ConvergenceError, match=rf"^{method} .* the optimum is"):
        planner(SMALL_TABLE, 0.5, finish=False)
    solution = planner(SMALL_TABLE, 0.5)
    assert solution.values == pytest.approx([8, 8, 4])
    assert solution.finished_by == "solve"
    assert "finished by solve" in repr(solution)


def test_wrong_fixed_point_is_reported_in_finished_by():
    solution = agents.value_iteration(
        [[make_transition(0), make_transition(1, 2)], [make_terminal_transition(-1), []]],
        history=True,
    )
    assert (solution.history[-1].values[0], solution.values[0]) == pytest.approx((2, 1))
    assert solution.finished_by == "exact_finish"


def test_convergence_error_names_the_function_and_the_cause():
    loop = [[make_transition(1, 0.1)], [make_transition(0, 0.7)]]
    with pytest.raises(agents.ConvergenceError, match=r"^policy_evaluation .*finer than floating"):
        agents.policy_evaluation(loop, [0, 0], 0.9, tol=1e-30)
    with pytest.raises(agents.ConvergenceError, match=r"^backward_induction .*rounding over"):
        agents.backward_induction(loop, 100, tol=1e-16)


def test_modified_policy_iteration_extrapolates_a_constant_error():
    mdp = agents.MDP.from_arrays(*families.build_random_sparse(200, 4, 5))
    solution = agents.modified_policy_iteration(mdp, 0.9999, finish=False)
    assert solution.iterations < 15
    np.testing.assert_allclose(solution.values, agents.solve(mdp, 0.9999).values, rtol=1e-8)


def test_oversized_history_is_rejected_early(monkeypatch):
    for module in ("core.validation", "planning.support.recorder"):
        monkeypatch.setattr(f"agents.{module}.MAX_STORED_BYTES", 16 * 10_000 * 100)
    recorded, record = [], BellmanOperator.compute_greedy
    monkeypatch.setattr(
        BellmanOperator,
        "compute_greedy",
        lambda *arguments: recorded.append(1) or record(*arguments),
    )
    with pytest.raises(ValueError, match=r"history of about .* GB.*max_iter=100"):
        agents.value_iteration(gym.make("Forest-v0", n_states=10_000), 0.99, history=True)
    assert len(recorded) < 10


def test_policy_iteration_history_size_is_estimated_from_action_changes(monkeypatch):
    for module in ("planning.support.recorder", "core.validation"):
        monkeypatch.setattr(f"agents.{module}.MAX_STORED_BYTES", 16 * 10_000 * 40)
    evaluations, evaluate = [], sys.modules["agents.planning.policy_iteration"].evaluate_policy
    monkeypatch.setattr(
        sys.modules["agents.planning.policy_iteration"],
        "evaluate_policy",
        lambda *arguments, **options: evaluations.append(1) or evaluate(*arguments, **options),
    )
    # The goal's reward propagates by one state in each iteration.
    corridor = gym.make("CustomGrid-v0", desc=["S" + "." * 9998 + "G"])
    with pytest.raises(ValueError, match="a history of about"):
        agents.policy_iteration(corridor, 0.9999, history=True, initial_policy=[0] * 10_000)
    assert len(evaluations) < 10
    fast_mixing = agents.MDP.from_arrays(*families.build_random_sparse(10_000, 4, 3))
    assert len(agents.policy_iteration(fast_mixing, 0.99, history=True).history) > 3
