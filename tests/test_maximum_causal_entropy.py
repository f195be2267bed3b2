"""The example recovers the reward that its demonstrations were generated with, and draws both."""

import numpy as np

from tests.test_examples import run_example  # noqa: F401


def test_the_reward_is_recovered(run_example):  # noqa: F811
    example = run_example("maximum_causal_entropy.py", picture_count=1)
    assert np.abs(example.recovered_reward - example.true_reward).max() < 0.2
    assert [ax.get_title() for ax in example.axes] == ["True reward", "Recovered reward"]
