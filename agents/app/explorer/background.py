"""Runs slow jobs on background threads, so that the window stays responsive."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Protocol

WAIT_TIMEOUT_SECONDS = 0.3
"""The timeout of `run_and_wait` in seconds. A window that blocks for longer appears to hang."""

# A running job cannot be cancelled, so allow a second job beside an obsolete one.
_job_slots = threading.Semaphore(2)


class JobLauncher(Protocol):
    def __call__[Result](self, job: Callable[[], Result]) -> Future[Result]: ...


def run_and_wait[Result](job: Callable[[], Result]) -> Future[Result]:
    """Start `job` in the background, and wait for it up to a short timeout."""
    future = run_in_background(job)
    wait([future], WAIT_TIMEOUT_SECONDS)
    return future


def run_in_background[Result](job: Callable[[], Result]) -> Future[Result]:
    """Start `job` on a daemon thread, which unlike an executor's does not delay exit."""
    future: Future[Result] = Future()

    def run_job() -> None:
        with _job_slots:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)

    threading.Thread(target=run_job, daemon=True).start()
    return future
