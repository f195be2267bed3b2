"""Keys, elements and action masks of finite spaces, checked against Gymnasium's own sampling."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence

from gridworlds.table.wrappers.spaces import (
    count_elements,
    expand_action_mask,
    is_continuous,
    list_keys,
    to_element,
    to_key,
)

FINITE_SPACES = [
    MultiDiscrete([2, 3], start=[-1, 4]),
    MultiDiscrete([[2, 1], [2, 2]]),
    MultiDiscrete([3]),
    MultiBinary([2, 2]),
    Box(-1, 1, (2,), np.int8),
    Box(0, 3, (1, 1), np.uint8),
    Box(0, 1, (2,), bool),
    Dict(b=MultiBinary(2), a=Tuple([Discrete(2, start=1), Box(0, 1, (1,), int)])),
    OneOf([Discrete(2), MultiBinary(2)]),
]


@pytest.mark.parametrize("space", FINITE_SPACES, ids=str)
def test_keys_match_sampled_elements(space):
    space.seed(0)
    samples = [space.sample() for _ in range(200)]
    keys = list_keys(space)
    assert set(keys) == set(map(to_key, samples))
    assert len(keys) == count_elements(space)
    assert [to_key(key) for key in keys] == list(keys)
    assert all(to_element(space, key) in space for key in keys)
    assert not is_continuous(space)


def test_to_element_restores_dtype_and_shape():
    space = Dict(image=Box(0, 255, (3, 2), np.uint8), bits=MultiBinary(1), seed=0)
    sample = space.sample()
    assert data_equivalence(to_element(space, to_key(sample)), sample)


def test_spaces_that_cannot_be_listed():
    assert count_elements(Box(0, 255, (84, 84), np.uint8)) == count_elements(Text(3)) == math.inf
    assert count_elements(Box(-np.inf, np.inf, (1,), np.int64)) == math.inf
    assert is_continuous(Dict(a=Discrete(2), b=Tuple([Box(0, 1)])))
    assert not is_continuous(Text(3))


def to_int8(*entries):
    return np.array(entries, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (Discrete(3), to_int8(1, 0, 1)),
        (MultiDiscrete([2, 2]), (to_int8(1, 0), to_int8(1, 1))),
        (MultiDiscrete([3, 2]), (to_int8(0, 1, 1), to_int8(0, 1))),
        (MultiBinary(3), to_int8(2, 0, 1)),
        (Dict(b=Discrete(2), a=Discrete(3)), {"b": to_int8(0, 1), "a": to_int8(1, 1, 0)}),
    ],
)
def test_mask_allows_what_gymnasium_samples(space, mask):
    space.seed(0)
    keys = list_keys(space)
    allowed = {keys[i] for i in np.flatnonzero(expand_action_mask(space, mask, len(keys)))}
    assert allowed == {to_key(space.sample(mask)) for _ in range(60)}


def test_flat_masks():
    space = MultiDiscrete([3, 2])
    assert expand_action_mask(space, [0, 1, 1, 0, 1], 6).tolist() == [0, 0, 0, 1, 0, 1]
    assert expand_action_mask(space, [1, 0, 0, 0, 0, 1], 6).tolist() == [1, 0, 0, 0, 0, 1]
    with pytest.raises(ValueError, match=r"4 entries; expected 6.*or 5"):
        expand_action_mask(space, [1] * 4, 6)
