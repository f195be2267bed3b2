"""The other planners, each against QuantEcon's method of the same name: how many times faster."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import agents
from benchmarks import peers
from benchmarks.fields import DISCOUNTED
from benchmarks.timing import Row, time_call

METHODS = ("value_iteration", "policy_iteration", "modified_policy_iteration")
COLUMNS = ("Model", *(f"`{m}`" for m in (*METHODS, "policy_evaluation", "backward_induction")))
HORIZON = 100


def generate_rows() -> Iterator[Row]:
    from quantecon.markov import backward_induction

    for description, (make, gamma) in DISCOUNTED.items():
        mdp = agents.MDP.from_arrays(*make())
        best, problem = agents.solve(mdp, gamma), peers.build_quantecon_problem(mdp, gamma)
        tol = peers.ACCURACY / max(1, np.abs(best.values).max())
        is_factorizable = peers.can_factorize(mdp)
        calls = [
            (partial(getattr(agents, m), mdp, gamma, tol), peers.prepare_quantecon(mdp, gamma, m))
            for m in METHODS
        ]
        calls += [
            (
                partial(agents.policy_evaluation, mdp, best.policy, gamma),
                partial(problem.evaluate_policy, best.policy),
            ),
            (
                partial(agents.backward_induction, mdp, HORIZON, gamma),
                partial(backward_induction, problem, HORIZON),
            ),
        ]
        is_feasible = True, is_factorizable, True, is_factorizable, True
        yield (
            description,
            *(
                f"{time_call(peer)[0] / time_call(ours)[0]:.1f}×" if runs else "–"
                for (ours, peer), runs in zip(calls, is_feasible, strict=True)
            ),
        )
