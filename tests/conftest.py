import gc
import os

import pytest

from agents.jit.compiler import force_mode

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "Agg")

# numba's compiler allocates millions of objects, which the default threshold scans repeatedly.
gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def freeze_heap(request):
    """Limit the write guard's heap scans to the objects of the current test, for speed."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("whole_heap"):
            gc.unfreeze()
        else:
            gc.collect()
            gc.freeze()
            patch.setattr(gc, "unfreeze", lambda: None)
        yield


@pytest.fixture(params=["never", "always"], ids=["numpy", "compiled"])
def route(request):
    """Run a test with no compiled kernel, and with all of them, whatever ran before it."""
    with force_mode(request.param):
        yield
