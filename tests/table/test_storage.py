"""`MDP.save` and `MDP.load`: round trips, the committed sample of format 1, and invalid files."""

import copy
import enum
import io
import json
import math
import pickle
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from datetime import date
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import agents
import gridworlds
from agents import MDP
from gridworlds.table import Table
from gridworlds.table.keys import make_key
from gridworlds.table.layout import ChartLayout, GraphLayout, GridLayout, MapLayout
from gridworlds.table.matrices.rewards import RewardStructure
from gridworlds.table.names import SparseLabels
from gridworlds.table.storage.layouts import decode_layout
from gridworlds.table.storage.observations import StoredObserver
from gridworlds.table.storage.values import Decoder
from gridworlds.table.variables import Variables

FORMAT_1_SAMPLE = Path(__file__).parent / "data" / "format-1.npz"


class Position(NamedTuple):
    row: int
    column: int


class Color(enum.Enum):
    RED = 1
    BLUE = ("b", 2)


class Level(enum.IntEnum):
    HIGH = 70


class Size(enum.StrEnum):
    BIG = "big"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Robot:
    position: Position
    color: Color
    comment: str = field(default="", compare=False)


@dataclass(frozen=True, eq=False)
class ComparedByIdentity:
    number: int


LABELS = (
    *(None, "π =1", -3, 2**70, 0.5, math.inf, b"\x00\xff", ((1, ()), "a"), frozenset({1, (2,)})),
    *(Position(1, 2), Robot(Position(0, 1), Color.BLUE, "new"), Color.RED, Level.HIGH, Size.BIG),
    *(Access.READ | Access.WRITE, Fraction(1, 3), date(2020, 2, 29), (np.int8(5), np.str_("x"))),
    *(make_key({"agent": [1, 2]}), make_key(np.zeros(20))),
)
GRID = GridLayout(
    np.array([[b"S", b"G"]]),
    moves=((0, 1),),
    payoffs={1: 1.5},
    wind=(0, 1),
    jumps={0: 1},
    turns=np.zeros((2, 1), np.intp),
    fences=((0, 1),),
    signs={0: "A"},
)
LAYOUTS = (
    MapLayout(("x", "y"), {"x": range(1, 3)}, GRID, {"x": {0: "zero"}}, "bet", (5,), ("five",)),
    GRID,
    GraphLayout(((0.0, 1.0),), {(0, 0): (1.0, 2.0)}, {(0, 1): (3.0, 4.0)}),
    ChartLayout("stock", "order", (5,)),
)


def build_chain(labels):
    """Return a model in which each state leads to the next with reward 1."""
    P = {a: {"go": [(1.0, b, 1.0, False)]} for a, b in pairwise(labels)}
    return MDP.from_table(P | {labels[-1]: {}})


def build_complete_model(layout=LAYOUTS[0]):
    """Return the model of the format 1 sample, in which every saved field has a value."""
    count = len(LABELS)
    space = spaces.Dict(
        image=spaces.Box(0, 99, (2,), np.uint8),
        parts=spaces.Tuple([spaces.Discrete(count, start=-1), spaces.MultiBinary(2)]),
        counts=spaces.MultiDiscrete([2, 3], start=[1, 1]),
        text=spaces.Text(3, charset="ab"),
    )
    observations = [{"image": np.full(2, i, np.uint8), "parts": (i - 1, [0])} for i in range(count)]
    return MDP(
        build_chain(LABELS).table,
        start=np.eye(count)[1],
        layout=layout,
        goal_states=np.array([count - 1]),
        gamma=0.5,
        step_limit=30,
        state_names=tuple(f"state {index}" for index in range(count)),
        action_names=SparseLabels((10**6,)),
        variables=Variables(
            {"x": range(count), "y": [0.5]}, [(i, 0) for i in range(count)][::-1], True
        ),
        estimated=True,
        observer=StoredObserver("Camera", space, observations),
        inner_actions=(3,),
        skipped=("Noise",),
        gamma_error="gamma is a recovery rate",
        notes=("only seeded resets",),
        observation_keys=tuple(make_key({"x": index}) for index in range(count)),
        gap_states=(2,),
        reward_structure=RewardStructure(np.arange(count) == count - 1, np.array([2])),
    )


def convert_to_comparable(value):
    if isinstance(value, Variables):
        return value.names, value.levels, value.get_positions().tolist(), value.binned
    if isinstance(value, StoredObserver):
        return value.name, value.space, repr([*map(value.observation, range(len(LABELS)))])
    if isinstance(value, np.ndarray):
        return value.tolist()
    if is_dataclass(value):
        return {f.name: convert_to_comparable(getattr(value, f.name)) for f in fields(value)}
    return dict(value) if isinstance(value, Mapping) else (value, isinstance(value, SparseLabels))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def round_trip(mdp, path):
    mdp.save(path)
    return MDP.load(path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_field_is_saved(layout, path):
    mdp = build_complete_model(layout)
    # Only an env uses the grid declaration; `MDP.from_env` does not keep it.
    assert MDP.from_env(gym.make("BookGrid-v0")).grid is None
    for instance in (mdp, layout, mdp.reward_structure):
        for each in fields(instance):
            default = each.default if each.default_factory is MISSING else each.default_factory()
            actual = convert_to_comparable(getattr(instance, each.name))
            message = f"Save {each.name}, and give it a value in this test."
            assert each.name == "grid" or actual != convert_to_comparable(default), message
    assert len(fields(Table)) == 8, "Save the new field of Table."
    assert convert_to_comparable(round_trip(mdp, path)) == convert_to_comparable(mdp)


def test_format_1_sample_loads():
    """Never regenerate the sample: every release must read the file as it was first written."""
    mdp, expected = MDP.load(FORMAT_1_SAMPLE), build_complete_model()
    actual_fields, expected_fields = map(convert_to_comparable, (mdp, expected))
    assert actual_fields == expected_fields | {"gap_states": ((), False)}  # An optional array.
    assert agents.solve(mdp, 1).values.tolist() == [*range(len(LABELS))][::-1]


def test_imported_label_classes_are_reused(path):
    loaded = round_trip(build_chain(LABELS), path)
    assert [*map(type, loaded.table.states)] == [*map(type, LABELS)]


def test_labels_equal_the_originals_without_their_module(path, monkeypatch):
    build_chain(LABELS).save(path)
    monkeypatch.delitem(sys.modules, __name__)
    loaded = MDP.load(path)
    for mdp in (
        loaded,
        pickle.loads(pickle.dumps(loaded)),
        copy.deepcopy(loaded),
        round_trip(loaded, path),
    ):
        assert [*map(mdp.named_states.find, LABELS)] == [*range(len(LABELS))]
        assert [*map(str, mdp.table.states)] == [*map(str, LABELS)]
    assert type(loaded.table.states[10]) is not Robot
    assert loaded.table.states[10].position.column == 1
    assert __name__ not in sys.modules


@pytest.mark.parametrize(
    "env_id",
    ["BookGrid-v0", "Taxi-v4", "StudentDilemma-v0", "GamblersProblem-v0", "BlackjackClassic-v0"],
)
def test_loaded_model_gives_the_same_results_and_text(env_id, path):
    mdp = MDP.from_env(gym.make(env_id))
    loaded = round_trip(mdp, path)
    solution, expected = agents.solve(loaded), agents.solve(mdp)
    assert np.array_equal(solution.values, expected.values)
    assert gridworlds.to_text(loaded, solution) == gridworlds.to_text(mdp, expected)


def test_policy_of_observations_works_on_the_loaded_model(path):
    mdp = MDP.from_env(gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1")))
    policy = agents.solve(mdp).policy
    assessment = agents.assess(round_trip(mdp, path), lambda one_hot: policy[one_hot.argmax()])
    assert assessment.success_probability == pytest.approx(0.740165, abs=1e-6)


def test_array_and_sparse_pair_tables_round_trip(path):
    arrays = MDP.from_arrays([[[0.3, 0.7], [0, 0]]] * 3, [[0.1, 1, -np.inf], [1, 2, 3]])
    roads = MDP.from_transitions([(s, f"to {s + 1}", s + 1, 1, -1, s == 9) for s in range(10)])
    for mdp in (arrays, roads):
        loaded, expected = (agents.soft_value_iteration(m) for m in (round_trip(mdp, path), mdp))
        assert np.array_equal(loaded.q, expected.q)


@pytest.mark.parametrize("label", [object(), (1, len), ComparedByIdentity(1), (math.nan,)])
def test_unsupported_label_raises_before_writing(label, path):
    with pytest.raises(ValueError, match="Cannot save"):
        build_chain(["a", label]).save(path)
    assert not list(path.parent.iterdir())


def test_failed_save_keeps_the_previous_file(path, monkeypatch):
    def fail(file, **_):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    build_chain("ab").save(path)
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match=r"No space.*model\.npz"):
        build_chain("abc").save(path)
    assert list(path.parent.iterdir()) == [path]
    assert MDP.load(path).table.states == ("a", "b")


def test_truncated_or_corrupted_file_raises(path):
    build_chain("abc").save(path)
    content = path.read_bytes()
    corrupted = content.replace(np.ones(2).tobytes(), np.full(2, 7.0).tobytes())
    for damaged in (*(content[:size] for size in range(2, len(content), 211)), corrupted):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated or damaged"):
            MDP.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2.* Upgrade"),
        ({"format": "weights"}, "not a model"),
        ({"reward": np.array([None, 1])}, "pickle"),
        ({"reward": [1.0]}, "differ in length"),
        ({"next_state": [1, 3]}, "next_state is not"),
        ({"offsets": [0, 2, 1, 2]}, "offsets"),
        ({"probability": [0.5, 1.0]}, "sum to 0.5"),
        ({"metadata": np.frombuffer(json.dumps({"classes": []}).encode(), "u1")}, "no 'states'"),
    ],
)
def test_invalid_contents_raise(changes, message, path):
    build_chain("abc").save(path)
    with np.load(path) as archive:
        members = dict(archive) | changes
    np.savez(path, **members)
    with pytest.raises(ValueError, match=message):
        MDP.load(path)


def test_foreign_file_raises(path):
    for write in (lambda: np.savez(path, P=np.eye(2)), lambda: path.write_text("S.G")):
        write()
        with pytest.raises(ValueError, match="not a model"):
            MDP.load(path)


def test_oversized_contents_raise_before_allocation(path, monkeypatch):
    build_chain("abc").save(path)
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("start.npy", header.getvalue())
    with pytest.raises(ValueError, match="size of start"):
        MDP.load(path)
    monkeypatch.setattr("gridworlds.table.storage.archive.MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(ValueError, match="too large"):
        MDP.load(path)


def test_time_labels_round_trip(path):
    pd = pytest.importorskip("pandas")
    for labels in (
        np.array(["2020-01-02", "2020-01-01"], "datetime64[D]"),
        np.array([5, 3], "timedelta64[ns]"),
        pd.date_range("2020-01-01", periods=2, tz="UTC"),
    ):
        loaded = round_trip(build_chain(list(labels)), path)
        assert [*map(loaded.named_states.find, labels)] == [0, 1]
        assert agents.solve(loaded).values.tolist() == [1, 0]


def test_format_1_layouts_that_the_sample_lacks_load():
    graph = {
        "type": "graph",
        "state_positions": [[0.0, 1.0]],
        "action_positions": [[[0, 0], [1.0, 2.0]]],
        "terminal_positions": [[[0, 1], [3.0, 4.0]]],
    }
    chart = {"type": "chart", "state_axis": "stock", "action_axis": "order", "action_amounts": [5]}
    for data, expected in zip((graph, chart), LAYOUTS[2:], strict=True):
        assert vars(decode_layout(data, Decoder([]))) == vars(expected)
