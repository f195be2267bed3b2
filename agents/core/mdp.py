"""The `MDP` class: a Markov decision process that is read and validated once.

Every planner is built from one equation, the Bellman backup:

    q(s, a) = r(s, a) + gamma * sum over s' of p(s' | s, a) * v(s')

`p` omits terminated transitions, since no reward follows them.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from agents.core.conversion import (
    build_terminating_model,
    expand_to_actions,
    get_absorbing_model,
    has_same_terminations,
    list_pairs,
)
from agents.core.rounding import MAX_REWARD, bound_sum_error
from agents.core.state_action_model import StateActionModel
from agents.core.types import Actions, Floats, Indices, Mask, PolicyArray, Values
from agents.core.validation import check_gamma, check_rewards
from gridworlds.table import Table, read_table
from gridworlds.table.matrices import read_matrices
from gridworlds.table.matrices.export import Transitions, export_matrices
from gridworlds.table.matrices.rewards import (
    PairRewards,
    RewardStructure,
    assign_pair_rewards,
    check_replacement_rewards,
    find_final_states,
    infer_reward_structure,
    read_rewards,
    rebuild_with_rewards,
)
from gridworlds.table.matrices.stack import Matrices, MatrixLayout
from gridworlds.table.starts import Start, States
from gridworlds.table.storage import load_model, save_model
from gridworlds.table.terminals import list_pair_entries
from gridworlds.table.transition_list import list_transitions, read_transition_list
from gridworlds.table.transition_list.header import ColumnNames
from gridworlds.table.transition_list.sources import TransitionSource
from gridworlds.table.world import World
from gridworlds.table.wrappers import is_env, read_env_model

if TYPE_CHECKING:
    import pandas as pd


class HasTable(Protocol):
    """An object with a transition table."""

    @property
    def P(self) -> object:
        """The table `P[s][a]`."""


type TableLike = Mapping[Any, object] | Sequence[object]
"""`P[s][a]`, a list of `(probability, next_state, reward, terminated)`."""
type Model = gym.Env[Any, Any] | gym.vector.VectorEnv | HasTable | TableLike | World
"""What a planner takes: an env, wrapped or not, a table or an `MDP`."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class MDP(World):
    """A Markov decision process that is read and validated once, for repeated planning.

    Create one with `from_env`, `from_table`, `from_arrays`, `from_transitions` or `load`. Every
    planner, evaluator and picture accepts it in place of an env. Its arrays are read-only, and
    those of shape (S, A) are computed on first use.

    Attributes:
        n_states: The number of states, S.
        n_actions: The number of actions, A.
        gamma: The default discount.
        start: Shape (S,): the initial state distribution, or None if unknown.
        goal_states: The indices of the states that count as success, or None.
        step_limit: The maximum number of steps in an episode, or None.
        estimated: Whether the table was sampled, and so only approximates its env.

    Examples:
        >>> import gymnasium as gym
        >>> from agents import MDP
        >>> MDP.from_env(gym.make("FrozenLake-v1"))
        MDP(16 states, 4 actions, gamma=0.99)
    """

    reward_structure: RewardStructure | None = None
    """Set by `from_arrays` and `with_rewards`; otherwise it follows from the table."""

    def __init__(self, table: Table | TableLike, **attributes: Any) -> None:
        """Wrap a transition table. Prefer the `from_*` methods, which validate every argument.

        Args:
            table: The transition table.
            **attributes: Values for the attributes above, in their stored form.
        """
        vars(self)["reward_structure"] = attributes.pop("reward_structure", None)
        for name in ("start", "goal_states"):
            if isinstance(array := attributes.get(name), np.ndarray) and array.flags.writeable:
                attributes[name] = _make_read_only(array.copy())
        super().__init__(read_table(table), **attributes)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the fields without the cached arrays."""
        attributes = {name: getattr(self, name) for name in _MDP_FIELDS}
        return partial(MDP, **attributes), ()

    @classmethod
    def from_env(cls, env: Model) -> MDP:
        """Read the model of an env as it steps now, including the effect of its wrappers.

        Args:
            env: An env that has a table `P`, wrapped or not.

        Returns:
            The model, with the env's start, goals, discount, step limit and labels.

        Raises:
            ValueError: If the env has no valid table, or a wrapper's effect cannot be tabulated.

        Examples:
            >>> import gymnasium as gym
            >>> from agents import MDP
            >>> MDP.from_env(gym.make("FrozenLake-v1")).step_limit
            100
        """
        return cls.from_world(read_env_model(env))

    @classmethod
    def from_table(cls, P: TableLike) -> MDP:
        """Read a table in the format of Gymnasium's toy-text envs.

        Args:
            P: `P[s][a]` is a list of `(probability, next_state, reward, terminated)`.

        Returns:
            The model, with `gamma=1` and no start.

        Raises:
            ValueError: If an entry is invalid. The message names its state and action.

        Examples:
            >>> from agents import MDP
            >>> MDP.from_table({"idle": {"wait": [(1.0, "idle", 2.0, False)]}}).rewards
            array([[2.]])
        """
        return cls(P)

    @classmethod
    def from_arrays(
        cls,
        transitions: Matrices,
        rewards: Matrices,
        layout: MatrixLayout | None = None,
        *,
        terminal_states: States | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
    ) -> MDP:
        """Read transition matrices and rewards, as pymdptoolbox and QuantEcon take them.

        An action is unavailable if its reward is -inf or `None`, if its row is `None`, or if its
        row and its reward are zero. The arrays are copied.

        Args:
            transitions: Dense, sparse or pandas matrices in an array, a list or a dict whose keys
                label them; or one matrix with a row for each state-action pair.
            rewards: Shape (S, A); or (S,), for each step from a state; or the shape of
                `transitions`; or one per row of a single matrix.
            layout: "ass" for [action, state, next state], or "sas" for [state, action, next
                state]. The default reads "ass", and raises if "sas" is also valid and differs.
            terminal_states: Labels, or a mask of shape (S,). Each such state gives its own reward
                once and ends the episode, whatever its rows hold. A state whose rows are all zero
                is terminal too.
            s_indices: The state of each row of a single matrix.
            a_indices: The action of each row of a single matrix. Other pairs are unavailable.

        Returns:
            The model, with `gamma=1` and no start.

        Raises:
            ValueError: If a shape, probability or reward is invalid; if the layout is ambiguous;
                or if a row of zeros has a non-zero reward in a state that has other actions.

        Examples:
            >>> from agents import MDP, solve
            >>> chain = [[[0, 1, 0], [0, 0, 1], [0, 0, 1]]]
            >>> solve(MDP.from_arrays(chain, [0, 0, 1], terminal_states=[2]), gamma=0.9).values
            array([0.81, 0.9 , 1.  ])
        """
        world, structure = read_matrices(
            transitions, rewards, layout, terminal_states, (s_indices, a_indices)
        )
        return cls.from_world(world, reward_structure=structure)

    @classmethod
    def from_transitions(
        cls,
        source: TransitionSource,
        *,
        columns: ColumnNames | None = None,
        start: Start | None = None,
        goal_states: States | None = None,
        terminal_states: States | None = None,
        gamma: float = 1.0,
    ) -> MDP:
        """Read rows of state, action, next_state, probability, reward and optionally terminated.

        Args:
            source: A path to a CSV file; a DataFrame; an iterable of tuples or dicts; or a dict
                from `(state, action)` to a list of `(probability, next_state, reward)`, each
                with an optional `terminated`.
            columns: A dict from other headers to those names, or a list with the name at each
                position. "-reward" reads a cost as a negated reward, and None ignores a column.
            start: A state, a list of equally likely states, or a dict of probabilities.
            goal_states: The states that count as success. One that has no rows is terminal.
            terminal_states: The states in which episodes end on arrival. They need no rows.
            gamma: The default discount.

        Returns:
            The model. Labels 0…n−1 are indexed by value, and others in order of appearance.

        Raises:
            ValueError: If a column is missing or a row is invalid. The message gives the line or
                row, the state and the action.
            OSError: If the file cannot be read.

        Examples:
            >>> from agents import MDP, solve
            >>> rows = [("new", "use", "worn", 1, 2), ("worn", "repair", "new", 1, -1)]
            >>> solve(MDP.from_transitions(rows, gamma=0.9))("worn")
            'repair'
        """
        gamma = check_gamma(gamma)
        world = read_transition_list(source, columns, start, goal_states, terminal_states)
        return cls.from_world(world, gamma=gamma)

    def to_frame(self) -> pd.DataFrame:
        """Return the transitions as the rows that `from_transitions` reads.

        Returns:
            A new DataFrame with the columns state, action, next_state, probability, reward and
            terminated. States and actions are given by label.

        Raises:
            ImportError: If pandas is not installed.

        Examples:
            >>> from agents import MDP
            >>> MDP.from_transitions([("on", "wait", "on", 1, 2)]).to_frame()
              state action next_state  probability  reward  terminated
            0    on   wait         on          1.0     2.0       False
        """
        import pandas as pd

        return pd.DataFrame(list_transitions(self)).infer_objects()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one `.npz` file that contains no pickle.

        The file keeps the table, start, goals, discount, step limit, labels, variables,
        observations and layout. If saving fails, an existing file is unchanged.

        Args:
            path: The file to create or replace. No extension is added.

        Raises:
            ValueError: If a label or an observation cannot be stored. Nothing is written.
            OSError: If the file cannot be written.

        Examples:
            >>> import tempfile
            >>> from agents import MDP
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     MDP.from_transitions([("on", "wait", "on", 1, 2)]).save(f"{directory}/m.npz")
            ...     MDP.load(f"{directory}/m.npz").rewards
            array([[2.]])
        """
        save_model(path, self, self.reward_structure)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> MDP:
        """Read a model that `save` wrote, in this release or an earlier one.

        No module is imported for the labels. If a label's class is not imported yet, the label
        gets a substitute class, and still equals the original.

        Args:
            path: The `.npz` file.

        Returns:
            A model that gives the same results and pictures as the saved one.

        Raises:
            ValueError: If the file is truncated, damaged, foreign, too large or of a newer format.
            OSError: If the file cannot be read.

        Examples:
            >>> import tempfile
            >>> from agents import MDP
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     MDP.from_table([[[(1.0, 0, 2.0, False)]]]).save(f"{directory}/m.npz")
            ...     MDP.load(f"{directory}/m.npz")
            MDP(1 states, 1 actions, gamma=1)
        """
        world, structure = load_model(path)
        return cls.from_world(world, reward_structure=structure)

    @classmethod
    def from_world(cls, world: World, **changes: Any) -> MDP:
        """Return an MDP with the fields of `world`, except for `changes`."""
        names = _MDP_FIELDS if isinstance(world, MDP) else _WORLD_FIELDS
        return cls(**{name: getattr(world, name) for name in names} | changes)

    def to_arrays(self, sparse: bool = True) -> tuple[Transitions, Floats]:
        """Return copies of the transitions and rewards, in the layout of pymdptoolbox.

        If an episode can end, one absorbing state is added as the last state. An unavailable
        action becomes a self-loop with reward -inf.

        Args:
            sparse: Whether to return a list of `csr_matrix`, or one array of shape (A, S, S).

        Returns:
            `transitions[a][s, next_state]`, and `rewards` of shape (S, A).

        Raises:
            ValueError: If the dense array would need more than 4 GB.

        Examples:
            >>> from agents import MDP
            >>> MDP.from_table([[[(1.0, 0, 2.0, False)]]]).to_arrays(sparse=False)
            (array([[[1.]]]), array([[2.]]))
        """
        return export_matrices(self.table, sparse)

    def with_rewards(self, rewards: Matrices, layout: MatrixLayout | None = None) -> MDP:
        """Return a model with the same dynamics and other rewards.

        The analysis of the dynamics is shared, so a loop over many rewards is fast. Unavailable
        actions stay unavailable, and terminal states stay terminal.

        Args:
            rewards: Any form that `from_arrays` takes. pandas objects are matched by label.
            layout: The layout of a dict or of matrices. It is needed only if S equals A.

        Returns:
            The new model. This one is unchanged.

        Raises:
            ValueError: If a shape, label or reward is invalid; or if a reward per state is not 0
                in a state where episodes end on arrival, so that it would never be collected.

        Examples:
            >>> from agents import MDP, solve
            >>> mdp = MDP.from_arrays([[[0, 1], [0, 0]]], [0, 0])
            >>> solve(mdp.with_rewards([0, 1]), gamma=0.9).values
            array([0.9, 1. ])
        """
        table, structure = self.table, self._structure
        parsed = read_rewards(rewards, self.named_states, self.named_actions, layout)
        pairs, entry_counts = self._pairs_and_entry_counts
        if isinstance(parsed, PairRewards):
            final_states = self._final_states if parsed.is_per_state else None
            check_replacement_rewards(self, parsed.values, structure, final_states)
            pair_rewards = parsed.values.take(pairs)
            if len(self.states_without_actions):
                pair_rewards[pairs.searchsorted(self.states_without_actions * self.n_actions)] = 0
        if not isinstance(parsed, PairRewards) or not pair_rewards.min() > -np.inf:
            table = rebuild_with_rewards(table, parsed, structure)
            return replace(self, table=table, reward_structure=structure)

        other = object.__new__(MDP)
        attributes = vars(other)
        attributes.update(self._dynamics, reward_range=check_rewards(self, pair_rewards, pairs))
        if len(pairs) == self.n_states * self.n_actions and table.pairs is None:
            attributes["table"] = assign_pair_rewards(table, pair_rewards)
        else:
            attributes["table"] = table.with_reward(pair_rewards.repeat(entry_counts))
        if has_same_terminations(table, self.state_action_model, pair_rewards):
            # The absorbing form would collect the new rewards of absorbing states.
            model = self.state_action_model.with_rewards(_make_read_only(pair_rewards))
            _set_cached(other, MDP.absorbing_model, model)
        return other

    @cached_property
    def _structure(self) -> RewardStructure:
        return self.reward_structure or infer_reward_structure(self.table)

    @cached_property
    def _final_states(self) -> Indices:
        """The states in which a reward per step is never collected."""
        return find_final_states(self.table, self.start).nonzero()[0]

    @cached_property
    def _dynamics(self) -> dict[str, object]:
        """The attributes that do not depend on the rewards."""
        attributes = {name: getattr(self, name) for name in _WORLD_FIELDS}
        for cached in _DYNAMICS_PROPERTIES:
            attributes[cached.attrname] = getattr(self, cached.attrname)
        return attributes | {"reward_structure": self._structure}

    @property
    def is_terminal(self) -> Mask:
        """Shape (S,): the states that have no action, or that only end the episode.

        An absorbing state that is not marked as terminated is not included.
        """
        return self._structure.is_terminal

    def with_zero_value_states(self, states: Mask) -> MDP:
        """Return a copy whose solvers treat only `states` as having value 0.

        By default they treat every absorbing state so, which is wrong if entropy is rewarded.
        """
        self.check_no_overflow()
        other = MDP.from_world(self)
        _set_cached(other, MDP.absorbing_model, build_terminating_model(self.table, states))
        return other

    def resolve_gamma(self, gamma: float | None) -> float:
        """Return `gamma` after validating it, or the model's own discount if it is None."""
        if gamma is None and self.gamma_error is not None:
            raise ValueError(self.gamma_error)
        return check_gamma(self.gamma if gamma is None else gamma)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.table.n_states

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return self.table.n_actions

    @cached_property
    def state_action_model(self) -> StateActionModel:
        """The available state-action pairs in terminating form, which every solver accepts."""
        return self.absorbing_model.to_terminating_form()

    @cached_property
    def absorbing_model(self) -> StateActionModel:
        """The same pairs in absorbing form if the table has one, which avoids copying it."""
        self.check_no_overflow()
        return get_absorbing_model(self.table)

    def check_no_overflow(self) -> None:
        """Raise a ValueError if a reward is so large that values could overflow."""
        if self.max_abs_reward > MAX_REWARD:
            raise ValueError(
                f"a reward of magnitude {self.max_abs_reward:g} could overflow: the limit is "
                f"{MAX_REWARD:g}. To forbid an action, give it an empty list"
            )

    @cached_property
    def _pairs_and_entry_counts(self) -> tuple[Indices, Indices]:
        """The original index of each available pair, and its number of entries."""
        pairs, offsets = list_pairs(self.table)
        return pairs, np.diff(offsets).astype(np.intp)

    @property
    def transitions(self) -> sparse.csr_array:
        """A copy of p(s' | s, a), of shape (S * A, S). It may hold zeros and duplicates."""
        table = self.table
        arrays = (
            table.probability * ~table.terminated,
            table.next_state.copy(),
            table.offsets.copy(),
        )
        return sparse.csr_array(arrays, shape=(self.n_states * self.n_actions, self.n_states))

    @cached_property
    def rewards(self) -> Floats:
        """Shape (S, A): mean rewards, -inf if unavailable, and 0 for action 0 if all are."""
        return _make_read_only(self.expand_to_actions(self.absorbing_model.rewards))

    @cached_property
    def termination_probabilities(self) -> Floats:
        """Shape (S, A): the probability that the step terminates the episode."""
        ending = self.table.sum_by_pair(self.table.probability * self.table.terminated)
        ending[self.states_without_actions] = 1
        return _make_read_only(ending)

    @cached_property
    def states_without_actions(self) -> Indices:
        """The indices of the states that have no available action."""
        return _make_read_only((self.table.entry_counts == 0).nonzero()[0])

    @cached_property
    def available(self) -> Mask:
        """Shape (S, A): the action mask. It is writable, as PyTorch requires, and never read."""
        return self.table.available

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """The minimum and maximum reward, extended to include 0."""
        by_pair = self.table.pair_rewards
        rewards = self.table.reward if by_pair is None else by_pair
        return float(rewards.min(initial=0)), float(rewards.max(initial=0))

    @property
    def max_abs_reward(self) -> float:
        """The maximum absolute reward."""
        return max(-self.reward_range[0], self.reward_range[1])

    @cached_property
    def max_outcome_count(self) -> int:
        """The maximum length of `P[s][a]`, which bounds the rounding error of a backup."""
        return int((self.table.bounds[1:] - self.table.bounds[:-1]).max())

    def compute_reward_errors(self) -> Floats:
        """Return a bound on the rounding error of `rewards`, of shape (S, A)."""
        return self.expand_to_actions(self.build_model_with_reward_errors().reward_errors, 0.0)

    def build_model_with_reward_errors(self, extra_error: Floats | float = 0.0) -> StateActionModel:
        """Return the state-action model with error bounds. A reward within its bound becomes 0."""
        model, table = self.state_action_model, self.table
        pairs, counts = self._pairs_and_entry_counts
        magnitude = np.abs(model.rewards)
        if table.pair_rewards is None and self.reward_range[0] < 0 < self.reward_range[1]:
            pair_indices = np.arange(len(pairs)).repeat(counts)
            magnitude = np.bincount(
                pair_indices, table.probability * np.abs(table.reward), len(pairs)
            )
        noise = bound_sum_error(counts) * magnitude + extra_error
        cancelled = np.abs(model.rewards) * (np.abs(model.rewards) <= noise)
        return model.with_rewards(np.where(cancelled, 0.0, model.rewards), noise + cancelled)

    def expand_to_actions(self, per_pair: NDArray, missing: float = -np.inf) -> NDArray:
        """Expand one number per available pair to shape (S, A), with `missing` elsewhere."""
        return expand_to_actions(
            per_pair,
            self.absorbing_model.original_indices,
            (self.n_states, self.n_actions),
            missing,
        )

    def q_values(self, values: Values, gamma: float) -> Floats:
        """Compute the Q values of a value function: one Bellman backup.

        Args:
            values: Shape (S,): the value of each state.
            gamma: The discount.

        Returns:
            An array of shape (S, A), with -inf for an unavailable action.

        Examples:
            >>> import numpy as np
            >>> from agents import MDP
            >>> MDP.from_table([[[(1.0, 0, 1.0, False)]]]).q_values(np.array([4.0]), gamma=0.5)
            array([[3.]])
        """
        return self.expand_to_actions(self.state_action_model.compute_q_values(values, gamma))

    def get_policy_pairs(self, policy: Actions) -> Indices:
        """Return the rows of `transitions` that a deterministic `policy` selects."""
        return self._first_pairs + policy

    def get_policy_rows(self, policy: Actions) -> Indices:
        """Return the rows of the state-action model that a deterministic `policy` selects."""
        source, pairs = self.absorbing_model.original_indices, self.get_policy_pairs(policy)
        return (
            pairs if len(source) == self.n_states * self.n_actions else source.searchsorted(pairs)
        )

    def get_row_actions(self, chosen: Indices) -> Actions:
        """Return the action of each state, given its row of the state-action model."""
        return self.absorbing_model.original_indices.take(chosen) - self._first_pairs

    @cached_property
    def _first_pairs(self) -> Indices:
        return np.arange(0, self.n_states * self.n_actions, self.n_actions)

    def build_policy_chain(self, policy: PolicyArray) -> MDP:
        """Return the Markov chain of `policy`, of shape (S,) or (S, A), as a one-action MDP."""
        table = self.table
        pairs = self.get_policy_pairs(policy) if policy.ndim == 1 else np.flatnonzero(policy)
        entries, offsets = list_pair_entries(table, pairs)
        probability, next_state, reward, terminated = (
            column.take(entries) for column in table.columns
        )
        if policy.ndim == 2:
            probability *= policy.take(pairs).repeat(np.diff(offsets))
            offsets = offsets[pairs.searchsorted(self.n_actions * np.arange(self.n_states + 1))]
        columns = probability, next_state, reward, terminated
        chain = Table(offsets.astype(np.int32), *columns, table.states, range(1))
        return replace(self, table=chain, reward_structure=None)

    def restrict_actions(self, actions: Mask) -> MDP:
        """Return the model with only `actions`, an (S, A) mask. A state with none is terminal."""
        table = self.table
        counts = np.diff(table.offsets)
        is_kept = np.repeat(actions.ravel(), counts)
        offsets = np.append(0, np.cumsum(counts * actions.ravel())).astype(np.int32)
        probability, next_state, reward, terminated = (column[is_kept] for column in table.columns)
        restricted = Table(
            offsets, probability, next_state, reward, terminated, table.states, table.actions
        )
        return replace(self, table=restricted, reward_structure=None)

    def __repr__(self) -> str:
        return f"MDP({self.n_states:,} states, {self.n_actions:,} actions, gamma={self.gamma:.12g})"


_WORLD_FIELDS = [field.name for field in fields(World)]
_MDP_FIELDS = [field.name for field in fields(MDP)]
_DYNAMICS_PROPERTIES: list[Any] = [
    MDP._pairs_and_entry_counts,
    MDP._first_pairs,
    MDP.states_without_actions,
    MDP.max_outcome_count,
    MDP.named_states,
    MDP.named_actions,
]


def as_mdp(env: Model) -> MDP:
    """Return the model of an env or a table, or `env` itself if it is an MDP."""
    if isinstance(env, World):
        return env if isinstance(env, MDP) else MDP.from_world(env)
    return MDP.from_env(env) if is_env(env) else MDP(read_table(env))


def _set_cached(mdp: MDP, attribute: Any, value: object) -> None:
    """Preset the `cached_property` `attribute` of `mdp`."""
    vars(mdp)[attribute.attrname] = value


def _make_read_only(array: NDArray) -> NDArray:
    array.setflags(write=False)
    return array
