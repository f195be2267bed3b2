"""The model of an env whose table or start distribution may change during training."""

from dataclasses import replace

import numpy as np

from agents.core.mdp import MDP
from gridworlds.table.edit_detector import EditDetector
from gridworlds.table.wrappers.layers import Env, get_model_layer

_TABLE_ARRAYS = ("offsets", "probability", "next_state", "reward", "terminated")


class ModelWatcher:
    """Returns the env's current model, and reads it again only after `P` or the start changed."""

    def __init__(self, env: Env, mdp: MDP) -> None:
        self._env, self._owner, self._initial = env, get_model_layer(env), mdp
        self._model: MDP | None = mdp
        self._all_states = np.arange(mdp.n_states)
        self._take_snapshot()

    def get_model(self, reread: bool = False) -> MDP | None:
        """Return the model, or None if the env no longer has one with the same states and actions.

        An unchanged model is the same object. `reread` also detects changes in wrappers' settings.
        """
        if reread or self._has_changed():
            self._take_snapshot()
            model = self._read_model()
            if model is None or self._model is None or not _is_same_model(model, self._model):
                self._model = model
        return self._model

    def _take_snapshot(self) -> None:
        self._watch, self._start = EditDetector(self._owner.P), self._get_start_bytes()

    def _get_start_bytes(self) -> bytes:
        return np.asarray(getattr(self._owner, "initial_state_distrib", ())).tobytes()

    def _has_changed(self) -> bool:
        is_same_table = self._watch.is_unchanged(self._owner.P, self._all_states)
        return not is_same_table or self._get_start_bytes() != self._start

    def _read_model(self) -> MDP | None:
        try:
            model = MDP.from_env(self._env)
        except ValueError:  # The results of training must not be lost to an invalid edit.
            return None
        table, initial = model.table, self._initial.table
        is_compatible = (table.states, table.actions) == (initial.states, initial.actions)
        return replace(model, observer=None) if is_compatible else None


def _is_same_model(model: MDP, other: MDP) -> bool:
    return np.array_equal(np.asarray(model.start), np.asarray(other.start)) and all(
        np.array_equal(getattr(model.table, name), getattr(other.table, name))
        for name in _TABLE_ARRAYS
    )
