"""The result of `average_reward`: labels, and invariance to the rewards' origin and unit."""

import pickle

import numpy as np
import pytest

import agents
from benchmarks import families

MODELS = {
    "random": lambda: families.build_random_sparse(300, 4, 3),
    "queue": lambda: families.build_single_queue(40),
    "multichain": lambda: families.build_absorbing_lake(6, holes=0.2, step=-0.25),
}


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (-1e8, 1), (0, 1e-8), (1, 1e-6)])
@pytest.mark.parametrize("name", MODELS)
def test_policy_and_bias_are_invariant_to_affine_rewards(name, offset, scale, route):
    transitions, rewards = MODELS[name]()
    rewards = np.round(rewards * 2**20) / 2**20
    expected = agents.average_reward(agents.MDP.from_arrays(transitions, rewards))
    result = agents.average_reward(agents.MDP.from_arrays(transitions, offset + scale * rewards))
    states = np.arange(len(rewards))
    np.testing.assert_allclose(
        expected.q[states, result.policy], expected.q[states, expected.policy], atol=1e-7
    )
    np.testing.assert_allclose(result.bias / scale, expected.bias, rtol=1e-6, atol=1e-6)
    error = np.abs(result.gain - (offset + scale * expected.gain)).max()
    assert error <= result.error_bound + scale * (expected.error_bound + 1e-9)


MACHINE = {
    "working": {"run": [(0.9, "working", 10, False), (0.1, "broken", 10, False)]},
    "broken": {"wait": [(1, "broken", 0, False)], "repair": [(1, "working", -12, False)]},
}


def test_result_is_callable_and_shows_labels():
    result = pickle.loads(pickle.dumps(agents.average_reward(MACHINE)))
    assert (result("working"), result("broken")) == ("run", "repair")
    assert "repair" in repr(result)
    frame = result.to_frame(q=True)
    assert frame.loc["broken", "action"] == "repair"
    assert frame["gain"].tolist() == pytest.approx([8, 8])
    assert frame.loc["working", "value"] - frame.loc["broken", "value"] == pytest.approx(20)
    assert frame.loc["working", "q_wait"] == -np.inf


def test_stochastic_policy_has_probability_columns():
    result = agents.average_reward(MACHINE, [[1, 0, 0], [0, 0.5, 0.5]])
    assert result.to_frame().loc["broken", "probability_repair"] == 0.5
    with pytest.raises(ValueError, match="stochastic"):
        result("broken")
