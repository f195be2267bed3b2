"""The VectorEnv class that steps all copies of a world at once, as arrays."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from gridworlds.env.spec import WorldSpec
from gridworlds.env.table_env import TableEnv, check_reset_options
from gridworlds.grid.moves import NO_MOVE
from gridworlds.table.edit_detector import EditDetector
from gridworlds.table.lazy import LazyP
from gridworlds.table.options import check_integer, make_option_error
from gridworlds.table.sampler import Sampler, widen_to_int64
from gridworlds.table.terminals import Mask
from gridworlds.table.types import Info
from gridworlds.table.world import World

MAX_COPIES = 10_000_000
"""A step of this many copies takes about 1 GB."""

_NO_STEP_LIMIT = 1 << 62
_BATCH_ATTRIBUTES = ("spec", "np_random", "np_random_seed", "max_episode_steps")


def read_autoreset_mode(given: AutoresetMode | str) -> AutoresetMode:
    """Return `given` as an `AutoresetMode`, or raise a ValueError that lists the modes."""
    try:
        return AutoresetMode(given)
    except ValueError:
        modes = ", ".join(repr(mode.value) for mode in AutoresetMode)
        raise make_option_error("autoreset_mode", f"one of {modes}", given) from None


def _delegate_attribute(name: str) -> Any:
    """Return a property for an attribute of the single env, which all copies share."""
    return property(
        lambda self: getattr(self._env, name), lambda self, value: setattr(self._env, name, value)
    )


class TableVectorEnv(VectorEnv):
    """Copies of `TableEnv(world, **options)` that share one `P` and one generator.

    Args:
        world: A `World`, or the "module:function" that builds one from `options`.
        num_envs: The number of copies, N.
        max_episode_steps: The step limit, or −1 for none. Defaults to that of the world.
        autoreset_mode: When a copy whose episode has ended is reset.
        render_mode: "human", "ansi", "rgb_array" or None.
        **options: The arguments of the world's function.

    Raises:
        ValueError: If an argument is invalid.
    """

    metadata = {**TableEnv.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    P = _delegate_attribute("P")
    initial_state_distrib = _delegate_attribute("initial_state_distrib")
    goal_states = _delegate_attribute("goal_states")
    state_names = _delegate_attribute("state_names")
    action_names = _delegate_attribute("action_names")
    gamma = _delegate_attribute("gamma")
    table_notes = _delegate_attribute("table_notes")
    observation_keys = _delegate_attribute("observation_keys")
    gap_states = _delegate_attribute("gap_states")
    variables = _delegate_attribute("variables")
    estimated = _delegate_attribute("estimated")
    layout = _delegate_attribute("layout")
    grid = _delegate_attribute("grid")
    desc = _delegate_attribute("desc")
    nrow = _delegate_attribute("nrow")
    ncol = _delegate_attribute("ncol")
    overlay = _delegate_attribute("overlay")
    render_mode = _delegate_attribute("render_mode")

    def __init__(
        self,
        world: World | str,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: object,
    ) -> None:
        self.num_envs = check_integer("num_envs", num_envs, 1, MAX_COPIES)
        self._limit_was_given = max_episode_steps is not None
        self.max_episode_steps = None
        if max_episode_steps not in (None, -1):
            self.max_episode_steps = check_integer("max_episode_steps", max_episode_steps, 1)
        self.autoreset_mode = read_autoreset_mode(autoreset_mode)

        self._env = TableEnv(world, render_mode, **options)
        self.metadata = self._env.metadata
        self.metadata["autoreset_mode"] = self.autoreset_mode
        if not self._limit_was_given:
            self.max_episode_steps = self._env.step_limit
        self._spec: EnvSpec | None = None
        # Each step compares the stored rows to detect edits, and a LazyP stores the fewest.
        self.P = LazyP(self._env._read_table())
        self._edit_detector = EditDetector(self.P)
        self.single_observation_space = self._env.observation_space
        self.single_action_space = self._env.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        self._first_state, self._first_action = self._env._states.start, self._env._actions.start
        self._reset_info = {
            "prob": 1.0,
            "move": NO_MOVE,
            "substituted_action": self._env._no_substitute,
        }
        self.s = np.full(self.num_envs, self._first_state, np.int64)
        self._sampler: Sampler | None = None
        self._moves: NDArray[np.integer] | None = None
        self._all_copies = np.ones(self.num_envs, bool)
        self._ended = np.empty(0, np.intp)
        self._step_count = 0
        self._truncation_steps = np.zeros(self.num_envs, np.int64)
        self._last_moves: list[tuple[int, int, float] | None] = []

    @property
    def spec(self) -> EnvSpec | None:
        """The spec from which `gym.make_vec` builds the same world, or None."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and WorldSpec.from_spec(spec, self._env.resolved_options)
        # As in `gym.make`, None asks for the registered limit, which `make_vec` then leaves out.
        if spec and spec.max_episode_steps and not self._limit_was_given:
            self.max_episode_steps = spec.max_episode_steps

    def reset(
        self, *, seed: int | list[int] | None = None, options: Mapping[str, object] | None = None
    ) -> tuple[NDArray[np.int64], Info]:
        """Start an episode in every copy.

        Args:
            seed: One seed, or a list of N. By default the current generator continues.
            options: `"reset_mask"` is N booleans that select the copies to reset. `"start"` is
                their start state, or a list of N states.

        Returns:
            The observations, of shape (N,), and `info`.

        Raises:
            ValueError: If an option or a start state is invalid.
        """
        options = {} if options is None else check_reset_options(options, ["start", "reset_mask"])
        mask, start = options.get("reset_mask"), options.get("start")
        starts = None if start is None else self._find_state_keys(start)
        if mask is None or self._sampler is None:
            reset_mask = self._all_copies
            self._read_P()
        elif (reset_mask := np.asarray(mask)).shape != (self.num_envs,) or reset_mask.dtype != bool:
            raise make_option_error("reset_mask", f"{self.num_envs} booleans", mask)
        self._set_seed(seed)
        self.s = np.array(self.s, np.int64)  # It may be an array that the user assigned.
        self._reset_copies(reset_mask.nonzero()[0], None if starts is None else starts[reset_mask])
        self._ended = self._ended[~reset_mask[self._ended]]
        if self.render_mode == "human":
            self.render()
        return self.s.copy(), _mask_info(self._build_reset_info(), reset_mask)

    def step(
        self, actions: ArrayLike
    ) -> tuple[NDArray[np.int64], NDArray[np.float64], Mask, Mask, Info]:
        """Sample one transition in every copy.

        Args:
            actions: N elements of `single_action_space`, or N action labels.

        Returns:
            The observations, rewards, `terminated` and `truncated`, each of shape (N,), and `info`.

        Raises:
            ValueError: If an action is unknown or ambiguous.
            gymnasium.error.ResetNeeded: If a copy needs a reset.
        """
        sampler, pending_resets, previous = self._get_sampler(), self._ended, self._state_indices
        table = sampler.table
        actions = applied_actions = self._read_actions(actions, table.n_actions)
        if pending_resets.size and self.autoreset_mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(
                f"Copy {pending_resets[0]} has ended, and autoreset is disabled. "
                'Call reset(options={"reset_mask": terminated | truncated}).'
            )
        if sampler.masked:
            available = sampler.available.take(previous, axis=0)
            is_available = sampler.available.take(previous * table.n_actions + actions)
            applied_actions = np.where(is_available, actions, available.argmax(axis=1))

        entry = sampler.draw(
            previous * table.n_actions + applied_actions,
            self.np_random.random(len(applied_actions)),
        )
        self.s = sampler.next_state.take(entry).astype(np.int64, copy=False)
        if self._first_state:
            self.s += self._first_state
        reward, terminated = table.reward.take(entry), table.terminated.take(entry)
        info = {"prob": table.probability.take(entry)}
        if self._moves is not None:
            info["move"] = self._moves.take(entry).astype(np.int64, copy=False)
        if sampler.masked:
            info["substituted_action"] = np.where(
                applied_actions == actions,
                self._env._no_substitute,
                applied_actions + self._first_action,
            )
        self._step_count += 1
        if self._env.render_mode is not None:
            self._last_moves = list(
                zip(previous.tolist(), applied_actions.tolist(), reward.tolist(), strict=True)
            )
        if pending_resets.size:  # Their episodes ended in the previous step.
            self._reset_copies(pending_resets)
            reward[pending_resets], terminated[pending_resets] = 0.0, False
            for key, values in info.items():
                values[pending_resets] = self._reset_info[key]
        if sampler.masked:
            info["action_mask"] = sampler.available.take(self._state_indices, axis=0).view(np.int8)
        truncated = self._truncation_steps <= self._step_count
        ended = terminated | truncated
        self._ended = ended.nonzero()[0]

        if self._ended.size and self.autoreset_mode is AutoresetMode.SAME_STEP:
            info = self._reset_in_same_step(ended, info)
        else:
            for key in tuple(info):
                info["_" + key] = self._all_copies.copy()
        if self._env.render_mode == "human":
            self.render()
        return self.s.copy(), reward, terminated, truncated, info

    def action_masks(self) -> Mask:
        """Return the available actions of each copy, as booleans of shape (N, A)."""
        return self._get_sampler().available.take(self._state_indices, axis=0)

    def render(self) -> tuple[Any, ...] | None:
        """Return a frame per copy, or None in "human" mode, whose window shows the first copy."""
        self._get_sampler()
        frame_count = 1 if self.render_mode in ("human", None) else self.num_envs
        frames = tuple(self._select_copy(copy).render() for copy in range(frame_count))
        return None if frames[0] is None else frames

    def call(self, name: str, *args: object, **kwargs: object) -> tuple[Any, ...]:
        """Return each copy's attribute `name`, or its result for the arguments if it is a method.

        Raises:
            ValueError: If `name` is "reset", "step" or "close".
        """
        if name in ("reset", "step", "close"):
            raise ValueError(f"The copies {name} together: use envs.{name}(), not call({name!r}).")
        results = []
        for copy in range(self.num_envs):
            owner = self if name in _BATCH_ATTRIBUTES else self._select_copy(copy)
            value = getattr(owner, name)
            results.append(value(*args, **kwargs) if callable(value) else value)
        return tuple(results)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return each copy's attribute `name`."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set the attribute `name` to one value, or to a list or tuple of N values.

        Raises:
            ValueError: If the values differ, unless `name` is "s".
        """
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise make_option_error("values", f"one value, or a list of {self.num_envs}", values)
        if name == "s":
            self.s = self._find_state_keys(list(values))
        elif all(value is values[0] or np.array_equal(value, values[0]) for value in values):
            setattr(self if name in _BATCH_ATTRIBUTES else self._env, name, values[0])
        else:
            raise ValueError(
                f'The copies share one {name}. For them to differ, pass vectorization_mode="sync".'
            )

    def close_extras(self, **kwargs: object) -> None:
        """Close the window, if there is one."""
        if hasattr(self, "_env"):  # It is missing if `__init__` raised.
            self._env.close()

    @property
    def _state_indices(self) -> NDArray[np.int64]:
        return np.subtract(self.s, self._first_state) if self._first_state else self.s

    def _select_copy(self, copy: int) -> TableEnv:
        """Return the single env, set to the state of the copy at index `copy`."""
        self._env.s = None if self._sampler is None else int(self.s[copy])
        self._env._last_move = self._last_moves[copy] if self._last_moves else None
        return self._env

    def _find_state_keys(self, names: object) -> NDArray[np.int64]:
        """Return a state key per copy. A tuple is one state's label or variables."""
        if not isinstance(names, list | np.ndarray) or getattr(names, "ndim", 1) == 0:
            return (
                np.full(self.num_envs, self._env._find_state_index(names), np.int64)
                + self._first_state
            )
        if len(names) != self.num_envs:
            raise make_option_error("start", f"one state, or a list of {self.num_envs}", names)
        return np.array([*map(self._env._find_state_index, names)], np.int64) + self._first_state

    def _set_seed(self, seed: int | list[int] | None) -> None:
        if not isinstance(seed, list | tuple | np.ndarray):
            super().reset(seed=seed)
        elif len(seed) != self.num_envs:
            raise make_option_error("seed", f"one number, or a list of {self.num_envs}", seed)
        elif given := [number for number in seed if number is not None]:
            self.np_random = np.random.default_rng(given)

    def _read_P(self) -> None:
        table = self._env._read_table()
        if self._sampler is None or self._sampler.source is not table:
            self._sampler = Sampler(table)
            moves = self._env._moves
            self._moves = (
                widen_to_int64(moves.get_table_moves(self._sampler.table)) if moves else None
            )
        self._edit_detector = EditDetector(self.P)

    def _get_sampler(self) -> Sampler:
        if self._sampler is None:
            raise gym.error.ResetNeeded("Call envs.reset() first: the episodes have not begun.")
        if not self._edit_detector.is_unchanged(self._env.P, self.s):
            self._read_P()
        return self._sampler

    def _read_actions(self, actions: ArrayLike, n_actions: int) -> NDArray[np.int64]:
        """Return the index of each copy's action."""
        array = np.asarray(actions, object if self._env._has_sparse_actions else None)
        if array.shape == self.s.shape and array.dtype.kind in "iub":
            indices = array.astype(np.int64, copy=False)
            if self._first_action:
                indices = indices - self._first_action
            unsigned = indices.view(np.uint64)  # Negative indices become large ones.
            if unsigned.item(unsigned.argmax()) < n_actions:  # Three times as fast as `max`.
                return indices
        elif array.dtype.kind in "UO" and array.shape == self.s.shape:
            keys = map(self._env._find_action_key, np.asarray(actions, object).tolist())
            return np.fromiter(keys, np.int64) - self._first_action
        first = self._first_action
        expected = f"{self.num_envs} whole numbers from {first} to {first + n_actions - 1}"
        raise make_option_error("The actions", expected, array.tolist())

    def _reset_copies(
        self, copies: NDArray[np.intp], states: NDArray[np.int64] | None = None
    ) -> None:
        if states is not None:
            self.s[copies] = states
        elif (starts := self._env._get_start_sampler()).only is None:
            self.s[copies] = (
                starts.sample_state(self.np_random.random(copies.size)) + self._first_state
            )
        else:
            self.s[copies] = starts.only + self._first_state
        self._truncation_steps[copies] = self._step_count + (
            self.max_episode_steps or _NO_STEP_LIMIT
        )
        if self._last_moves:
            for copy in copies.tolist():
                self._last_moves[copy] = None

    def _reset_in_same_step(self, ended: Mask, info: Info) -> Info:
        """Reset the copies that ended, and move their `info` to `final_info`."""
        final_obs = np.full(self.num_envs, None)
        final_obs[self._ended] = self.s[self._ended]
        final = {"final_obs": final_obs, "final_info": _mask_info(info, ended)}
        self._reset_copies(self._ended)
        for key, values in self._build_reset_info().items():
            info[key][self._ended] = values[self._ended]
        self._ended = self._ended[:0]
        masks = {f"_{key}": self._all_copies.copy() for key in info}
        return info | masks | final | {f"_{key}": ended.copy() for key in final}

    def _build_reset_info(self) -> Info:
        """Return the `info` of a reset into each copy's current state."""
        assert self._sampler is not None
        keys = ["prob"] + ["move"] * (self._moves is not None)
        keys += ["substituted_action"] * self._sampler.masked
        info: Info = {key: np.full(self.num_envs, self._reset_info[key]) for key in keys}
        if self._sampler.masked:
            info["action_mask"] = self._sampler.available.take(self._state_indices, axis=0).view(
                np.int8
            )
        return info


def _mask_info(info: Info, copies: Mask) -> Info:
    """Return `info` in Gymnasium's format: zero outside `copies`, and a mask at `_key`."""
    masks = {f"_{key}": copies.copy() for key in info}
    return {key: (values.T * copies).T for key, values in info.items()} | masks
