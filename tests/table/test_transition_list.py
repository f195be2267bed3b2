"""`MDP.from_transitions` and `MDP.to_frame`, against tables written by hand."""

import csv
import io
from collections import namedtuple

import gymnasium as gym
import numpy as np
import pytest

import agents
import gridworlds  # noqa: F401
from agents import MDP

HEADER = ["state", "action", "next_state", "probability", "reward", "terminated"]
ROWS = [
    ("new", "use", "new", 0.75, 2.5, False),
    ("worn", "use", "worn", 0.5, 1.0, False),
    ("new", "use", "worn", 0.25, 1500.0, False),
    ("worn", "repair", "new", 1.0, -1.125, False),
    ("worn", "use", "scrap", 0.5, 0.0, True),
]
EXPECTED = [
    {0: [(0.75, 0, 2.5, False), (0.25, 1, 1500, False)], 1: []},
    {0: [(0.5, 1, 1, False), (0.5, 2, 0, True)], 1: [(1, 0, -1.125, False)]},
    {0: [], 1: []},
]
CSV = "".join(",".join(map(str, row)) + "\n" for row in [HEADER, *ROWS])
SEMICOLON_CSV = CSV.replace(",", ";").replace(".", ",")


def list_rows(mdp):
    return mdp.table.build_rows(0, mdp.n_states)


def group_by_pair(make_outcome):
    pairs = {}
    for state, action, *outcome in ROWS:
        pairs.setdefault((state, action), []).append(make_outcome(*outcome))
    return pairs


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "model.csv").write_text(text, encoding="utf-8", newline="")
        return MDP.from_transitions(tmp_path / "model.csv", **options)

    return read


@pytest.mark.parametrize(
    "make_source",
    [
        lambda: iter(ROWS),
        lambda: [row if row[5] else row[:5] for row in ROWS],
        lambda: [dict(zip(HEADER, row if row[5] else row[:5], strict=False)) for row in ROWS],
        lambda: [namedtuple("Row", HEADER[::-1])(*row[::-1]) for row in ROWS],
        lambda: csv.reader(io.StringIO(CSV)),
        lambda: csv.DictReader(io.StringIO(CSV)),
        lambda: io.StringIO(CSV),
        lambda: group_by_pair(lambda state, p, reward, done: (p, state, reward, done)),
        lambda: group_by_pair(lambda *outcome: outcome),
        lambda: pytest.importorskip("pandas").read_csv(io.StringIO(CSV + ",,,,,\n")),
        lambda: pytest.importorskip("pandas").read_csv(io.StringIO(CSV), index_col=[0, 1]),
    ],
)
def test_every_source_gives_the_same_model(make_source):
    mdp = MDP.from_transitions(make_source())
    assert (mdp.table.states, mdp.table.actions) == (("new", "worn", "scrap"), ("use", "repair"))
    assert list_rows(mdp) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        SEMICOLON_CSV,
        SEMICOLON_CSV.replace("1500,0", "1.500").replace("-", "−"),
        CSV.replace(",", ";").replace("-1.125", "(1.125)"),
        CSV.replace("use", "usé", 1).replace("use,", "use\u0301,"),
        CSV.replace(",", "\t").replace(".", ","),
        CSV.replace(",", " , ").replace("1500.0", '"1,500"'),
        CSV.replace(",", "  "),
        CSV.replace("0.75", "3/4").replace("0.25", "25%").replace(",False", ""),
        "State and action rewards,,\n\n" + CSV.replace("\n", ",,\n,,,,,,,\n\n"),
        CSV.replace("next_state", "Next State").replace("reward", "REWARD"),
        "".join(",".join(["", *line.split(",")[::-1]]) + "\n" for line in CSV.splitlines()),
        CSV.replace("worn,repair", ",".join(HEADER) + "\n# repairs\nworn,repair"),
    ],
)
def test_spreadsheet_variants_give_the_same_model(read_text, text):
    assert list_rows(read_text(text)) == EXPECTED


def test_columns_renames_orders_and_negates(read_text):
    text = CSV.replace("state,", "idstatefrom,", 1).replace("reward", "cost")
    with pytest.raises(ValueError, match=r"'idstatefrom': 'state', 'cost': 'reward'.*'-reward'"):
        read_text(text)
    renames = {"idstatefrom": "state", "cost": "reward"}
    for columns in (renames, {name: header for header, name in renames.items()}, HEADER):
        assert list_rows(read_text(text, columns=columns)) == EXPECTED
    assert list_rows(read_text(CSV.partition("\n")[2], columns=HEADER)) == EXPECTED
    assert read_text(text, columns=renames | {"cost": "-reward"}).rewards[1, 1] == 1.125


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "0.2", "line 2, state 'new', action 'use': the probabilities sum to 0.95"),
        ("0.25", "-0.25", "line 4, state 'new', action 'use': the probability -0.25 is not"),
        ("-1.125", "much", "line 5, state 'worn', action 'repair': the reward 'much' is not a"),
        ("-1.125", "", "line 5.* the reward '' is not a number"),
        ("-1.125", "nan", "line 5.* not finite"),
        ("-1.125", "-1,125", "line 5.* has 7 cells"),
        ("True", "maybe", "line 6.* not true or false"),
        ("repair,new", "repair,nwe", "line 5.*'nwe' has no rows"),
        ("worn,repair", ",repair", "line 5.* the state is empty"),
        ("terminated", "terminal", "'terminal' is ambiguous"),
        ("terminated", "Reward", "Both 'reward' and 'Reward'"),
        (",".join(HEADER), "", "has no header"),
        (CSV, "", "is empty"),
        (CSV, ",".join(HEADER), "no transitions"),
    ],
)
def test_errors_give_the_line_state_and_action(read_text, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_text(CSV.replace(old, new))


def test_ambiguous_thousands_separator_raises(read_text):
    with pytest.raises(ValueError, match=r"line 2.* ambiguous: write 1500 or 1.5000"):
        read_text("state;action;next_state;probability;reward\na;b;a;1;1.500")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([(0, 0, 0, 1)], "Row 0 must be"),
        ([(0, 0, 0, 1, 0), (1, 0, [0, 1], 1, 0)], "Row 1, state 1, action 0: .* hashable"),
        ({0: {0: [(1.0, 0, 0.0, False)]}}, "from_table"),
        ({(0, 0): (1.0, 0, 0.0)}, "expected a list"),
        ({(0, 0): [(1, 0.5, 0), (0, 0.5, 0)]}, "0.5 has no rows"),
        (7, "source must be"),
        ([], "no transitions"),
    ],
)
def test_invalid_rows_raise(source, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_transitions(source)


def test_integer_labels_are_not_indices(read_text):
    text = "state,action,next_state,probability,reward\n2,5,1.0,1,1\n1,5,007,1,0\n1,0,007,1,4\n"
    mdp = read_text(text, start=1, goal_states="007", gamma=0.5)
    assert mdp.table.states == (2, 1, "007")
    solution = agents.solve(mdp)
    assert (solution(2), solution(1), solution.values.tolist()) == (5, 0, [3, 4, 0])
    assert agents.assess(mdp, solution).expected_return == 4
    assert agents.assess(mdp, solution).success_probability == 1
    array = np.array([[1, 0, 0, 1, 2], [0, 0, 1, 1, 3]], float)
    assert MDP.from_transitions(array).rewards.tolist() == [[3], [2]]


def test_terminal_states_end_the_episode_on_arrival():
    rows = [("a", "go", "b", 1, 1), ("b", "go", "c", 1, 5)]
    with pytest.raises(ValueError, match=r"terminal_states=\['c'\]"):
        MDP.from_transitions(rows)
    for terminal_states, value in ((["c"], 6), (["b", "c"], 1)):
        mdp = MDP.from_transitions(rows, terminal_states=terminal_states)
        assert agents.solve(mdp).values[0] == value


def test_storage_is_proportional_to_the_rows():
    rows = [(s, f"to {s + 1}", s + 1, 1, -1, s == 1999) for s in range(2000)]
    mdp = MDP.from_transitions(rows)
    assert len(mdp.table.bounds) == 2001
    assert agents.solve(mdp).values[0] == -2000


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "StudentDilemma-v0", "Inventory-v0"])
def test_to_frame_round_trips_through_csv(env_id, tmp_path):
    pytest.importorskip("pandas")
    mdp = MDP.from_env(gym.make(env_id))
    frame = mdp.to_frame()
    assert list(frame) == HEADER
    frame.to_csv(tmp_path / "model.csv")
    for source in (frame, tmp_path / "model.csv"):
        values = agents.solve(MDP.from_transitions(source), 0.9).values
        assert values == pytest.approx(agents.solve(mdp, 0.9).values)


def test_to_frame_keeps_labels_and_states_without_actions():
    pytest.importorskip("pandas")
    frame = MDP.from_transitions(ROWS).to_frame()
    assert sorted(frame.itertuples(index=False, name=None)) == sorted(ROWS)
    P = {(0, 0): {}, (0, 1): {"go": [(1.0, (1, 1), 2.0, False)]}, (1, 1): {}}
    restored = MDP.from_transitions(MDP.from_table(P).to_frame())
    assert restored.table.states == tuple(P)
    assert agents.solve(restored).values.tolist() == [0, 2, 0]


@pytest.mark.parametrize("label", ["1,0", "0,00", "\u2764\ufe0f", "a\u2212b", "two\nlines"])
def test_text_label_is_unchanged(read_text, label):
    mdp = read_text(f'{",".join(HEADER)}\n"{label}",go,"{label}",1,0,\n')
    assert mdp.table.states == (label,)


def test_boolean_labels_stay_boolean():
    mdp = MDP.from_transitions([(True, "flip", False, 1, 0), (False, "flip", True, 1, 0)])
    assert [*map(repr, mdp.table.states)] == ["True", "False"]


@pytest.mark.parametrize("last_note", ["none", '"6 inch'])
def test_unclosed_quote_raises_instead_of_dropping_rows(read_text, last_note):
    text = f'{",".join(HEADER)},note\na,x,a,1,1,,"5 inch\na,y,a,1,9,,{last_note}\n'
    with pytest.raises(ValueError, match=r"line 2: .* unclosed quote"):
        read_text(text)


def test_termination_column_is_never_ignored(read_text):
    assert read_text(CSV.replace("terminated", "Terminated?")).table.terminated.sum() == 1
    for header in ("terminal_state", "episode_done", "dones"):
        with pytest.raises(ValueError, match=f"{header}' is ambiguous"):
            read_text(CSV.replace("terminated", header))
    rows = [dict(zip(HEADER, row[:5], strict=False)) for row in ROWS]
    rows[-1]["done"] = True
    assert list_rows(MDP.from_transitions(rows)) == EXPECTED
