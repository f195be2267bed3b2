"""Shared fixtures of the env tests, including plain reference planners."""

import gymnasium as gym
import numpy as np

from gridworlds.env.registration import WORLDS

MACHINE = {
    "new": {"use": [(0.7, "new", 2, False), (0.3, "worn", 2, False)]},
    "worn": {
        "use": [(0.5, "worn", 1, False), (0.5, "scrap", 0, True)],
        "repair": [(1.0, "new", -1, False)],
    },
}
REQUIRED = {
    "CustomGrid-v0": {"desc": "S . # 2\n. S C H\n. . . G", "noise": 0.2, "step_reward": -0.1},
    "CustomMDP-v0": {"P": MACHINE, "start": "new", "gamma": 0.9},
}
IDS = list(WORLDS)
LAZY = {"size": 12, "hole_rate": 0.1}


def make(env_id, **options):
    return gym.make(env_id, **{**REQUIRED.get(env_id, {}), **options})


def make_vec(env_id, copies, **options):
    return gym.make_vec(env_id, copies, **{**REQUIRED.get(env_id, {}), **options})


def q_values(P, values, state, gamma):
    return {
        action: sum(p * (r + gamma * values[s] * (not done)) for p, s, r, done in entries)
        for action, entries in P[state].items()
        if entries
    }


def sweep(P, gamma, combine=max, sweeps=5000):
    values = [0.0] * len(P)
    for _ in range(sweeps):
        old = values
        values = [combine(q_values(P, old, state, gamma).values()) for state in range(len(P))]
        if max(abs(a - b) for a, b in zip(values, old, strict=True)) < 1e-10:
            break
    return np.array(values)


def mean(numbers):
    return sum(numbers) / len(numbers)


def assert_frequencies(outcomes, entries):
    """`outcomes` are (next_state, reward, terminated), drawn from the `entries` of one action."""
    probabilities, counts = {}, {}
    for probability, *outcome in entries:
        probabilities[tuple(outcome)] = probabilities.get(tuple(outcome), 0) + probability
    for outcome in outcomes:
        assert probabilities.get(outcome, 0) > 0
        counts[outcome] = counts.get(outcome, 0) + 1
    for outcome, probability in probabilities.items():
        expected = probability * len(outcomes)
        standard_deviation = max(expected * (1 - probability), 0) ** 0.5
        assert abs(counts.get(outcome, 0) - expected) <= 5 * standard_deviation + 3
