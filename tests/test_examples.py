"""The examples run as scripts, save their pictures, and compute what their text states."""

import runpy
from functools import partialmethod
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

import agents

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyplot, "show", lambda: None)
    # A low resolution makes rendering cheaper.
    monkeypatch.setattr(Figure, "savefig", partialmethod(Figure.savefig, dpi=40))

    def run_example(name, picture_count):
        with matplotlib.rc_context():
            names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        saved = list((tmp_path / "figures").iterdir())
        assert len(saved) == picture_count
        for path in saved:
            with Image.open(path) as image:
                assert np.asarray(image.convert("L")).std() > 10, f"{path.name} is blank"
        return SimpleNamespace(**names)

    yield run_example
    pyplot.close("all")


@pytest.mark.slow
def test_first_course(run_example):
    course = run_example("first_course.py", picture_count=10)
    # The gambler's ruin, at odds of one to three and of three to one.
    assert course.left_values[3] == pytest.approx(1 / 28)
    assert course.improved_values[3] == pytest.approx(27 / 28)
    assert course.success == pytest.approx(0.740165, abs=1e-6)
    for solution in (course.by_values, course.by_policies):
        assert solution.values[0] == pytest.approx(0.542026, abs=1e-6)
    assert len({solution.policy.tobytes() for solution in course.solutions_by_reward.values()}) == 9
    assert course.solutions_by_reward[-0.04].values[8] == pytest.approx(0.705308, abs=1e-6)
    short_horizon, long_horizon = (
        course.finite_solution(2, course.horizon - left) for left in (6, 20)
    )
    names = course.grid.unwrapped.action_names
    assert [names[short_horizon], names[long_horizon]] == ["down", "left"]
    assert course.plan.values[1] == pytest.approx(20.306732, abs=1e-6)


@pytest.mark.slow
def test_comparison(run_example):
    study = run_example("comparison.py", picture_count=4)
    for size, results in study.runs.items():
        sweeps, improvements, learned = results.values()
        assert sweeps.values == pytest.approx(improvements.values, abs=1e-7)
        assert improvements.iterations < sweeps.iterations / 5
        assert agents.assess(study.lakes[size], sweeps, gamma=0.99).regret < 1e-7
        assert agents.assess(study.lakes[size], learned).success_probability > 0.8
    iterations = study.iterations_ax.lines[0].get_ydata()
    assert (np.diff(iterations) > 0).all()


@pytest.mark.slow
def test_check_your_agent(run_example):
    example = run_example("check_your_agent.py", picture_count=3)
    regret = example.combined.curves.regret
    assert len(regret) == 10
    assert regret[0, -1] == pytest.approx(agents.assess(example.env, example.learned).regret)
    assert regret[:, -1].mean() < regret[:, 0].mean() / 3


def test_reinforce(run_example):
    regret = run_example("reinforce.py", picture_count=1).result.curves.regret
    assert len(regret) == 41
    assert regret[-1] < regret[0] / 4


@pytest.fixture
def loops():
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / "plain_loops.py")))


@pytest.mark.parametrize(
    ("env_id", "gamma"),
    [
        ("FrozenLake-v1", 0.99),
        ("FrozenLake-v1", 1),
        ("CliffWalking-v1", 0.9),
        ("RussellNorvigGridworld-v0", 1),
        ("BookGrid-v0", 0.9),
        ("StudentDilemma-v0", 0.95),
        ("GamblersProblem-v0", 1),
    ],
)
def test_the_plain_loops_agree_with_the_planners(loops, env_id, gamma):
    env = gym.make(env_id)
    P, best = env.unwrapped.P, agents.solve(env, gamma).values
    for planner in (loops.policy_iteration, loops.value_iteration):
        values, policy = planner(P, gamma)
        assert list(values.values()) == pytest.approx(best, abs=1e-6)
        assert agents.policy_evaluation(env, policy, gamma) == pytest.approx(best, abs=1e-6)
    suboptimal_policy = loops.compute_greedy_policy(P, dict(enumerate(-best)), 0.5)
    values = list(loops.policy_evaluation(P, suboptimal_policy, 0.8).values())
    assert values == pytest.approx(agents.policy_evaluation(env, suboptimal_policy, 0.8), abs=1e-6)


def test_plain_loops_raise_on_unbounded_values(loops):
    for planner in (loops.policy_iteration, loops.value_iteration):
        with pytest.raises(RuntimeError, match="did not converge"):
            planner({0: {0: [(1.0, 0, 1.0, False)]}}, gamma=1)


@pytest.mark.slow
def test_sutton_and_barto(run_example):
    """One test, so that the script runs once however the tests are distributed."""
    book = run_example("sutton_barto.py", picture_count=13)
    for check in (
        _check_chapter_3,
        _check_chapter_4,
        _check_blackjack,
        _check_random_walk,
        _check_cliff,
        _check_bias,
        _check_dyna,
        _check_importance_sampling,
        _check_n_step_td,
        _check_shortcut,
    ):
        check(book)


def _check_chapter_3(book):
    expected = [3.3, 8.8, 4.4, 5.3, 1.5, 1.5, 3.0, 2.3, 1.9, 0.5, 0.1, 0.7, 0.7, 0.4, -0.4]
    assert book.random_values[:15] == pytest.approx(expected, abs=0.05)
    expected = [22.0, 24.4, 22.0, 19.4, 17.5, 19.8, 22.0, 19.8, 17.8, 16.0]
    assert book.jump_solution.values[:10] == pytest.approx(expected, abs=0.05)
    assert book.jump_solution.optimal_actions.sum(axis=1)[:10].tolist() == [
        1,
        4,
        1,
        4,
        1,
        2,
        1,
        2,
        1,
        1,
    ]


def _check_chapter_4(book):
    top_rows = {0: [0, 0, 0], 1: [-1, -1, -1], 3: [-2.4, -2.9, -3], 10: [-6.1, -8.4, -9]}
    for k, expected in {**top_rows, -1: [-14, -20, -22]}.items():
        assert book.v[k][1:4] == pytest.approx(expected, abs=0.07)

    policies = [step.policy.reshape(21, 21) - 5 for step in book.rental.history]
    assert len(policies) == 5
    assert not policies[0].any()
    assert (policies[4][20, 0], policies[4][0, 20]) == (5, -4)
    assert book.rental.values[[0, -1]] == pytest.approx([421.414063, 636.989607])

    assert book.gambler_solution.history[0].values[[49, 50, 75]] == pytest.approx([0, 0.4, 0.64])
    assert book.gambler_solution.values[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    stakes = np.array(book.gambler.unwrapped.action_names)[book.gambler_solution.policy]
    assert stakes[[12, 25, 50, 51, 75]].tolist() == [12, 25, 50, 1, 25]


def _check_blackjack(book):
    """The smallest sum on which to stick, against each card from the ace to the ten."""
    thresholds = {0: [17, 13, 13, 12, 12, 12, 17, 17, 17, 17], 1: [19, *[18] * 7, 19, 19]}
    hands = [
        (total, card, ace) for total in range(12, 22) for card in range(1, 11) for ace in thresholds
    ]
    states = [book.blackjack.unwrapped.state_names.index(hand) for hand in hands]
    hits = np.array([total < thresholds[ace][card - 1] for total, card, ace in hands])
    assert np.array_equal(book.blackjack_solution.policy[states], hits)
    assert (book.sampled.policy[states] == hits).mean() > 0.95
    assert book.sampled.values[states] == pytest.approx(
        book.blackjack_solution.values[states], abs=0.06
    )


def _check_random_walk(book):
    td, mc = (
        {alpha: learned.curves.value_error for alpha, learned in method.items()}
        for method in (book.td, book.mc)
    )
    assert {errors.shape for errors in [*td.values(), *mc.values()]} == {(100, 101)}
    assert td[0.1][:, 0] == pytest.approx(np.std([1, 2, 3, 4, 5]) / 6)
    early, late = ([errors[:, episode].mean() for errors in td.values()] for episode in (10, 100))
    assert early == sorted(early, reverse=True)
    assert late == sorted(late)
    assert late[0] == pytest.approx(0.035, abs=0.01)
    assert max(e.mean() for e in td.values()) < min(e.mean() for e in mc.values())


def _check_cliff(book):
    sarsa_return, q_return = (
        each.curves.returns[:, 200:].mean() for each in (book.sarsa_result, book.q_result)
    )
    assert -32 < sarsa_return < -22
    assert q_return == pytest.approx(book.epsilon_greedy.total_reward, abs=3)
    assert q_return == pytest.approx(-50, abs=4)
    assert agents.assess(book.cliff, book.q_result).total_reward == pytest.approx(-13)


def _check_bias(book):
    single, double = book.left_percentages.values()
    assert [single[0], double[0]] == pytest.approx([50, 50], abs=2)
    assert single.max() > 90 > 53 > double.max()
    assert (single[5:] > double[5:]).all()
    assert [single[-20:].mean(), double[-20:].mean()] == pytest.approx([12, 7], abs=1.5)


def _check_dyna(book):
    steps = [learned.curves.steps for learned in book.dyna.values()]
    assert {each.shape for each in steps} == {(30, 50)}
    assert min(each.min() for each in steps) == 14
    # The book: about 25 episodes without planning, 5 with five steps, and 3 with fifty.
    episode_counts = [1 + np.argmax(each.mean(axis=0) < 25) for each in steps]
    assert episode_counts == pytest.approx([25, 5, 3], rel=0.35)
    assert episode_counts == sorted(set(episode_counts), reverse=True)


def _check_importance_sampling(book):
    ordinary, weighted = book.squared_errors.values()
    assert book.hand_value == pytest.approx(-0.27726, abs=1e-3)
    assert (weighted[:8] < ordinary[:8]).all()
    assert max(ordinary[-1], weighted[-1]) < 0.003


def _check_n_step_td(book):
    min_errors = {n: min(errors) for n, errors in book.n_step_errors.items()}
    assert min(min_errors, key=min_errors.get) == 4
    assert [min_errors[1], min_errors[4]] == pytest.approx([0.345, 0.265], abs=0.015)


def _check_shortcut(book):
    """The path takes 16 steps before the shortcut opens, and 10 through it."""
    with_bonus, without = (total[6000] - total[5000] for total in book.cumulative_rewards.values())
    assert 45 < without < 1000 / 16 < with_bonus
