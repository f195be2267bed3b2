import math

import gymnasium as gym
import pytest
import torch
from matplotlib import pyplot
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import agents
import gridworlds

torch.set_num_threads(1)

IDS = [name for name, spec in gym.registry.items() if "gridworlds" in str(spec.entry_point)]
OPTIONS = {
    "CustomGrid-v0": {"desc": ["S.", "HG"]},
    "CustomMDP-v0": {"P": {"a": {"go": [(1.0, "b", 1.0, True)]}}, "start": "a"},
}


@pytest.mark.parametrize("name", IDS)
def test_check_env_passes(name):
    check_env(gym.make(name, **OPTIONS.get(name, {})), skip_render_check=False)


def test_ppo_learns_a_lake():
    env = Monitor(gym.make("FrozenLakeShaped-v0"))
    vector_env = make_vec_env(lambda: gym.make("FrozenLakeShaped-v0"), n_envs=8, seed=0)
    model = PPO("MlpPolicy", vector_env, n_steps=128, learning_rate=1e-3, seed=0).learn(25_000)

    assessment = agents.assess(env, lambda state: model.predict(state, deterministic=True)[0])

    print(assessment)
    assert assessment.success_probability > 0.5
    sampled = agents.rollout(env, lambda state: model.predict(state, deterministic=True)[0], 300, 0)
    assert assessment.expected_return in sampled.expected_return


def test_assess_rejects_a_sampling_agent():
    env = gym.make("FrozenLakeClassic-v0")
    model = PPO("MlpPolicy", env, seed=0)
    with pytest.raises(ValueError, match="the policy is random"):
        agents.assess(env, lambda state: model.predict(state)[0])


def test_maskable_ppo_learns_the_students_dilemma():
    env = gym.make("StudentDilemma-v0")
    model = MaskablePPO("MlpPolicy", env, n_steps=512, gamma=0.95, seed=0).learn(8_000)
    masks = agents.MDP.from_env(env).available

    def select_action(state):
        return model.predict(state, action_masks=masks[state], deterministic=True)[0]

    assessment = agents.assess(env, select_action, gamma=0.95, horizon=math.inf)

    print(assessment)
    assert assessment.optimal_return == pytest.approx(20.306732)
    random = agents.assess(env, masks / masks.sum(axis=1, keepdims=True), 0.95, math.inf)
    assert assessment.regret < random.regret / 2


def make_lake():
    return gym.make("FrozenLakeShaped-v0")


def test_record_learning_with_dqn(tmp_path):
    def get_q():
        with torch.no_grad():
            return model.q_net(torch.arange(16))

    env = agents.RecordLearning(make_lake(), q=get_q, gamma=0.9)
    monitor = Monitor(env)
    settings = {"gamma": 0.9, "learning_rate": 2e-3, "target_update_interval": 200}
    model = DQN("MlpPolicy", monitor, exploration_fraction=0.6, seed=0, **settings)
    model.learn(2000)

    result = env.get_result()

    assert result.curves.steps.tolist() == monitor.get_episode_lengths()
    assert result.curves.returns == pytest.approx(monitor.get_episode_rewards(), abs=1e-5)
    exact = agents.assess(env, lambda state: model.predict(state, deterministic=True)[0], 0.9)
    assert result.curves.regret[-1] == pytest.approx(exact.regret)
    assert result.q[:5] == pytest.approx(get_q().numpy()[:5])
    assert result.curves.q[0, :5] != pytest.approx(result.q[:5])
    figure, axes = pyplot.subplots(1, 2, figsize=(12, 5), layout="constrained")
    for ax, drawn in zip(axes, (result, agents.solve(env, 0.9)), strict=True):
        gridworlds.plot(env, drawn, q=True, ax=ax)
    figure.savefig(tmp_path / "learned_and_true_q.png")
    assert pyplot.imread(tmp_path / "learned_and_true_q.png").std() > 0.05
    pyplot.close(figure)


@pytest.mark.parametrize("batched", [False, True])
def test_record_learning_with_ppo(batched):
    def predict(observation):
        return model.predict(observation, deterministic=True)

    one_hot_lake = gym.wrappers.FlattenObservation(make_lake())
    env = agents.RecordLearning(
        one_hot_lake, policy=predict, checkpoint_interval=50, batched=batched
    )
    model = PPO("MlpPolicy", env, n_steps=512, learning_rate=1e-3, seed=0)
    model.learn(4096)

    curves = env.get_result().curves

    assert curves.checkpoints[:3].tolist() == [0, 50, 100]
    exact = agents.assess(env, lambda observation: predict(observation)[0])
    assert curves.regret[-1] == pytest.approx(exact.regret)
    assert curves.regret[-1] < curves.regret[0]
