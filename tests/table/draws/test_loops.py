"""Loops of draws are enumerated exactly, without exponential growth."""

import random
from itertools import combinations, permutations, product

import numpy as np
import pytest

from gridworlds.table.probing.draws import DrawError, enumerate_draws
from tests.table.draws.distributions import assert_distribution, create_uniform


def test_function_without_draws_is_called_once():
    calls = []
    enumeration = enumerate_draws(lambda: calls.append(1))
    assert (enumeration.outcomes, enumeration.draw_name, calls) == ([(1.0, None)], None, [1])


def test_rejection_loop_needs_linear_number_of_calls():
    calls = []

    def reset():
        calls.append(1)
        generator = np.random.default_rng()
        target = agent = generator.integers(0, 5, size=2)
        while np.array_equal(target, agent):
            target = generator.integers(0, 5, size=2)
        return tuple(agent), tuple(target)

    assert_distribution(reset, create_uniform(permutations(product(range(5), repeat=2), 2)))
    assert len(calls) < 4 * 600


@pytest.mark.parametrize(
    "draw_cell",
    [
        lambda: (random.randrange(4), random.randrange(4)),
        lambda: tuple(np.random.default_rng().integers(3, size=2)),
        lambda: divmod(int(random.random() * 9), 3),
        lambda: tuple(random.randrange(3) for _ in range(2)),
    ],
)
def test_consecutive_loops_with_many_rejected_values(draw_cell):
    free_cells = list(product([1, 2], [1, 2]))

    def sample_positions():
        cells = []
        for _ in range(2):
            while True:
                cell = draw_cell()
                if cell in free_cells and cell not in cells:
                    break
            cells.append(cell)
        return tuple(cells)

    assert_distribution(sample_positions, create_uniform(permutations(free_cells, 2)))


def test_loop_that_fills_set():
    def choose_cells():
        cells = set()
        while len(cells) < 3:
            cells.add(random.randrange(5))
        return tuple(sorted(cells))

    assert_distribution(choose_cells, create_uniform(combinations(range(5), 3)))


def test_loop_that_regenerates_whole_map():
    def generate_map():
        while sum(cells := tuple(random.random() < 0.5 for _ in range(3))) != 1:
            pass
        return cells

    assert_distribution(generate_map, create_uniform(set(permutations([True, False, False]))))


def test_recursive_retry():
    def roll_die():
        value = random.randrange(6)
        return value if value < 3 else roll_die()

    assert_distribution(roll_die, create_uniform(range(3)))


@pytest.mark.parametrize("attempt_count", [1, 2, 3, 10, 100])
def test_loop_with_maximum_attempts(attempt_count):
    def find_cell():
        for _ in range(attempt_count):
            if (cell := random.randrange(9)) < 2:
                return cell
        return None

    failure = (7 / 9) ** attempt_count
    assert_distribution(find_cell, {None: failure, 0: (1 - failure) / 2, 1: (1 - failure) / 2})


def test_negligible_failure_after_last_attempt_is_truncated():
    def find_cell():
        for _ in range(101):
            if (cell := random.randrange(8)) < 2:
                return cell
        raise RecursionError

    assert_distribution(find_cell, create_uniform(range(2)))


def test_attempt_count_in_result_is_not_merged():
    def count_failures():
        count = 0
        while random.random() < 0.6:
            count += 1
        return count

    assert_distribution(count_failures, {k: 0.4 * 0.6**k for k in range(100)})
    assert 0 < enumerate_draws(count_failures).truncated_probability < 1e-12


@pytest.mark.parametrize("seed", range(40))
def test_bounded_loops_match_brute_force(seed):
    """A random automaton reads up to five draws, so most of its repeated points are not retries."""
    generator = random.Random(seed)
    transitions = [[generator.randrange(5) for _ in range(3)] for _ in range(3)]
    outputs = [generator.randrange(2) for _ in range(5)]

    def run_automaton(draw):
        state = 0
        for _ in range(5):
            state = transitions[state][draw()]
            if state >= 3:
                break
        return outputs[state]

    sequences = product(range(3), repeat=5)
    expected = create_uniform(run_automaton(iter(each).__next__) for each in sequences)
    assert_distribution(lambda: run_automaton(lambda: random.randrange(3)), expected)


@pytest.mark.parametrize("seed", range(20))
def test_unbounded_loops_match_absorption_probabilities(seed):
    generator = random.Random(seed)
    transitions = [[generator.randrange(3, 5), *generator.choices(range(5), k=2)] for _ in range(3)]

    def run_automaton():
        state = 0
        while state < 3:
            state = transitions[state][random.randrange(3)]
        return state

    matrix = np.array([np.bincount(row, minlength=5) / 3 for row in transitions])
    absorption = np.linalg.solve(np.eye(3) - matrix[:, :3], matrix[:, 3:])[0]
    assert_distribution(run_automaton, {3: absorption[0], 4: absorption[1]})


def test_infinite_loop_raises():
    def loop_forever():
        while random.randrange(2) < 2:
            pass

    with pytest.raises(DrawError, match=r"random\.randrange"):
        enumerate_draws(loop_forever)


def test_function_with_persistent_state_raises():
    sizes = iter(range(2, 100))
    with pytest.raises(DrawError, match="different draws"):
        enumerate_draws(lambda: random.randrange(next(sizes)))
