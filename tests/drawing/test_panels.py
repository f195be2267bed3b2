"""Tests the choice of axes, fixed variables and panels."""

import enum
from collections import namedtuple

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds
from gridworlds.table.keys import make_key
from tests.drawing.helpers import FigureReader, find_agent_pixels, get_polygons, make, make_solved

KeyState = namedtuple("KeyState", "x y key")
STEPS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}


@pytest.fixture(scope="module")
def taxi():
    env = gym.make("Taxi-v4")
    return env, agents.solve(env)


def parse_first_table(text):
    """Return the numbers of the first table in `text`."""
    lines = text.split("\n\n")[0].splitlines()[1:]
    cells = ([word.split(":")[-1] for word in line.split() if word != "|"] for line in lines)
    return np.array([list(map(float, row)) for row in cells])


def make_key_env(record, **options):
    def get_outcomes(state, action):
        x, y = np.clip(np.add(state[:2], STEPS[action]), 0, (3, 2)).tolist()
        key = state[2] or (x, y) == (0, 2)
        yield 1, record(x, y, key), -1, key and (x, y) == (3, 0)

    return gridworlds.from_function(
        get_outcomes, start=record(0, 0, False), actions=list(STEPS), **options
    )


def make_counter_table(*sizes):
    """Return a table whose states are all tuples with these sizes."""
    states = list(np.ndindex(*sizes))
    return {
        state: {action: [(1, next_state, action, False)] for action in (0, 1)}
        for state, next_state in zip(states, states[1:] + states[:1], strict=True)
    }


@pytest.mark.parametrize(("passenger", "destination"), [(4, 1), (0, 3), (2, 0)])
def test_where_picks_the_states_that_gymnasium_encodes(taxi, passenger, destination):
    env, _ = taxi
    where = {"passenger": passenger, "destination": destination}
    expected = [[env.unwrapped.encode(r, c, *where.values()) for c in range(5)] for r in range(5)]
    for over, transform in ((("row", "column"), np.array), (("column", "row"), np.transpose)):
        text = gridworlds.to_text(env, values=np.arange(500), over=over, where=where)
        assert np.array_equal(parse_first_table(text), transform(expected))


def test_taxis_map_has_walls_stands_and_arrows(taxi):
    drawn = FigureReader(*taxi, where={"passenger": "in the taxi", "destination": "G"})
    walls = {
        (round(np.ptp(wall[:, 1]) / 2 + wall[:, 1].min()), int(wall[:, 0].mean()))
        for wall in get_polygons(drawn.ax, "fence")
    }
    assert walls == {(0, 1), (1, 1), (3, 0), (4, 0), (3, 2), (4, 2)}
    stands = {"R": (0, 0), "G": (0, 4), "Y": (4, 0), "B": (4, 3)}
    assert all(name in drawn.get_texts(*cell) for name, cell in stands.items())
    assert {"D", "20.0"} <= set(drawn.get_texts(0, 4))
    assert [drawn.get_arrow_direction(*cell) for cell in [(1, 1), (2, 1), (1, 4)]] == [
        "down",
        "right",
        "up",
    ]


def test_taxi_has_a_panel_per_passenger_and_destination(taxi):
    drawn = FigureReader(*taxi)
    assert sum(image.get_label() == "_cells" for image in drawn.ax.images) == 4 * 3 + 4
    assert (drawn.get_texts().count("P"), drawn.get_texts().count("D")) == (12, 4)


@pytest.mark.parametrize("record", [KeyState, lambda *fields: fields])
def test_coordinates_are_inferred_from_moves_and_oriented(record):
    env = make_key_env(record)
    drawn = FigureReader(env, agents.solve(env), where={2: False})
    assert "S" in drawn.get_texts(2, 0)
    assert [drawn.get_arrow_direction(2, 0), drawn.get_arrow_direction(0, 1)] == ["up", "left"]


def test_the_agent_moves_from_panel_to_panel():
    env = make_key_env(KeyState, render_mode="rgb_array")
    env.reset(seed=0)
    heights = []
    for _ in range(3):
        frame = env.render()
        heights.append(np.nonzero(find_agent_pixels(frame))[0].mean() / len(frame))
        env.step(0)
    assert heights[1] < heights[0] < 0.5 < heights[2]


def test_frame_shows_agent_in_states_outside_default_slice():
    env = make("BlackjackClassic-v0")
    env.reset(options={"start": (5, 2, 0)})
    assert find_agent_pixels(env.render()).sum() > 30


def test_variables_that_do_not_fit_are_averaged_and_named():
    table = make_counter_table(30, 22, 20)
    values = np.random.default_rng(0).integers(100, size=(30, 22, 20))
    text = gridworlds.to_text(table, values=values, over=(2, 1), digits=6)
    assert "mean over state[0]" in text
    header, *rows = text.split("\n\n")[0].splitlines()[1:]
    assert header.split() == list(map(str, range(22)))
    shown = np.array([row.split()[1:] for row in rows], dtype=float)
    assert np.allclose(shown, values.mean(axis=0).T[::-1])


def test_visits_are_summed_where_values_are_averaged():
    P = make_counter_table(30, 2, 3)
    visits = agents.occupancy(P, np.full((180, 2), 0.5), horizon=360, start=(0, 0, 0))
    text = gridworlds.to_text(P, visits, over=(1, 2))
    assert text.splitlines()[2].split() == ["1", "60", "60", "60"]
    assert "sum over" in text


def test_grid_slice_keeps_landmarks_and_directions():
    text = gridworlds.to_text(
        make("FrozenLakeClassic-v0"), policy=[1] * 16, over=("column", "row"), where={"row": [2, 3]}
    )
    assert text.split() == ["Policy", *"→H→→→→HG", "Rows:", "column.", "Columns:", "row."]


def test_blackjack_is_the_books_figure():
    env, solution = make_solved("BlackjackClassic-v0")
    policies = gridworlds.to_text(env, policy=solution).split("\n\n")
    lowest_stick = [
        [min(int(row[0]) for row in rows if row[column] == "stick") for column in range(1, 11)]
        for rows in ([line.split() for line in block.splitlines()[-11:]] for block in policies[:2])
    ]
    assert lowest_stick == [
        [19, 18, 18, 18, 18, 18, 18, 18, 19, 19],
        [17, 13, 13, 12, 12, 12, 17, 17, 17, 17],
    ]
    assert {"usable ace", "no usable ace", "hit", "stick", "A"} <= set(
        FigureReader(env, solution).get_texts()
    )


def test_jacks_maps_have_the_first_site_upward():
    images = gridworlds.plot(*make_solved("JacksCarRental-v0")).images
    policy, values = (image.get_array() for image in images if image.get_label() == "_cells")
    # Blue: cars move from site 1 to site 2.
    assert policy[0, 0, 2] > policy[0, 0, 0]
    assert policy[-1, -1, 0] > policy[-1, -1, 2]
    assert values[0, -1].sum() < values[10, 10].sum() < values[-1, 0].sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": ("row", "colour")}, "no variable 'colour'"),
        ({"over": ("row", "row")}, "twice"),
        ({"over": ("row", "column", "passenger")}, "one or two"),
        ({"where": {"passenger": 7}}, "passenger is never 7"),
        ({"where": {"row": []}}, "No state has"),
        ({"where": ("passenger", 4)}, "must be a dict"),
    ],
)
def test_invalid_over_and_where_raise(taxi, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gridworlds.to_text(*taxi, **options)


def test_over_without_variables_raises():
    with pytest.raises(ValueError, match="need states that have variables"):
        gridworlds.plot(make("Forest-v0"), over=("row", "column"))


def make_two_exit_env(end, names="UDLR"):
    """Return a 3×3 (x, y) grid with a central wall, +5 at the top right and -3 below it."""
    steps = dict(zip(names, STEPS.values(), strict=True))

    def get_outcomes(state, action):
        next_state = tuple(np.clip(np.add(state, steps[action]), 0, 2).tolist())
        next_state = state if next_state == (1, 1) else next_state
        terminal_reward = {(2, 2): 5, (2, 1): -3}.get(next_state)
        yield (
            (1, end(next_state), terminal_reward, True)
            if terminal_reward
            else (1, next_state, -1, False)
        )

    return gridworlds.from_function(get_outcomes, start=(0, 0), actions=list(names))


@pytest.mark.parametrize("end", [lambda cell: cell, lambda cell: "done", lambda cell: None])
@pytest.mark.parametrize("names", ["UDLR", "NSWE", list(enum.Enum("Move", "UP DOWN LEFT RIGHT"))])
def test_terminal_transitions_show_rewards_on_oriented_grid(end, names):
    rows = gridworlds.to_text(make_two_exit_env(end, names)).splitlines()[:3]
    assert [row.split() for row in rows] == [[".", ".", "+5"], [".", "#", "-3"], ["S", ".", "."]]


def test_non_coordinate_axes_give_a_heatmap(taxi):
    text = gridworlds.to_text(*taxi, over=("row", "passenger"), where={"destination": 1})
    assert "pick up" in text
    assert "→" not in text


def test_one_variable_may_be_given_by_its_number():
    P = make_counter_table(5, 4)
    assert gridworlds.to_text(P, over=1) == gridworlds.to_text(P, over=[1])


def test_q_values_are_written_in_all_panels_or_in_none():
    env = make_key_env(KeyState)
    q = np.array([[1e9 if state.key else 1] * 4 for state in env.unwrapped.state_names])
    written = [text for text in FigureReader(env, q=q, digits=1).get_texts() if text == "1.0"]
    assert not written


def test_masked_q_values_are_blank_and_first_run_is_captioned(taxi):
    learned = agents.q_learning(taxi[0], 20, seed=0, runs=2)
    assert np.isneginf(learned.q).any()
    text = gridworlds.to_text(taxi[0], learned, q=True)
    assert "∞" not in text
    assert "The first of 2 runs" in text


def test_cell_whose_actions_all_terminate_is_an_exit():
    def get_outcomes(state, action):
        next_state = tuple(np.clip(np.add(state, STEPS[action]), 0, 2).tolist())
        yield (1, "end", 7, True) if state == (2, 2) else (1, next_state, -1, False)

    env = gridworlds.from_function(get_outcomes, start=(0, 0), actions=list(STEPS))
    picture = FigureReader(env, agents.solve(env), q=True)
    assert picture.get_texts(0, 2) == ["+7"]
    assert len(picture.get_texts(0, 1)) == 4


def test_chart_of_single_field_records_is_labeled_by_field():
    shelf = namedtuple("Shelf", "in_stock")
    env = gridworlds.from_function(
        lambda state, _: [(1, shelf(min(state.in_stock + 1, 30)), 1, False)],
        start=shelf(0),
        actions=[0],
    )
    assert {"in stock", "20"} <= set(FigureReader(env, agents.solve(env)).get_texts())
    assert gridworlds.plot(env, values=np.ones(31)).get_xlabel() == "in stock"


def make_target_table(size, names=("agent", "target")):
    """Return a grid whose states are dicts of the agent's and a fixed target's coordinates."""
    steps = [(1, 0), (0, 1), (-1, 0), (0, -1)]

    def encode(agent, target):
        return make_key(dict(zip(names, (np.array(agent), np.array(target)), strict=True)))

    return {
        encode(agent, target): {
            action: [(1.0, encode(cell, target), float(cell == target), cell == target)]
            for action, step in enumerate(steps)
            for cell in [tuple(np.clip(np.add(agent, step), 0, size - 1).tolist())]
            if agent != target
        }
        for agent in np.ndindex(size, size)
        for target in np.ndindex(size, size)
    }


@pytest.mark.parametrize("names", [("agent", "target"), ("position", "goal")])
def test_each_target_has_a_panel_at_its_own_row_and_column(names):
    P = make_target_table(5, names)
    ax = gridworlds.plot(P, agents.solve(P, 0.9))
    exits = np.array([ring.mean(axis=0) for ring in get_polygons(ax, "exit")])
    boxes = np.array([im.get_extent() for im in ax.images if im.get_label() == "_cells"])
    corners, cell_size = boxes[:, [0, 3]], (boxes[0, 1] - boxes[0, 0]) / 5
    panel_cells = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in corners.T])
    assert len(exits) == 25
    assert np.array_equal((exits - corners) // cell_size, panel_cells)


def test_targets_that_do_not_fit_are_fixed_and_not_averaged():
    P = make_target_table(6)
    text = gridworlds.to_text(P, agents.solve(P, 0.5), digits=3)
    assert "target[0] = 5, target[1] = 4" in text
    assert text.splitlines()[6].split()[2:] == ["0.500", "1.000", "+1", "1.000"]


@pytest.mark.parametrize("fields", ["x y facing", "agent_x agent_y facing"])
@pytest.mark.parametrize(("forward", "y_labels"), [("forward", "012"), ("up", "210")])
def test_heatmap_y_points_down_as_in_minigrid_unless_up_increases_it(fields, forward, y_labels):
    state_type = namedtuple("State", fields)

    def get_outcomes(state, action):
        x, y, facing = state
        if action == "turn":
            return [(1, state_type(x, y, 1 - facing), -1, False)]
        return [(1, state_type(min(x + facing, 3), min(y + 1 - facing, 2), facing), -1, False)]

    env = gridworlds.from_function(get_outcomes, state_type(0, 0, 0), ["turn", forward])
    header, *rows = gridworlds.to_text(env, where={"facing": 0}).splitlines()[:4]
    assert header.split() == list("0123")
    assert [row.split()[0] for row in rows] == list(y_labels)
