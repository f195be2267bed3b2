"""Answers by brute force in exact fractions, sharing no code with the planners."""

import itertools
import math
from fractions import Fraction

NO_TOTAL = None


def _solve(matrix, right_hand_side):
    rows = [[*row, value] for row, value in zip(matrix, right_hand_side, strict=True)]
    for column in range(len(rows)):
        pivot = next(r for r in range(column, len(rows)) if rows[r][column])
        rows[column], rows[pivot] = rows[pivot], rows[column]
        rows[column] = [x / rows[column][column] for x in rows[column]]
        for r, row in enumerate(rows):
            if r != column and row[column]:
                rows[r] = [x - row[column] * y for x, y in zip(row, rows[column], strict=True)]
    return [row[-1] for row in rows]


def compute_policy_values(P, policy, gamma):
    """Each state's value: a fraction, ±inf, or NO_TOTAL if it may reach a cancelling cycle."""
    n = len(P)
    transitions = [[Fraction(0)] * n for _ in range(n)]
    reward = [Fraction(0)] * n
    for s in range(n):
        outcomes = P[s][policy[s]]
        total = sum(Fraction(outcome[0]) for outcome in outcomes)
        for p, t, r, terminated in outcomes:
            reward[s] += Fraction(p) / total * Fraction(r)
            transitions[s][t] += Fraction(gamma) * Fraction(p) / total * (not terminated)
    reachable = [{s} for s in range(n)]
    for _, s in itertools.product(range(n), repeat=2):
        reachable[s] = reachable[s].union(*(reachable[t] for t in range(n) if transitions[s][t]))

    recurrent_values = {}
    for s in range(n):
        if all(s in reachable[t] and sum(transitions[t]) == 1 for t in reachable[s]):
            members = sorted(reachable[s])
            balance = [[transitions[t][u] - (t == u) for t in members] for u in members[1:]]
            stationary = _solve([[Fraction(1)] * len(members), *balance], [1] + [0] * len(balance))
            gain = sum(x * reward[t] for x, t in zip(stationary, members, strict=True))
            is_zero_reward = not any(reward[t] for t in members)
            recurrent_values[s] = (
                0 if is_zero_reward else math.copysign(math.inf, gain) if gain else NO_TOTAL
            )
    matrix = [
        [Fraction(s == t) - transitions[s][t] * (s not in recurrent_values) for t in range(n)]
        for s in range(n)
    ]
    values = _solve(matrix, [reward[s] * (s not in recurrent_values) for s in range(n)])
    for s in range(n):
        reachable_values = [recurrent_values[t] for t in reachable[s] if t in recurrent_values]
        values[s] = next(
            (f for f in (math.inf, NO_TOTAL, -math.inf) if f in reachable_values), values[s]
        )
    return values


def compute_optimal_values(P, gamma):
    """Each state's best value over every deterministic policy that has a total there."""
    options = [[a for a, outcomes in enumerate(row) if outcomes] or [0] for row in P]
    all_values = [compute_policy_values(P, policy, gamma) for policy in itertools.product(*options)]
    return [
        max((v for v in column if v is not NO_TOTAL), default=NO_TOTAL)
        for column in zip(*all_values, strict=True)
    ]
