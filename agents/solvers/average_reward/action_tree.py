"""An MDP with few actions per state, equivalent to a model in which a state has very many."""

import numpy as np
from scipy import sparse

from agents.core.mdp import MDP
from agents.core.state_action_model import StateActionModel
from agents.core.types import Indices
from gridworlds.table import Table


class ActionTree:
    """Spreads each state's pairs over a binary tree of states, which keeps S × A arrays small.

    Each node has up to `node_size` of the pairs, and two free actions that lead to its children.
    The roots have the indices of the original states, and at gamma=1 they have their values.
    """

    def __init__(self, model: StateActionModel, node_size: int) -> None:
        self._model, owners, n_actions = model, model.state_indices, node_size + 2
        ranks, actions = np.divmod(np.arange(len(model)) - model.state_offsets[owners], node_size)
        is_new_node = (ranks > 0) & (actions == 0)
        nodes = np.where(ranks > 0, model.n_states + np.cumsum(is_new_node) - 1, owners)
        ranks, children = ranks[is_new_node], nodes[is_new_node]
        parents = np.where(ranks > 2, children - ranks + (ranks - 1) // 2, owners[is_new_node])
        self._rows = np.append(
            nodes * n_actions + actions, (parents + 1) * n_actions - 1 - ranks % 2
        )
        self._children, n_states = children, model.n_states + len(children)

        # The column `n_states` stands for termination.
        matrix, terminating = model.transitions.tocoo(), np.flatnonzero(model.is_terminating)
        links, termination = len(model) + np.arange(len(children)), model.termination_probabilities
        data = np.concatenate([matrix.data, termination[terminating], np.ones(len(children))])
        rows = self._rows[np.concatenate([matrix.row, terminating, links])]
        columns = np.concatenate([matrix.col, np.full(len(terminating), n_states), children])
        outcomes = sparse.csr_array((data, (rows, columns)), (n_states * n_actions, n_states + 1))
        rewards = np.zeros(n_states * n_actions)
        rewards[self._rows[: len(model)]] = model.rewards
        self.mdp = MDP(
            Table(
                bounds=outcomes.indptr.astype(np.int32),
                probability=outcomes.data,
                next_state=(outcomes.indices % n_states).astype(np.int32),
                reward=np.repeat(rewards, np.diff(outcomes.indptr)),
                terminated=outcomes.indices == n_states,
                states=range(n_states),
                actions=range(n_actions),
            )
        )

    def convert_policy(self, actions: Indices) -> Indices:
        """Return the original pair that a policy of `mdp` arrives at from each root."""
        pairs, pair_count = (
            np.zeros(self.mdp.n_states * self.mdp.n_actions, np.intp),
            len(self._model),
        )
        pairs[self._rows] = np.arange(len(self._rows))
        pairs = pairs[self.mdp.get_policy_pairs(actions)]
        policy = pairs[: self._model.n_states].copy()
        for _ in range(pair_count.bit_length()):
            is_link = policy >= pair_count
            policy[is_link] = pairs[self._children[policy[is_link] - pair_count]]
        return policy
