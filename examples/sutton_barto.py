# %% [markdown]
# # Sutton and Barto, redrawn
#
# Thirteen figures from *Reinforcement Learning: An Introduction* (second edition), with the book's
# settings. Each learning curve is measured against the exact answer, or has it beside it.
# Every picture is also saved in `figures/`.

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import agents
import gridworlds

Path("figures").mkdir(exist_ok=True)
plt.rc("figure.constrained_layout", use=True)
plt.rc("axes.spines", top=False, right=False)
plt.rc("savefig", dpi=150, bbox="tight")

# %% [markdown]
# ## Figures 3.2 and 3.5: the values of the random policy, and the optimum

# %%
jump = gym.make("JumpGridworld-v0")
random_values = agents.policy_evaluation(jump, np.full((25, 4), 0.25))
ax = gridworlds.plot(jump, values=random_values, digits=1)
ax.set_title("Figure 3.2: the values of the random policy")
ax.figure.savefig("figures/figure-3.2.png")

jump_solution = agents.solve(jump)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5.6))
gridworlds.plot(jump, values=jump_solution.values, digits=1, colorbar=False, ax=left).set_title(
    "$v_*$"
)
gridworlds.plot(jump, policy=jump_solution.optimal_actions, ax=right).set_title(r"$\pi_*$")
figure.suptitle("Figure 3.5: the optimal values, and every optimal action")
figure.savefig("figures/figure-3.5.png")

# %% [markdown]
# ## Figure 4.1: iterative policy evaluation
#
# The values are the random policy's, and the arrows are greedy on them: optimal from k = 3 on.

# %%
corner = gym.make("CornerGridworld-v0")
sweeps = agents.policy_evaluation(corner, np.full((16, 4), 0.25), method="sweeps", history=True)
v = [np.zeros(16), *sweeps]
figure, axes = plt.subplots(2, 3, figsize=(11, 8))
for ax, k in zip(axes.flat, [0, 1, 2, 3, 10, -1], strict=True):
    q = agents.MDP.from_env(corner).q_values(v[k], gamma=1)
    greedy = np.isclose(q, q.max(axis=1, keepdims=True))
    style = {"digits": 1, "limits": (-22, 0), "colorbar": False}
    gridworlds.plot(corner, values=v[k], policy=greedy, **style, ax=ax)
    ax.set_title(f"k = {k if k >= 0 else '∞'}")
figure.suptitle("Figure 4.1: the random policy's values after k sweeps, and the greedy policy")
figure.savefig("figures/figure-4.1.png")

# %% [markdown]
# ## Figure 4.2: policy iteration on Jack's car rental, from the policy that moves no cars

# %%
jack = gym.make("JacksCarRental-v0")
rental = agents.policy_iteration(jack, initial_policy=[5] * 21**2, history=True)
figure, axes = plt.subplots(2, 3, figsize=(14, 9))
for k, step in enumerate(rental.history):
    gridworlds.plot(jack, policy=step.policy, ax=axes.flat[k]).set_title(rf"$\pi_{k}$")
gridworlds.plot(jack, values=rental.values, ax=axes[1, 2]).set_title(r"$v_{\pi_4}$")
figure.suptitle("Figure 4.2: the policies that policy iteration finds, and the last one's values")
figure.savefig("figures/figure-4.2.png")

# %% [markdown]
# ## Figure 4.3: value iteration on the gambler's problem
#
# Many stakes tie. The book shows the smallest; the pale marks are the others.

# %%
gambler = gym.make("GamblersProblem-v0")
gambler_solution = agents.value_iteration(gambler, in_place=True, history=True)
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.6))
for step in [*gambler_solution.history[:3], gambler_solution]:
    gridworlds.plot(gambler, values=step.values, ax=left)
left.legend(left.lines, ["sweep 1", "sweep 2", "sweep 3", "final values"], frameon=False)
gridworlds.plot(gambler, policy=gambler_solution, ax=right)
figure.suptitle("Figure 4.3: the gambler's probability of winning, and the best stakes")
figure.savefig("figures/figure-4.3.png")

# %% [markdown]
# ## Figure 5.2: the optimal policy for blackjack, and its values
#
# The book estimates these by Monte Carlo with exploring starts. The top row is the exact solution.

# %%
blackjack = gym.make("BlackjackClassic-v0")
blackjack_solution = agents.solve(blackjack)
sampled = agents.monte_carlo(blackjack, 5_000_000, exploring_starts=True, epsilon=0, seed=0)
figure, (top, bottom) = plt.subplots(2, figsize=(14, 10))
gridworlds.plot(blackjack, blackjack_solution, digits=2, ax=top).set_title(
    "Figure 5.2: blackjack, solved"
)
gridworlds.plot(blackjack, sampled, digits=2, ax=bottom).set_title("Learned in five million hands")
figure.savefig("figures/figure-5.2.png")

# %% [markdown]
# ## Figure 5.3: ordinary and weighted importance sampling
#
# The value of one blackjack hand under the policy that sticks on 20 or 21, estimated from hands
# that are played at random. The hand is a sum of 13 with a usable ace, against the dealer's 2.

# %%
hands = blackjack.unwrapped.state_names
hand = hands.index((13, 2, 1))
one_hand = gym.make("BlackjackClassic-v0")
one_hand.unwrapped.initial_state_distrib[:] = np.arange(len(hands)) == hand
stick_on_20 = [int(isinstance(name, tuple) and name[0] < 20) for name in hands]
hand_value = agents.policy_evaluation(one_hand, stick_on_20)[hand]
episode_counts = np.unique(np.geomspace(1, 10_000, 40).round().astype(int))
settings = {"behavior_policy": np.full((len(hands), 2), 0.5), "checkpoints": episode_counts}
figure, ax = plt.subplots(figsize=(7.6, 4.1))
squared_errors = {}
for kind in ("ordinary", "weighted"):
    learned = agents.monte_carlo_prediction(
        one_hand, stick_on_20, seed=0, importance_sampling=kind, runs=100, **settings
    )
    squared_errors[kind] = ((learned.curves.values[..., hand] - hand_value) ** 2).mean(axis=0)
    ax.plot(episode_counts, squared_errors[kind], label=f"{kind} importance sampling")
ax.set(xscale="log", xlabel="episodes", ylabel="mean square error over 100 runs", ylim=(-0.1, 5))
ax.set_title("Figure 5.3: off-policy estimates of one blackjack hand")
ax.legend(frameon=False)
figure.savefig("figures/figure-5.3.png")

# %% [markdown]
# ## Example 6.2: TD(0) and constant-α Monte Carlo on the random walk

# %%
walk, any_policy = gym.make("RandomWalk-v0"), [0] * 7  # Both actions are a fair step.
half = [0, 0.5, 0.5, 0.5, 0.5, 0.5, 0]
settings = {"episodes": 100, "initial_q": half, "checkpoints": range(101), "seed": 0, "runs": 100}
td = {a: agents.td_prediction(walk, any_policy, alpha=a, **settings) for a in (0.05, 0.1, 0.15)}
mc = {
    a: agents.monte_carlo_prediction(walk, any_policy, alpha=a, first_visit=False, **settings)
    for a in (0.01, 0.02, 0.03, 0.04)
}

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 5.2), width_ratios=(2, 3))
for episodes in (0, 1, 10, 100):
    left.plot(
        list("ABCDE"), td[0.1].history[episodes].values[1:6], "o-", label=f"episode {episodes}"
    )
left.plot(agents.policy_evaluation(walk, any_policy)[1:6], "k--", label="true values")
left.set(title="One run of TD(0), α = 0.1", xlabel="state", ylabel="value")
left.legend(frameon=False)
gridworlds.plot_convergence(*td.values(), *mc.values(), show="value_error", ax=right)
right.set(title="The mean of 100 runs, with a 95% band", ylim=0)
right.legend(frameon=False, loc="upper right")
figure.suptitle("Example 6.2: the random walk")
figure.savefig("figures/example-6.2.png")

# %% [markdown]
# ## Example 6.6: cliff walking
#
# Q-learning finds the path along the edge, where exploratory actions enter the cliff. SARSA is
# on-policy, so it learns a safer path. The book draws one smoothed run; this is the mean of 100.

# %%
cliff = gym.make("CliffGridWorld-v0", max_episode_steps=-1)
settings = {"episodes": 500, "alpha": 0.5, "epsilon": 0.1, "seed": 0, "runs": 100}
sarsa_result, q_result = agents.sarsa(cliff, **settings), agents.q_learning(cliff, **settings)
cliff_solution = agents.solve(cliff)
ties = cliff_solution.optimal_actions / cliff_solution.optimal_actions.sum(axis=1, keepdims=True)
epsilon_greedy = agents.assess(cliff, 0.9 * ties + 0.1 / 4)
exact = {"optimal policy": cliff_solution, "the same, with ε = 0.1": epsilon_greedy}
ax = gridworlds.plot_convergence(sarsa_result, q_result, show="returns", smooth=10, optimum=exact)
ax.set(title="Example 6.6: cliff walking", ylim=(-100, 0))
ax.figure.savefig("figures/example-6.6.png")

# %% [markdown]
# ## Figure 6.5: maximization bias
#
# Going left has an expected return of −0.1, but the maximum of ten noisy estimates is positive.

# %%
bias = gym.make("MaximizationBias-v0")
settings = {"episodes": 300, "alpha": 0.1, "epsilon": 0.1, "seed": 0, "runs": 10_000}
learners = {"Q-learning": agents.q_learning, "Double Q-learning": agents.double_q_learning}
figure, ax = plt.subplots(figsize=(7.6, 4.1))
left_percentages = {}
for name, learn in learners.items():
    left_percentages[name] = 100 * (
        learn(bias, **settings, checkpoints=1).curves.first_actions == 0
    ).mean(0)
    ax.plot(range(1, 301), left_percentages[name], label=name)
ax.axhline(5, color="k", linestyle="--", linewidth=1, label="optimal, with ε = 0.1")
ax.set(
    title="Figure 6.5: maximization bias", xlabel="episode", ylabel="% left from A", ylim=(0, 100)
)
ax.legend(frameon=False)
figure.savefig("figures/figure-6.5.png")

# %% [markdown]
# ## Figure 7.2: n-step TD on the 19-state random walk
#
# Each point is the RMS error over the 19 states, averaged over the first 10 episodes and 100 runs.

# %%
long_walk = gym.make("RandomWalk19-v0")
true_values = agents.policy_evaluation(long_walk, [0] * 21)
alphas = np.linspace(0, 1, 13) ** 2
figure, ax = plt.subplots(figsize=(8.4, 4.8))
n_step_errors = {}
for n in 2 ** np.arange(8):
    n_step_errors[n] = []
    for alpha in alphas:
        settings = {"n_steps": n, "alpha": alpha, "seed": 0, "runs": 100}
        values = agents.td_prediction(long_walk, [0] * 21, 10, **settings).curves.values
        n_step_errors[n].append(np.sqrt(((values - true_values)[..., 1:-1] ** 2).mean(-1)).mean())
    ax.plot(alphas, n_step_errors[n], label=f"n = {n}")
ax.set(title="Figure 7.2: n-step TD", xlabel="α", ylabel="mean RMS error", ylim=(0.25, 0.55))
ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
figure.savefig("figures/figure-7.2.png")

# %% [markdown]
# ## Figure 8.2: Dyna-Q in a maze
#
# The first episode is a random search, for any number of planning steps, and lies above the plot.

# %%
maze = gym.make("DynaMaze-v0", max_episode_steps=-1)
settings = {"episodes": 50, "alpha": 0.1, "epsilon": 0.1, "horizon": np.inf, "seed": 0, "runs": 30}
dyna = {n: agents.dyna_q(maze, planning_steps=n, **settings) for n in (0, 5, 50)}
exact = {"shortest path": agents.solve(maze)}
ax = gridworlds.plot_convergence(*dyna.values(), show="steps", optimum=exact)
ax.set(title="Figure 8.2: Dyna-Q", xlim=(2, 50), ylim=(0, 800))
ax.figure.savefig("figures/figure-8.2.png")

# %% [markdown]
# ## Figure 8.5: Dyna-Q+ finds a shortcut
#
# After 3,000 steps a gap opens at the right end of the wall. Dyna-Q's model says that the wall is
# still there, so it does not try it. This is the mean of three runs.


# %%
def make_maze(wall):
    rows = ["........G", ".........", ".........", wall, ".........", "...S....."]
    return gym.make("CustomGrid-v0", desc=rows, gamma=0.95, max_episode_steps=-1)


class ShortcutMaze(gym.Wrapper):
    """A maze whose table is replaced after 3,000 steps."""

    def __init__(self):
        super().__init__(make_maze(".########"))
        self.step_count = 0

    def step(self, action):
        self.step_count += 1
        if self.step_count == 3000:
            self.unwrapped.P = make_maze(".#######.").unwrapped.P
        return self.env.step(action)


settings = {"planning_steps": 15, "alpha": 1, "epsilon": 0.1, "horizon": np.inf}
times = np.arange(6001)
figure, ax = plt.subplots(figsize=(7.6, 4.1))
cumulative_rewards = {}
for name, bonus in {"Dyna-Q+": 1e-3, "Dyna-Q": 0}.items():
    runs = [
        agents.dyna_q(ShortcutMaze(), 420, seed=seed, exploration_bonus=bonus, **settings)
        for seed in range(3)
    ]
    # Every episode ends with a reward of 1.
    rewards = [np.searchsorted(run.curves.steps.cumsum(), times, "right") for run in runs]
    cumulative_rewards[name] = np.mean(rewards, axis=0)
    ax.plot(times, cumulative_rewards[name], label=name)
ax.axvline(3000, color="k", linestyle="--", linewidth=1, label="the shortcut opens")
ax.set(title="Figure 8.5: the shortcut maze", xlabel="time steps", ylabel="cumulative reward")
ax.legend(frameon=False)
figure.savefig("figures/figure-8.5.png")

# %%
plt.show()
