"""`discretize` against a case with a known table, and its plans in the real envs."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeReward, TransformReward

import agents
from gridworlds import ObserveVariables, discretize
from gridworlds.tabulation import cell_sampler


@pytest.fixture(autouse=True)
def shorten_random_play(monkeypatch):
    monkeypatch.setattr(cell_sampler, "_RESET_COUNT", 500)
    monkeypatch.setattr(cell_sampler, "_RANDOM_STEP_COUNT", 1000)


class Belt(gym.Env):
    """A point on [0, 4] stays, or moves on by 1.25. The reward is its position, and ends past 4."""

    observation_space, action_space = spaces.Box(0, 4, (1,), float), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(0, 2, 1)
        return self.state.copy(), {}

    def step(self, action):
        reward = float(self.state[0])
        self.state += 1.25 * action
        return self.state.copy(), reward, bool(self.state[0] > 4), False, {}


def test_estimate_is_close_to_the_true_table():
    env = discretize(Belt(), bins=4, seed=0, samples=100)
    expected = {
        (0, 0): [(1, 0, 0.5, False)],
        (0, 1): [(0.75, 1, 0.375, False), (0.25, 2, 0.875, False)],
        (2, 1): [(0.75, 3, 2.375, False), (0.25, 3, 2.875, True)],
    }
    for (state, action), entries in expected.items():
        assert np.array(env.P[state][action]) == pytest.approx(np.array(entries), abs=0.01)
    assert env.initial_state_distrib == pytest.approx([0.5, 0.5, 0, 0], abs=0.05)
    assert env.state_names == ((0.5,), (1.5,), (2.5,), (3.5,))


def test_seed_repeats_and_the_callers_env_is_unchanged():
    real = gym.make("CartPole-v1")
    real.reset(seed=5)
    before = pickle.dumps(real)
    one, same, other = (discretize(real, bins=3, samples=4, seed=seed) for seed in (1, 1, 2))
    assert one.P == same.P != other.P
    assert pickle.dumps(real) == before


def compute_mean_return(env, name, episodes):
    """The mean return of the plan in a fresh real env, going by its observations alone."""
    plan, real, total = agents.solve(env, gamma=0.99).policy, gym.make(name), 0.0
    for episode in range(episodes):
        observation, done = real.reset(seed=episode)[0], False
        while not done:
            action = env.real_action(plan[env.state_of(observation)])
            observation, reward, terminated, truncated, _ = real.step(action)
            total, done = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize(
    ("name", "options", "min_return"),
    [
        ("CartPole-v1", {"bins": (2, 2, 8, 8), "samples": 20}, 100),  # Random play gets 22.
        ("MountainCar-v0", {"bins": 24, "samples": 8}, -170),  # Random play gets −200.
    ],
)
def test_plan_succeeds_in_real_env(name, options, min_return):
    env = discretize(gym.make(name), seed=0, **options)
    assert agents.rollout(env, agents.solve(env), episodes=5, seed=0).total_reward > min_return


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "min_return"),
    [
        ("Pendulum-v1", {"bins": 31, "samples": 6, "actions": 3}, -400),  # Random play gets −1200.
        ("Acrobot-v1", {"bins": (4, 2, 6, 6), "samples": 8}, -400),  # Random play gets −500.
    ],
)
def test_angles_and_torques(name, options, min_return):
    env = discretize(gym.make(name), seed=0, **options)
    assert compute_mean_return(env, name, 3) > min_return
    real = gym.make(name)
    assert env.reset(seed=3)[0] == env.state_of(real.reset(seed=3)[0])
    for _ in range(60):
        assert env.step(2)[0] == env.state_of(real.step(env.real_action(2))[0])


def test_table_is_known_to_be_an_estimate():
    env = discretize(gym.make("MountainCar-v0"), bins=5, seed=0)
    solution = agents.solve(env)
    assert "estimate" in repr(solution)
    for wrapped in (env, ObserveVariables(env), TransformReward(env, abs)):
        with pytest.raises(ValueError, match="rollout"):
            agents.assess(wrapped, solution)
    with pytest.raises(ValueError, match="rollout"):
        agents.check_model(env)
    assert agents.rollout(env, solution, episodes=1).regret is None


def test_bins_and_bounds_by_name_and_reward_wrappers():
    real = TransformReward(gym.make("MountainCar-v0"), lambda reward: 3 * reward)
    env = discretize(real, {"position": 2, "velocity": 4}, {"velocity": (-4, 4)}, seed=0)
    assert env.variables.levels == ((-0.75, 0.15), (-3, -1, 1, 3))
    assert {reward for _, _, reward, _ in env.P[0][0]} == {-3}


class Puck(gym.Env):
    """Keeps its state in two attributes, and shows a copy of them as `state`. It is noisy."""

    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.speed, self.state = 0.0, 0.0, (0.0, 0.0)
        return self.state, {}

    def step(self, action):
        self.speed = 0.5 * self.speed + float(action[0]) + self.np_random.normal(0, 0.1)
        self.x += self.speed
        self.state = self.x, self.speed
        return self.state, -1.0, abs(self.x) > 10, False, {}


def test_state_in_several_attributes_with_bounds_from_random_play():
    with pytest.raises(ValueError, match="omits a variable"):
        discretize(Puck(), bins=8, seed=0)
    env = discretize(Puck(), bins=8, seed=0, state=("x", "speed"), actions=[-1, 1])
    assert (env.variables.names, env.action_names) == (("x", "speed"), ("-1", "1"))
    assert agents.rollout(env, agents.solve(env), episodes=10).expected_steps < 8


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        ("FrozenLake-v1", {}, "tabulate"),
        ("CartPole-v1", {"bins": 0}, "bins must be"),
        ("CartPole-v1", {"bins": [3, 3]}, "one item each"),
        ("CartPole-v1", {"bins": {"speed": 3}}, "'speed'.*angular_velocity"),
        ("CartPole-v1", {"bins": 1000}, "limit"),
        ("CartPole-v1", {"samples": 10**6}, "limit"),
        ("MountainCar-v0", {"bounds": [(-1.2, -0.07), (0.6, 0.07)]}, "bounds of velocity"),
        ("MountainCar-v0", {"actions": [5]}, "actions must be"),
        ("Pendulum-v1", {"actions": [-9, 9]}, "actions must be"),
    ],
)
def test_bad_options(make, options, cause):
    with pytest.raises(ValueError, match=cause):
        discretize(gym.make(make), **options)


def test_wrapper_with_a_history_is_rejected():
    with pytest.raises(ValueError, match="keep a history"):
        discretize(NormalizeReward(gym.make("CartPole-v1")), bins=2, seed=0)


def test_an_end_by_the_envs_step_counter_is_not_attributed_to_a_cell():
    class Timed(Belt):
        def reset(self, **options):
            self.time = 0
            return super().reset(**options)

        def step(self, action):
            self.time += 1
            return *super().step(0)[:2], self.time >= 200, False, {}

    assert not agents.MDP.from_env(discretize(Timed(), 4, seed=0)).table.terminated.any()


def test_state_of_rejects_observations_that_are_not_the_state():
    class Scaled(Belt):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation / 4, *rest

    with pytest.raises(ValueError, match="other than its state"):
        discretize(Scaled(), 4, seed=0).state_of([0.5])
    halved = gym.wrappers.TransformObservation(Belt(), lambda observation: observation / 2, None)
    assert discretize(halved, 4, seed=0).state_of([2.5]) == 2


class Skipping(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(1)[::4]

    def step(self, action):
        for _ in range(3):
            if any((result := self.env.step(action))[2:4]):
                break
        return result


def test_repeated_actions_use_up_the_step_limit_sooner():
    car = discretize(Skipping(gym.make("MountainCar-v0")), 10, samples=2, seed=0)
    assert agents.MDP.from_env(car).step_limit == 67
    assert agents.rollout(car, lambda _: 1, 2, 0).steps.tolist() == [67, 67]


class CoinLine(Belt):
    """A narrow interval gives a reward once, or sets a flag that changes the reward elsewhere."""

    def __init__(self, is_key):
        self.is_key = is_key

    def reset(self, **options):
        self.is_collected = False
        return super().reset(**options)

    def step(self, action):
        is_inside, was_collected = 3.5 < self.state[0] < 3.52, self.is_collected
        self.is_collected |= bool(is_inside)
        bonus = (self.state[0] < 1 and was_collected) if self.is_key else is_inside > was_collected
        observation, reward, *rest = super().step(0)
        return observation, reward + 5 * bonus, *rest


@pytest.mark.parametrize("is_key", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_hidden_flag_is_rejected(seed, is_key):
    with pytest.raises(ValueError, match="omits a variable"):
        discretize(CoinLine(is_key), bins=4, seed=seed)


def test_small_gamma_attribute_requires_gamma_argument():
    real = Belt()
    real.gamma = 0.2
    with pytest.raises(ValueError, match="gamma="):
        discretize(real, bins=2)
    assert agents.solve(discretize(real, bins=2, gamma=0.9)).gamma == 0.9
