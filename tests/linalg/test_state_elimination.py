"""State elimination and `LinearSystem`, against a dense solve."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

from agents.jit.compiler import force_mode
from agents.linalg.linear_system import LinearSystem
from agents.linalg.state_elimination import StateElimination
from benchmarks import families


def make_chain_with_duplicates(n):
    """Unsorted rows, in which a target may occur twice or be the state itself."""
    random = np.random.default_rng(0)
    targets = (np.arange(n)[:, None] + random.integers(-3, 4, (n, 3)) * 5) % n
    return sparse.csr_array((np.full(3 * n, 0.33), targets.ravel(), 3 * np.arange(n + 1)))


CHAINS = {
    "lake": lambda: 0.999 * families.shuffle_states(families.build_absorbing_lake(30))[0][1],
    "hub": lambda: 0.99 * families.build_forest(900)[0][0],
    "random": lambda: 0.95 * families.build_random_sparse(700, 1, 3)[0][0],
    "small diameter": lambda: 0.95 * families.build_random_sparse(300, 1, 12)[0][0],
    "transposed": lambda: (0.99 * families.build_tandem_queues(25)[0][0]).T.tocsr(),
    "duplicates": lambda: make_chain_with_duplicates(800),
    "no transitions": lambda: sparse.csr_array((300, 300)),
}


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("name", CHAINS)
def test_solution_matches_a_dense_solve(name, transpose):
    transitions = CHAINS[name]()
    n, elimination = transitions.shape[0], StateElimination(transitions)
    assert elimination.core.shape[0] < n / 2 or name in ("random", "small diameter")
    b = np.random.default_rng(1).normal(size=n)
    matrix = np.eye(n) - transitions.toarray()
    result = elimination.solve(LinearSystem(elimination.core, n).solve, b, transpose)
    np.testing.assert_allclose(
        result, np.linalg.solve(matrix.T if transpose else matrix, b), atol=1e-8
    )


def test_tiny_values_keep_their_relative_accuracy():
    n = 400
    order = np.random.default_rng(0).permutation(n)
    transitions = sparse.csr_array((np.full(n - 1, 0.25), (order[1:], order[:-1])), (n, n))
    elimination = StateElimination(transitions)
    result = elimination.solve(LinearSystem(elimination.core, n).solve, np.eye(n)[order[0]], False)
    np.testing.assert_allclose(result[order], 0.25 ** np.arange(n), rtol=1e-11)


@pytest.mark.parametrize("transpose", [False, True])
def test_hub_states_cause_no_fill_in(transpose, route, monkeypatch):
    """A permuted ring in which each state also has a transition to one of three hubs."""
    n, random, sizes = 6000, np.random.default_rng(0), []
    ring = random.permutation(n)
    targets = np.concatenate([np.roll(ring, 1), np.roll(ring, -1), random.integers(3, size=n)])
    coordinates = np.array([np.tile(ring, 3), targets], np.int32)
    transitions = sparse.csr_array((np.full(3 * n, 0.33), coordinates), (n, n))

    def record_factor_size(*arguments, **options):
        factors = splu(*arguments, **options)
        sizes.append(factors.nnz)
        return factors

    monkeypatch.setattr("scipy.sparse.linalg.splu", record_factor_size)
    b = random.normal(size=n)
    x = LinearSystem(transitions).solve(b, transpose)
    np.testing.assert_allclose(x, b + (transitions.T if transpose else transitions) @ x, atol=1e-9)
    assert sum(sizes) < 20 * n


def test_iterative_solve_is_exact_in_a_terminal_state():
    transitions, b = 0.9 * families.build_random_sparse(2000, 1, 5)[0][0], np.full(2000, 1e50)
    transitions.data[: transitions.indptr[1]], b[0] = 0, 0
    with force_mode("never"):
        system = LinearSystem(transitions)
    assert system.is_iterative
    assert system.solve(b)[0] == 0


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("steps", [(-1, 0, 1), (1,), (-1, -1), (0,)])
def test_banded_system_and_its_transpose_are_solved(steps, transpose):
    n, random = 300, np.random.default_rng(0)
    targets = (np.arange(n)[:, None] + steps).clip(0, n - 1)
    probabilities = 0.99 * random.dirichlet(np.ones(len(steps)), n)
    transitions = sparse.csr_array(
        (probabilities.ravel(), targets.ravel(), len(steps) * np.arange(n + 1)), (n, n)
    )
    b = random.normal(size=n)
    x = LinearSystem(transitions).solve(b, transpose)
    np.testing.assert_allclose(x, b + (transitions.T if transpose else transitions) @ x, atol=1e-11)
