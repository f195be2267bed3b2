"""A kernel's cache key changes with its dependencies, and with nothing else."""

from types import ModuleType

import pytest

from agents.jit.fingerprint import Fingerprint

SOURCE = """
from typing import NamedTuple
import numpy as np
from agents.jit.compiler import inline_helper

SCALE, WEIGHTS, UNUSED = 2.0, np.array([1, 5]), 7

class Pair(NamedTuple):
    low: int
    high: int

class Counter:
    def increment(self):
        self.count += 11

@inline_helper
def scale(x, offset=3):
    return SCALE * x + offset + WEIGHTS[0]

def factorial(n):
    return n * factorial(n - 1) if n else scale(1)

def unrelated():
    return 13

def kernel(x):
    return Pair(factorial(x), constants.LIMIT), (lambda: 17)()

constants.LIMIT = 19
"""


def hash_source(source):
    namespace = {"__name__": "example", "constants": ModuleType("example.constants")}
    exec(source, namespace)
    return Fingerprint(namespace["kernel"], namespace["Counter"]).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2"),
        ("[1, 5]", "[1, 6]"),
        ("x + offset", "x - offset"),
        ("offset=3", "offset=4"),
        ("@inline_helper", "@inline_helper(fastmath={'nnan'})"),
        ("low: int\n    high", "high: int\n    low"),
        ("11", "12"),
        ("17", "18"),
        ("19", "20"),
    ],
)
def test_change_to_a_dependency_changes_the_digest(old, new):
    assert hash_source(SOURCE.replace(old, new)) != hash_source(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"), [("13", "14"), (", 7", ", 8"), ("def kernel", "# A comment.\n\ndef kernel")]
)
def test_unrelated_change_keeps_the_digest(old, new):
    assert old in SOURCE
    assert hash_source(SOURCE.replace(old, new)) == hash_source(SOURCE)
