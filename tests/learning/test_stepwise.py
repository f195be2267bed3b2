"""Running a learner one step at a time."""

import threading

import gymnasium as gym
import pytest

import agents
from agents.learning.stepwise import Move, Stepwise
from tests.learning.envs import ScriptedEnv, each_controller


def test_each_move_applies_its_update():
    env = ScriptedEnv([(1, 2.0), (2, 4.0)], [(1, 2.0), (2, 4.0)])
    learner = Stepwise(agents.q_learning, env, episodes=2, gamma=1, alpha=0.5)
    assert not learner.now().q.any()
    assert learner.move() == Move(0, 0, 2.0, 1, False)
    assert (learner.now().values[:2].tolist(), learner.episodes) == ([1, 0], 0)
    assert learner.move() == Move(1, 0, 4.0, 2, True)
    assert (learner.now().values[:2].tolist(), learner.episodes) == ([1, 2], 1)
    assert learner.episode() == Move(1, 0, 4.0, 2, True)
    assert (learner.now().values[:2].tolist(), learner.episodes) == ([2.5, 3], 2)
    assert learner.move() is learner.episode() is None


@each_controller
def test_stepwise_q_matches_the_learner(learn):
    env, options = gym.make("StudentDilemma-v0"), {"seed": 0, "alpha": 0.5, "epsilon": 0.2}
    learner = Stepwise(learn, env, **options)
    for _ in range(5):
        if not learner.move().ended:
            learner.episode()
    assert learner.now().q.tolist() == learn(env, 5, **options).q.tolist()


def test_errors_propagate_to_the_caller():
    with pytest.raises(ValueError, match="alpha"):
        Stepwise(agents.sarsa, ScriptedEnv(), alpha=3)
    with pytest.raises(ValueError, match="reward of nan"):
        Stepwise(agents.sarsa, ScriptedEnv([(1, float("nan"))])).move()


def test_garbage_collection_ends_the_thread():
    before = set(threading.enumerate())
    learner = Stepwise(agents.sarsa, gym.make("BookGrid-v0"))
    (thread,) = set(threading.enumerate()) - before
    learner.move()
    del learner
    thread.join(60)
    assert not thread.is_alive()
