"""Assertions on enumerated distributions."""

from collections import defaultdict

import pytest

from gridworlds.table.probing.draws import enumerate_draws


def compute_distribution(function, **options):
    distribution = defaultdict(float)
    for probability, result in enumerate_draws(function, **options).outcomes:
        distribution[result] += probability
    return dict(distribution)


def assert_distribution(function, expected):
    actual = compute_distribution(function)
    for result in actual.keys() | expected.keys():
        assert actual.get(result, 0) == pytest.approx(expected.get(result, 0), abs=1e-12), result
    assert sum(actual.values()) == pytest.approx(1, abs=1e-13)


def create_uniform(results):
    results = list(results)
    return {result: results.count(result) / len(results) for result in results}
