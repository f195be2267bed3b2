"""Seeded small tables with degenerate structure, and their answers in exact fractions."""

import itertools
from decimal import Context, Decimal, localcontext
from fractions import Fraction

import numpy as np

from tests.planning.oracle import _solve

KINDS = ("ties", "periodic", "ending", "slow", "penalty", "dense")


def tables(kind, seeds):
    return [P for seed in seeds if any(map(any, P := make_random_table(kind, seed)))]


def make_random_table(kind, seed):
    """Probabilities are sums of powers of two, so that floats hold the table exactly."""
    random = np.random.default_rng([KINDS.index(kind), seed])
    n_states, n_actions = int(random.integers(1, 6)), int(random.integers(1, 4))

    def make_outcomes(state):
        if random.random() < 0.12 and kind != "dense":
            return []
        small_probability = 2.0 ** -int(random.integers(10, 36))
        splits = {
            "periodic": [[1.0]],
            "slow": [
                [1.0],
                [1 - small_probability, small_probability],
                [0.5 - small_probability, 0.5, small_probability],
            ],
            "dense": [[0.125, 0.5, 0.375]],
        }.get(kind, [[1.0], [1.0], [0.5, 0.5], [0.25, 0.75]])
        reward = float(random.integers(-1, 2))
        if kind in ("slow", "penalty", "dense"):
            reward = float(random.normal())
        if kind == "penalty" and random.random() < 0.25:
            reward = -1e10
        return [
            (
                probability,
                state if random.random() < 0.2 else int(random.integers(n_states)),
                reward,
                bool(random.random() < {"ending": 0.25, "penalty": 0.05}.get(kind, 0)),
            )
            for probability in splits[random.integers(len(splits))]
        ]

    return [[make_outcomes(state) for _ in range(n_actions)] for state in range(n_states)]


def make_absorbing(P):
    """The same model with each termination replaced by a transition to one added state."""

    def convert_row(state, actions):
        if all((t, r) == (state, 0) for outcomes in actions for _, t, r, _ in outcomes):
            return [[(1.0, state, 0.0, False)] for _ in P[0]]
        return [[(p, len(P) if end else t, r, False) for p, t, r, end in o] for o in actions]

    return [convert_row(state, actions) for state, actions in enumerate([*P, []])]


def compute_gain_and_bias(P, policy):
    """The first two terms of the discounted values as gamma nears 1: gain / (1 − gamma) + bias."""
    n, epsilon = len(P), Fraction(1, 10**120)

    def compute_values(termination_probability):
        matrix = [[Fraction(s == t) for t in range(n)] for s in range(n)]
        rewards = [Fraction(0)] * n
        for s in range(n):
            for p, t, r, end in P[s][policy[s]]:
                rewards[s] += Fraction(p) * Fraction(r)
                matrix[s][t] -= (1 - termination_probability) * Fraction(p) * (not end)
        return _solve(matrix, rewards)

    pairs = list(zip(compute_values(epsilon), compute_values(2 * epsilon), strict=True))
    gain = np.array([float(2 * epsilon * (near - far)) for near, far in pairs])
    return gain.round(60), np.array([float(2 * far - near) for near, far in pairs]).round(60)


def compute_optimal_gain_and_bias(P):
    """Each state's highest gain, and the highest bias of a policy that has it everywhere."""
    options = [[a for a, outcomes in enumerate(row) if outcomes] or [0] for row in P]
    gains, biases = map(
        np.array,
        zip(*(compute_gain_and_bias(P, p) for p in itertools.product(*options)), strict=True),
    )
    best = gains.max(axis=0)
    return best, biases[(gains == best).all(axis=1)].max(axis=0)


def apply_soft_backup(P, values, temperature, gamma):
    """Return the backed-up values and the action probabilities, as decimals."""
    tau, gamma, backed_up, policy = Decimal(temperature), Decimal(gamma), [], []
    for state, row in enumerate(P):
        q = {
            a: sum(Decimal(p) * (Decimal(r) + gamma * values[t] * (not end)) for p, t, r, end in o)
            for a, o in enumerate(row)
            if o
        }
        best = max(q.values(), default=Decimal(0))
        weights = {a: ((x - best) / tau).exp() for a, x in q.items()}
        total = sum(weights.values())
        policy.append({a: weight / total for a, weight in weights.items()})
        backed_up.append(best if _is_terminal(P, state) else best + tau * total.ln())
    return backed_up, policy


def _is_terminal(P, state):
    entries = [entry for outcomes in P[state] for entry in outcomes]
    if not entries:
        return True
    stays = all(t == state and end for _, t, _, end in entries)
    is_bandit = all(t == s for s, actions in enumerate(P) for o in actions for _, t, _, _ in o)
    return stays and len({r for _, _, r, _ in entries}) <= 1 and not is_bandit


def compute_soft_values(P, temperature, gamma, horizon=None):
    """Return the soft values to 60 digits, by `horizon` backups or else by Newton's method."""
    with localcontext(Context(prec=60)):
        values = [Decimal(0)] * len(P)
        for _ in range(horizon or 0):
            values = apply_soft_backup(P, values, temperature, gamma)[0]
        for _ in range(0 if horizon else 60):
            backed_up, policy = apply_soft_backup(P, values, temperature, gamma)
            residual = [new - old for new, old in zip(backed_up, values, strict=True)]
            if max(map(abs, residual)) < 1e-35:
                break
            matrix = [[Decimal(s == t) for t in range(len(P))] for s in range(len(P))]
            for s, probabilities in enumerate(policy):
                for a, probability in probabilities.items():
                    for p, t, _, end in P[s][a]:
                        matrix[s][t] -= Decimal(gamma) * probability * Decimal(p) * (not end)
            values = [v + x for v, x in zip(values, _solve(matrix, residual), strict=True)]
        return np.array(values, dtype=float)
