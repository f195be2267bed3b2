import math
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import agents
import gridworlds  # noqa: F401
from agents.evaluation import task


def parse_digits(text):
    return [int(digit) for digit in text.replace(" ", "")]


LAKE = "FrozenLakeClassic-v0"
OPTIMAL = parse_digits("0333 0000 3100 0210")
SUCCESSES = [
    ("SlipperyWalkFive-v0", [0] * 7, 0.035714),
    ("SlipperyWalkFive-v0", [1] * 7, 0.964286),
    (LAKE, parse_digits("2013 0020 3130 0210"), 0.117552),
    (LAKE, parse_digits("2210 1010 2210 0220"), 0.037500),
    (LAKE, parse_digits("0333 0030 3100 0220"), 0.549274),
    (LAKE, parse_digits("3333 3030 0000 0000"), 0),
    (LAKE, OPTIMAL, 0.740165),
    ("FrozenLake-v1", OPTIMAL, 0.740165),
    ("FrozenLakeShaped-v0", parse_digits("1313 0010 2100 0220"), 0.856882),
    ("RussellNorvigGridworld-v0", parse_digits("2220 3030 3000"), 0.986301),
]


@pytest.mark.parametrize(("name", "policy", "success"), SUCCESSES)
def test_known_success_probabilities_exact_and_sampled(name, policy, success):
    env = gym.make(name)
    exact = agents.assess(env, policy)
    assert exact.success_probability == approx(success, abs=1e-6)
    sampled = agents.rollout(env, policy, episodes=1000, seed=0, confidence=0.99)
    assert success in sampled.success_probability
    for metric in (
        "expected_return",
        "total_reward",
        "timeout_probability",
        "expected_steps",
        "regret",
    ):
        assert getattr(exact, metric) in getattr(sampled, metric)
    assert sampled.visits == approx(exact.visits, rel=0.2, abs=0.1)


def test_shaped_lake_total_reward():
    assessment = agents.assess(gym.make("FrozenLakeShaped-v0"), parse_digits("1313 0010 2100 0220"))
    assert assessment.total_reward == approx(0.533519, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "best"), [(LAKE, 0.744190), ("FrozenLakeClassic8x8-v0", 0.913220)]
)
def test_finite_horizon_optimum(name, best):
    env = gym.make(name)
    plan = agents.backward_induction(env, gamma=1)
    assessment = agents.assess(env, plan, gamma=1)
    metrics = [
        assessment.success_probability,
        assessment.best_success_probability,
        assessment.optimal_return,
    ]
    assert metrics == approx([best] * 3, abs=1e-6)
    assert assessment.regret == approx(0, abs=1e-12)
    assert (
        best in agents.rollout(env, plan, episodes=200, seed=0, confidence=0.99).success_probability
    )


def test_infinite_horizon_optimum_can_time_out():
    env = gym.make(LAKE, success_rate=0.9)
    policy = parse_digits("1333 0030 3100 0210")
    unlimited, limited = agents.assess(env, policy, 1, math.inf), agents.assess(env, policy)
    assert unlimited.regret == approx(0, abs=1e-8)
    assert limited.success_probability == approx(0.14, abs=0.01)
    assert limited.best_success_probability == approx(0.94, abs=0.01)


def test_infinite_horizon():
    assessment = agents.assess(gym.make(LAKE), OPTIMAL, gamma=0.99, horizon=math.inf)
    assert assessment.expected_return == approx(0.542026, abs=1e-6)
    assert [assessment.success_probability, assessment.best_success_probability] == approx(
        [14 / 17] * 2
    )
    assert assessment.timeout_probability == 0


def test_non_terminating_policy():
    assessment = agents.assess(gym.make("CliffWalking-v1"), [0] * 48, gamma=1)
    assert (assessment.expected_return, assessment.regret) == (-math.inf, math.inf)
    assert (assessment.timeout_probability, assessment.expected_steps) == (approx(1), math.inf)
    assert assessment.success_probability is assessment.best_success_probability is None
    assert assessment.visits[[36, 24, 12, 0, 1]] == approx([1, 1, 1, math.inf, 0])


def test_unreachable_cycle_is_ignored():
    P = {0: {0: [(1, 0, 2, True)]}, 1: {0: [(1, 1, 1, False)]}}
    assert agents.assess(P, [0, 0], start=0).optimal_return == approx(2)
    with pytest.raises(agents.UnboundedError):
        agents.assess(P, [0, 0], start=1)


def test_unbounded_optimum_keeps_other_results():
    assessment = agents.assess({0: {0: [(1, 0, 2, True)], 1: [(1, 0, 1, False)]}}, [0], start=0)
    assert assessment.expected_return == approx(2)
    assert "unknown (UnboundedError)" in repr(assessment)


def test_episodes_too_long_for_a_linear_solve():
    n = 45
    P = {s: {0: [(0.75, max(s - 1, 0), 0, False), (0.25, s + 1, 0, s == n - 1)]} for s in range(n)}
    assessment = agents.assess(P, [0] * (n + 1), start=0, goal=n)
    climbs = [4.0]
    for _ in range(n - 1):
        climbs.append(4 + 3 * climbs[-1])
    assert assessment.success_probability == approx(1)
    assert assessment.expected_steps == approx(sum(climbs))
    assert assessment.visits is None


def generate_table(generator):
    def sample_outcomes():
        probabilities = generator.dirichlet(np.ones(generator.integers(1, 4)))
        return [
            (p, int(generator.integers(5)), generator.normal(), bool(generator.random() < 0.15))
            for p in probabilities
        ]

    return [[sample_outcomes() for _ in range(3)] for _ in range(5)], generator.dirichlet(
        np.ones(5)
    )


def compute_reference(P, rules, start, gamma):
    total, visits, distribution = 0, np.zeros(5), start
    for time, rule in enumerate(rules):
        visits, next_distribution = visits + distribution, np.zeros(5)
        for state, action in np.argwhere(rule).tolist():
            for p, next_state, reward, ends in P[state][action]:
                mass = distribution[state] * rule[state, action] * p
                total += gamma**time * mass * reward
                next_distribution[next_state] += mass * (not ends)
        distribution = next_distribution
    return total, distribution.sum(), visits


def compute_reference_success(P, rules, start, goal):
    def reward_goal_entry(entries):
        return [(p, to, to == goal, ends or to == goal) for p, to, _, ends in entries]

    elsewhere = start * (np.arange(5) != goal)
    goal_table = [[reward_goal_entry(entries) for entries in row] for row in P]
    return start[goal] + compute_reference(goal_table, rules, elsewhere, 1)[0]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["timed", "stochastic", "unlimited"])
def test_results_match_reference_implementation(seed, kind):
    generator = np.random.default_rng(seed)
    P, start = generate_table(generator)
    rules = generator.dirichlet(np.ones(3), size=(7, 5))
    policy, horizon = (rules, None) if kind == "timed" else (rules[0], 7)
    if kind == "stochastic":
        rules = [policy] * 7
    if kind == "unlimited":
        policy, horizon = np.eye(3)[policy.argmax(axis=1)], None
        rules = [policy] * 900
    assessment = agents.assess(P, policy, 0.9, horizon, goal=4, start=start)
    total, remaining, visits = compute_reference(P, rules, start, 0.9)
    success = compute_reference_success(P, rules, start, 4)
    if kind != "unlimited" or remaining < 1e-12:
        assert assessment.total_reward == approx(compute_reference(P, rules, start, 1)[0], abs=1e-7)
    tolerance = 1e-7 + (
        max(remaining - assessment.timeout_probability, 0) if kind == "unlimited" else 0
    )
    assert tolerance < 0.01
    assert assessment.expected_return == approx(total, abs=1e-7)
    assert assessment.success_probability == approx(success, abs=tolerance)
    assert assessment.timeout_probability == approx(remaining, abs=tolerance)
    finite = np.isfinite(assessment.visits)
    assert assessment.visits[finite] == approx(visits[finite], rel=2 * tolerance, abs=1e-7)
    assert (visits[~finite] > 0).all()
    assert assessment.expected_steps == approx(assessment.visits.sum())
    assert assessment.optimal_return >= total - 1e-7


def test_names_and_a_state_without_actions():
    P = {(0, 0): {"go": [(0.5, (0, 1), 1, False), (0.5, (0, 0), 0, False)]}, (0, 1): {}}
    assessment = agents.assess(P, {(0, 0): "go"}, start=(0, 0), goal=(0, 1))
    assert [assessment.success_probability, assessment.expected_steps] == approx([1, 2])


def test_student_policy_with_labels():
    env = gym.make("StudentDilemma-v0")
    policy = {"leisure": "quit", "class1": "facebook", "class2": "study", "class3": "pub"}
    assessment = agents.assess(env, policy, gamma=0.95, horizon=math.inf, goal="end")
    assert [assessment.expected_return, assessment.success_probability] == approx([20.306732, 1])
    with pytest.raises(ValueError, match=r"\(class1\).*\(pub\), which is unavailable"):
        agents.assess(env, {**policy, "class1": "pub"})


def test_reward_wrapper_is_applied():
    env = gym.wrappers.TransformReward(gym.make(LAKE), lambda reward: reward - 0.04)
    exact = agents.assess(env, OPTIMAL)
    assert exact.total_reward == approx(0.740165 - 0.04 * exact.expected_steps, abs=1e-6)
    assert exact.expected_return in agents.rollout(env, OPTIMAL, 200, seed=1).expected_return


def test_assessment_keeps_original_model():
    env = gym.make(LAKE)
    assessment = pickle.loads(pickle.dumps(agents.assess(env, OPTIMAL, gamma=1)))
    env.unwrapped.P[0][0] = [(1.0, 15, 9.0, True)]
    assert assessment.optimal_return == approx(0.744190, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 2}, "gamma"),
        ({"horizon": 2.5}, "horizon"),
        ({"goal": 16}, "goal names 16"),
        ({"start": [1, 0]}, r"start must be 16 .* shape is \(2,\)"),
        ({"start": (1, 4)}, r"start names \(1, 4\)"),
        ({"goal": (3, 2)}, r"several states, or the variables of one"),
        ({"start": {0: 0.5}}, "sum to 1"),
        ({"policy": np.zeros((10, 16), int)}, "covers 10 steps, but the horizon is 100"),
        ({"env": gym.make(LAKE).unwrapped.P}, "Pass start="),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        agents.assess(**{"env": gym.make(LAKE), "policy": OPTIMAL, **options})


@pytest.mark.parametrize(
    ("source", "gamma"),
    [(gym.make("BookGrid-v0"), 0.9), (gym.make("FrozenLake-v1"), 0.99), ([[[(1, 0, 1, True)]]], 1)],
)
def test_gamma_defaults_to_env_gamma(source, gamma):
    for model in (source, agents.core.mdp.as_mdp(source)):
        assessment = agents.assess(model, agents.solve(model), horizon=math.inf, start=0)
        assert (assessment.gamma, assessment.regret) == (gamma, approx(0, abs=1e-8))
        assert f"gamma={gamma}" in repr(assessment)


@pytest.mark.parametrize(
    ("rewards", "total"),
    [((1, 1), math.inf), ((-1, 0), -math.inf), ((0, 0), 5), ((1, -1), math.nan)],
)
def test_total_reward_of_non_terminating_episodes(rewards, total):
    P = [
        [[(0.5, 1, 5, False), (0.5, 2, 5, False)]],
        *([[(1, s, r, False)]] for s, r in enumerate(rewards, 1)),
    ]
    assessment = agents.assess(P, [0, 0, 0], gamma=0.5, start=0)
    assert assessment.expected_return == approx(5 + sum(rewards) / 2)
    assert assessment.total_reward == approx(total, nan_ok=True)


def test_regret_raises_if_all_returns_are_negative_infinity():
    assessment = agents.assess([[[(1, 0, -1, False)], [(1, 0, -2, False)]]], [1], start=0)
    with pytest.raises(ValueError, match="every policy has return -inf"):
        _ = assessment.regret
    assert "regret               unknown" in repr(assessment)


def test_negative_regret_beyond_tolerance_is_reported():
    assessment = agents.assess(gym.make(LAKE), OPTIMAL)
    best = assessment.optimal_return
    assert replace(assessment, expected_return=best + 1e-4).regret == approx(-1e-4)
    assert replace(assessment, expected_return=best + 1e-12).regret == 0


@pytest.mark.parametrize("horizon", [50, math.inf])
@pytest.mark.parametrize("penalty", ["-10000000000", "-1e30"])
def test_large_unvisited_penalty_keeps_accuracy(penalty, horizon):
    desc = ["S . . .", f". . . {penalty}", ". . . .", ". . . G"]
    env = gym.make("CustomGrid-v0", desc=desc, step_reward=-1, goal_reward=-1, gamma=0.9)
    detour = [2, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 2, 2, 0]
    assessment = agents.assess(env, detour, horizon=horizon)
    best, achieved = (-(1 - 0.9**steps) / 0.1 for steps in (6, 8))
    metrics = [
        assessment.optimal_return,
        assessment.expected_return,
        assessment.regret,
        assessment.total_reward,
    ]
    assert metrics == approx([best, achieved, best - achieved, -8], abs=1e-7)


def create_corridor(goal_row, flagged):
    """From state 1, half of the episodes reach the goal 2, and half the absorbing state 0."""
    fork = [(0.25, 0, 0, flagged), (0.5, 1, 0, False), (0.25, 2, 0, flagged and goal_row[3])]
    return [[[(1, 0, 0, flagged)]], [fork], [[goal_row]]]


GOAL_ROWS = {
    "flagged": ((1, 2, 0, True), True),
    "absorbing": ((1, 2, 0, False), False),
    "reward on exit": ((1, 0, 1, True), False),
    "recurring reward": ((1, 2, 1, False), False),
    "non-terminal": ((1, 1, 1, False), False),
}


@pytest.mark.parametrize("goal_row", GOAL_ROWS.values(), ids=GOAL_ROWS)
@pytest.mark.parametrize(("horizon", "success"), [(2, 0.375), (math.inf, 0.5)])
def test_success_is_reaching_a_goal(goal_row, horizon, success):
    env = gym.make("CustomMDP-v0", P=create_corridor(*goal_row), start=1, goal_states=[2])
    assessment = agents.assess(env, [0, 0, 0], horizon=horizon)
    assert [assessment.success_probability, assessment.best_success_probability] == approx(
        [success] * 2
    )
    sampled = agents.rollout(env, [0, 0, 0], 600, seed=0, horizon=min(horizon, 25), confidence=0.99)
    assert success in sampled.success_probability
    assert agents.assess(env, [0, 0, 0], start=2).success_probability == 1


@pytest.mark.parametrize("horizon", [100, math.inf])
def test_absorbing_and_flagged_terminals_give_equal_results(horizon):
    flagged, absorbing = gym.make("FrozenLake-v1"), gym.make("FrozenLake-v1")
    for row in absorbing.unwrapped.P.values():
        row.update({a: [(*entry[:3], False) for entry in entries] for a, entries in row.items()})
    policy = {s: a for s, a in enumerate(OPTIMAL) if s not in (5, 7, 11, 12, 15)}
    one, other = (agents.assess(env, policy, horizon=horizon) for env in (flagged, absorbing))
    assert repr(one) == repr(other)
    assert one.visits == approx(other.visits)
    one, other = (agents.rollout(env, policy, 50, seed=0) for env in (flagged, absorbing))
    assert repr(one) == repr(other)


def test_later_edits_do_not_change_results():
    def summarize_assessment(edit):
        env, policy, start = gym.make("Forest-v0"), np.zeros(3, np.intp), np.eye(3)[0]
        goal = np.array([2])
        result = agents.assess(env, policy, horizon=math.inf, goal=goal, start=start)
        if edit:
            policy[:], start[:], goal[:], result.visits[:] = 1, [0, 0, 1], 0, 7
            env.unwrapped.P[2][0], env.unwrapped.gamma = [(1.0, 2, -9.0, True)], 0.1
        return repr(result), result.best_success_probability

    assert summarize_assessment(edit=True) == summarize_assessment(edit=False)


@pytest.mark.parametrize("horizon", [math.inf, 3000, 400])
def test_repr_solves_once_at_assessment_gamma(monkeypatch, horizon):
    env = gym.make("FrozenLakeRandom-v0", size=12, map_seed=1, success_rate=0.9, hole_rate=0.05)
    assessment = agents.assess(env, agents.solve(env), horizon=horizon)
    if horizon < math.inf:
        best = agents.backward_induction(env, horizon).values[0, 0]
    solves = []

    def record_solve(mdp, gamma):
        solves.append(gamma)
        return agents.solve(mdp, gamma)

    monkeypatch.setattr(task, "solve", record_solve)
    monkeypatch.setattr(task, "MAX_INDUCTION_WORK", 0)
    repr(assessment)
    assert solves == [0.99]
    assert horizon == math.inf or assessment.optimal_return == approx(best, abs=2e-8)


@pytest.mark.parametrize("name", ["FrozenLakeClassic-v0", "CliffWalking-v1"])
@pytest.mark.parametrize("horizon", [3, 30, 300])
def test_short_horizon_is_not_treated_as_infinite(monkeypatch, name, horizon):
    monkeypatch.setattr(task, "MAX_INDUCTION_WORK", 0)
    env = gym.make(name)
    plan = agents.backward_induction(env, horizon, gamma=0.9)
    assessment = agents.assess(env, plan, 0.9, horizon)
    assert assessment.optimal_return == approx(assessment.expected_return, abs=1e-7)


def test_estimated_table_supports_only_rollout():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.estimated = True
    for evaluate in (lambda: agents.assess(env, OPTIMAL), lambda: agents.check_model(env)):
        with pytest.raises(ValueError, match=r"estimate.*`rollout`"):
            evaluate()
    assert agents.rollout(env, OPTIMAL, episodes=5).regret is None


def test_start_and_goal_accept_variables():
    env = gym.make(LAKE)
    by_cell = agents.assess(env, OPTIMAL, start=(2, 1), goal=[(3, 2)])
    assert repr(by_cell) == repr(agents.assess(env, OPTIMAL, start=9, goal=14))


def create_network(n):
    """Each town has its own action labels. The long road is cheap, but fails half the time."""
    return {
        town: {
            f"{town} long": [(0.5, town + 1, -1.0, False), (0.5, town, -1.0, False)],
            f"{town} short": [(1.0, min(town + 2, n), -5.0, False)],
        }
        for town in range(n)
    } | {n: {}}


def test_per_state_actions_need_no_dense_array(monkeypatch):
    def compute_metrics(n):
        mdp = replace(agents.MDP.from_table(create_network(n)), goal_states=[n])
        options = {"start": n - 2, "horizon": 3}
        plan = agents.assess(mdp, agents.backward_induction(mdp, 3), **options)
        assessment = agents.assess(mdp, lambda town: f"{town} long", **options)
        whole = agents.assess(mdp, agents.solve(mdp), start=0)
        assert (whole.expected_return, whole.regret) == approx((-2 * n, 0), abs=1e-4)
        assert (plan.regret, plan.success_probability) == approx((0, 0.5))
        return (
            assessment.expected_return,
            assessment.success_probability,
            assessment.best_success_probability,
        )

    monkeypatch.setattr("gridworlds.table.arrays.MAX_ENTRIES", 1000)  # There are 7,320 pairs.
    assert compute_metrics(60) == approx((-2.75, 0.5, 1))
    with pytest.raises(ValueError, match="7,320 probabilities"):
        agents.assess(create_network(60), lambda town: {f"{town} long": 1.0}, start=0)


def test_convergence_error_names_public_function(monkeypatch):
    def raise_convergence_error(*_):
        raise agents.ConvergenceError("solve could not prove its answer: rounding")

    env = gym.make(LAKE)
    assessment, sampled = agents.assess(env, OPTIMAL), agents.rollout(env, OPTIMAL, 1)
    monkeypatch.setattr(task.Task, "compute_optimum", raise_convergence_error)
    for name, metric in [
        ("assess", lambda: agents.assess(env, np.full((16, 4), 0.25), horizon=math.inf)),
        ("assess", lambda: assessment.regret),
        ("assess", lambda: assessment.best_success_probability),
        ("rollout", lambda: sampled.regret),
    ]:
        with pytest.raises(agents.ConvergenceError, match=f"^{name} could not"):
            metric()


def test_episodes_too_long_to_count_still_have_a_discounted_return():
    """A walk that drifts away from its only end lasts for about 9 ** 2000 steps."""
    n = 2000
    P = {
        s: {0: [(0.9, min(s + 1, n), 1.0, False), (0.1, s - 1, 1.0, s == 1)]}
        for s in range(1, n + 1)
    }
    P[0] = {0: [(1.0, 0, 0.0, True)]}
    assessment = agents.assess(P, np.zeros(n + 1, int), 0.9, start=n // 2)
    assert assessment.expected_return == pytest.approx(10)
    assert assessment.expected_steps is None
    assert assessment.timeout_probability == 0
