"""Each peer's planner, with its model built beforehand, as a call that returns the values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import agents

ACCURACY = 1e-6

type Planner = Callable[[], Any]


def _convert_to_absorbing_form(mdp: agents.MDP) -> tuple[sparse.csr_array, Any, Any]:
    """The available pairs' transitions, rewards and states; endings lead to one more state."""
    pairs = np.flatnonzero(mdp.rewards > -np.inf)
    transitions, rewards = mdp.transitions[pairs], mdp.rewards.ravel()[pairs]
    states = pairs // mdp.n_actions
    if mdp.termination_probabilities.any():
        ending = sparse.csr_array(mdp.termination_probabilities.reshape(-1, 1)[pairs])
        transitions = sparse.block_array(
            [[transitions, ending], [None, sparse.eye_array(1)]], format="csr"
        )
        rewards, states = np.append(rewards, 0), np.append(states, mdp.n_states)
    transitions.sum_duplicates()
    transitions.eliminate_zeros()
    return transitions, rewards, states


def build_quantecon_arguments(mdp: agents.MDP, gamma: float) -> tuple[Any, ...]:
    """Return `DiscreteDP`'s arguments. The matrix is dense if half full, as that is faster."""
    transitions, rewards, states = _convert_to_absorbing_form(mdp)
    actions = np.arange(len(states)) - np.searchsorted(states, states)
    is_dense = 2 * transitions.nnz > np.prod(transitions.shape)
    matrix = transitions.toarray() if is_dense else sparse.csr_matrix(transitions)
    return rewards, matrix, gamma, states, actions


def create_quantecon_problem(arguments: tuple[Any, ...]) -> Any:
    from quantecon.markov import DiscreteDP

    return DiscreteDP(*arguments)


def build_quantecon_problem(mdp: agents.MDP, gamma: float) -> Any:
    return create_quantecon_problem(build_quantecon_arguments(mdp, gamma))


def solve_with_quantecon(problem: Any, method: str) -> np.ndarray:
    # Its policy iteration can cycle on ties, so it needs a low limit.
    max_iter = 50 if method == "policy_iteration" else 10**6
    return problem.solve(method, epsilon=ACCURACY, max_iter=max_iter).v


def prepare_quantecon(
    mdp: agents.MDP, gamma: float, method: str = "modified_policy_iteration"
) -> Planner:
    problem = build_quantecon_problem(mdp, gamma)
    return lambda: solve_with_quantecon(problem, method)[: mdp.n_states]


def can_factorize(mdp: agents.MDP) -> bool:
    """False where one sparse factoring would take QuantEcon many seconds."""
    graph = mdp.build_policy_chain(mdp.rewards.argmax(axis=1)).transitions
    distance = sparse.csgraph.shortest_path(graph, directed=False, unweighted=True, indices=0)
    widest = np.bincount(distance[np.isfinite(distance)].astype(int)).max()
    return bool(widest < 1000 or np.bincount(graph.indices).max() > mdp.n_states / 2)


def prepare_quantecon_methods(
    mdp: agents.MDP, gamma: float, may_factorize: bool = True
) -> dict[str, Planner]:
    peer_calls = {"QuantEcon's MPI": prepare_quantecon(mdp, gamma)}
    if may_factorize and can_factorize(mdp):
        peer_calls["its PI"] = prepare_quantecon(mdp, gamma, "policy_iteration")
    return peer_calls


def prepare_mdpsolver(mdp: agents.MDP, gamma: float) -> Planner:
    """Return a single-use call: a second one would start from the first one's result."""
    from mdpsolver import model

    transitions, rewards, states = _convert_to_absorbing_form(mdp)
    first = np.searchsorted(states, np.arange(transitions.shape[1] + 1)).tolist()

    def group_items(items: list[Any], offsets: list[int]) -> list[Any]:
        return [items[offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)]

    problem = model()
    problem.mdp(
        discount=gamma,
        rewards=group_items(rewards.tolist(), first),
        tranMatProbs=group_items(
            group_items(transitions.data.tolist(), transitions.indptr.tolist()), first
        ),
        tranMatColumns=group_items(
            group_items(transitions.indices.tolist(), transitions.indptr.tolist()), first
        ),
    )

    def solve() -> Any:
        problem.solve(tolerance=ACCURACY)
        return np.array(problem.getValueVector())[: mdp.n_states]

    return solve


def prepare_storm(mdp: agents.MDP, query: str, goal: Any, costs: Any) -> Planner:
    """Solve in sound mode for the probability of reaching `goal`, or the `costs` until then."""
    import stormpy
    from stormpy import datastructures, environments, models

    table = mdp.table
    pairs = np.flatnonzero(mdp.available)
    transitions = sparse.csr_array((table.probability, table.next_state, table.offsets))[pairs]
    transitions.sum_duplicates()
    transitions = transitions.tocoo()
    builder = datastructures.SparseMatrixBuilder[float](
        rows=transitions.shape[0],
        columns=mdp.n_states,
        entries=transitions.nnz,
        has_custom_row_grouping=True,
        row_groups=mdp.n_states,
    )
    groups = pairs.searchsorted(np.arange(mdp.n_states) * mdp.n_actions).tolist()
    builder.add_next_values(
        transitions.row.tolist(), transitions.col.tolist(), transitions.data.tolist(), groups
    )
    labels = models.StateLabeling(mdp.n_states)
    for name, states in (("init", 0), ("goal", goal)):
        labels.add_label(name)
        for state in np.ravel(states).tolist():
            labels.add_label_to_state(name, state)
    steps = models.SparseRewardModel(optional_state_action_reward_vector=costs[pairs].tolist())
    model = models.SparseMdp(
        models.SparseModelComponents(
            transition_matrix=builder.build(), state_labeling=labels, reward_models={"": steps}
        )
    )
    (formula,) = stormpy.parse_properties(f'{query}=? [F "goal"]')
    environment = environments.sound()
    # Its precision is relative.
    precision = ACCURACY / max(1, np.abs(agents.solve(mdp, 1).values).max())
    environment.solver().min_max().precision = stormpy.Rational(precision)

    def solve() -> Any:
        values = np.array(
            stormpy.model_checking(model, formula, environment=environment).get_value_vector()
        )
        values[goal] = 0
        return -values if query == "Rmin" else values

    return solve


def prepare_bettermdptools(P: Any, gamma: float) -> Planner:
    from bettermdptools.algorithms.planner import Planner as Theirs

    options = {"n_iters": 3000, "theta": ACCURACY * (1 - gamma), "dtype": np.float64}
    return lambda: Theirs(P).value_iteration_vectorized(gamma, **options)[0]
