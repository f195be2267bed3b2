import pytest
from matplotlib import pyplot

from tests.drawing.helpers import FigureReader, FrameReader


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(params=[FigureReader, FrameReader])
def picture(request):
    """The reader class of each backend."""
    return request.param
