"""Compiling with numba: the disk cache, zip archives and interrupts."""

import os
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

from agents.jit import clock
from agents.jit.compiler import Kernel, inline_helper
from agents.jit.notice import CompilationNotice

event = pytest.importorskip("numba.core.event")

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def define_function(factor):
    @inline_helper
    def multiply(x):
        return factor * x

    return lambda x: multiply(x) + 1


def call_compiled(function, *arguments):
    """Return the result of a new kernel for `function`, and whether numba compiled it."""
    with event.install_recorder("numba:compile") as recorder:
        return Kernel(function).compiled(*arguments), bool(recorder.buffer)


def test_cache_is_keyed_by_helpers_and_signature():
    assert not Kernel(define_function(2)).is_cached
    assert call_compiled(define_function(2), 5) == (11, True)
    assert Kernel(define_function(2)).is_cached
    assert call_compiled(define_function(2), 5) == (11, False)
    assert call_compiled(define_function(2), 0.25) == (1.5, True)
    assert not Kernel(define_function(3)).is_cached
    assert call_compiled(define_function(3), 5) == (16, True)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:999] + data[1000:]])
def test_damaged_file_is_replaced(cache_directory, damage):
    function = define_function(2)
    call_compiled(function, 5)
    (path,) = cache_directory.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert call_compiled(function, 5) == (11, True)
    assert call_compiled(function, 5) == (11, False)


def test_unwritable_cache_is_not_an_error(cache_directory):
    cache_directory.write_text("a file instead of a directory")
    assert call_compiled(define_function(2), 5) == (11, True)


def test_kernel_that_raises_runs_once():
    def increment_and_raise(counts):
        counts[0] += 1
        raise ValueError("expected")

    counts = np.zeros(1)
    with pytest.raises(ValueError, match="expected"):
        Kernel(increment_and_raise).compiled(counts)
    assert counts[0] == 1


def test_clock_is_paused_during_compilation():
    readings = []

    class ClockReader(event.Listener):
        def on_start(self, _):
            readings.append(clock.get_time())

        on_end = on_start

    with event.install_listener("numba:compile", ClockReader()):
        call_compiled(define_function(2), 5)
    assert len(readings) > 1
    assert len(set(readings)) == 1


@pytest.fixture
def interrupt_signal():
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs POSIX signals")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield signal.SIGALRM
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_interrupt_during_a_call_is_raised(interrupt_signal):
    def sum_sines(count):
        total = 0.0
        for index in range(count):
            total += np.sin(index)
        return np.full(1, total), np.full(2, total)

    compiled = Kernel(sum_sines).compiled
    compiled(1)

    def call_until_interrupted():
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        for _ in range(100):
            compiled(10**6)

    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            call_until_interrupted()


def test_interrupt_during_compilation_is_raised_and_leaves_no_thread(interrupt_signal, monkeypatch):
    caller_is_waiting = threading.Event()
    monkeypatch.setattr(CompilationNotice, "update", lambda _: caller_is_waiting.set())

    class Interrupter(event.Listener):
        def on_start(self, started):
            if started.data["dispatcher"].py_func is function:
                caller_is_waiting.wait(60)
                signal.pthread_kill(threading.main_thread().ident, interrupt_signal)

        def on_end(self, _):
            pass

    function, threads = define_function(2), set(threading.enumerate())
    compiled = Kernel(function).compiled
    with event.install_listener("numba:compile", Interrupter()), pytest.raises(KeyboardInterrupt):
        compiled(5)
    assert set(threading.enumerate()) <= threads
    assert compiled(5) == 11


@pytest.mark.slow
def test_learner_compiles_and_is_cached_when_imported_from_a_zip(tmp_path, cache_directory):
    archive_path = tmp_path / "packages.zip"
    with zipfile.ZipFile(archive_path, "w") as archive:
        for path in (*ROOT.glob("agents/**/*.py"), *ROOT.glob("gridworlds/**/*.py")):
            archive.write(path, path.relative_to(ROOT))
    script = """
import gymnasium as gym, agents, gridworlds
from agents.jit.compiler import force_mode
assert "packages.zip" in agents.__file__
results = []
for mode in ("never", "always"):
    with force_mode(mode):
        results.append(agents.q_learning(gym.make("RandomWalk-v0"), 20, seed=0).q.tolist())
assert results[0] == results[1]
"""
    environment = {**os.environ, "PYTHONPATH": str(archive_path)}
    command = [sys.executable, "-c", script]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)
    assert any(cache_directory.rglob("*q_learning*.nbc"))
