"""The env copier and its snapshots."""

import copy
import gc
import itertools
import random
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from gridworlds.table.probing.copier import UncopyableError
from gridworlds.table.probing.env_copy import EnvCopy
from gridworlds.table.probing.nodes import RestoreError
from gridworlds.table.probing.snapshots import ConstantChangedError

CALL_COUNT, HISTORY = 0, []


class Holder(gym.Env):
    def __init__(self, **attributes):
        vars(self).update(attributes)


@dataclass(slots=True)
class Point:
    coordinates: list


def test_external_variables_have_separate_values():
    def record_call():
        global CALL_COUNT
        CALL_COUNT += 1
        HISTORY.append(env)
        return CALL_COUNT, HISTORY[-1]

    env = original = Holder(record_call=record_call)
    env_copy = EnvCopy(env)
    for count in (1, 2):
        with env_copy.activate() as duplicate:
            assert duplicate.record_call() == (count, duplicate)
        assert (CALL_COUNT, HISTORY, env) == (0, [], original)


def test_views_and_weak_references_point_into_copy():
    grid = np.zeros((3, 4), order="F")
    env = Holder(grid=grid, column=grid[::-1, 1])
    env.reference, env.proxy = weakref.ref(env), weakref.proxy(env)
    duplicate = EnvCopy(env).env
    duplicate.column[0] = 7
    assert (duplicate.grid[2, 1], grid.sum()) == (7, 0)
    assert duplicate.reference() is duplicate
    assert duplicate.proxy.grid is duplicate.grid


def test_copy_runs_no_finalizer_and_reads_no_shared_file(tmp_path):
    class Closing(Holder):
        def __del__(self):
            self.output.close()

    path = tmp_path / "log.txt"
    with path.open("w") as output, path.open() as source:
        env = Closing(output=output, source=source)
        with pytest.raises(UncopyableError, match="TextIOWrapper"):
            EnvCopy(env).env.source.readline()
        gc.collect()
        assert not output.closed


def test_every_generator_is_replaced():
    generator, substitute = np.random.default_rng(0), np.random.default_rng(1)
    env = Holder(pair=(generator, 1), draw=generator.random, space=gym.spaces.Discrete(2))
    env_copy = EnvCopy(env)
    with env_copy.activate() as duplicate:
        env_copy.replace_generators(lambda _: substitute)
    held = (
        duplicate.pair[0],
        duplicate.draw.__self__,
        duplicate.space.np_random,
        duplicate.np_random,
    )
    assert all(each is substitute for each in held)
    assert env.pair[0] is generator


def test_snapshots_restore_random_mutations():
    def mutate_values(values):
        number = generator.randrange(5)
        generator.choice(
            [
                partial(values["list"].append, [number]),
                lambda: values["list"][-1].append(number),
                lambda: values["list"].extend([number] for _ in range(40)),
                partial(values["deque"].append, number),
                partial(values["set"].symmetric_difference_update, [number]),
                partial(values["counter"].update, [number]),
                lambda: values["default"][number].append(number),
                partial(values["ordered"].move_to_end, number),
                partial(values["array"].fill, number),
                partial(setattr, values["point"], "coordinates", [number]),
                lambda: values["point"].coordinates.append(number),
                partial(values.update, {f"new {number}": number}),
            ]
        )()

    def read_values(values):
        return copy.deepcopy({**values, "array": values["array"].tolist()})

    generator = random.Random(0)
    values = {
        "list": [[]],
        "deque": deque(maxlen=2),
        "set": set(),
        "counter": Counter(),
        "default": defaultdict(list),
        "ordered": OrderedDict.fromkeys(range(5)),
        "array": np.zeros((2, 3))[:, ::2],
        "point": Point([]),
    }
    env_copy = EnvCopy(Holder(values=values))
    with env_copy.activate() as env:
        store = env_copy.create_snapshot_store()
        saved = [(store.save_snapshot(), read_values(env.values))]
        for _ in range(300):
            mutate_values(env.values)
            saved.append((store.save_snapshot(), read_values(env.values)))
            mutate_values(env.values)
            snapshot, expected = generator.choice(saved)
            store.restore_snapshot(snapshot)
            assert read_values(env.values) == expected


def test_changes_that_snapshots_cannot_restore_are_reported():
    env_copy = EnvCopy(Holder(table=[[0] * 50 for _ in range(50)], counter=itertools.count(3)))
    with env_copy.activate() as env:
        store = env_copy.create_snapshot_store()
        snapshot = store.save_snapshot()
        store.verify_constants()
        env.table[3][4] = next(env.counter)
        with pytest.raises(ConstantChangedError, match="table"):
            store.verify_constants()
        with pytest.raises(RestoreError, match="count"):
            store.restore_snapshot(snapshot)
