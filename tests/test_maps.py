from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import agents
from gridworlds.grid import Grid
from gridworlds.maps import map_text, read_map

BINARY = {"legend": {0: ".", 1: "#"}}
CORNERS = {**BINARY, "start": (0, 0), "goal": (2, 0)}
U_TURN_MAP = "S.. ##. G.."


def read_rows(desc, **options):
    cells, exits = read_map(desc, **options)
    return [row.tobytes().decode() for row in cells], exits


@pytest.mark.parametrize(
    "desc",
    [
        "SF#\nHFG",
        "s.w\r\nhfg\r\n",
        "\ufeff\n    S.#  \n\n\tH.G\n\n",
        '"S.#"\n"H.G"',
        "\tS . #\n\tH .  G",
        "S,,#\nH,,G",
        '"S", ".", "#"\n"H","","G"',
        "S\t\t#\nH\t\tG\n\t",
        "\tS\t.\t#\n\tH\t.\tG",
        "S,.,#,\nH,.,G,",
        "S;.;#;\nH;.;G",
        ",,\nS,.,#\n,,\nH,.,G\n,,\n,",
        ";;;;\n;S;.;#;\n;H;.;G;\n",
        "S\t.\t#\t\n\t\t\t\nH\t.\tG\t",
        ["S.#\n", "H.G\n"],
        [b"S.#", b"H.G"],
        [["S", "", "#"], ["H", ".", "G"]],
        np.array([list("S.#"), list("H.G")]),
    ],
)
def test_equivalent_formats_give_the_same_map(desc):
    assert read_rows(desc) == (["SF#", "HFG"], {})


@pytest.mark.parametrize(
    "desc",
    [
        "S . 1.125\n. . .\n−10 # +2e1",
        "S;;1,125\n;;\n-10;#;20",
        "S,,1.125\n,,\n-10,#,20",
        "S\t\t1.125\n\t\t\n-10\t#\t20,0",
        [["S", ".", 1.125], "...", [-10, "#", 20]],
    ],
)
def test_numbers_are_exits(desc):
    assert read_rows(desc) == (["SFX", "FFF", "X#X"], {2: 1.125, 6: -10, 8: 20})


def test_empty_rows_and_columns_are_floor_where_other_empty_cells_are():
    assert read_rows("S,,#,\n,,,\nH,.,G,") == (["SF#F", "FFFF", "HFGF"], {})


def test_tabs_around_single_cells_are_floor():
    assert read_rows("S\t\t\n\t\tG") == (["SFF", "FFG"], {})


@pytest.mark.parametrize(
    ("desc", "message"),
    [
        ("\n  S.\n  .?", r"line 3, column 4: unknown symbol '\?'"),
        ("S.\n.é", "line 2, column 2: unknown symbol 'é'"),
        ("S.1", "line 1, column 3: unknown symbol '1'"),
        ("S,nan", "line 1, column 2: unknown symbol 'nan'"),
        ("S,1e999", "line 1, column 2: unknown symbol"),
        ("S..\n.G", "line 2, column 3: this row has 2 cells, but line 1 has 3"),
        ("S,.\n.,.,G", "line 2, column 3: this row has 3 cells"),
        ("My maze\nS.G", "line 1, column 1: .*title"),
        ("Maze\nS,.,G", "line 1, column 1: .*title"),
        ("..\n.G", "lines 1 to 2: the map has no start"),
        (" \n", "empty"),
        ('S,"1,000"', "line 1, column 2: .* Write 1000 or 1.000"),
        ("S;1.000", "line 1, column 2: .* Write 1000 or 1,000"),
        (",S,.,\n,,,\n,.,?,", "line 3, column 3: unknown symbol"),
        (",,\n,,", "no start"),
        ("maze.txt", r"pass Path\('maze.txt'\)"),
        (7, "desc must be"),
        ([1, 2], "desc must be"),
    ],
)
def test_errors_give_line_and_column(desc, message):
    with pytest.raises(ValueError, match=message):
        read_map(desc)


def test_spreadsheet_file_is_read(tmp_path):
    path = tmp_path / "map.csv"
    path.write_bytes(b'\xef\xbb\xbf"S";;"-0,5"\r\n;#;G\r\n\r\n')
    assert read_rows(path) == (["SFX", "F#G"], {2: -0.5})
    path.write_text("S;?")
    with pytest.raises(ValueError, match=r"map\.csv, line 1, column 2"):
        read_map(path)
    path.write_text("S;G", encoding="utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        read_map(path)


@pytest.mark.parametrize(("name", "steps"), [("maze.txt", 15), ("exits.csv", 7)])
def test_example_maps_have_reachable_goals(name, steps):
    env = gym.make("CustomGrid-v0", desc=Path(__file__).parents[1] / "assets" / "maps" / name)
    assessment = agents.assess(env, agents.solve(env, gamma=0.99))
    assert (assessment.success_probability, assessment.expected_steps) == pytest.approx((1, steps))


@pytest.mark.parametrize(
    ("desc", "options", "expected"),
    [
        ("#####\n#S G#\n#####", {}, "##### #S.G# #####"),
        ("\n    #####\n    #S  G\n    # #\n    #####\n    ", {}, "##### #S..G #.#.. #####"),
        ("#####\n    #S G#  \n\n    #####", {}, "##### #S.G# #####"),
        ("#####\n#S. #\n#..G#", {}, "##### #S..# #..G#"),
        ("S #\n# #\n# G", {}, "S.# #.# #.G"),
        ("S  \n## \nG  ", {}, U_TURN_MAP),
        (["S  ", "## ", "G  "], {}, U_TURN_MAP),
        ("S  \n   \n  G", {}, "S.. ... ..G"),
        ("S G\n# #", {}, "SG ##"),
        ("S G\n# #", {"legend": {" ": "."}}, "S.G #.#"),
        ("# # #\n# S #\n# # #\n# G #", {}, "### #S# ### #G#"),
        ("%%%%%\n%P .%", {"legend": {"%": "#", "P": "S", ".": "G"}}, "##### #S.G#"),
        ("█S\xa0E█", {"legend": {"█": "wall", "E": "goal"}}, "#S.G#"),
        ("S,.;F", {"legend": {",": ".", ";": "#", "F": "G"}}, "S..#G"),
        ("S 0 0\n1 1 0\nG 0 0", BINARY, U_TURN_MAP),
        ("000\n110\n000", CORNERS, U_TURN_MAP),
        ("0,0,0,\n1,1,0,\n0,0,0.0,", CORNERS, U_TURN_MAP),
        *[(np.array([[0, 0, 0], [1, 1, 0], [0, 0, 0]], t), CORNERS, U_TURN_MAP) for t in "if?"],
        ([[2, 0], [1, 3]], {"legend": {"0": ".", "1": "#", "2": "S", "3": "G"}}, "S. #G"),
        ("# #\n# #", {"start": (0, 1), "goal": (1, 1)}, "#S# #G#"),
        ("S..G", {"start": [(0, 2), (0, 3)], "goal": [0, 0]}, "G.SS"),
        ("0 S 1", {}, "XSX"),
        ("S +0 +0\n1 1 +0\nG +0 +0", {}, "SXX XXX GXX"),
        ("SFFH", {}, "S..H"),
    ],
)
def test_mazes_in_other_notations_are_read(desc, options, expected):
    assert read_rows(desc, **options)[0] == expected.replace(".", "F").split()


def test_legend_can_define_exits():
    assert read_rows("S$1", legend={"$": 10, 1: -1}) == (["SXX"], {1: 10, 2: -1})


@pytest.mark.parametrize(
    ("desc", "options", "message"),
    [
        ("S 0 0\n1 1 0\nG 0 0\n", {}, "no floor.* legend="),
        ([["S", 1], [0, "G"]], {}, "no floor"),
        ("S,-1,-1\n-1,-9,-1\n-1,-1,G", {}, "no floor"),
        (np.eye(3), {}, "no floor"),
        ("1 2\n2 1", {"start": (0, 0)}, "no floor"),
        ("S 0 9", BINARY, "column 3: .* but not 9"),
        ("S..F", {}, 'column 4: the map has no goal.* legend={"F": "G"}'),
        ("#####\n#S f#", {}, "line 2, column 4: the map has no goal"),
        ("S #\n# #\n# F", {}, "no goal"),
        ("S.#\n..W", {}, "W means wall"),
        ("2 3\nS..\n..G", {}, "line 1, .* size"),
        ("3\nS..\n..G", {}, "size"),
        ("2x5\n#####\n#S G#", {}, "size"),
        ("1 2\n#####\n#S G#\n#####", {}, "size"),
        ("2,2\nS,.\n.,G", {}, r"size.* \+2"),
        ("3 3\n000\n110\n000", CORNERS, "size"),
        ("# # # #\n# S   #\n# # G #", {}, "every other column"),
        ("S. #\n#  G", {}, "several cells.* legend="),
        ("S.E", {}, "unknown symbol 'E'.* legend="),
        ("S.#", {"goal": (0, 2)}, r"goal=\(0, 2\) is a wall"),
        ("S..", {"goal": (0, 0)}, "is the start"),
        *[("S..", {"goal": goal}, r"\(0, 2\), or") for goal in [(1, 0), (0, -1), 2, (0.0, 1), []]],
        ("S.E", {"legend": {"E": "end"}}, "meaning of 'E'"),
        ("S.E", {"legend": "EG"}, "legend must be"),
        (np.zeros((2, 2, 2)), {}, "desc must be"),
    ],
)
def test_ambiguous_maps_raise(desc, options, message):
    with pytest.raises(ValueError, match=message):
        read_map(desc, **options)


def test_input_array_is_not_modified():
    desc = np.array([list("S.G")], "S1")
    env = gym.make("FrozenLakeClassic-v0", desc=desc, start=(0, 1))
    assert (env.reset()[0], desc.tobytes()) == (1, b"S.G")


@pytest.mark.parametrize("symbols", ["X", "XXXG#", "#GHC", "F", "FFXG", "FF#GHCX"])
def test_map_text_round_trips(symbols):
    rng = np.random.default_rng(0)
    for _ in range(150):
        cells = rng.choice(list(symbols), rng.integers(1, 5, 2)).astype("S1")
        cells.flat[rng.integers(cells.size)] = b"S"
        rewards = rng.choice([0, 0, 1, 2, 3, -1, 0.5], rng.integers(1, 3))
        exits = {s: rng.choice(rewards) for s in np.flatnonzero(cells == b"X").tolist()}
        parsed_map = read_map(map_text(Grid(cells, exits)))
        assert (parsed_map.cells.tolist(), parsed_map.exits) == (cells.tolist(), exits)


@pytest.mark.parametrize(
    "desc", ["\nS  \n## \nG  \n", "S  \n## \nG", "\n    S  \n    ## \n    G\n"]
)
def test_trailing_spaces_are_floor_if_needed_to_reach_the_goal(desc):
    assert read_rows(desc) == read_rows(U_TURN_MAP.split())


def test_size_limit_is_checked_before_expanding_rows():
    with pytest.raises(ValueError, match="10,000,000,000 symbols"):
        read_map(["." * 10**5] * 10**5)
