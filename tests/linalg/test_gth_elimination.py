"""GTH elimination in each number type, against a dense solve and a closed form."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from agents.linalg.gth_elimination import Edges, WorkBudget, WorkLimitError, solve_by_elimination


def convert(array, number_type):
    if number_type is np.longdouble:
        return array.astype(number_type)
    return np.vectorize(number_type, otypes=[object])(array.astype(float))


@pytest.mark.parametrize("number_type", [np.longdouble, Fraction, Decimal])
@pytest.mark.parametrize("seed", range(3))
def test_values_match_a_dense_solve(seed, number_type):
    random, n = np.random.default_rng(seed), 20
    sources, targets = np.arange(n).repeat(3), random.integers(n, size=3 * n)
    probabilities, rewards = random.dirichlet(np.ones(4), n), random.normal(size=(n, 2))
    matrix = np.eye(n)
    np.subtract.at(matrix, (sources, targets), probabilities[:, :3].ravel())
    edges = Edges(sources, targets, convert(probabilities[:, :3].ravel(), number_type))
    inputs = (convert(array, number_type) for array in (probabilities[:, 3], rewards))
    values, _ = solve_by_elimination(edges, *inputs, WorkBudget(np.inf))
    np.testing.assert_allclose(values.astype(float), np.linalg.solve(matrix, rewards), atol=1e-10)


def test_fractions_give_the_exact_waiting_time_for_a_run_of_heads():
    n, half = 200, Fraction(1, 2)
    sources = np.append(np.arange(n), np.arange(n - 1))
    edges = Edges(sources, np.append(np.zeros(n, int), np.arange(1, n)), np.full(2 * n - 1, half))
    inputs = edges, np.array([Fraction(0)] * (n - 1) + [half]), np.full((n, 1), Fraction(1))
    assert solve_by_elimination(*inputs, WorkBudget(np.inf))[0][0, 0] == 2 ** (n + 1) - 2
    with pytest.raises(WorkLimitError):
        solve_by_elimination(*inputs, WorkBudget(100))
