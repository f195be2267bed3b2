"""The results of `RecordLearning` work in every view, with and without a model."""

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds

ROUTE = {0: 1, 4: 1, 8: 2, 9: 2, 10: 1, 14: 2}


class LakeWithoutTable(gym.Env):
    def __init__(self):
        lake = gym.make("FrozenLake-v1", is_slippery=False)
        self.observation_space, self.action_space = lake.observation_space, lake.action_space
        self.reset, self.step = lake.reset, lake.step


def record(env, kind):
    """Follow `ROUTE` for two episodes, adding 1 to the estimates of each state that is left."""
    q, values = np.zeros((16, 4)), np.zeros(16)
    sources = {"q": q, "values": values, "policy": lambda state: ROUTE.get(state, 0)}
    recorder = agents.RecordLearning(env, **({kind: sources[kind]} if kind else {}))
    for _ in range(2):
        (state, _), terminated = recorder.reset(seed=0), False
        while not terminated:
            q[state, ROUTE[state]] += 1
            values[state] += 1
            state, _, terminated, *_ = recorder.step(ROUTE[state])
    return recorder.get_result()


@pytest.mark.parametrize("kind", ["q", "values", "policy", None])
@pytest.mark.parametrize("has_table", [True, False])
def test_recorded_result_works_in_every_view(kind, has_table):
    env = gym.make("FrozenLake-v1", is_slippery=False) if has_table else LakeWithoutTable()
    result = record(env, kind)
    tables = gridworlds.to_text(env, result, shape=(4, 4)).split("\n\n")
    titles = {"q": "Values", "values": "Values", "policy": "Policy", None: "Visits"}
    title, *rows = tables[0].splitlines()
    assert title == titles[kind]
    if kind != "policy":
        assert rows[-2].split()[-4:-1] == ["2", "2", "2"]
    elif has_table:
        assert rows[-2].split() == ["→", "→", "↓", "H"]

    animation = gridworlds.animate(env, result, shape=(4, 4), q=kind == "q")
    assert animation.iterations == [0, 1, 2]
    combined = agents.combine_runs([result, result])
    (line,) = gridworlds.plot_convergence(combined, show="steps").lines
    assert line.get_xydata().tolist() == [[1, 6], [2, 6]]
    if kind in ("q", "values"):
        assert gridworlds.plot_convergence(combined).lines[0].get_ydata()[-1] == 1
    else:
        with pytest.raises(ValueError, match="no values to draw"):
            gridworlds.plot_convergence(result)
    if has_table and kind in ("q", "policy"):
        regret = gridworlds.plot_convergence(combined, show="regret").lines[0].get_ydata()
        assert regret[-1] == pytest.approx(0)
    else:
        with pytest.raises(ValueError, match="show='regret' needs"):
            gridworlds.plot_convergence(result, show="regret")


class DictCorridor(gym.Env):
    """The agent moves from x = 2 to x = 0, so tabulation finds the states in descending order."""

    action_space = gym.spaces.Discrete(1)
    observation_space = gym.spaces.Dict(agent=gym.spaces.Box(0, np.array([2, 0]), dtype=int))

    def reset(self, *, seed=None, options=None):
        self.x = 2
        return {"agent": np.array([self.x, 0])}, {}

    def step(self, action):
        self.x -= 1
        return {"agent": np.array([self.x, 0])}, -1.0, self.x == 0, False, {}


def test_result_on_dict_observations_is_matched_by_observation():
    env = DictCorridor()
    learned = agents.q_learning(env, 2, gamma=1, alpha=1, seed=0)
    for drawn_env in (env, gridworlds.tabulate(env)):
        for x in (1, 2):
            text = gridworlds.to_text(drawn_env, learned, where={"agent[0]": x})
            assert text.splitlines()[2].split()[-1] == str(-x)
