"""The rule that decides when to compile, on a simulated clock and without numba."""

import io

import numpy as np
import pytest

from agents.jit import clock, compiler, notice
from agents.jit.compiler import Kernel, KernelGroup, force_mode

SPEEDUP = 4


class FakeTimer:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture(autouse=True)
def timer(monkeypatch):
    timer = FakeTimer()
    for module in (clock, notice):
        monkeypatch.setattr(module, "perf_counter", timer)
    monkeypatch.setattr(clock, "_pauses", (0.0, None))
    monkeypatch.setattr(compiler, "has_numba", lambda: True)
    monkeypatch.setattr(KernelGroup, "is_numba_started", False)
    monkeypatch.delenv("GRIDWORLDS_JIT", raising=False)
    return timer


def create_kernel(is_cached=False):
    kernel = Kernel(lambda array: "interpreted")
    kernel.is_cached, kernel.compiled = is_cached, lambda array: "compiled"
    return kernel


def run_job(group, seconds, timer):
    """Advance `timer` by the job's duration, including any wait. Return whether it is compiled."""
    pending = [kernel for kernel in group.kernels if not kernel.is_enabled]
    if not group.should_compile(seconds):
        with group.time_fallback():
            timer.now += seconds
        return False
    with clock.pause_clock():
        timer.now += sum(kernel.wait_seconds for kernel in pending)
        timer.now += 0 if KernelGroup.is_numba_started else compiler.STARTUP_SECONDS
    KernelGroup.is_numba_started = True
    timer.now += seconds / SPEEDUP
    return True


@pytest.mark.parametrize(("is_cached", "max_slowdown"), [(False, 1.5), (True, 1.1)])
@pytest.mark.parametrize("seed", range(20))
def test_slowdown_is_bounded_wherever_a_script_ends(timer, is_cached, max_slowdown, seed):
    generator = np.random.default_rng(seed)
    kernels = [create_kernel(is_cached) for _ in range(8)]
    groups = [KernelGroup(*kernels[start : start + 4]) for start in (0, 2, 4)]
    uncompiled_seconds = 0.0
    for seconds in generator.exponential(10 ** generator.uniform(-1, 1), 600):
        run_job(groups[generator.integers(3)], seconds, timer)
        uncompiled_seconds += seconds
        assert timer.now <= max_slowdown * uncompiled_seconds
    assert all(kernel.is_enabled for kernel in kernels)


def test_long_job_compiles_at_once_and_does_not_enable_other_kernels(timer):
    group, other = KernelGroup(create_kernel()), KernelGroup(create_kernel())
    assert run_job(group, 60, timer)
    assert run_job(group, 1e-6, timer)
    assert not run_job(other, 1e-3, timer)


def test_cached_kernels_serve_a_job_that_is_too_short_to_compile_for():
    assert not KernelGroup(*(create_kernel() for _ in range(5))).should_compile(1.5)
    assert KernelGroup(*(create_kernel(is_cached=True) for _ in range(5))).should_compile(1.5)


def test_estimates_do_not_accumulate():
    group = KernelGroup(create_kernel())
    assert not any(group.should_compile(0.1) for _ in range(1000))


def test_missing_numba_selects_the_fallback(monkeypatch):
    monkeypatch.setattr(compiler, "has_numba", lambda: False)
    assert not KernelGroup(create_kernel()).should_compile(1e6)


def test_fallback_time_excludes_nested_fallbacks_and_compilation(timer):
    outer, inner = create_kernel(), create_kernel()
    with KernelGroup(outer).time_fallback():
        timer.now += 1
        with KernelGroup(inner).time_fallback():
            timer.now += 2
        with clock.pause_clock():
            timer.now += 4
    assert (outer.fallback_seconds, inner.fallback_seconds) == pytest.approx((1, 2))


def test_call_selects_a_version_by_the_largest_array():
    kernel = create_kernel()
    assert kernel(np.zeros(10)) == "interpreted"
    assert kernel((1, np.broadcast_to(0.0, 10**8))) == "compiled"


def test_mode_overrides_the_rule(monkeypatch):
    kernel = create_kernel()
    monkeypatch.setenv("GRIDWORLDS_JIT", "always")
    assert kernel(np.zeros(1)) == "compiled"
    with force_mode("never"):
        assert kernel(np.broadcast_to(0.0, 10**8)) == "interpreted"
    monkeypatch.setenv("GRIDWORLDS_JIT", "on")
    with pytest.raises(ValueError, match=r"GRIDWORLDS_JIT must be .* not 'on'"):
        kernel(np.zeros(1))


def test_clock_counts_overlapping_pauses_once(timer):
    timer.now += 1
    with clock.pause_clock():
        timer.now += 10
        with clock.pause_clock():
            timer.now += 10
        timer.now += 10
        assert clock.get_time() == 1
    timer.now += 2
    assert clock.get_time() == 3


@pytest.mark.parametrize(
    ("is_terminal", "durations", "expected_count"),
    [(True, [1.5, 1.5], 0), (True, [9], 1), (True, [3, 3], 2), (False, [9], 0)],
)
def test_notice_appears_once_per_long_compilation(
    timer, monkeypatch, is_terminal, durations, expected_count
):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.delitem(notice.sys.modules, "ipykernel", raising=False)
    compilation_notice = notice.CompilationNotice()
    for duration in durations:
        for _ in range(int(duration / 0.25)):
            timer.now += 0.25
            compilation_notice.update()
        timer.now += 60
    assert stream.getvalue().count(notice.MESSAGE) == expected_count
