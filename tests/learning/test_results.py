"""What a result holds: curves, runs, history and tables."""

import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import agents
from agents.learning.runtime import curves
from tests.learning.envs import (
    CONTROL,
    PREDICTION,
    LoggingWrapper,
    ScriptedEnv,
    each_controller,
    make_uniform_policy,
)


@pytest.fixture
def env():
    return gym.make("RussellNorvigGridworld-v0")


def test_curves_are_exact(env):
    learned = pickle.loads(pickle.dumps(agents.q_learning(env, episodes=2000, seed=0)))
    curves = learned.curves
    assert curves.checkpoints.tolist() == list(range(40, 2001, 40))
    assert len(curves.regret) == len(curves.value_error) == 50
    for index in (0, -1):
        assert curves.regret[index] == agents.assess(env, learned.history[index].policy).regret
    errors = np.delete(learned.values - agents.solve(env).values, [3, 5, 7])
    assert curves.value_error[-1] == approx(np.sqrt(np.mean(errors**2)))
    assert curves.value_error[-1] < curves.value_error[0] / 2


def test_negative_regret_is_not_clipped(env, monkeypatch):
    monkeypatch.setattr(
        curves, "assess", lambda *given: replace(agents.assess(*given), expected_return=5.0)
    )
    assert agents.q_learning(env, 2).curves.regret == approx([0.705308 - 5] * 2)


def test_curves_match_the_transition_log(env):
    logged = LoggingWrapper(env)
    learned = agents.dyna_q(logged, 20, seed=0)
    states, actions, rewards, _, _ = map(np.array, zip(*logged.log, strict=True))
    firsts = learned.curves.steps.cumsum() - learned.curves.steps
    assert learned.curves.steps.sum() == len(states)
    assert learned.curves.returns == approx(np.add.reduceat(rewards, firsts))
    assert learned.curves.first_actions.tolist() == actions[firsts].tolist()
    assert learned.visits.ravel().tolist() == np.bincount(4 * states + actions, None, 48).tolist()


def test_history_matches_shorter_runs(env):
    options = {"seed": 0, "alpha": 0.5, "epsilon": 0.3, "initial_q": 1}
    learned = agents.sarsa(env, 20, checkpoints=[10, 0, 1], **options)
    assert learned.curves.checkpoints.tolist() == [0, 1, 10, 20]
    assert learned.history[0].q.tolist() == learned.initial.q.tolist()
    assert learned.initial.values.tolist() == [1, 1, 1, 0, 1, 0, 1, 0, 1, 1, 1, 1]
    for episodes, step in zip([1, 10, 20], learned.history[1:], strict=True):
        shorter = agents.sarsa(env, episodes, **options)
        for name in ("q", "values", "policy", "visits"):
            assert getattr(step, name).tolist() == getattr(shorter, name).tolist()
    assert learned.history[2].residual == np.abs(np.diff(learned.curves.values[1:3], axis=0)).max()
    assert 0 == learned.history[0].seconds < learned.history[-1].seconds < learned.seconds


@pytest.mark.parametrize("learn", CONTROL + PREDICTION)
def test_runs_differ_and_the_first_equals_a_single_run(env, learn):
    policy = [make_uniform_policy(env)] * (learn in PREDICTION)
    one, several = (learn(env, *policy, 6, seed=0, runs=runs) for runs in (None, 3))
    for name in ("returns", "steps", "first_actions", "values", "regret", "value_error"):
        assert len(getattr(several.curves, name)) == 3
        assert getattr(several.curves, name)[0].tolist() == getattr(one.curves, name).tolist()
    assert several.values.tolist() == one.values.tolist()
    assert len({tuple(steps) for steps in several.curves.steps}) == 3
    assert learn(env, *policy, 6, runs=1).curves.returns.shape == (1, 6)


@pytest.mark.parametrize("learn", CONTROL + PREDICTION)
def test_runs_share_no_state(learn):
    policy = [[0] * 4] * (learn in PREDICTION)
    options = {"alpha": "average"} if learn is agents.monte_carlo else {}
    second = learn(
        ScriptedEnv([(1, 16.0)], [(2, 4.0)]), *policy, 1, runs=2, **options
    ).curves.values[1]
    assert (
        second.tolist()
        == learn(ScriptedEnv([(2, 4.0)]), *policy, 1, **options).curves.values.tolist()
    )


@each_controller
def test_a_seed_is_reproducible(env, learn):
    first, again, other = (learn(env, episodes=30, seed=seed).q.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_a_result_accepts_state_names():
    env = gym.make("StudentDilemma-v0")
    learned = agents.q_learning(env, 300, seed=0)
    assert learned("class1") == learned(1) == learned(np.array([1])) == learned.policy[1]
    with pytest.raises(ValueError, match="'class9' is not a state"):
        learned("class9")
    flat = agents.q_learning(gym.wrappers.FlattenObservation(env), 300, seed=0)
    assert flat("class1") == flat(np.eye(5)[1]) == learned(1)


def iterate_arrays(learned):
    names = ("returns", "steps", "first_actions", "checkpoints", "values", "q", "regret")
    yield from (getattr(learned.curves, name) for name in (*names, "value_error"))
    for estimates in (learned, learned.initial, *learned.history):
        yield from (estimates.values, estimates.q, estimates.policy, estimates.visits)


def test_returned_arrays_are_copies(env):
    start = np.full((12, 4), 0.5)
    expected = [a.copy() for a in iterate_arrays(agents.sarsa(env, 9, seed=0, initial_q=start))]
    assert (start == 0.5).all()
    learned = agents.sarsa(env, 9, seed=0, initial_q=start)
    start[:] = 7
    env.unwrapped.initial_state_distrib[[8, 0]] = 0, 1
    env.unwrapped.P[0][0] = [(1.0, 3, 100.0, True)]
    for array, original in zip(iterate_arrays(learned), expected, strict=True):
        assert array.tolist() == original.tolist()
        array[...] = 3


def test_learned_q_is_a_valid_initial_q():
    env = gym.make("StudentDilemma-v0")
    learned = agents.q_learning(env, 50, seed=0)
    assert agents.sarsa(env, 1, alpha=0, initial_q=learned.q).q.tolist() == learned.q.tolist()


def test_curves_to_frame(env):
    pytest.importorskip("pandas")
    curves = agents.q_learning(env, 10, seed=0, runs=3, checkpoints=2).curves
    frame = curves.to_frame()
    assert " ".join(frame) == "run episode returns steps first_actions regret value_error"
    by_run = frame.set_index(["run", "episode"])
    assert by_run.returns.unstack().to_numpy().tolist() == curves.returns.tolist()
    assert by_run.regret.dropna().unstack()[[5, 10]].to_numpy().tolist() == curves.regret.tolist()

    early = agents.q_learning(env, 2, seed=0, checkpoints=[0]).curves.to_frame("steps", "regret")
    assert early.episode.tolist() == [0, 1, 2]
    assert early.isna().to_numpy()[:, 2:].tolist() == [[True, False], [False, True], [False, False]]
    assert "regret" not in agents.q_learning(LoggingWrapper(env), 2).curves.to_frame()
    with pytest.raises(ValueError, match="no curve 'loss'"):
        curves.to_frame("loss")


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1"])
def test_later_runs_do_not_change_the_first(name):
    """Later runs discover terminal states and, without a model, masks."""
    for seed in range(3):
        one, several = (
            agents.q_learning(LoggingWrapper(gym.make(name)), 2, seed=seed, initial_q=3, runs=runs)
            for runs in (None, 6)
        )
        assert several.q.tolist() == one.q.tolist()
        assert several.initial.q.tolist() == one.initial.q.tolist()


@pytest.mark.parametrize("change", ["replace", "edit", "start"])
def test_curves_use_the_model_at_each_checkpoint(change):
    env, before = (gym.make("FrozenLakeDeterministic-v0") for _ in range(2))

    def get_epsilon(episode):
        if episode == 5 and change == "replace":
            env.unwrapped.P = gym.make("FrozenLakeClassic-v0").unwrapped.P
        elif episode == 5 and change == "edit":
            env.unwrapped.P[0][3] = [(1.0, 15, 7.0, True)]
        elif episode == 5:
            env.unwrapped.initial_state_distrib[[0, 14]] = 0, 1
        return 0

    learned = agents.sarsa(env, 9, seed=0, alpha=0, epsilon=get_epsilon, checkpoints=[5, 6])
    regrets = [agents.assess(each, learned).regret for each in (before, env, env)]
    assert regrets[0] != regrets[1]
    assert learned.curves.regret == approx(regrets)
    assert learned.curves.value_error[0] != learned.curves.value_error[1] or change == "start"
