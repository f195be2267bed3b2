# %% [markdown]
# # REINFORCE, with its exact regret
#
# A policy-gradient agent has no Q table, so `RecordLearning` takes its policy: here a function that
# returns the action probabilities. The algorithm is that of Sutton and Barto, section 13.4.

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import agents
import gridworlds

Path("figures").mkdir(exist_ok=True)
preferences, baseline = np.zeros((12, 4)), np.zeros(12)


def get_probabilities(state):
    weights = np.exp(preferences[state] - preferences[state].max())
    return weights / weights.sum()


env = agents.RecordLearning(
    gym.make("BookGrid-v0"), policy=get_probabilities, checkpoint_interval=25, name="REINFORCE"
)
gamma, alpha, rng = 0.9, 0.3, np.random.default_rng(0)
env.reset(seed=0)

for _ in range(1000):
    state, steps, done = env.reset()[0], [], False
    while not done:
        action = rng.choice(4, p=get_probabilities(state))
        next_state, reward, terminated, truncated, _ = env.step(action)
        steps.append((state, action, reward))
        state, done = next_state, terminated or truncated
    G = 0.0
    for t, (state, action, reward) in reversed(list(enumerate(steps))):
        G = reward + gamma * G
        advantage = G - baseline[state]
        baseline[state] += 0.1 * advantage
        log_gradient = np.eye(4)[action] - get_probabilities(state)
        preferences[state] += alpha * gamma**t * advantage * log_gradient

# %%
result = env.get_result()
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.4), layout="constrained")
gridworlds.plot_convergence(result, show="regret", ax=left).set_title("Exact regret")
gridworlds.plot(env, result, ax=right).set_title("The learned policy")
figure.savefig("figures/reinforce.png", dpi=150)
plt.show()
