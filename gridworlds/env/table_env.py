"""The Env class that runs any world by sampling from `P`."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import index
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from gridworlds.env.random_buffer import BufferedRandomEnv
from gridworlds.env.spec import WorldSpec, build_world
from gridworlds.grid import Grid
from gridworlds.grid.moves import NO_MOVE, Moves
from gridworlds.table import Table, read_table
from gridworlds.table.arrays import Entry
from gridworlds.table.lazy import as_dict, get_numbers
from gridworlds.table.names import Index, Names
from gridworlds.table.numbering import assign_numbers, make_space
from gridworlds.table.options import make_option_error
from gridworlds.table.reader import read_entries
from gridworlds.table.starts import StartSampler
from gridworlds.table.types import Info, Step
from gridworlds.table.variables import read_variables
from gridworlds.table.world import World, make_uniform_distribution

if TYPE_CHECKING:
    from gridworlds.drawing.backends.pixels import Frame
    from gridworlds.drawing.inputs.layers import Layers
    from gridworlds.drawing.renderer import Renderer

type Outcome = tuple[float, int, float, bool, Info]
"""An entry with its cumulative probability, followed by its `info`."""

NO_SUBSTITUTE = -1


class TableEnv(BufferedRandomEnv):
    """An env that samples from an editable table `P`.

    `P[s][a]` lists `(probability, next_state, reward, terminated)`. Its keys are the observations
    and the actions. Integer labels are their own keys, so the spaces may not start at 0.

    `info` has the same keys after `reset` and every `step`: `prob`; on a grid, `move`; and, if
    some actions are unavailable, `action_mask` and `substituted_action`. An unavailable action
    is replaced by the state's first available one.

    Args:
        world: A `World`, or the "module:function" that builds one from `options`.
        render_mode: "human", "ansi", "rgb_array" or None.
        **options: The arguments of that function.

    Raises:
        ValueError: If `render_mode` or an option is invalid.
    """

    metadata = {"render_modes": ["human", "ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, world: World | str, render_mode: str | None = None, **options: object
    ) -> None:
        super().__init__()
        self.metadata = {**self.metadata, "render_modes": list(self.metadata["render_modes"])}
        modes = self.metadata["render_modes"]
        if render_mode is not None and render_mode not in modes:
            raise make_option_error(
                "render_mode", f"None or one of {', '.join(modes)}", render_mode
            )
        world, self.resolved_options = build_world(world, options)
        self.world = world = assign_numbers(world)
        """The world as built. Edits go to the attributes below."""
        table = world.table
        self._states, self._actions = get_numbers(table.states), get_numbers(table.actions)
        self.observation_space: gym.Space = make_space(table.states)
        self.action_space: gym.Space = make_space(table.actions)
        self.render_mode = render_mode

        self.P = as_dict(table)
        self.s: int | None = None
        start = make_uniform_distribution(0, table.n_states) if world.start is None else world.start
        self.initial_state_distrib = start.copy()
        self.state_names = _copy_labels(world.named_states.labels)
        self.action_names = _copy_labels(world.named_actions.labels)
        self._state_type = Index if world.named_states.is_sparse else int
        self._has_sparse_actions = world.named_actions.is_sparse
        goals = () if world.goal_states is None else world.goal_states
        self.goal_states = tuple(self._state_type(self._states[goal]) for goal in goals)
        self.table_notes, self.observation_keys = world.notes, world.observation_keys
        self.gap_states = world.gap_states
        self._no_substitute = min(NO_SUBSTITUTE, self._actions.start - 1)
        self.gamma = world.gamma
        self.step_limit = world.step_limit
        """The number of steps after which the env truncates, or None."""
        self.variables, self.estimated = world.variables, world.estimated
        self.layout = world.layout
        self.grid = world.grid if isinstance(world.grid, Grid) else None
        if self.grid is not None:
            self.desc = self.grid.cells.copy()
            self.nrow, self.ncol = self.desc.shape
        self.overlay: Layers | None = None

        self._validated_P: object = None
        self._outcome_cache: dict[int | None, dict[int, tuple[list[Entry], Sequence[Outcome]]]] = {}
        """The last validated entries and their outcomes, by state and action."""
        self._has_masks = not table.available.all()
        self._can_use_fast_path = False
        """Whether `step` needs neither an action mask nor a step count."""
        self._step_count = 0
        self._start_sampler = StartSampler(self.initial_state_distrib, table.n_states)
        self._moves = Moves.from_world(world)
        self._reset_info = _build_info(1.0, NO_MOVE if self._moves else None)
        self._names: dict[str, tuple[Sequence[Hashable], Names]] = {}
        self._last_move: tuple[int, int, float] | None = None
        self._renderer: Renderer | None = None
        self._spec: EnvSpec | None = None

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[int, Info]:
        """Start an episode.

        Args:
            seed: The seed of a new generator. By default the current generator continues.
            options: `{"start": state}` starts this episode in a state, given by its key, its
                label or a tuple of its variables.

        Returns:
            The observation and `info`.

        Raises:
            ValueError: If an option or the start state is unknown, or `P` is invalid.
        """
        state = None
        if options is not None and check_reset_options(options, ["start"]).get("start") is not None:
            state = self._find_state_index(options["start"])
        if seed is not None:
            self._set_seed(seed)
        if self.P is not self._validated_P:
            self._has_masks = not self._read_table().available.all()
            self._validated_P = self.P
        if state is None:
            starts = self._get_start_sampler()
            state = (
                int(starts.sample_state(self._draw_uniform()))
                if starts.only is None
                else starts.only
            )
        state = self._state_type(self._states.start + state)
        self.s, self._last_move, self._step_count = state, None, 0
        self._can_use_fast_path = not self._has_masks and self.step_limit is None
        if self.render_mode == "human":
            self.render()
        return state, self._add_mask(self._reset_info, self._no_substitute)

    def step(self, action: int | Hashable) -> Step[int]:
        """Sample one transition from `P`.

        Args:
            action: An element of `action_space`, or one of `action_names`.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.

        Raises:
            ValueError: If `action` is unknown or ambiguous, or its entries in `P` are invalid.
            gymnasium.error.ResetNeeded: If `reset` has not been called.
        """
        if self._has_sparse_actions:
            action = self._find_action_key(action)
        elif type(action) is not int:
            try:
                action = index(action)  # type: ignore[arg-type]
            except TypeError:
                action = self._find_action_key(action)

        # The fast path, for validated entries. Other cases fall through to `_step_with_checks`.
        try:
            state: Any = self.s
            entries, outcomes = self._outcome_cache[state][action]
            if (
                entries == self.P[state][action]
                and self._can_use_fast_path
                and self.render_mode is None
            ):
                uniforms = self._uniforms
                uniform = uniforms.pop() if uniforms else self._draw_uniform()
                for cumulative, state, reward, terminated, info in outcomes:
                    if uniform < cumulative:
                        self.s = state
                        return state, reward, terminated, False, info.copy()
        except LookupError, TypeError, ValueError:
            pass
        return self._step_with_checks(action)

    def _step_with_checks(self, action: int) -> Step[int]:
        """Take a step with validation, masks, rendering and the step limit."""
        if action not in self._actions:
            raise self._make_action_error(action)
        previous, applied_action, row = self.s, action, self._get_row()
        assert previous is not None
        is_available = self._get_availability(row, [action])[0]
        if not is_available:
            self._has_masks, self._can_use_fast_path = True, False
            applied_action = self._actions[self.action_masks().argmax()]
        outcomes: Sequence[Outcome] = [(1.0, previous, 0.0, True, self._reset_info)]
        substitute = self._no_substitute
        if is_available or len(row.get(applied_action, ())):
            outcomes = self._get_outcomes(previous, applied_action, row[applied_action])
            substitute = self._no_substitute if is_available else applied_action
        uniform = self._draw_uniform()
        for cumulative, state, reward, terminated, info in outcomes:  # noqa: B007
            if uniform < cumulative:
                break

        self.s = state
        self._last_move = (
            previous - self._states.start,
            applied_action - self._actions.start,
            reward,
        )
        self._step_count += 1
        truncated = self.step_limit is not None and self._step_count >= self.step_limit
        info = self._add_mask(info, substitute)
        if self.render_mode == "human":
            self.render()
        return state, reward, terminated, truncated, info

    def _get_outcomes(self, state: int, action: int, entries: Sequence[Entry]) -> Sequence[Outcome]:
        """Return `entries` with cumulative probabilities, and validate them if they changed."""
        cache = self._outcome_cache.setdefault(state, {})
        try:
            if cache[action][0] == entries:
                return cache[action][1]
        except KeyError, ValueError:  # Not cached, or `entries` holds an array.
            pass
        valid = read_entries(state, action, entries, self._states)
        moves: Sequence[int | None] = [None] * len(valid)
        if self._moves:
            targets = [entry[1] - self._states.start for entry in valid]
            indices = state - self._states.start, action - self._actions.start
            moves = self._moves.get_action_moves(*indices, targets)
        sums = list(accumulate([entry[0] for entry in valid]))
        # The last cumulative probability is exactly 1, so every draw selects an entry.
        outcomes = tuple(
            (total / sums[-1], self._state_type(target), reward, terminated, _build_info(p, move))
            for total, (p, target, reward, terminated), move in zip(sums, valid, moves, strict=True)
        )
        cache[action] = valid, outcomes
        return outcomes

    def action_masks(self) -> NDArray[np.bool_]:
        """Return the available actions, as A booleans. In a terminal state all are True."""
        is_available = self._get_availability(self._get_row(), self._actions)
        return np.array(is_available) if any(is_available) else np.ones(len(self._actions), bool)

    def render(self) -> Frame | str | None:
        """Draw the current state.

        Returns:
            An (H, W, 3) array for "rgb_array", a string for "ansi", and else None.

        Raises:
            gymnasium.error.ResetNeeded: If `reset` has not been called.
        """
        if self.render_mode is None:
            gym.logger.warn('render() needs a mode: gym.make(..., render_mode="rgb_array").')
            return None
        if self.s is None:
            raise gym.error.ResetNeeded("Call env.reset() before env.render().")
        if self._renderer is None:
            from gridworlds.drawing.renderer import Renderer

            self._renderer = Renderer(self)
        return self._renderer.render(self.render_mode, self.s - self._states.start, self._last_move)

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    @property
    def spec(self) -> EnvSpec | None:
        """The spec from which `gym.make` builds the same world, or None."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and WorldSpec.from_spec(spec, self.resolved_options)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_renderer": None, "_outcome_cache": {}, "_names": {}}

    def _read_table(self) -> Table:
        return read_table(self.P, (self._states, self._actions))

    def _get_start_sampler(self) -> StartSampler:
        if not self._start_sampler.is_current(self.initial_state_distrib):
            self._start_sampler = StartSampler(self.initial_state_distrib, len(self._states))
        return self._start_sampler

    def _get_row(self) -> Mapping[int, Sequence[Entry]]:
        if self.s is None:
            raise gym.error.ResetNeeded("Call env.reset() first: the episode has not begun.")
        if not self._states.start <= self.s < self._states.stop:
            self._read_table()
            raise make_option_error(
                "The state env.s", f"from {self._states[0]} to {self._states[-1]}", self.s
            )
        try:
            row = self.P[self.s]
        except LookupError:
            return {}
        if type(row) is dict or isinstance(row, Mapping):
            return row
        if not np.iterable(row):
            self._read_table()  # Raises an error that names the invalid entry.
        return dict(enumerate(row))

    def _get_availability(
        self, row: Mapping[int, Sequence[Entry]], actions: Sequence[int]
    ) -> list[bool]:
        try:
            return [len(row.get(action, ())) > 0 for action in actions]
        except TypeError:
            self._read_table()  # Raises an error that names the invalid entry.
            raise

    def _add_mask(self, info: Info, substitute: int) -> Info:
        info = info.copy()
        if self._has_masks:
            info["action_mask"] = self.action_masks().astype(np.int8)
            info["substituted_action"] = substitute
        return info

    def _get_names(self, kind: str, labels: Sequence[Hashable], keys: range) -> Names:
        """Return the reader of `labels`, which is cached until other labels are assigned."""
        if kind not in self._names or self._names[kind][0] is not labels:
            variables = read_variables(self, labels) if kind == "state" else None
            self._names[kind] = labels, Names(keys, labels, variables)
        return self._names[kind][1]

    def _find_state_index(self, name: object) -> int:
        """Return the index of the state with this key, label or tuple of variables."""
        names = self._get_names("state", self.state_names, self._states)
        return names.index(tuple(name) if isinstance(name, list) else name, "start")

    def _find_action_key(self, name: object) -> int:
        """Return the key of the action with this label. A float or an array must be a label."""
        names = self._get_names("action", self.action_names, self._actions)
        action = names.find(name)
        if action is not None and isinstance(name, float | np.floating | np.ndarray):
            is_label = np.ndim(name) == 0 and isinstance(names.labels[action], float)
            action = action if is_label or (names.is_sparse and np.ndim(name) == 0) else None
        if action is None:
            raise self._make_action_error(name)
        return self._actions[action]

    def _make_action_error(self, action: object) -> ValueError:
        expected = f"a whole number from {self._actions[0]} to {self._actions[-1]}"
        if not isinstance(self.action_names, range):
            expected += f", or one of {reprlib.repr(self.action_names)}"
        return make_option_error("The action", expected, action)


@lru_cache(maxsize=1024)  # Sharing the few distinct dicts keeps a large grid in the CPU cache.
def _build_info(probability: float, move: int | None) -> Info:
    return {"prob": probability} if move is None else {"prob": probability, "move": move}


def check_reset_options(
    options: Mapping[str, object], valid_names: list[str]
) -> Mapping[str, object]:
    """Return `options`, or raise a ValueError if it has a key outside `valid_names`."""
    if not isinstance(options, Mapping):
        raise make_option_error("The options of reset", 'a dict such as {"start": 0}', options)
    for name in options:
        if name not in valid_names:
            raise ValueError(
                f"Unknown option {name!r} of reset. It takes {', '.join(valid_names)}."
            )
    return options


def _copy_labels(names: Sequence[Hashable]) -> Sequence[Hashable]:
    return tuple(names) if isinstance(names, list | np.ndarray) else names
