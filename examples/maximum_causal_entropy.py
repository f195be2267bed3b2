"""Recover a reward from demonstrations by maximum causal entropy (Ziebart, Bagnell and Dey, 2010).

The maximum-likelihood reward is the one whose soft-optimal policy visits each state as often as
the demonstrations do. The difference of the two counts is the gradient.
"""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import agents
import gridworlds

HORIZON, EPISODES = 20, 3000
env = gym.make(
    "CustomGrid-v0", desc=["S S S S S"] * 5, noise=0.1, gamma=1, max_episode_steps=HORIZON
)
mdp = agents.MDP.from_env(env)


def compute_soft_policy(reward):
    """Return the soft-optimal policy for `reward`, which has one entry per state."""
    return agents.soft_value_iteration(mdp.with_rewards(reward), temperature=1, horizon=HORIZON)


true_reward = np.zeros(mdp.n_states)
true_reward[[4, 20, 12, 13]] = 1, 0.8, -1, -0.5
demonstrations = agents.rollout(
    env, compute_soft_policy(true_reward), EPISODES, seed=0
).trajectories
states = np.concatenate([episode.states for episode in demonstrations])
observed_counts = np.bincount(states, minlength=mdp.n_states) / EPISODES

recovered_reward = np.zeros(mdp.n_states)
for _ in range(200):
    expected_counts = agents.occupancy(mdp, compute_soft_policy(recovered_reward)).sum(axis=1)
    # Dividing by the counts gives rarely visited states a comparable step size.
    recovered_reward += (
        0.2 * (observed_counts - expected_counts) / (observed_counts + expected_counts)
    )
# Adding a constant to the reward changes no policy, so the constant is not identifiable.
recovered_reward -= np.median(recovered_reward)

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, reward, title in zip(
    axes, (true_reward, recovered_reward), ("True", "Recovered"), strict=True
):
    gridworlds.plot(env, values=reward, limits=(-1, 1), digits=1, ax=ax)
    ax.set_title(f"{title} reward")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/maximum-causal-entropy.png")
plt.show()
