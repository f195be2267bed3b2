"""Compare the racetrack with an independent scalar implementation of its rules."""

from collections import Counter
from fractions import Fraction
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

import agents
from gridworlds.worlds.racetrack import TRACK

BEND = ["#....G", "....#G", "..#.##", "...###", "SS.###"]
HAIRPIN = [".....", "..#..", ".###.", "S###G"]


def compute_destination(track, row, column, up, right):
    """Return the final cell, or None for a crash, by sampling points on the path."""
    for part in range(1, 96, 2):  # No odd 96th of a step is on a border, at speeds up to 4.
        time = Fraction(part, 96)
        r, c = row - round(time * up), column + round(time * right)
        if not (0 <= r < len(track) and 0 <= c < len(track[0])) or track[r][c] == "#":
            return None
        if track[r][c] == "G":
            break
    return r, c


def compute_expected_outcomes(track, speeds, noise, state, acceleration):
    row, column, *velocity = state
    accelerated = [v + p for v, p in zip(velocity, acceleration, strict=True)]
    if not any(accelerated) or not set(accelerated) <= set(speeds):
        return {}
    starts = [(r, c) for r, line in enumerate(track) for c, cell in enumerate(line) if cell == "S"]
    probabilities = Counter()
    for probability, new in ((1 - noise, accelerated), (noise, velocity)):
        if cell := compute_destination(track, row, column, *new):
            probabilities[(*cell, *new), track[cell[0]][cell[1]] == "G"] += probability
        else:
            probabilities.update(
                {((*start, 0, 0), False): probability / len(starts) for start in starts}
            )
    return +probabilities


@pytest.mark.parametrize(
    ("track", "options", "speeds"),
    [
        (TRACK.split(), {}, range(5)),
        (BEND, {"noise": 0.25, "max_speed": 3}, range(4)),
        (HAIRPIN, {"noise": 0, "max_speed": 2, "any_direction": True}, range(-2, 3)),
    ],
)
def test_table_matches_reference_implementation(track, options, speeds):
    P = gym.make("Racetrack-v0", desc=track, **options).unwrapped.P
    states = list(product(range(len(track)), range(len(track[0])), speeds, speeds))
    for state in np.random.default_rng(0).permutation(len(states))[:150].tolist():
        row, column, *_ = states[state]
        for action, acceleration in enumerate(product((-1, 0, 1), repeat=2)):
            if track[row][column] in "#G":
                assert P[state][action] == [(1.0, state, 0.0, True)]
                continue
            actual = Counter()
            for probability, target, reward, terminated in P[state][action]:
                assert reward == -1
                actual[states[target], terminated] += probability
            expected = compute_expected_outcomes(
                track, speeds, options.get("noise", 0.1), states[state], acceleration
            )
            assert dict(actual) == pytest.approx(dict(expected))


@pytest.mark.parametrize(("length", "steps"), [(1, 1), (6, 3), (7, 4), (14, 5), (15, 6)])
def test_optimal_speeds_on_a_straight_are_1_2_3_4_4(length, steps):
    env = gym.make("Racetrack-v0", desc=["S" + "." * (length - 1) + "G"], noise=0)
    assert agents.solve(env).values[0] == pytest.approx(-steps)


def test_optimal_policy_finishes_from_the_starting_line():
    env = gym.make("Racetrack-v0")
    starts = np.flatnonzero(env.unwrapped.initial_state_distrib)
    cells = np.transpose(np.unravel_index(starts, (16, 17, 5, 5))).tolist()
    assert cells == [[15, column, 0, 0] for column in range(2, 6)]
    assert agents.assess(env, agents.solve(env)).success_probability == pytest.approx(1)


def test_track_loads_from_a_file_with_a_legend(tmp_path):
    path = tmp_path / "track.csv"
    path.write_text("W,o,+\r\n-,o,W\r\n", encoding="utf-8-sig")
    from_file = gym.make("Racetrack-v0", desc=path, legend={"o": ".", "+": "G", "-": "S"})
    from_rows = gym.make("Racetrack-v0", desc=["#.G", "S.#"])
    np.testing.assert_array_equal(agents.solve(from_file).q, agents.solve(from_rows).q)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"desc": HAIRPIN}, "cannot get from S .* any_direction=True"),
        ({"desc": ["S.#.G"], "any_direction": True}, r"cannot get from S .* track\.$"),
        ({"desc": ["S.."]}, "finish, G"),
        ({"desc": ["S.H.G"]}, "holes"),
        ({"desc": ["S" + "." * 998 + "G"] * 100}, "2,500,000 states"),
        ({"noise": 1}, "noise"),
        ({"max_speed": 0}, "max_speed"),
    ],
)
def test_invalid_track_raises(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("Racetrack-v0", **options)
