import pytest

from gridworlds.tabulation import search


@pytest.fixture(autouse=True)
def shorten_checks(monkeypatch):
    """Envs this small need a fraction of the default number of check steps."""
    monkeypatch.setattr(search, "EXTRA_CHECK_STEPS", 800)
    monkeypatch.setattr(search, "MAX_EPISODE_STEPS", 600)
