"""`ObserveVariables` observes a state's variables, and evaluation through it is exact."""

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import FlattenObservation

import agents
from gridworlds import ObserveVariables, from_function, tabulate


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(
    "name", ["FrozenLake-v1", "Taxi-v4", "CliffGridWorld-v0", "BlackjackClassic-v0"]
)
def test_wrapper_passes_gymnasium_env_checker(name):
    env = ObserveVariables(gym.make(name))
    check_env(env, skip_render_check=True)
    assert gym.make(env.spec).observation_space == env.observation_space


def test_policy_of_row_and_column_matches_policy_of_state():
    env = gym.make("FrozenLake-v1")
    plan = agents.solve(env).policy
    grade = agents.assess(ObserveVariables(env), lambda cell: plan[4 * cell[0] + cell[1]])
    assert grade.success_probability == pytest.approx(0.740165, abs=1e-6)


def test_observation_matches_decoded_state():
    taxi = ObserveVariables(gym.make("Taxi-v4"))
    assert tuple(taxi.reset(seed=1)[0]) == tuple(taxi.unwrapped.decode(taxi.unwrapped.s))
    shown = ObserveVariables(tabulate(gym.make("Blackjack-v1")))
    for seed in range(30):
        assert tuple(shown.reset(seed=seed)[0]) == gym.make("Blackjack-v1").reset(seed=seed)[0]


@pytest.mark.parametrize(
    ("start", "seen"), [((-2, "b"), [-2, 1]), ((0.5, "b"), [0.5, 1]), ((True, "b"), [1, 1])]
)
def test_non_integer_variables(start, seen):
    def list_outcomes(state, action):
        yield (1, (7, "a"), 0, False) if state == start else (1, "end", 0, True)

    env = ObserveVariables(from_function(list_outcomes, start=start, actions=[0]))
    env.reset()[0][:] = 9
    observations = [env.reset()[0], env.step(0)[0], env.step(0)[0]]
    assert [each.tolist() for each in observations[:2]] == [seen, [7, 0]]
    assert all(map(env.observation_space.contains, observations))


def test_states_without_variables_raise():
    with pytest.raises(ValueError, match="no variables"):
        ObserveVariables(gym.make("StudentDilemma-v0"))
    with pytest.raises(ValueError, match="inside other observation wrappers"):
        ObserveVariables(FlattenObservation(gym.make("FrozenLake-v1")))
