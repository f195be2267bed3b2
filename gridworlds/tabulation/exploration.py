"""Repeat the search on fresh copies of an env, until it succeeds or a cause of failure is known."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gridworlds.table.probing.copier import UncopyableError
from gridworlds.table.probing.draws import DrawError, intercept_draws, isolate_global_generators
from gridworlds.table.probing.env_copy import EnvCopy
from gridworlds.table.probing.nodes import RestoreError
from gridworlds.table.probing.snapshots import ConstantChangedError, Variable
from gridworlds.table.types import Env
from gridworlds.table.wrappers import Stepper, get_step_limit
from gridworlds.table.wrappers.layers import list_layers
from gridworlds.table.wrappers.spaces import get_space, is_continuous
from gridworlds.tabulation.actions import ActionSet
from gridworlds.tabulation.conflicts import (
    explain_conflict,
    find_horizon,
    format_access,
    list_state_variables,
)
from gridworlds.tabulation.draw_modes import Enumerator, Sampler
from gridworlds.tabulation.runner import ReplayError, Runner, StepError
from gridworlds.tabulation.search import ConflictError, GrowthError, HorizonError, Search
from gridworlds.tabulation.states import StateReader, format_state
from gridworlds.tabulation.transition_log import TransitionLog

_GROWTH_DIVISOR = 10  # Hidden variables may always grow the table to max_states divided by this.
_SEEDED_RESET_REPEATS = 8
_IRREPRODUCIBLE_ADVICE = (
    "So the env has a variable that `reset` does not restore, or a source of randomness other than "
    "the generators of NumPy and `random`, such as the clock. Assign every variable in `reset`; "
    "for such randomness, pass samples=1000 to estimate the table."
)
_MINIGRID_ADVICE = (
    " To remove the step count from Minigrid's reward, wrap the env in "
    "gymnasium.wrappers.TransformReward(env, lambda r: float(r > 0))."
)


@dataclass
class Explorer:
    """The settings of the search, which each failed attempt refines.

    Attributes:
        reader: Computes the state keys, with the hidden variables that were found.
        horizon: The step at which the env terminates every episode, if it does.
    """

    env: Env
    reader: StateReader
    actions: ActionSet
    seeds: Sequence[int | None]
    samples: int | None
    max_states: int
    share_native: bool
    horizon: int | None = None
    _may_have_horizon: bool = True
    _applies_masks: bool = False
    _mutable: set[Variable] | None = field(default_factory=set)

    def explore_env(self) -> TransitionLog:
        """Return every transition of the env.

        Raises:
            ValueError: If no table describes the env. The message names the cause.
        """
        try:
            log = None
            while log is None:
                log = self._attempt_search()
            self._check_seeded_resets(log)
        except UncopyableError as error:
            raise ValueError(
                f"The env cannot be copied: {error}. Pass share_native=True to let tabulate use "
                "that object, and call `reset` afterwards."
            ) from None
        return log

    def _attempt_search(self) -> TransitionLog | None:
        """Search a new copy. Return None after a change of the settings."""
        copy = EnvCopy(self.env, self.reader.function, share_native=self.share_native)
        reader = replace(self.reader, function=copy.companions[0])
        mode = Enumerator() if self.samples is None else Sampler(self.samples)
        log = None
        with copy.activate(), intercept_draws():
            try:
                runner = Runner(copy, reader, self.actions, mode, self._mutable)
                log = TransitionLog(runner, self.max_states, self._applies_masks)
                growth_limit = self.max_states // _GROWTH_DIVISOR
                search = Search(runner, log, self.seeds, self.horizon, growth_limit)
                try:
                    search.run_phases()
                except ConflictError as conflict:
                    self._resolve_conflict(search, conflict)
                else:
                    return log
            except ConstantChangedError as error:
                self._mutable = {*(self._mutable or ()), *error.variables}
            except RestoreError:
                self._mutable = None
            except ReplayError as error:
                if self._mutable is None:
                    raise ValueError(f"{error} {_IRREPRODUCIBLE_ADVICE}") from None
                self._mutable = None
            except StepError:
                # Many envs raise on a masked action. Others, such as Taxi, accept it.
                if self._applies_masks:
                    raise
                self._applies_masks = True
            except HorizonError:
                self.horizon, self._may_have_horizon = None, False
            except GrowthError:
                raise ValueError(self._describe_growth(search)) from None
            except DrawError as error:
                is_in_reset = log is None or not log.start
                raise ValueError(self._describe_draw_error(error, is_in_reset)) from None
        return None

    def _resolve_conflict(self, search: Search, conflict: ConflictError) -> None:
        """Change the settings so that the next attempt avoids `conflict`, or raise."""
        if self._may_have_horizon and self.horizon is None:
            self.horizon = find_horizon(conflict)
            if self.horizon is not None:
                return
        first, second = conflict.visits
        facts = (
            f"{search.runner.format_pair(first.state, conflict.action)} gave {conflict.rows[0]} "
            f"after {first.step_count} steps, and {conflict.rows[1]} after {second.step_count}."
        )
        explanation = explain_conflict(search, conflict)
        variables = tuple(x for x in explanation.variables if x not in self.reader.hidden)
        if not explanation.is_repeatable or (not variables and self._mutable is not None):
            raise ReplayError(facts)
        if not variables:
            raise ValueError(
                f"{facts} So the state omits something that is not among the env's variables. "
                "Pass state=, a function of the env that includes it."
            )
        names = ", ".join(f"`{variable.label}`" for variable in variables)
        facts += f" The outcome depends on {names}, which the state omits."
        base_env = list_layers(self.env)[-1]
        is_minigrid = explanation.counts_steps and hasattr(base_env, "agent_dir")
        if self.reader.function is not None:
            layers = search.runner.copy.layers
            accesses = ", ".join(format_access(each, self.env, layers) for each in variables)
            raise ValueError(
                f"{facts} Add it: state=lambda env: (my_state(env), {accesses}), where my_state is "
                f"your current function.{_MINIGRID_ADVICE * is_minigrid}"
            )
        limit = get_step_limit(self.env) or getattr(base_env, "max_steps", None)
        if explanation.counts_steps and isinstance(limit, int):
            size = limit * len(search.log.rows)
            if size > self.max_states // _GROWTH_DIVISOR:
                raise ValueError(
                    f"{facts} With the step count, there are up to {size:,} states. Pass "
                    f"max_states={size * _GROWTH_DIVISOR:_} to add it to the state."
                    f"{_MINIGRID_ADVICE * is_minigrid}"
                )
        self.reader = replace(self.reader, hidden=(*self.reader.hidden, *variables))
        if explanation.counts_steps:  # The state now determines the end of the episode.
            self.horizon = None

    def _describe_growth(self, search: Search) -> str:
        names = ", ".join(f"`{variable.label}`" for variable in self.reader.hidden)
        layers = search.runner.copy.layers
        accesses = [format_access(each, self.env, layers) for each in list_state_variables(search)]
        return (
            f"The outcomes depend on {names}, which the observation omits. With that, there are "
            f"more than {len(search.log.rows) - 1:,} states. To allow up to "
            f"max_states={self.max_states:_}, pass state=lambda env: ({', '.join(accesses)},). If "
            "only a summary of a variable matters, such as its last element, return that instead. "
            "If its values are unbounded, remove it from the env or wrap the env in a TimeLimit."
        )

    def _describe_draw_error(self, error: DrawError, is_in_reset: bool) -> str:
        advice = "Pass samples=100 to estimate the table"
        if is_in_reset:
            advice += ", or seed=0 to keep one reset"
        if self.reader.function is None and is_continuous(get_space(self.env, "observation")):
            advice = (
                "If the state is continuous, use gridworlds.discretize(env). "
                f"Otherwise, {advice[0].lower()}{advice[1:]}"
            )
        return f"In `{'reset' if is_in_reset else 'step'}`: {error} {advice}."

    def _check_seeded_resets(self, log: TransitionLog) -> None:
        """Require the seeds to determine the start, also with the env's own generators."""
        if self.seeds[0] is None:
            return
        copy = EnvCopy(self.env, self.reader.function, share_native=self.share_native)
        reader = replace(self.reader, function=copy.companions[0])
        states = []
        with copy.activate():
            for _ in range(_SEEDED_RESET_REPEATS):
                with isolate_global_generators(self.seeds[0]):
                    observation, _ = Stepper(copy.env, self.seeds[0]).reset()
                states.append(reader.read_state(copy.env, copy.layers, observation))
        expected = next(iter(log.start))
        for state in states:
            if state != expected:
                raise ValueError(
                    f"reset(seed={self.seeds[0]}) gave the state {format_state(expected)} and then "
                    f"{format_state(state)}, so the seed does not determine the start. Omit seed=, "
                    "or make `reset` call super().reset(seed=seed) and draw from self.np_random."
                )
