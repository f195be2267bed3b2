# %% [markdown]
# # From no table to an exact regret
#
# Minigrid has no `P`, so a learning curve there cannot say how far the agent is from the best.
# `tabulate` finds the table, and `assess` then evaluates an agent that only ever saw the real env.
# This needs `pip install minigrid`. The picture is also saved in `figures/`.

# %%
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import minigrid  # noqa: F401
import numpy as np
from gymnasium.wrappers import TransformReward

import agents
import gridworlds

SEED, GAMMA = 0, 0.95

# %% [markdown]
# ## The table
#
# Minigrid's reward shrinks with the step count. A reward of 1 at the goal removes that count from
# the state, and the discount still favours short paths. If the state omits a variable that matters,
# such as the key, `tabulate` names it.


# %%
def make_env():
    return TransformReward(gym.make("MiniGrid-DoorKey-5x5-v0"), lambda r: float(r > 0))


def read_state(env):
    world = env.unwrapped
    x, y = world.agent_pos
    has_key = world.carrying is not None
    return {"x": x, "y": y, "facing": world.agent_dir, "key": has_key, "grid": world.grid.encode()}


tabulated = gridworlds.tabulate(make_env(), read_state, seed=SEED, gamma=GAMMA)
best = agents.assess(tabulated, agents.solve(tabulated))
print(f"{len(tabulated.P)} states; the best plan takes {best.expected_steps:.0f} steps")

# %% [markdown]
# ## An agent that does not use the table
#
# Plain Q-learning on Minigrid's own observations, with optimistic first values. Put yours here.

# %%
real = make_env()
q = defaultdict(lambda: np.ones(real.action_space.n))


def get_q_values(observation):
    return q[observation["image"].tobytes(), observation["direction"]]


def select_action(observation):
    return int(get_q_values(observation).argmax())


def train_agent(episodes):
    for _ in range(episodes):
        observation, done = real.reset(seed=SEED)[0], False
        while not done:
            action = select_action(observation)
            next_observation, reward, terminated, truncated, _ = real.step(action)
            get_q_values(observation)[action] = reward + GAMMA * get_q_values(
                next_observation
            ).max() * (not terminated)
            observation, done = next_observation, terminated or truncated


# %% [markdown]
# ## Its exact regret
#
# `with_real_observations` shows each state as Minigrid would, so the agent needs no change.

# %%
observed_env = tabulated.with_real_observations()
episodes, regrets = range(0, 41, 2), []
for _ in episodes:
    regrets.append(agents.assess(observed_env, select_action).regret)
    train_agent(episodes.step)
print(agents.assess(observed_env, select_action))

Path("figures").mkdir(exist_ok=True)
plt.plot(episodes, regrets, marker="o")
plt.gca().set(xlabel="episodes of training", ylabel="exact regret", title="DoorKey, 5×5")
plt.savefig("figures/minigrid-regret.png", dpi=150, bbox_inches="tight")
plt.show()
