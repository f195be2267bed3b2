# %% [markdown]
# # Check your own agent
#
# A reward curve shows that an agent has stopped improving, but not how much it could still gain, or
# in which states. The env's model gives both. Every picture is also saved in `figures/`.

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import agents
import gridworlds

Path("figures").mkdir(exist_ok=True)
plt.rc("figure.constrained_layout", use=True)
plt.rc("savefig", dpi=150, bbox="tight")

# %% [markdown]
# ## Your training loop
#
# Plain Q-learning, which uses only Gymnasium and NumPy. Replace it with yours.


# %%
def train(env, q, seed, episode_count=300, gamma=0.9):
    rng = np.random.default_rng(seed)
    for episode in range(episode_count):
        state, _ = env.reset(seed=seed if episode == 0 else None)
        alpha, done = 0.5 / (1 + episode / 100), False
        while not done:
            greedy_actions = np.flatnonzero(q[state] == q[state].max())
            action = rng.integers(q.shape[1]) if rng.random() < 0.2 else rng.choice(greedy_actions)
            next_state, reward, terminated, truncated, _ = env.step(action)
            target = reward + gamma * (not terminated) * q[next_state].max()
            q[state, action] += alpha * (target - q[state, action])
            state, done = next_state, terminated or truncated


# %% [markdown]
# ## Record it
#
# Wrap the env in `RecordLearning`, and call `get_result` after training. Regret is the optimal
# expected return minus the greedy policy's. It comes from the model, so it has no sampling noise.

# %%
results = []
for seed in range(10):
    q = np.zeros((12, 4))
    env = agents.RecordLearning(gym.make("BookGrid-v0"), q=q)
    train(env, q, seed)
    results.append(env.get_result())

combined = agents.combine_runs(results)
reference = agents.q_learning(gym.make("BookGrid-v0"), 300, seed=0, runs=10)
ax = gridworlds.plot_convergence(combined, reference, show="regret")
ax.set_title("Exact regret of the greedy policy")
ax.figure.savefig("figures/regret.png")

# %% [markdown]
# ## Learned against true Q values
#
# The estimates are worst in the states that the agent seldom visits.

# %%
learned, solution = results[0], agents.solve(env)
print(agents.assess(env, learned))

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5))
for ax, result, title in ((left, learned, "Learned Q values"), (right, solution, "True Q values")):
    gridworlds.plot(env, result, q=True, limits=(-1, 1), ax=ax).set_title(title)
figure.savefig("figures/q-values.png")

# %% [markdown]
# ## The Q values during training

# %%
gridworlds.animate(env, learned, q=True).save("figures/learning.gif")

# %%
plt.show()
