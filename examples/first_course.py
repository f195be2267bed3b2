# %% [markdown]
# # A first course in planning
#
# From a policy written by hand to value iteration, on the worlds that textbooks use.
# Every picture is also saved in `figures/`.

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt

import agents
import gridworlds

Path("figures").mkdir(exist_ok=True)
plt.rc("figure.constrained_layout", use=True)
plt.rc("savefig", dpi=150, bbox="tight")

# %% [markdown]
# ## The slippery walk
#
# Reaching the right end has reward 1. A step moves in the intended direction with probability 1/2.
# The MDP is one table: `P[state][action]` lists (probability, next state, reward, terminated).

# %%
walk = gym.make("SlipperyWalkFive-v0")
print(walk.unwrapped.P[5][1])

# %% [markdown]
# Start with a bad policy. *Evaluation* computes each state's value under it. *Improvement* then
# selects the greedy action for those values in each state. Here one improvement is optimal.

# %%
always_left = ["left"] * 7
left_values = agents.policy_evaluation(walk, always_left)
improved = agents.policy_improvement(walk, left_values)
improved_values = agents.policy_evaluation(walk, improved)

figure, (top, bottom) = plt.subplots(2, figsize=(9, 4.4))
gridworlds.plot(walk, values=left_values, policy=always_left, limits=(0, 1), ax=top)
gridworlds.plot(walk, values=improved_values, policy=improved, limits=(0, 1), ax=bottom)
top.set_title("Always left")
bottom.set_title("After one improvement")
figure.savefig("figures/walk.png")

# %% [markdown]
# ## The frozen lake
#
# On ice, a move goes ahead or to either side, a third of the time each. This policy heads straight
# for the goal. The holes and the goal need no action.

# %%
lake = gym.make("FrozenLakeClassic-v0")
direct = [
    *("right", "right", "down", "left"),
    *("down", None, "down", None),
    *("right", "right", "down", None),
    *(None, "right", "right", None),
]
print(agents.assess(lake, direct))

# %% [markdown]
# The textbook evaluates it by sweeps. Each sweep propagates the goal's reward further.

# %%
sweeps = agents.policy_evaluation(lake, direct, gamma=0.99, method="sweeps", history=True)
gridworlds.animate(lake, sweeps[:20], policy=direct).save("figures/evaluation.gif")

# %% [markdown]
# Now alternate evaluation and improvement. Better policies often point away from the goal, because
# facing away from a hole is the only way to be sure of missing it.

# %%
policy = direct
figure, axes = plt.subplots(1, 3, figsize=(12, 4.8))
for ax, title in zip(axes, ["By hand", "Improved once", "Improved twice"], strict=True):
    values = agents.policy_evaluation(lake, policy, gamma=0.99)
    success = agents.assess(lake, policy).success_probability
    gridworlds.plot(lake, values=values, policy=policy, limits=(0, 1), ax=ax)
    ax.set_title(f"{title}: {success:.0%} reach the goal")
    policy = agents.policy_improvement(lake, values, gamma=0.99)
figure.savefig("figures/improvement.png")

# %% [markdown]
# ## Policy iteration and value iteration
#
# Policy iteration repeats those two steps until nothing changes. Value iteration improves after
# every sweep, so it takes many cheap iterations instead of a few expensive ones.

# %%
by_policies = agents.policy_iteration(lake, gamma=0.99, initial_policy=direct, history=True)
by_values = agents.value_iteration(lake, gamma=0.99, history=True)
print(by_policies, by_values, sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.8), width_ratios=(2, 3))
gridworlds.plot(lake, by_values, ax=left).set_title("The optimal policy")
gridworlds.plot_convergence(by_values, by_policies, optimum=by_policies, ax=right)
right.set_title("Two ways to find it")
figure.savefig("figures/iteration.png")

# %% [markdown]
# ## Change the lake
#
# `reward_schedule` holds the rewards of the goal, a hole and any other cell. With less slipping and
# a step cost, detours are no longer optimal. With a high step cost, entering the nearest hole is.

# %%
lakes = {
    "Firmer ice": {"success_rate": 0.8},
    "Firmer ice, holes −1, steps −0.04": {"success_rate": 0.8, "reward_schedule": (1, -1, -0.04)},
    "Firmer ice, holes −1, steps −0.5": {"success_rate": 0.8, "reward_schedule": (1, -1, -0.5)},
}
figure, axes = plt.subplots(1, 3, figsize=(12, 4.8))
for ax, (title, options) in zip(axes, lakes.items(), strict=True):
    changed = gym.make("FrozenLakeClassic-v0", **options)
    gridworlds.plot(changed, agents.solve(changed, gamma=0.99), ax=ax).set_title(title)
figure.savefig("figures/lakes.png")

# %% [markdown]
# ## Russell and Norvig's nine policies
#
# As the step cost falls, the optimal policy changes eight times: from taking the nearest exit,
# to walking into a wall rather than risk the −1.

# %%
solutions_by_reward = {}
figure, axes = plt.subplots(3, 3, figsize=(10.5, 9))
step_rewards = [-2, -1.6, -1, -0.6, -0.2, -0.06, -0.04, -0.025, -0.01]
for ax, step_reward in zip(axes.flat, step_rewards, strict=True):
    world = gym.make("RussellNorvigGridworld-v0", step_reward=step_reward)
    solutions_by_reward[step_reward] = agents.solve(world, gamma=1)
    gridworlds.plot(world, policy=solutions_by_reward[step_reward], ax=ax)
    ax.set_title(f"Each step costs {-step_reward}")
figure.savefig("figures/nine-policies.png")

# %% [markdown]
# ## Q values, and a finite horizon
#
# Q is the value of taking one action and acting optimally afterwards. V is the maximum of Q.

# %%
grid = gym.make("SlipperyGridWorld-v0")
ax = gridworlds.plot(grid, agents.q_value_iteration(grid, gamma=0.999), q=True)
ax.set_title("Q values")
ax.figure.savefig("figures/q-values.png")

# %% [markdown]
# With a finite horizon, the optimal action depends on the remaining steps. From the top row, it is
# the short path past the −1 with 6 steps left, and the detour with 20. With too few, all tie.

# %%
horizon = 20
finite_solution = agents.backward_induction(grid, horizon=horizon)
figure, axes = plt.subplots(1, 3, figsize=(13, 4))
for ax, steps_left in zip(axes, [3, 6, 20], strict=True):
    t = horizon - steps_left
    best = finite_solution.optimal_actions[t]
    gridworlds.plot(grid, values=finite_solution.values[t], policy=best, limits=(-1, 1), ax=ax)
    ax.set_title(f"{steps_left} steps left")
figure.savefig("figures/horizon.png")

# %% [markdown]
# ## The student's dilemma
#
# An MDP need not be a grid. Circles are states and boxes are actions; the dark ones are optimal.
# Classes have positive rewards and the end has none, so the optimal policy delays termination.

# %%
student = gym.make("StudentDilemma-v0")
plan = agents.value_iteration(student, gamma=0.95, history=True)
print(gridworlds.to_text(student, plan))

ax = gridworlds.plot(student, plan)
ax.set_title("The student's dilemma")
ax.figure.savefig("figures/student.png")

# %%
early = agents.value_iteration(student, gamma=0.95, history=True, max_iter=40)
ax = gridworlds.plot_convergence(early, show="values", optimum=plan, env=student)
ax.set_title("Each state's value under value iteration")
ax.figure.savefig("figures/student-values.png")
plt.show()
