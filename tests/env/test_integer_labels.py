"""An integer that the user chose for a state or an action has that meaning in every call."""

import copy
import pickle
import random
from enum import IntEnum

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import check_env

import agents
from gridworlds import from_function
from gridworlds.table import Index
from gridworlds.table.lazy import LazyP

GAMMA = 0.5
LABELS = {
    "from_one": ([1, 2, 3, 4], [1, 2]),
    "negative": ([2, 1, 0, -1, -2], [1, -1]),
    "gaps": ([30, 10, 11, 25], [0, 4, 2]),
    "lazy": (list(range(-100, 200)), [-1, 0, 1]),
}


def build_table(states, actions):
    """Return a random deterministic table, in which some actions are unavailable."""
    generator = random.Random(0)
    return {
        state: {
            action: [(0.5, generator.choice(states), generator.random(), False)] * 2
            for action in actions
            if action == actions[0] or generator.random() < 0.7
        }
        for state in states
    }


def solve_by_label(P):
    """Return the optimal value and action of each state, by plain value iteration."""
    values = dict.fromkeys(P, 0.0)
    for _ in range(50):
        q = {s: {a: r + GAMMA * values[t] for a, [(_, t, r, _), _] in P[s].items()} for s in P}
        values = {state: max(row.values()) for state, row in q.items()}
    return values, {state: max(row, key=row.get) for state, row in q.items()}


def make_env(P, actions, source):
    states = list(P)
    if source == "from_function":
        return from_function(lambda s, a: P[s].get(a), states, actions, gamma=GAMMA)
    return gym.make("CustomMDP-v0", P=P, start=states, gamma=GAMMA).unwrapped


@pytest.mark.parametrize("source", ["from_function", "custom_mdp"])
@pytest.mark.parametrize(("states", "actions"), LABELS.values(), ids=LABELS)
def test_env_and_solution_use_the_labels(states, actions, source):
    P = build_table(states, actions)
    values, policy = solve_by_label(P)
    env = make_env(P, actions, source)
    assert env.observation_space == Discrete(max(states) - min(states) + 1, start=min(states))
    assert env.action_space == Discrete(max(actions) - min(actions) + 1, start=min(actions))
    solution, table_solution = agents.solve(env), agents.solve(P, GAMMA)
    for state in states[:10]:
        observation, info = env.reset(options={"start": state})
        assert observation == env.s == state
        assert solution(state) == table_solution(state) == policy[state]
        assert solution.values[state - min(states)] == pytest.approx(values[state])
        assert env.P[state][policy[state]] == P[state][policy[state]]
        assert (np.flatnonzero(info["action_mask"]) + min(actions)).tolist() == sorted(P[state])
        assert env.step(solution(observation))[:2] == P[state][policy[state]][0][1:3]
    assert {env.reset(seed=seed)[0] for seed in range(30)} <= set(states)


@pytest.mark.parametrize(("states", "actions"), LABELS.values(), ids=LABELS)
def test_vector_env_uses_the_labels(states, actions):
    P = build_table(states, actions)
    _, policy = solve_by_label(P)
    envs = gym.make_vec("CustomMDP-v0", 3, P=P, start=states, gamma=GAMMA)
    solution = agents.solve(envs)
    assert set(envs.reset(seed=0)[0].tolist()) <= set(states)
    observations, _ = envs.reset(options={"start": states[:3]})
    assert observations.tolist() == states[:3]
    for _ in range(5):
        expected = [P[state][policy[state]][0][1] for state in observations.tolist()]
        observations, *_, info = envs.step([*map(solution, observations)])
        assert observations.tolist() == expected
        assert observations in envs.observation_space
        available = [(np.flatnonzero(mask) + min(actions)).tolist() for mask in info["action_mask"]]
        assert available == [sorted(P[state]) for state in expected]
        assert (info["substituted_action"] < min(actions)).all()


@pytest.mark.parametrize("name", ["negative", "lazy"])
def test_edits_to_the_table_use_the_labels(name):
    states, actions = LABELS[name]
    env = make_env(build_table(states, actions), actions, "custom_mdp")
    assert isinstance(env.P, LazyP) == (name == "lazy")
    env.P[-2][-1] = [(1.0, 2, 100.0, True)]
    for candidate in (env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        solution = agents.solve(candidate)
        assert solution(-2) == -1
        assert solution.values[-2 - min(states)] == pytest.approx(100)
        candidate.reset(options={"start": -2})
        assert candidate.step(-1)[:3] == (2, 100.0, True)


def test_env_with_offsets_passes_the_gymnasium_checker():
    states, actions = LABELS["negative"]
    check_env(make_env(build_table(states, actions), actions, "custom_mdp"), skip_render_check=True)


def test_start_and_goal_use_the_labels():
    P = {
        1: {1: [(1.0, 2, 0.0, False)], 2: [(1.0, 3, 10.0, True)]},
        2: {1: [(1, 3, 1.0, True)]},
        3: {},
    }
    env = gym.make("CustomMDP-v0", P=P, start=1, goal_states=3)
    assert env.unwrapped.goal_states == (3,)
    for start, expected in [(None, 10), (1, 10), (2, 1)]:
        result = agents.assess(env, agents.solve(env), start=start)
        assert (result.expected_return, result.success_probability) == pytest.approx((expected, 1))
    with pytest.raises(ValueError, match="start names 0"):
        env.reset(options={"start": 0})


def test_other_labels_are_numbered_after_the_integers():
    env = from_function(lambda s, a: [(1, "end" if s == 3 else s + 1, s, s == 3)], 1, ["go"])
    assert env.state_names == (1, 2, 3, "end")
    assert [env.reset()[0]] + [env.step("go")[0] for _ in range(3)] == [1, 2, 3, 4]


class Move(IntEnum):
    SLOW = 1
    FAST = 2


@pytest.mark.parametrize("actions", [Move, [True, False], [3.0, 1.0], [1, 0.5, 0], [0.0, 0.5, 1.0]])
def test_step_reads_numeric_labels_by_value(actions):
    env = from_function(lambda state, action: [(1, 0, float(action), False)], 0, actions)
    env.reset()
    assert [env.step(action)[1] for action in actions] == [*map(float, actions)]
    assert env.step(agents.solve(env)(0))[1] == max(actions)


def test_sparse_labels_raise_only_where_ambiguous():
    states, actions = [1, 2, 10**9], [1, 10**6]
    P = build_table(states, actions)
    _, policy = solve_by_label(P)
    env = make_env(P, actions, "from_function")
    assert (env.observation_space, env.action_space) == (Discrete(3), Discrete(2))
    solution = agents.solve(env)
    assert env.action_names[solution(10**9)] == policy[10**9]
    for index, state in enumerate(states):
        observation, _ = env.reset(options={"start": Index(index)})
        assert states[env.step(solution(observation))[0]] == P[state][policy[state]][0][1]
    for call in (solution, env.step, lambda start: env.reset(options={"start": start})):
        with pytest.raises(ValueError, match=r"1 is ambiguous.*Index\(0\) for the label 1"):
            call(1)


def test_third_party_env_with_an_offset_is_read_in_the_order_of_its_space():
    class OffsetEnv(gym.Env):
        observation_space, action_space = Discrete(3, start=5), Discrete(1, start=1)

        def __init__(self):
            self.P = {7: {1: [(1.0, 5, 2.0, False)]}, 5: {1: [(1.0, 5, 1.0, True)]}}

    assert agents.solve(OffsetEnv(), gamma=1).values == pytest.approx([1, 0, 3])


def test_default_start_is_the_first_listed_state():
    env = gym.make("CustomMDP-v0", P={3: {"go": [(1.0, 1, 0.0, True)]}, 1: {}})
    assert env.reset()[0] == 3


@pytest.mark.parametrize("name", ["from_one", "negative", "gaps"])
def test_every_policy_format_uses_the_labels(name):
    states, actions = LABELS[name]
    P = build_table(states, actions)
    values, policy = solve_by_label(P)
    env = gym.wrappers.TimeLimit(make_env(P, actions, "from_function"), 40)
    learned = agents.q_learning(env, episodes=60, alpha=1.0, epsilon=1.0, seed=0)
    expected = np.mean(list(values.values()))
    for candidate in (policy, policy.get, agents.solve(P, GAMMA), learned):
        assert agents.assess(env, candidate).expected_return == pytest.approx(expected)


def test_result_frame_omits_the_gaps_between_labels():
    pytest.importorskip("pandas")
    P = {10: {0: [(1.0, 13, 1.0, False)]}, 13: {0: [(1.0, 10, 0.0, False)]}}
    env = gym.make("CustomMDP-v0", P=P, gamma=GAMMA)
    frame = agents.solve(env).to_frame(q=True)
    assert frame["value"].to_dict() == pytest.approx({10: 4 / 3, 13: 2 / 3})
    assert agents.assess(env, frame["action"]).expected_return == pytest.approx(4 / 3)
    steps = agents.backward_induction(env, 2).to_frame()["value"]
    assert steps.to_dict() == {(0, 10): 1, (0, 13): 0.5, (1, 10): 1, (1, 13): 0}


@pytest.mark.parametrize("source", ["env", "vector_env", "saved", "saved_env"])
def test_result_frame_keeps_a_declared_unreachable_terminal_state(source, tmp_path):
    pytest.importorskip("pandas")
    P = {10: {0: [(1.0, 14, 1.0, True)]}, 12: {}, 14: {}}
    model = gym.make("CustomMDP-v0", P=P)
    if source == "vector_env":
        model = gym.make_vec("CustomMDP-v0", 2, P=P)
    elif source != "env":
        agents.MDP.from_env(model).save(tmp_path / "model.npz")
        model = agents.MDP.load(tmp_path / "model.npz")
        model = gym.make("CustomMDP-v0", P=model) if source == "saved_env" else model
    assert agents.solve(model).to_frame().index.tolist() == [10, 12, 14]


def test_result_frame_keeps_a_gap_that_an_edit_makes_reachable():
    pytest.importorskip("pandas")
    env = gym.make("CustomMDP-v0", P={10: {0: [(1.0, 13, 1.0, True)]}, 13: {}})
    env.unwrapped.P[10][0] = [(1.0, 11, 1.0, True)]
    assert agents.solve(env).to_frame().index.tolist() == [10, 11, 13]
