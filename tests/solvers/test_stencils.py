"""The stencil kernels give the same result without JIT compilation."""

import numpy as np
import pytest

import agents
from agents.solvers.gauss_seidel import stencils
from benchmarks import families


@pytest.mark.filterwarnings("error")
def test_interpreted_stencils_match_compiled_stencils(monkeypatch):
    model = agents.MDP.from_arrays(*families.build_absorbing_lake(12)[:2]).state_action_model
    compiled = stencils.build_stencils(model, 0.9)
    monkeypatch.setattr(stencils.fill_stencils, "compiled", stencils.fill_stencils.function)
    interpreted = stencils.build_stencils(model, 0.9)
    assert np.array_equal(interpreted.indices, compiled.indices)
    np.testing.assert_allclose(interpreted.weights, compiled.weights)
