"""Each supported draw has the distribution that its library documents."""

import bisect
import math
import random
from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text.utils import categorical_sample
from scipy import stats

from gridworlds.table.probing.draws import (
    DrawError,
    create_stand_in,
    enumerate_draws,
    intercept_draws,
    isolate_global_generators,
    require_concrete,
)
from tests.table.draws.distributions import (
    assert_distribution,
    compute_distribution,
    create_uniform,
)

RNG = create_stand_in(np.random.default_rng())
LEGACY = create_stand_in(np.random.RandomState())
WEIGHTS = [0.1, 0.0, 0.6, 0.3]
WEIGHTED = {0: 0.1, 2: 0.6, 3: 0.3}


@pytest.fixture(autouse=True)
def intercept():
    with intercept_draws():
        yield


def create_bernoulli(probability):
    return {True: probability, False: 1 - probability}


def create_pmf(distribution):
    return dict(enumerate(distribution.pmf(range(200))))


def choose_by_thresholds():
    value = RNG.random()
    if value < 0.1:
        return 0
    return 2 if value <= 0.7 else 3


def choose_by_subtraction():
    value = random.random()
    for index, weight in enumerate(WEIGHTS):
        value -= weight
        if value < 0:
            return index
    raise AssertionError("rounding error became a path")


def shuffle_copy(shuffle, items):
    items = items.copy()
    shuffle(items)
    return tuple(items)


CASES = {
    "threshold": (lambda: RNG.random() < 0.2, create_bernoulli(0.2)),
    "reflected": (lambda: np.float64(0.2) > LEGACY.rand(), create_bernoulli(0.2)),
    "elif": (choose_by_thresholds, WEIGHTED),
    "subtraction": (choose_by_subtraction, WEIGHTED),
    "negative scale": (lambda: 1 - 2 * RNG.uniform(-1, 3) >= 1, create_bernoulli(0.25)),
    "int": (lambda: int(random.random() * 3), create_uniform(range(3))),
    "int of negative": (lambda: int(random.uniform(-2, 2)), create_uniform([-1, 0, 0, 1])),
    "round": (lambda: round(RNG.uniform(0, 2)), create_uniform([0, 1, 1, 2])),
    "np.round": (lambda: np.round(RNG.uniform(0, 2)), create_uniform([0, 1, 1, 2])),
    "np.floor": (lambda: np.floor(RNG.random() * 2), create_uniform([0, 1])),
    "floor division": (lambda: RNG.random() // 0.25, create_uniform(range(4))),
    "abs": (lambda: abs(RNG.uniform(-1, 3)) < 0.5, create_bernoulli(0.25)),
    "categorical_sample": (lambda: categorical_sample(WEIGHTS, RNG), WEIGHTED),
    "searchsorted": (lambda: np.searchsorted(np.cumsum(WEIGHTS), RNG.random()), WEIGHTED),
    "bisect": (lambda: bisect.bisect(np.cumsum(WEIGHTS).tolist(), random.random()), WEIGHTED),
    "array": (lambda: (RNG.random(3) < 0.3).sum(), create_pmf(stats.binom(3, 0.3))),
    "normal": (lambda: RNG.normal(1, 2) > 2, create_bernoulli(stats.norm(1, 2).sf(2))),
    "rounded normal": (
        lambda: round(random.gauss(0, 1)),
        {k: stats.norm.cdf(k + 0.5) - stats.norm.cdf(k - 0.5) for k in range(-9, 10)},
    ),
    "exponential": (
        lambda: math.ceil(RNG.exponential(2)),
        create_pmf(stats.geom(1 - math.e**-0.5)),
    ),
    "choice": (lambda: RNG.choice(4, p=WEIGHTS), WEIGHTED),
    "choice of rows": (lambda: tuple(RNG.choice([(0, 1), (2, 3)])), {(0, 1): 0.5, (2, 3): 0.5}),
    "choice of strings": (lambda: LEGACY.choice(["a", "b", "a"]), create_uniform("aba")),
    "choice with size": (
        lambda: tuple(RNG.choice(2, size=2)),
        create_uniform(product(range(2), repeat=2)),
    ),
    "choice without replacement": (
        lambda: tuple(RNG.choice(4, 2, replace=False, p=WEIGHTS)),
        {(i, j): WEIGHTS[i] * WEIGHTS[j] / (1 - WEIGHTS[i]) for i, j in permutations(range(4), 2)},
    ),
    "choices": (lambda: random.choices(range(4), iter([1, 0, 6, 3]))[0], WEIGHTED),
    "cum_weights": (lambda: random.choices(range(4), cum_weights=[1, 1, 7, 10])[0], WEIGHTED),
    "sample": (lambda: tuple(random.sample("abcd", 3)), create_uniform(permutations("abcd", 3))),
    "sample counts": (lambda: random.sample("ab", 1, counts=[1, 2])[0], create_uniform("abb")),
    "shuffle": (
        lambda: shuffle_copy(random.shuffle, [0, 1, 2]),
        create_uniform(permutations(range(3))),
    ),
    "shuffle array": (
        lambda: shuffle_copy(RNG.shuffle, np.arange(3)),
        create_uniform(permutations(range(3))),
    ),
    "permutation": (lambda: tuple(RNG.permutation(3)), create_uniform(permutations(range(3)))),
    "multinomial": (lambda: RNG.multinomial(1, WEIGHTS).argmax(), WEIGHTED),
    "multinomial count": (lambda: RNG.multinomial(4, WEIGHTS)[2], create_pmf(stats.binom(4, 0.6))),
    "integers": (
        lambda: tuple(RNG.integers([0, 5], [1, 7], endpoint=True)),
        create_uniform(product([0, 1], [5, 6, 7])),
    ),
    "randint": (lambda: LEGACY.randint(-1, 2), create_uniform([-1, 0, 1])),
    "randrange": (lambda: random.randrange(9, 0, -4), create_uniform([9, 5, 1])),
    "getrandbits": (lambda: random.getrandbits(2), create_uniform(range(4))),
    "binomial": (lambda: RNG.binomial(5, 0.3), create_pmf(stats.binom(5, 0.3))),
    "poisson": (lambda: RNG.poisson(3), create_pmf(stats.poisson(3))),
    "geometric": (lambda: RNG.geometric(0.3), create_pmf(stats.geom(0.3))),
    "hypergeometric": (lambda: RNG.hypergeometric(3, 4, 5), create_pmf(stats.hypergeom(7, 3, 5))),
    "large equality": (lambda: random.randint(1, 10**6) == 1, create_bernoulli(1e-6)),
    "large threshold": (lambda: random.randrange(10**6) >= 999_998, create_bernoulli(2e-6)),
    "large membership": (lambda: RNG.integers(10**5) in (7, 9), create_bernoulli(2e-5)),
    "large remainder": (lambda: RNG.integers(1200) % 3, create_uniform(range(3))),
    "masked space": (
        lambda: spaces.Discrete(3, start=1).sample(np.array([1, 0, 1], np.int8)),
        create_uniform([1, 3]),
    ),
    "MultiDiscrete": (
        lambda: tuple(spaces.MultiDiscrete([2, 3]).sample()),
        create_uniform(product(range(2), range(3))),
    ),
    "MultiBinary": (lambda: spaces.MultiBinary(2).sample().sum(), create_uniform([0, 1, 1, 2])),
    "scipy": (lambda: stats.binom.rvs(2, 0.5), create_uniform([0, 1, 1, 2])),
    "frozen scipy": (lambda: stats.bernoulli(0.2).rvs(random_state=RNG), create_bernoulli(0.2)),
}


@pytest.mark.parametrize("name", CASES)
def test_distribution_matches_closed_form(name):
    assert_distribution(*CASES[name])


@pytest.mark.parametrize("name", ["choice without replacement", "multinomial count", "integers"])
def test_distribution_matches_real_generator(name):
    function, _ = CASES[name]
    with isolate_global_generators(0):
        counts = Counter(function() for _ in range(2000))
    for result, probability in compute_distribution(function).items():
        assert counts[result] / 2000 == pytest.approx(probability, abs=0.04)


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator: generator.integers(3),
        lambda generator: generator.integers(3, size=(1, 2), dtype=np.int8),
        lambda generator: generator.choice(3),
        lambda generator: generator.choice([1.5, 2.5]),
        lambda generator: generator.choice([[1, 2], [3, 4]], size=3, axis=1),
        lambda generator: generator.binomial(1, 0.5),
        lambda generator: generator.poisson([0.1]),
        lambda generator: generator.multinomial(1, [0.5, 0.5], size=2),
    ],
)
def test_result_has_type_and_shape_of_real_result(draw):
    expected = draw(np.random.default_rng(0))
    for _, result in enumerate_draws(lambda: draw(RNG)).outcomes:
        assert type(result) is type(expected)
        assert np.shape(result) == np.shape(expected)
        assert np.asarray(result).dtype == np.asarray(expected).dtype


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda: require_concrete(float(RNG.normal())), "Generator.normal"),
        (lambda: np.float32(RNG.random()), "Generator.random"),
        (lambda: require_concrete({"x": np.ones(2) + RNG.random(2)}), "Generator.random"),
        (lambda: RNG.random() + RNG.random() < 1, "Generator.random"),
        (lambda: RNG.random(3).argmax(), "Generator.random"),
        (lambda: math.sqrt(random.random()), "random.random"),
        (lambda: RNG.beta(1, 2) < 0.5, "Generator.beta"),
        (lambda: RNG.zipf(2), "Generator.zipf"),
        (lambda: int(RNG.integers(10**9)), "Generator.integers"),
        (lambda: tuple(RNG.permutation(52)), "Generator.permutation"),
        (lambda: (RNG.random((30, 30)) < 0.5).tobytes(), "Generator.random"),
    ],
)
def test_unsupported_use_raises_and_names_draw(function, name):
    with pytest.raises(DrawError, match=name):
        enumerate_draws(function, max_paths=2000)


def test_user_code_cannot_suppress_error():
    def draw():
        try:
            return math.exp(RNG.normal())
        except BaseException:
            return 0.0

    with pytest.raises(DrawError):
        enumerate_draws(draw)


def test_invalid_arguments_raise_error_of_real_generator():
    with pytest.raises(ValueError, match="sum to 1"):
        enumerate_draws(lambda: RNG.choice(2, p=[0.5, 0.6]))


def test_stored_continuous_draw_is_accepted_until_it_is_used():
    log = []

    def step():
        log.append(np.exp(RNG.normal()) * RNG.gamma(2) + 1)
        log.append(RNG.random())
        return f"{log[-1]:.2f}" and 1

    assert enumerate_draws(step).outcomes == [(1.0, 1)]
    with pytest.raises(DrawError, match="after the call that drew it"):
        enumerate_draws(lambda: log[-1] < 0.5)
