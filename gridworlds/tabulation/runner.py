"""Runs a copy of an env, and returns it to earlier points of an episode."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gridworlds.table.probing.copier import UncopyableError
from gridworlds.table.probing.draws import (
    DrawError,
    create_stand_in,
    isolate_global_generators,
    require_concrete,
)
from gridworlds.table.probing.env_copy import EnvCopy
from gridworlds.table.probing.snapshots import Snapshot, SnapshotStore, Variable
from gridworlds.table.probing.write_guard import BlockedWriteError
from gridworlds.table.types import Info, Observation
from gridworlds.table.wrappers import Stepper
from gridworlds.tabulation.actions import ActionSet
from gridworlds.tabulation.draw_modes import Draws, Enumerator, Sampler
from gridworlds.tabulation.states import StateReader, format_state

# A reward that is the difference of two running totals varies in its last digits.
REWARD_TOLERANCE = 1e-11
_SEEDED_RESET_COST = 10  # The cost of seeding and replacing the generators, in steps.


class Outcome(NamedTuple):
    """The result of a step."""

    state: Hashable
    reward: float = 0.0
    terminated: bool = False

    def is_close(self, other: Outcome) -> bool:
        """Return whether the outcomes are equal, apart from rounding errors in the reward."""
        return (self.state, self.terminated) == (other.state, other.terminated) and math.isclose(
            self.reward, other.reward, rel_tol=REWARD_TOLERANCE, abs_tol=REWARD_TOLERANCE
        )

    def __str__(self) -> str:
        state = format_state(self.state)
        return f"(next state {state}, reward {self.reward!r}, terminated={self.terminated})"


@dataclass(eq=False, slots=True)
class Visit:
    """One point of an episode, with the path that leads to it.

    Attributes:
        outcome: The result of the last step or of `reset`.
        previous: The visit before that step, or None after `reset`.
        action: The index of the last action, or the seed of `reset`.
        draws: The random draws of that step or `reset`.
        step_count: The number of steps since `reset`.
        origin: After `reset`, the snapshot from before it.
        snapshot: The env at this visit, while it is waiting to be expanded.
        fingerprints: The hashes of the variables that differ from their initial values.
    """

    outcome: Outcome
    previous: Visit | None
    action: Any
    draws: Draws
    step_count: int = 0
    truncated: bool = False
    origin: Snapshot | None = None
    snapshot: Snapshot | None = None
    fingerprints: frozenset[tuple[Any, int]] = frozenset()

    @property
    def state(self) -> Hashable:
        """The key of the state."""
        return self.outcome.state

    @property
    def is_final(self) -> bool:
        """Whether the episode has ended."""
        return self.outcome.terminated or self.truncated

    def list_path(self) -> list[Visit]:
        """Return the visits from `reset` to this one."""
        path = [self]
        while path[-1].previous is not None:
            path.append(path[-1].previous)
        return path[::-1]


class StepError(ValueError):
    """The env's `step` raised an exception."""


class ReplayError(ValueError):
    """The same actions and draws led to another state."""


class Runner:
    """Resets and steps an active copy of an env.

    Args:
        copy: The copy.
        reader: Computes the state keys.
        actions: The actions of the env.
        mode: Controls the random draws.
        mutable: The large variables that are known to change, or None to use no snapshots and
            replay each path from `reset` instead.

    Attributes:
        observation: The last observation.
        info: The last `info`.
        cost: The number of steps so far, with extra units for large snapshots.
    """

    def __init__(
        self,
        copy: EnvCopy,
        reader: StateReader,
        actions: ActionSet,
        mode: Enumerator | Sampler,
        mutable: Collection[Variable] | None,
    ) -> None:
        self.copy, self.reader, self.actions, self.mode = copy, reader, actions, mode
        copy.replace_generators(create_stand_in)
        self.store: SnapshotStore | None = None
        if mutable is not None:
            self.store = copy.create_snapshot_store(mutable)
        self.observation: Observation = None
        self.info: Info = {}
        self.cost = 0

    def save_snapshot(self, is_long_lived: bool = False) -> Snapshot | None:
        """Return a snapshot of the env, or None if paths are replayed."""
        return None if self.store is None else self.store.save_snapshot(is_long_lived)

    def restore_snapshot(self, snapshot: Snapshot | None) -> None:
        """Restore `snapshot`, unless paths are replayed."""
        if self.store is not None and snapshot is not None:
            self.store.restore_snapshot(snapshot)
            self.cost += snapshot.size // 4

    def reset_env(self, seed: int | None, origin: Snapshot | None) -> Visit:
        """Call `reset`. `origin` is a snapshot of the env as it is now."""
        self.cost += 1
        if seed is None:
            self.observation, self.info = Stepper(self.copy.env).reset()
        else:
            self.cost += _SEEDED_RESET_COST
            with isolate_global_generators(seed):
                self.observation, self.info = Stepper(self.copy.env, seed).reset()
            self.copy.replace_generators(
                create_stand_in, self.store.constants if self.store else ()
            )
        outcome = Outcome(self._read_state())
        return Visit(outcome, None, seed, self.mode.get_draws(), origin=origin)

    def step_env(self, visit: Visit, action: int) -> Visit:
        """Call `step` with the action at index `action`. The env must be at `visit`."""
        self.cost += 1
        try:
            # A new Stepper has the same call stack in every call, which the enumerator requires.
            result = Stepper(self.copy.env).step(self.actions.build_action(action))
        except DrawError, UncopyableError, BlockedWriteError:
            raise
        except Exception as error:
            location = self.format_pair(visit.state, action)
            raise StepError(f"{location} raised {type(error).__name__}: {error}") from error
        self.observation, reward, terminated, truncated, self.info = result
        reward = read_reward(reward)
        if not math.isfinite(reward):
            raise ValueError(f"{self.format_pair(visit.state, action)} gave the reward {reward}.")
        outcome = Outcome(self._read_state(), reward, bool(terminated))
        draws = self.mode.get_draws()
        return Visit(outcome, visit, action, draws, visit.step_count + 1, bool(truncated))

    def restore_visit(self, visit: Visit) -> None:
        """Return the env to `visit`, from its snapshot if it has one and else by replay."""
        if visit.snapshot is not None:
            self.restore_snapshot(visit.snapshot)
        else:
            self.replay_path(visit.list_path())

    def ensure_snapshot(self, visit: Visit) -> None:
        """Give `visit` a snapshot, so that restoring it does not replay its path."""
        if visit.snapshot is None and self.store is not None:
            self.restore_visit(visit)
            visit.snapshot = self.save_snapshot()

    def replay_path(self, path: Sequence[Visit], from_origin: bool = True) -> Visit:
        """Repeat the `reset` and the steps of `path`, and return the last of the new visits.

        Raises:
            ReplayError: If a state differs from that in `path`.
        """
        if from_origin:
            self.restore_snapshot(path[0].origin)
        origin = path[0].origin if from_origin else self.save_snapshot()
        visit = None
        for expected in path:
            draws = expected.draws
            if visit is None:
                function = partial(self.reset_env, expected.action, origin)
                # `[]` would turn interception off, and `reset` may create the steps' generator.
                draws = () if draws == [] else draws
            else:
                function = partial(self.step_env, visit, expected.action)
            visit = self.mode.execute(function, draws)
            if visit.state != expected.state:
                call = f"reset(seed={expected.action})"
                if visit.previous is not None:
                    call = self.format_pair(visit.previous.state, expected.action)
                raise ReplayError(
                    f"{call} gave the state {format_state(expected.state)} and then, with the "
                    f"same draws, {format_state(visit.state)}."
                )
        assert visit is not None
        return visit

    def format_pair(self, state: Hashable, action: int) -> str:
        """Return a state and an action as the subject of a message."""
        return f"In state {format_state(state)}, {self.actions.format_action(action)}"

    def _read_state(self) -> Hashable:
        return self.reader.read_state(self.copy.env, self.copy.layers, self.observation)


def read_reward(reward: Any) -> float:
    """Return a reward as a float.

    Raises:
        ValueError: If it is a vector or not a number.
    """
    if type(reward) is float or type(reward) is int:
        return float(reward)
    array = np.asarray(require_concrete(reward))
    if array.size > 1:
        raise ValueError(
            f"The reward must be one number, but `step` returned a vector of shape {array.shape}. "
            "Choose a weight for each component, and wrap the env in "
            "gymnasium.wrappers.TransformReward(env, lambda r: float(np.dot(weights, r)))."
        )
    try:
        return float(array.item())
    except TypeError, ValueError:
        raise ValueError(f"The reward must be a number, not {reward!r:.80}.") from None
