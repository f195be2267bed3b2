"""Dynamic programming as plain loops over `P[s][a]` (Sutton and Barto, chapter 4).

`P[s][a]` lists (probability, next state, reward, terminated), and is empty where `a` is
unavailable. No other attribute is used, so Gymnasium's own FrozenLake and Taxi work too.
A policy gives the probability of each action: `policy[s][a]`.

As in the book, the loops stop when a sweep changes no value by THETA or more. They report no error
bound, unlike the planners in `agents`.
"""

THETA = 1e-12  # The convergence threshold for the largest change in a sweep.
TIE_TOLERANCE = 1e-8  # Actions whose Q values differ by less are tied.
MAX_SWEEPS = 100_000  # At gamma = 1, values may diverge.
MAX_IMPROVEMENTS = 1_000


def compute_q_values(P, V, s, gamma):
    """Return each available action's expected reward plus discounted next-state value."""
    return {
        a: sum(p * (r + (0 if done else gamma * V[s2])) for p, s2, r, done in P[s][a])
        for a in P[s]
        if P[s][a]
    }


def make_uniform(actions):
    return {a: 1 / len(actions) for a in actions}


def compute_greedy_policy(P, V, gamma):
    """Return the policy that is greedy for `V`, and uniform over tied actions."""
    policy = {}
    for s in P:
        q = compute_q_values(P, V, s, gamma)
        policy[s] = make_uniform([a for a in q if q[a] >= max(q.values()) - TIE_TOLERANCE])
    return policy


def policy_evaluation(P, policy, gamma):
    V = dict.fromkeys(P, 0.0)
    for _ in range(MAX_SWEEPS):
        delta = 0.0
        for s in P:
            q = compute_q_values(P, V, s, gamma)
            v = sum(probability * q[a] for a, probability in policy[s].items())
            delta, V[s] = max(delta, abs(v - V[s])), v
        if delta < THETA:
            return V
    raise RuntimeError("The values did not converge: the policy may not terminate. Use gamma < 1.")


def policy_iteration(P, gamma):
    policy = {s: make_uniform([a for a in P[s] if P[s][a]]) for s in P}
    for _ in range(MAX_IMPROVEMENTS):
        V = policy_evaluation(P, policy, gamma)
        improved = compute_greedy_policy(P, V, gamma)
        if improved == policy:
            return V, policy
        policy = improved
    raise RuntimeError("The policy did not converge in MAX_IMPROVEMENTS iterations.")


def value_iteration(P, gamma):
    V = dict.fromkeys(P, 0.0)
    for _ in range(MAX_SWEEPS):
        delta = 0.0
        for s in P:
            v = max(compute_q_values(P, V, s, gamma).values(), default=0.0)
            delta, V[s] = max(delta, abs(v - V[s])), v
        if delta < THETA:
            return V, compute_greedy_policy(P, V, gamma)
    raise RuntimeError(
        "The values did not converge: a cycle may have nonzero reward. Use gamma < 1."
    )


if __name__ == "__main__":
    import gymnasium as gym

    P = gym.make("gridworlds:FrozenLakeClassic-v0").unwrapped.P
    for planner in (policy_iteration, value_iteration):
        V, policy = planner(P, gamma=0.99)
        print(f"{planner.__name__}: V[0] = {V[0]:.6f}, policy[0] = {policy[0]}")
