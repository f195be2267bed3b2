"""Tests the explorer's state without a window."""

from concurrent.futures import Future
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.app.explorer import state
from agents.app.explorer.background import run_in_background
from agents.app.explorer.saving import save_map
from agents.app.explorer.state import Explorer
from gridworlds.table.layout import EXIT, GOAL, HOLE, START, WALL

UP, RIGHT, DOWN = (-1, 0), (0, 1), (1, 0)


def make_explorer(env_id="RussellNorvigGridworld-v0", gamma=None, **options):
    return Explorer(gym.make(env_id, **options), gamma, seed=0)


def sweep_until_converged(explorer):
    for _ in range(25_000):
        if not explorer.is_sweeping:
            return explorer.planner.values
        explorer.planner.sweep()
    pytest.fail("the values did not converge")


def make_solved_explorer(*arguments, **options):
    explorer = make_explorer(*arguments, **options)
    explorer.run_planner_step("solve")
    return explorer


def test_sweeps_match_value_iteration():
    explorer = make_explorer()
    explorer.run_planner_step("sweep")
    assert explorer.planner.values[[1, 2]] == pytest.approx([-0.04, 0.76])
    explorer.run_planner_step("sweep")
    assert explorer.planner.values[[1, 2]] == pytest.approx([0.56, 0.832])
    explorer.toggle_running()
    assert sweep_until_converged(explorer)[8] == pytest.approx(0.705308, abs=1e-6)


def test_evaluation_starts_from_the_random_policy():
    """Sutton and Barto, figure 4.1."""
    explorer = make_explorer("CornerGridworld-v0")
    for _ in range(2):
        explorer.run_planner_step("sweep_policy_evaluation")
    assert explorer.planner.values[:4] == pytest.approx([0, -1.75, -2, -2])
    explorer.run_planner_step("evaluate")
    assert explorer.planner.values[:4] == pytest.approx([0, -14, -20, -22])
    assert "optimal" not in explorer.planner.message
    explorer.run_planner_step("improve")
    explorer.run_planner_step("evaluate")
    assert explorer.planner.values[:4] == pytest.approx([0, -1, -2, -3])
    assert "it is optimal" in explorer.planner.message
    explorer.run_planner_step("improve")
    explorer.run_planner_step("improve")
    assert "stable" in explorer.planner.message


@pytest.mark.parametrize(("symbol", "row"), [(WALL, ".##H"), (HOLE, ".#HH"), (GOAL, ".#GH")])
def test_values_reconverge_after_cell_edit(symbol, row):
    explorer = make_solved_explorer("CustomGrid-v0", desc=["...G", ".#.H", "S..."], noise=0.2)
    explorer.select_brush(symbol)
    explorer.click(6)
    edited = gym.make("CustomGrid-v0", desc=["...G", row, "S..."], noise=0.2)
    assert sweep_until_converged(explorer) == pytest.approx(agents.solve(edited, 0.99).values)
    explorer.click(6)
    assert explorer.grid.cells[1].tobytes() == b"F#FH"


def test_settings_and_undo():
    explorer = make_solved_explorer()
    explorer.adjust_gamma(-1)
    explorer.adjust_slip(+1)
    explorer.adjust_step_reward(-1)
    changed = gym.make("RussellNorvigGridworld-v0", noise=0.3, step_reward=-0.06)
    assert sweep_until_converged(explorer) == pytest.approx(agents.solve(changed, 0.999).values)
    for _ in range(3):
        explorer.undo()
        explorer.adjust_gamma(+1)
    assert sweep_until_converged(explorer)[8] == pytest.approx(0.705308, abs=1e-6)


@pytest.mark.parametrize(("step_reward", "value"), [(0, 0), (-1, -np.inf)])
def test_stale_values_are_replaced_when_goal_is_unreachable(step_reward, value):
    explorer = make_solved_explorer("CustomGrid-v0", 1, desc=["S...G"], step_reward=step_reward)
    before = explorer.planner.values[0]
    explorer.click(2)
    assert sweep_until_converged(explorer) == pytest.approx([value, value, 0, 1, 0])
    explorer.undo()
    assert sweep_until_converged(explorer)[0] == pytest.approx(before)


def test_unbounded_return_is_reported_until_gamma_is_lowered():
    explorer = make_solved_explorer(step_reward=0)
    explorer.adjust_step_reward(+1)
    sweep_until_converged(explorer)
    assert "Unbounded return" in explorer.planner.error_message
    assert explorer.planner.solution is None
    explorer.adjust_gamma(-1)
    assert sweep_until_converged(explorer)[8] == pytest.approx(0.01 / (1 - 0.999))
    assert not explorer.planner.error_message


def test_last_start_cannot_be_removed():
    explorer = make_explorer()
    explorer.click(8)
    assert "only start" in explorer.notice
    explorer.select_brush(START)
    explorer.click(0)
    explorer.click(8)
    assert explorer.episode.state == 0


def test_users_env_is_not_modified():
    env = gym.make("FrozenLakeClassic-v0")
    explorer = Explorer(env)
    explorer.click(1)
    explorer.move_agent(DOWN)
    assert env.unwrapped.desc[0].tobytes() == b"SFFF"
    assert env.unwrapped.s is None


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLake8x8-v1", {"success_rate": 0.7, "reward_schedule": (2, -1, -0.1)}),
        ("FrozenLake-v1", {"is_slippery": False}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
    ],
)
def test_gymnasiums_grids_keep_their_rules_when_edited(env_id, options):
    explorer = make_solved_explorer(env_id, **options)
    before, counted = explorer.planner.values, ~explorer.world.render_model.terminal
    explorer.click(1)
    assert sweep_until_converged(explorer)[1] == 0 != before[1]
    explorer.click(1)
    assert sweep_until_converged(explorer)[counted] == pytest.approx(before[counted], abs=1e-6)


@pytest.mark.parametrize("env_id", ["GridWorld-v0", "FrozenLakeDeterministic-v0"])
def test_arrow_keys_are_independent_of_action_order(env_id):
    explorer, visited = make_explorer(env_id), []
    for move in (DOWN, UP, RIGHT):
        explorer.move_agent(move)
        visited.append(explorer.episode.state)
    assert visited == [4, 0, 1]


def test_where_all_moves_are_diagonal_arrows_pick_the_action():
    explorer = make_explorer("DeepSea-v0")
    explorer.move_agent(RIGHT)
    explorer.move_agent(DOWN)
    assert explorer.episode.last_move[:2] == (0, 1)


def test_off_a_grid_arrows_pick_among_available_actions():
    explorer = make_explorer("SilverStudent-v0")
    names = explorer.world.render_model.action_names
    explorer.move_agent(RIGHT)
    assert names[explorer.selected_action] == "study"
    explorer.move_agent(DOWN)
    assert explorer.episode.total_reward == -2
    explorer.click(0)
    assert "cannot be edited" in explorer.notice


def test_the_policy_plays_to_the_goal_and_starts_again():
    explorer = make_solved_explorer("FrozenLakeDeterministic-v0", 1)
    for _ in range(6):
        explorer.step_policy()
    assert (explorer.episode.state, explorer.episode.ended, explorer.episode.total_reward) == (
        15,
        True,
        1,
    )
    explorer.step_policy()
    assert (explorer.episode.state, explorer.episode.steps) == (0, 0)


def test_agent_steps_in_edited_world():
    explorer = make_explorer("GridWorld-v0")
    explorer.move_agent(RIGHT)
    explorer.click(2)
    explorer.move_agent(RIGHT)
    assert (explorer.episode.state, explorer.episode.steps) == (1, 2)
    explorer.click(1)
    assert explorer.episode.state == 0


def test_a_saved_map_reopens_as_the_same_world_and_replaces_no_file(run, capsys):
    Path("world-1.txt").write_text("mine")
    explorer = make_solved_explorer()
    explorer.select_brush(EXIT)
    explorer.adjust_exit_reward(-1)
    explorer.click(11)
    save_map(explorer)
    assert "world-2.txt" in explorer.notice
    assert Path("world-1.txt").read_text() == "mine"
    arguments = capsys.readouterr().err.partition("gridworlds explore ")[2]
    assert run(f"solve --json {arguments}").json["values"] == pytest.approx(
        sweep_until_converged(explorer)
    )


def test_a_failed_save_is_a_message():
    explorer = Explorer(gym.make("BookGrid-v0"), name="x" * 300)
    save_map(explorer)
    assert explorer.notice.startswith("Not saved")


@pytest.fixture
def pending_jobs(monkeypatch):
    """The background jobs, which finish only when the test sets their result."""
    jobs = []

    def launch(job):
        jobs.append((Future(), job))
        return jobs[-1][0]

    monkeypatch.setattr(state, "run_and_wait", launch)
    return jobs


def test_sweeps_continue_while_solve_is_pending(pending_jobs):
    explorer = make_explorer()
    explorer.toggle_running()
    assert sweep_until_converged(explorer)[8] == pytest.approx(0.705308, abs=1e-6)
    assert explorer.planner.busy
    assert explorer.planner.solution is None
    ((future, job),) = pending_jobs
    future.set_result(job())
    assert explorer.planner.poll_jobs()
    assert explorer.planner.solution
    assert not explorer.planner.busy


def test_obsolete_job_results_are_discarded(pending_jobs):
    explorer = make_explorer()
    explorer.run_planner_step("evaluate")
    explorer.run_planner_step("solve")
    explorer.run_planner_step("reset")
    assert pending_jobs[0][0].cancelled()
    pending_jobs[1][0].set_result(pending_jobs[1][1]())
    explorer.planner.poll_jobs()
    assert not explorer.planner.values.any()


def test_background_job_returns_result_or_exception():
    assert run_in_background(lambda: 6 * 7).result(60) == 42
    assert isinstance(run_in_background(lambda: 1 / 0).exception(60), ZeroDivisionError)


def make_learning_explorer(*arguments, **options):
    explorer = make_explorer(*arguments, **options)
    explorer.toggle_learning()
    return explorer


def wait_for_regret(learner):
    while learner.is_evaluating:
        learner._regret_job.result(timeout=60)
        learner.poll_jobs()
    return learner.regret


def test_each_step_matches_q_learning_update():
    explorer = make_learning_explorer(gamma=0.9)
    q = np.zeros((12, 4))
    for _ in range(200):
        explorer.learn(whole_episode=False)
        episode = explorer.displayed_episode
        before, action, reward = episode.last_move
        q[before, action] += 0.1 * (reward + 0.9 * q[episode.state].max() - q[before, action])
        assert explorer.learner.q == pytest.approx(q)
    assert explorer.learner.episode_count > 2


@pytest.mark.parametrize("method_index", range(len(state.LEARNERS)), ids=list(state.LEARNERS))
def test_every_learner_lowers_the_exact_regret(method_index):
    explorer = make_learning_explorer("CustomGrid-v0", 0.9, desc=["S..", "..G"])
    for _ in range(method_index):
        explorer.cycle_method(1)
    learner = explorer.learner
    # Action 0 never reaches the goal.
    assert wait_for_regret(learner) == pytest.approx(0.9**2)
    for _ in range(60):
        explorer.learn(whole_episode=True)
        assert explorer.displayed_episode.ended
    assert (learner.episode_count, learner.visits.sum()) == (60, learner.step_count)
    expected_return = agents.policy_evaluation(explorer.world.mdp, learner.policy, 0.9)[0]
    assert wait_for_regret(learner) == pytest.approx(0.9**2 - expected_return, abs=1e-7)
    assert learner.regret < 0.2


def test_q_persists_across_edits_but_not_reset():
    explorer = make_learning_explorer("DynaMaze-v0")
    for _ in range(5):
        explorer.learn(whole_episode=True)
    first = explorer.learner
    explorer.click(19)
    explorer.adjust_epsilon(1)
    second = explorer.learner
    assert (second.settings.epsilon, second.episode_count, second.horizon) == (
        0.3,
        5,
        first.horizon,
    )
    assert first.q.any()
    assert np.array_equal(second.q, first.q)
    explorer.learn(whole_episode=True)
    assert second.visits[19].sum() == first.visits[19].sum()
    explorer.reset_learner()
    assert not explorer.learner.q.any()


def test_an_edited_world_keeps_the_step_limit_of_its_episodes():
    explorer = make_learning_explorer("FrozenLakeDeterministic-v0")
    for cell in (1, 4):
        explorer.click(cell)
    explorer.learn(whole_episode=True)
    assert explorer.displayed_episode.steps == 100


def test_greedy_actions_omit_states_with_equal_q_values():
    explorer = make_learning_explorer("CustomGrid-v0", 0.9, desc=["S . -4"])
    explorer.learn(whole_episode=True)
    assert explorer.learner.values[2] == 0.1 * -4
    assert not explorer.learner.greedy_actions.any()
    explorer.learn(whole_episode=True)
    assert explorer.learner.greedy_actions.nonzero()[0].tolist() == [1]


def test_large_penalty_does_not_hide_suboptimal_policy():
    explorer = make_explorer("CustomGrid-v0", 0.9, desc=["S . . G", "# # # #", "# # # -1000000000"])
    explorer.run_planner_step("evaluate")
    assert "optimal" not in explorer.planner.message
    explorer.run_planner_step("reset")
    explorer.toggle_running()
    sweep_until_converged(explorer)
    assert "Converged after 3 sweeps" in explorer.planner.message


def test_explorer_steps_and_learns_in_a_world_with_integer_labels():
    P = {5: {2: [(1.0, 7, 1.0, False)]}, 7: {4: [(1.0, 5, 3.0, False)]}}
    explorer = make_solved_explorer("CustomMDP-v0", 0.5, P=P)
    for _ in range(2):
        explorer.step_policy()
    assert explorer.episode.total_reward == 4
    explorer.toggle_learning()
    explorer.learn(whole_episode=True)
    assert explorer.learner.values[[0, -1]] == pytest.approx([10 / 3, 14 / 3], abs=1e-3)
