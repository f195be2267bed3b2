"""Every source of randomness is intercepted in the calling thread, and left unchanged."""

import copy
import importlib
import os
import pickle
import random
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import choice
from random import random as early_random

import gymnasium as gym
import numpy as np
import pytest
from numpy.random import default_rng, rand
from scipy import stats

from gridworlds.table.probing.draws import (
    DrawError,
    create_stand_in,
    enumerate_draws,
    find_draw,
    intercept_draws,
    isolate_global_generators,
)
from tests.table.draws.distributions import assert_distribution

pytestmark = pytest.mark.whole_heap


# ruff: noqa: NPY002
MODULE_GENERATOR = np.random.default_rng(0)
COIN = {True: 0.5, False: 0.5}


class Agent:
    shared_generator = random.Random(0)

    def __init__(self):
        self.rand, self.generator = np.random.rand, np.random.RandomState(0)

    def draw_from_function(self):
        return self.rand()


def get_global_states():
    return random.getstate(), pickle.dumps(np.random.get_state())


def create_closure():
    generator = np.random.default_rng(0)
    return lambda: generator.random()


class Coin(random.Random):
    def flip(self):
        return self.randrange(2)


class LegacyGenerator(np.random.Generator):
    def rand(self):
        return self.random()


class BiasedDie(random.Random):
    def random(self):
        return super().random() ** 2


AGENT, FAIR_COIN, BIASED_DIE = Agent(), Coin(0), BiasedDie(0)
LEGACY_GENERATOR = LegacyGenerator(np.random.PCG64(0))
SOURCES = {
    "random": lambda: random.random(),
    "np.random": lambda: np.random.random(),
    "early random": lambda: early_random(),
    "early choice": lambda: choice([0, 1]),
    "early rand": lambda: rand(),
    "module generator": lambda: MODULE_GENERATOR.random(),
    "closure": create_closure(),
    "function attribute": AGENT.draw_from_function,
    "generator attribute": lambda: AGENT.generator.rand(),
    "class attribute": lambda: AGENT.shared_generator.randrange(2),
    "new default_rng": lambda: default_rng().random(),
    "new Generator": lambda: np.random.Generator(np.random.PCG64()).random(),
    "new bit generator": lambda: np.random.RandomState(np.random.MT19937()).rand(),
    "Random subclass": lambda: FAIR_COIN.flip(),
    "Generator subclass": lambda: LEGACY_GENERATOR.rand(),
    "float": lambda: float(random.random()),
    "new RandomState": lambda: np.random.RandomState().rand(),
    "new Random": lambda: random.Random().random(),
    "random seed": lambda: default_rng(random.getrandbits(32)).random(),
    "clock seed": lambda: np.random.seed(int(time.time())) or np.random.rand(),
    "nanosecond seed": lambda: random.Random(time.time_ns()).random(),
    "lazy np_random": lambda: gym.Env().np_random.random(),
    "SystemRandom": lambda: random.SystemRandom().random(),
    "secrets": lambda: secrets.choice([0, 1]),
}


@pytest.mark.parametrize("name", SOURCES)
def test_source_is_enumerated_and_left_unchanged(name):
    def get_states():
        generators = MODULE_GENERATOR, AGENT.generator, Agent.shared_generator
        references = [*generators, AGENT.rand, early_random, rand, random.random, secrets.choice]
        return get_global_states(), pickle.dumps(generators), list(map(id, references))

    before = get_states()
    assert_distribution(lambda: SOURCES[name]() < 0.5, COIN)
    assert find_draw(SOURCES[name])[0] is not None
    assert get_states() == before
    assert "gridworlds" not in map(sys.monitoring.get_tool, range(6))


@pytest.mark.parametrize(
    "function",
    [
        lambda: os.urandom(1),
        lambda bits=np.random.PCG64(0): np.random.Generator(bits).random(),  # noqa: B008
        lambda bits=np.random.PCG64(0): default_rng(bits).random(),  # noqa: B008
        lambda: np.random.PCG64().random_raw(),
        lambda: BIASED_DIE.choice([0, 1]),
        partial(lambda draw: draw(), partial(np.random.default_rng().integers, 2)),
    ],
)
def test_source_that_cannot_be_replaced_raises(function):
    with pytest.raises(DrawError):
        enumerate_draws(function)


def test_draws_of_module_imported_in_call_are_ignored(tmp_path, monkeypatch):
    (tmp_path / "noisy_module.py").write_text("import random\nNOISE = float(random.gauss())\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert_distribution(lambda: importlib.import_module("noisy_module") and rand() < 0.5, COIN)
    del sys.modules["noisy_module"]


def test_constant_seed_gives_real_draws():
    def generate_layout():
        state = random.getstate()
        random.seed(3)
        env = gym.Env()
        env.reset(seed=4)
        layout = random.random(), env.np_random.random(), np.random.RandomState(5).rand()
        random.setstate(state)
        return layout, random.random() < 0.5

    layout = random.Random(3).random(), default_rng(4).random(), np.random.RandomState(5).rand()
    assert_distribution(generate_layout, {(layout, True): 0.5, (layout, False): 0.5})


def test_draw_after_constant_seed_in_earlier_call_raises():
    with intercept_draws():
        enumerate_draws(lambda: np.random.seed(0))
        with pytest.raises(DrawError, match="seeded its generator with a constant"):
            enumerate_draws(lambda: np.random.rand() < 0.5)


@pytest.mark.parametrize("create", [default_rng, np.random.RandomState, random.Random])
def test_stand_in_survives_copying_and_samples_reproducibly(create):
    generator = create(0)
    stand_in = pickle.loads(pickle.dumps(copy.deepcopy(create_stand_in(generator))))
    assert isinstance(stand_in, type(generator))
    assert_distribution(lambda: stand_in.random() < 0.5, COIN)
    with isolate_global_generators(7):
        assert stand_in.random() == create(7).random()
    assert generator.random() == create(0).random()


def test_isolated_draws_match_seeded_globals():
    def draw():
        return early_random(), rand(), AGENT.draw_from_function(), stats.norm.rvs(), choice("abc")

    random.seed(5)
    np.random.seed(5)
    expected = draw()
    before = get_global_states()
    with isolate_global_generators(5):
        assert draw() == expected
    assert get_global_states() == before


def test_numba_compiles_draws_inside_and_after_block():
    numba = pytest.importorskip("numba")
    with isolate_global_generators(0):
        assert 0 <= numba.njit(lambda: np.random.rand())() < 1
    assert 0 <= numba.njit(lambda: np.random.rand())() < 1


def test_other_thread_keeps_its_sequence():
    random.seed(1)
    np.random.seed(1)
    python, numpy, draws = random.Random(1), np.random.RandomState(1), []

    def draw_in_other_thread():
        draws.append(executor.submit(lambda: (random.random(), rand())).result())
        return random.random() < 0.5

    with ThreadPoolExecutor(1) as executor:
        assert_distribution(draw_in_other_thread, COIN)
        with isolate_global_generators(0):
            draw_in_other_thread()
    draws.append((random.random(), rand()))
    assert draws == [(python.random(), numpy.rand()) for _ in range(4)]


def test_seeded_bit_generator_gives_real_draws():
    def draw():
        return np.random.Generator(np.random.MT19937(3)).random()

    assert enumerate_draws(draw).outcomes == [(1.0, draw())]


def test_float_keeps_its_other_uses_in_a_module_that_converts_a_draw():
    def draw():
        is_low = float(np.random.rand()) < 0.5
        assert isinstance(float("1.5"), float)
        assert np.zeros(1, float).dtype == np.arange(1).astype(float).dtype == np.float64
        return is_low

    assert_distribution(draw, COIN)
    assert "float" not in globals()
