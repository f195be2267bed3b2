import tracemalloc
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import ndimage

from gridworlds.env import TableEnv
from gridworlds.grid import slip_from_noise
from gridworlds.maps import map_text
from gridworlds.table.layout import GOAL, WALL
from tests.env.common import IDS, make

SHAPED = {"success_rate": 0.8, "reward_schedule": (1, -1, -0.01)}


@pytest.mark.parametrize(
    ("env_id", "ours", "theirs"),
    [
        ("FrozenLakeClassic-v0", {}, {}),
        ("FrozenLakeClassic8x8-v0", {}, {"map_name": "8x8"}),
        ("FrozenLakeDeterministic-v0", {}, {"is_slippery": False}),
        ("FrozenLakeShaped-v0", {}, SHAPED),
        ("FrozenLakeClassic-v0", {"success_rate": 1}, {}),
        ("FrozenLakeClassic-v0", {"desc": ["SFHSG", "GFFFH"], "success_rate": 0.9}, {}),
        ("FrozenLakeClassic-v0", {"desc": [["S"], ["F"], ["G"]]}, {}),
        ("FrozenLakeClassic-v0", {"desc": generate_random_map(70, 0.9, seed=0), **SHAPED}, {}),
    ],
)
def test_lakes_match_gymnasium(env_id, ours, theirs):
    lake = make(env_id, **ours).unwrapped
    original = gym.make("FrozenLake-v1", **ours, **theirs).unwrapped
    assert lake.P == original.P
    for name in ("desc", "nrow", "ncol", "initial_state_distrib"):
        np.testing.assert_array_equal(getattr(lake, name), getattr(original, name))
    assert make(env_id, **{**ours, "desc": original.desc}).unwrapped.P == original.P


@pytest.mark.parametrize("size", [(1, 2), (7, 1), (2, 9), (30, 30)])
@pytest.mark.parametrize("hole_rate", [0.5, 1])
def test_random_lake_goal_is_reachable(size, hole_rate):
    for seed in range(5):
        desc = make("FrozenLakeRandom-v0", size=size, hole_rate=hole_rate, map_seed=seed).desc
        regions, _ = ndimage.label(desc != b"H")
        assert (desc.shape, desc[0, 0], desc[-1, -1]) == (size, b"S", b"G")
        assert regions[0, 0] == regions[-1, -1]


def test_random_lakes_follow_their_seed_and_hole_rate():
    first, again, other = (
        make("FrozenLakeRandom-v0", size=100, hole_rate=0.1, map_seed=seed).desc
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert (first == b"H").mean() == pytest.approx(0.1, abs=0.01)


def test_a_large_lake_needs_little_more_memory_than_its_arrays():
    make("FrozenLakeRandom-v0")
    tracemalloc.start()
    make("FrozenLakeRandom-v0", size=500, hole_rate=0.05).reset()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 320 * 500**2


def test_grid_fields_can_be_replaced():
    grid = make("GridWorld-v0").unwrapped.grid
    slippery = replace(grid, slip=slip_from_noise(0.2))
    assert (grid.noise, slippery.noise) == (0, 0.2)
    assert TableEnv(slippery.world()).P == make("SlipperyGridWorld-v0").unwrapped.P

    cells = grid.cells.copy()
    cells[1, 3], cells[1, 0] = WALL, GOAL
    env = TableEnv(replace(grid, cells=cells, step_reward=-2).world())
    assert env.P[6][1] == [(1.0, 6, -2.0, False)]
    assert env.P[7][0] == [(1.0, 7, 0.0, True)]
    assert env.P[0][2] == [(1.0, 4, 1.0, True)]
    assert (env.goal_states, env.layout.payoffs) == ((4, 11), {11: 1})


def test_a_jump_onto_a_new_wall_is_dropped():
    grid = make("JumpGridworld-v0").unwrapped.grid
    cells = grid.cells.copy()
    cells[4, 1] = WALL
    env = TableEnv(replace(grid, cells=cells).world())
    assert env.layout.jumps == {3: 13}
    assert env.P[1][2] == [(1.0, 6, 0.0, False)]


def test_fourth_slip_probability_moves_backward():
    grid = replace(make("CornerGridworld-v0").unwrapped.grid, slip=(0.1, 0.4, 0.2, 0.3))
    upward = TableEnv(grid.world()).P[6][0]
    assert [entry[:2] for entry in upward] == [(0.1, 7), (0.4, 2), (0.2, 5), (0.3, 10)]
    assert grid.noise == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"exits": {12: 1}}, "exit .* from 0 to 11, not 12"),
        ({"exits": {-1: 1}}, "exit .* not -1"),
        ({"exits": {(0, 3): 1}}, r"exit .* not \(0, 3\)"),
        ({"exits": {3: np.nan}}, "reward of each exit"),
        ({"jumps": {0: (40, 1)}}, "jump .* not 40"),
        ({"wind": (1, 0)}, "wind must be 4"),
        ({"slip": (0.5, 0.5)}, "slip"),
        ({"slip": (0.1, 0.1, 0.1)}, "slip"),
        ({"actions": ("north",)}, "actions"),
    ],
)
def test_grid_inconsistent_with_map_raises(change, message):
    with pytest.raises(ValueError, match=message):
        replace(make("BookGrid-v0").unwrapped.grid, **change)


def test_map_text_round_trips():
    worlds = [make(env_id).unwrapped for env_id in IDS if env_id != "JacksCarRental-v0"]
    grids = [world for world in worlds if world.grid]
    assert len(grids) == 18
    for world in grids:
        saved = gym.make("CustomGrid-v0", desc=map_text(world.grid))
        np.testing.assert_array_equal(saved.initial_state_distrib, world.initial_state_distrib)
        assert saved.grid.exits == world.grid.exits
        assert ((saved.desc == world.desc) | (saved.desc == b"S")).all()
