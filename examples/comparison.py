# %% [markdown]
# # The comparison assignment
#
# Value iteration, policy iteration and Q-learning on a small lake and a large one.
# Every picture is also saved in `figures/`.

# %%
from functools import partial
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt

import agents
import gridworlds

Path("figures").mkdir(exist_ok=True)
plt.rc("figure.constrained_layout", use=True)
plt.rc("savefig", dpi=150, bbox="tight")

options = {"hole_rate": 0.15, "success_rate": 0.8, "reward_schedule": (1, -1, -0.01)}
lakes = {n: gym.make("FrozenLakeRandom-v0", size=n, **options) for n in (5, 8, 12, 16)}
methods = {
    "value iteration": partial(agents.value_iteration, history=True),
    "policy iteration": partial(agents.policy_iteration, history=True),
    "Q-learning": partial(agents.q_learning, episodes=3000, seed=0),
}
for run in methods.values():
    run(lakes[16])  # The first call may compile code, which would distort the timings.
runs = {n: {name: run(lakes[n], gamma=0.99) for name, run in methods.items()} for n in lakes}

# %% [markdown]
# ## Convergence
#
# The planners read the model and reach the optimum. Q-learning sees only samples, and its values
# stay wrong in the states that it seldom visits.

# %%
figure, axes = plt.subplots(1, 2, figsize=(12, 4.5), sharey=True)
for ax, n in zip(axes, (5, 16), strict=True):
    optimum = agents.solve(lakes[n], gamma=0.99)
    gridworlds.plot_convergence(*runs[n].values(), optimum=optimum, ax=ax)
    ax.set(title=f"{n}×{n} lake", ylim=(1e-8, 10))
figure.savefig("figures/convergence.png")

# %% [markdown]
# ## Policy maps and success rates
#
# The rates are exact: `assess` computes them from the model, with no sampling.

# %%
for n in (5, 16):
    figure, axes = plt.subplots(1, 3, figsize=(13, 5.3))
    for ax, (name, result) in zip(axes, runs[n].items(), strict=True):
        assessment = agents.assess(lakes[n], result, gamma=0.99)
        gridworlds.plot(lakes[n], result, limits=(-1, 1), ax=ax)
        ax.set_title(
            f"{name}\n{assessment.success_probability:.1%} success, regret {assessment.regret:.3f}"
        )
    figure.savefig(f"figures/policies-{n}.png")

# %% [markdown]
# ## Time against size, and a sweep over γ
#
# Value iteration needs more iterations as γ nears 1, and policy iteration does not. Every method
# maximizes return and not success, so the success rate need not rise with γ.

# %%
gammas = [0.7, 0.8, 0.9, 0.99]
figure, (time_ax, iterations_ax, success_ax) = plt.subplots(1, 3, figsize=(13, 4.2))
for name, run in methods.items():
    seconds = [runs[n][name].seconds for n in runs]
    time_ax.semilogy([n * n for n in runs], seconds, "o-", label=name)
    results = [run(lakes[16], gamma=gamma) for gamma in gammas[:-1]] + [runs[16][name]]
    rates = [agents.assess(lakes[16], each, horizon=200).success_probability for each in results]
    success_ax.plot(gammas, rates, "o--" if name == "policy iteration" else "o-")
    if name != "Q-learning":
        iterations_ax.plot(gammas, [result.iterations for result in results], "o-")
time_ax.set(title="Time against size", xlabel="states", ylabel="seconds")
iterations_ax.set(title="Iterations on the large lake", xlabel="γ", ylabel="iterations")
success_ax.set(title="Success on the large lake", xlabel="γ", ylabel="probability within 200 steps")
figure.legend(loc="outside lower center", ncols=3, frameon=False)
figure.savefig("figures/size-and-gamma.png")
plt.show()
