"""Error bounds for given values and a policy. This package runs no solver.

**Claim.** In every state, the values v, the optimal values v* and the true values of the returned
policy π lie within a proven distance of each other.

**Proof.** Let T be the Bellman operator, and Tπ the operator of π. Both are monotone. So if
Tu ≤ u, then v* ≤ u; and if l ≤ Tπ l, then l ≤ vπ ≤ v*. Every bound checks these inequalities for
some l and u, pair by pair, with a rounding error bound added. How l and u were found does not
matter, so no code in `agents.solvers` has to be trusted. There are three bounds, tried in order:

1. `residual`: l and u are v ± (the largest Bellman residual × a bound on the episode length). At
   gamma=1, `episode_length` verifies such a bound.
2. `per_state`: they are v ± w, where w is the value function of a second MDP whose rewards are the
   residuals. A state's bound then includes only the residuals of the states that it can reach.
3. `exact`: they come from policy iteration on the advantages under v, in `agents.solvers.exact`.

**Without a discount**, the two implications hold if π is proper (it terminates with probability
1) and every improper policy has the value -inf. Strict inequalities prove both. They cannot hold
on a cycle whose rewards sum to zero, so `agents.solvers.undiscounted` first reduces the model to
a stochastic shortest path problem, whose Bellman equation has a unique solution (Bertsekas and
Tsitsiklis, 1991).

`finite_horizon` bounds the error of backward induction.
"""
