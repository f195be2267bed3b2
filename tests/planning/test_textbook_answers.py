"""The published values and policies of the core worlds, from every planner."""

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds  # noqa: F401
from tests.planning.planners import every_unassisted_planner


def parse_digits(text):
    return [int(digit) for digit in text.replace(" ", "")]


def assert_matches_printed(values, text):
    """Compare each value with a number in `text`, to that number's decimal places."""
    for value, number in zip(values, text.replace("/", " ").split(), strict=True):
        decimals = len(number.partition(".")[2]) or 9
        assert value == pytest.approx(float(number), abs=0.51 * 10**-decimals)


ARBITRARY, GO_GET_IT = parse_digits("2013 0020 3130 0210"), parse_digits("2210 1010 2210 0220")
CAREFUL, ADVERSARIAL = parse_digits("0333 0030 3100 0220"), parse_digits("3333 3030 0000 0000")
OPTIMAL = "0333 0000 3100 0210"
LAKE = ".5420 .4988 .4707 .4569 / .5585 0 .3583 0 / .5918 .6431 .6152 0 / 0 .7417 .8628 0"
SHAPED = ".433 .353 .409 .280 / .461 0 .450 0 / .636 .884 .831 0 / 0 .945 .977 0"
SHAPED_POLICY = "1313 0010 2100 0220"
IMPROVEMENTS = ".497512 .670322 .707065 .854373 .859210 .862837"

OPTIMA = {
    "SlipperyWalkFive-v0": (1, "0 .667582 .890110 .964286 .989011 .997253 0", "0111110"),
    "FrozenLakeClassic-v0": (0.99, LAKE, OPTIMAL),
    "FrozenLakeShaped-v0": (0.99, SHAPED, SHAPED_POLICY),
    "RussellNorvigGridworld-v0": (
        1,
        ".811558 .867808 .917808 0 / .761558 0 .660274 0 / .705308 .655308 .611416 .387925",
        "2220 3030 3000",
    ),
    "StudentDilemma-v0": (0.95, "18.079841 20.306732 15.792692 20.616193 0", "10240"),
}


@every_unassisted_planner
@pytest.mark.parametrize("world", OPTIMA)
def test_optimal_values_and_policy(planner, world):
    gamma, values, policy = OPTIMA[world]
    solution = planner(gym.make(world), gamma=gamma)
    assert_matches_printed(solution.values, values)
    assert solution.policy.tolist() == parse_digits(policy)


@every_unassisted_planner
def test_ties_and_unavailable_actions(planner):
    lake = planner(gym.make("FrozenLakeClassic-v0"), gamma=0.99)
    assert lake.optimal_actions[6].tolist() == [True, False, True, False]
    assert lake.optimal_actions[0].tolist() == [True, False, False, False]
    student = planner(gym.make("StudentDilemma-v0"), gamma=0.95)
    assert np.flatnonzero(student.optimal_actions[2]).tolist() == [2, 3]
    assert np.isneginf(student.q[0]).tolist() == [False, False, True, True, True]


@every_unassisted_planner
def test_student_policy_changes_at_the_threshold_discount(planner):
    env = gym.make("StudentDilemma-v0")
    assert [planner(env, gamma=gamma)(1) for gamma in (0.9156, 0.9158)] == [2, 0]


@every_unassisted_planner
def test_gridworld_q_values(planner):
    solution = planner(gym.make("GridWorld-v0"), gamma=0.999)
    assert_matches_printed(solution.q[6], ".836245836 -1.039 .918041 .877122959")
    assert solution.values[[7, 11]] == pytest.approx([-1, 1])


@every_unassisted_planner
def test_russell_norvig_policy_change_thresholds(planner):
    changes = [
        -1.649707,
        -1.564259,
        -0.731138,
        -0.452624,
        -0.084989,
        -0.044833,
        -0.027357,
        -0.022145,
    ]

    def compute_policy(step_reward):
        return planner(
            gym.make("RussellNorvigGridworld-v0", step_reward=step_reward)
        ).policy.tolist()

    before, after = (
        [compute_policy(change + offset) for change in changes] for offset in (-1e-6, 1e-6)
    )
    assert all(old != new for old, new in zip(before, after, strict=True))
    assert after[:-1] == before[1:]


@every_unassisted_planner
def test_classic_lake_edited_in_place_matches_the_shaped_lake(planner):
    env = gym.make("FrozenLakeClassic-v0")
    P = env.unwrapped.P
    for state in set(P) - {5, 7, 11, 12, 15}:
        for outcomes in P[state].values():
            for i, (_, next_state, _, _) in enumerate(outcomes):
                reward = {5: -1, 7: -1, 11: -1, 12: -1, 15: 1}.get(next_state, -0.01)
                outcomes[i] = (0.8 if i == 1 else 0.1, next_state, reward, False)
    solution = planner(env, gamma=0.99)
    assert_matches_printed(solution.values, SHAPED)
    assert solution.policy.tolist() == parse_digits(SHAPED_POLICY)


@pytest.mark.parametrize("method", ["exact", "sweeps"])
def test_policy_evaluation(method):
    walk, lake = gym.make("SlipperyWalkFive-v0"), gym.make("FrozenLakeClassic-v0")
    left = agents.policy_evaluation(walk, lambda state: 0, method=method)
    assert_matches_printed(left, "0 .002747 .010989 .035714 .109890 .332418 0")
    assert agents.policy_improvement(walk, left)[1:6].tolist() == [1] * 5

    policies = [ARBITRARY, GO_GET_IT, CAREFUL, ADVERSARIAL, parse_digits(OPTIMAL)]
    values = [agents.policy_evaluation(lake, p, gamma=0.99, method=method) for p in policies]
    assert_matches_printed([v[0] for v in values], ".095544 .034160 .407943 0 .542026")
    assert_matches_printed(
        values[2],
        ".4079 .3754 .3543 .3438 / .4203 0 .1169 0 / .4454 .4840 .4328 0 / 0 .5884 .7107 0",
    )
    assert agents.policy_improvement(lake, values[2], gamma=0.99).tolist() == parse_digits(OPTIMAL)


def test_six_improvements_from_the_adversarial_policy():
    lake = gym.make("FrozenLakeClassic-v0")
    values, state_values = agents.policy_evaluation(lake, ADVERSARIAL, gamma=0.99), []
    for _ in range(6):
        policy = agents.policy_improvement(lake, values, gamma=0.99)
        values = agents.policy_evaluation(lake, policy, gamma=0.99)
        state_values.append(values[14])
    assert_matches_printed(state_values, IMPROVEMENTS)
    history = agents.policy_iteration(lake, 0.99, initial_policy=ADVERSARIAL, history=True).history
    assert_matches_printed([step.values[14] for step in history[:7]], "0 " + IMPROVEMENTS)


@pytest.mark.parametrize(
    ("world", "expected"),
    [
        ("GridWorld-v0", ".860000 .518540 .518540 .734000"),
        ("SlipperyGridWorld-v0", ".795362 .253961 .129942 .486440"),
    ],
)
def test_finite_horizon_values(world, expected):
    env = gym.make(world)
    solution = agents.backward_induction(env, gamma=0.9)
    assert_matches_printed(solution.values[0, [10, 1, 3, 6]], expected)
    assert agents.policy_evaluation(env, solution, gamma=0.9) == pytest.approx(solution.values[0])


@pytest.mark.parametrize(
    ("world", "best"), [("FrozenLakeClassic-v0", ".744190"), ("FrozenLakeClassic8x8-v0", ".913220")]
)
def test_optimal_value_within_the_step_limit(world, best):
    assert_matches_printed(agents.backward_induction(gym.make(world), gamma=1).values[0, :1], best)


@every_unassisted_planner
@pytest.mark.parametrize(
    ("world", "means"),
    [
        ("FrozenLake-v1", ".542026 .823529"),
        ("FrozenLake8x8-v1", ".414640 1.000000"),
        ("CliffWalking-v1", "-12.2479 -13.000000"),
        ("CliffWalkingSlippery-v1", "-46.3527 -64.709176"),
        ("Taxi-v4", "6.3275 7.930000"),
    ],
)
def test_gymnasium_toy_text_values(planner, world, means):
    mdp = agents.MDP.from_env(gym.make(world))
    solutions = [planner(mdp, gamma=gamma) for gamma in (0.99, 1)]
    assert_matches_printed([mdp.start @ solution.values for solution in solutions], means)
    attained_values = [agents.policy_evaluation(mdp, s, gamma=s.gamma) for s in solutions]
    assert_matches_printed([mdp.start @ values for values in attained_values], means)


@every_unassisted_planner
def test_worlds_with_many_exact_ties(planner):
    """Sutton and Barto's examples 3.5 and 4.3, on which policy iteration can cycle."""
    jump = planner(gym.make("JumpGridworld-v0"), gamma=0.9)
    assert_matches_printed(jump.values[:5], "21.9775 24.4194 21.9775 19.4194 17.4775")
    gambler = planner(gym.make("GamblersProblem-v0"))
    assert_matches_printed(gambler.values[[25, 50, 75]], ".160000 .400000 .640000")
    assert np.flatnonzero(gambler.optimal_actions[64]).tolist() == [11, 14, 36]
