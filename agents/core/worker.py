"""A worker thread for long SuperLU calls, so that the main thread can receive Ctrl-C."""

import atexit
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from threading import Thread

from agents.core.types import Floats

POLL_SECONDS = 0.05
"""The timeout of each wait. On Windows, a wait without a timeout cannot be interrupted."""

type Solve = Callable[[Floats, bool], Floats]
type Job = tuple[Future[Floats], Floats, bool]

_queues: weakref.WeakKeyDictionary[Thread, SimpleQueue[Job | None]] = weakref.WeakKeyDictionary()


@atexit.register
def _join_workers() -> None:
    for thread, jobs in list(_queues.items()):
        jobs.put(None)
        thread.join()


class Worker:
    """Calls the function that `factorize` returns, in a thread with this object's lifetime.

    SuperLU's factors must be created, used and freed in one thread. An interrupted job runs to
    completion there. The interpreter waits for it at exit, or it would free the job's memory.
    """

    def __init__(self, factorize: Callable[[], Solve]) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        thread = Thread(target=_run_jobs, args=(factorize, self._jobs), daemon=True)
        _queues[thread] = self._jobs
        thread.start()
        weakref.finalize(self, self._jobs.put, None)

    def __call__(self, b: Floats, transposed: bool) -> Floats:
        result: Future[Floats] = Future()
        self._jobs.put((result, b, transposed))
        while not result.done():
            wait([result], POLL_SECONDS)
        return result.result()


def _run_jobs(factorize: Callable[[], Solve], jobs: SimpleQueue[Job | None]) -> None:
    function = None
    for result, b, transposed in iter(jobs.get, None):
        try:
            function = function or factorize()
            result.set_result(function(b, transposed))
        except Exception as error:
            result.set_exception(error)
